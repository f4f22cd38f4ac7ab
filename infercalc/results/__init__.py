"""What the public functions return, key by key. A figure that does not exist is None.

A key with no docstring shares the one above it, or repeats an input.
"""

import re

from infercalc.results.estimate import Estimate
from infercalc.results.others import ComparisonRow, MeasurementRow
from infercalc.results.plan import Plan
from infercalc_calc.inputs.estimate import EstimateInputs
from infercalc_intake.declarations import Declaration, declarations

MEASUREMENT_SUMMARY = (
    *("model", "hardware", "tp", "engine", "weight_dtype", "load", "concurrency"),
    *("input_tokens", "output_tokens", "ttft_ms", "tpot_ms", "output_tok_s", "source"),
)


def declared(name: str) -> Declaration:
    """What a key of any result means."""
    from infercalc_measure.measurement import Measurement  # slow to load, and no plan needs it

    for group in (Estimate, EstimateInputs, MeasurementRow, Measurement, Plan, ComparisonRow):
        if name in (known := declarations(group)):
            return known[name]
    raise KeyError(name)


def headings(*names: str) -> dict[str, str]:
    """The heading of each of these keys in a table. Bytes are shown with a unit of their own."""
    return {name: _heading(name).removesuffix(", bytes") for name in names}


def _heading(name: str) -> str:
    if percentile := re.fullmatch(r"(\w+)_(p\d\d)_ms", name):
        return f"{declared(f'{percentile[1]}_ms').label} {percentile[2]}, ms"
    return declared(name).heading

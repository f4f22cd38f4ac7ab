"""Real decode steps on this machine."""

from importlib.util import find_spec
from typing import Any, Unpack

from infercalc.api.estimate import estimate
from infercalc.api.runs import compared, given
from infercalc.arguments import MeasureArguments
from infercalc_intake.errors import InputError
from infercalc_intake.values import validated
from infercalc_measure.decode.settings import Machine, Sweep
from infercalc_measure.measurement import Measurement
from infercalc_measure.progress import Progress, silent


def measure(
    model: str | None = None,
    *,
    probe: bool = False,
    standard: bool = False,
    progress: Progress = silent,
    **sweep: Unpack[MeasureArguments],
) -> Any:
    """Time a model's prefill and decode steps, store each point, and set it beside its prediction.

    `sweep` takes the flags of `infercalc measure`, such as `concurrency=[1, 4], graphs=True`.
    Returns a row for each point; one that could not be measured has an `error`. With `probe`,
    only the device is measured, and the result is one dict. Under torchrun, ranks other than the
    first get an empty result. `progress` is called with (points done, points, a few words).
    """
    inputs = given({"model": model, **sweep})
    if probe and (extra := sorted(inputs.keys() - Machine.model_fields) + ["standard"] * standard):
        raise InputError(f"{extra[0]}: --probe measures only the device. Leave out one of them.")
    settings = None if probe or standard else validated(Sweep, inputs)
    if not (find_spec("torch") and find_spec("transformers")):
        raise InputError('Measuring needs torch and transformers: pip install "infercalc[measure]"')
    from infercalc_measure.decode import sweep as decode

    if probe:
        return decode.probe(validated(Machine, inputs))
    if settings:
        results = decode.run_sweep(settings, _memory_needed, progress)
    else:
        results = decode.run_standard(inputs, _memory_needed, progress)
    errors = [result["error"] for result in results if not isinstance(result, Measurement)]
    if errors and len(errors) == len(results):
        raise InputError(f"No point could be measured. The first: {errors[0]}")
    return compared(results)


def _memory_needed(**scenario: Any) -> float:
    return float(estimate(**scenario)["memory_needed_bytes_per_device"])

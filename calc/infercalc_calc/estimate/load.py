"""From the inputs of a load to a workload, for one row or for columns of them."""

from collections.abc import Mapping

import numpy as np

from infercalc_calc.arrays import Real
from infercalc_calc.inputs.estimate import LoadInputs
from infercalc_calc.inputs.kinds import LOADS
from infercalc_calc.inputs.shared import DEFAULT_INPUT_TOKENS, DEFAULT_OUTPUT_TOKENS
from infercalc_calc.traffic.workload import Load, Workload


def workload_of(inputs: LoadInputs, max_model_len: int | None = None) -> Workload:
    given = {name: as_number(getattr(inputs, name)) for name in Workload._fields}
    return Workload(*map(float, fill_workload(given, as_number(max_model_len))))


def as_number(value: float | str | None) -> float:
    """A checked input as arrays hold it: a load's code, and NaN for an absent one."""
    return np.nan if value is None else LOADS.index(value) if isinstance(value, str) else value


def fill_workload(given: Mapping[str, Real], max_model_len: Real) -> Workload:
    """Defaults in place of NaN.

    With no input length a request fills `max_model_len`, which is how people ask how many users
    fit at a context. Under a rate that is only a limit.
    """

    def default(name: str, value: Real) -> Real:
        return np.where(np.isnan(given[name]), value, given[name])

    output_tokens = default(
        "output_tokens", np.fmin(DEFAULT_OUTPUT_TOKENS, np.ceil(max_model_len / 2))
    )
    filling = np.maximum(max_model_len - output_tokens, 1)
    filling = np.where(np.isnan(given["rate"]), filling, np.minimum(filling, DEFAULT_INPUT_TOKENS))
    return Workload(**given)._replace(
        load=default("load", np.where(np.isnan(given["rate"]), Load.CLOSED, Load.OPEN)),
        concurrency=default("concurrency", 1),
        rate=default("rate", 0),
        requests=default("requests", np.inf),
        input_cv=default("input_cv", 0),
        output_cv=default("output_cv", 0),
        input_tokens=default("input_tokens", np.nan_to_num(filling, nan=DEFAULT_INPUT_TOKENS)),
        output_tokens=output_tokens,
    )

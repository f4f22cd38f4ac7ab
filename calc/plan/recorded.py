"""A trace as the inputs of a plan: sized for its busy period, and billed for its whole length."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from calc.plan.demand import rounded_length
from calc.traffic.trace import Trace

MOST_SPREAD, MOST_SHARED = 10, 0.99


def trace_inputs(trace: Trace, busy: Trace) -> dict[str, Any]:
    """The figures that stand for a trace. With them a plan needs the file no more."""
    return {
        "rate": trace.mean_rate,
        "peak_to_average": max(busy.mean_rate / trace.mean_rate, 1),
        "input_tokens": _mean(trace.input_tokens),
        "output_tokens": _mean(trace.output_tokens),
        "peak_input_tokens": _mean(busy.input_tokens),
        "peak_output_tokens": _mean(busy.output_tokens),
        "input_cv": _spread(busy.input_tokens),
        "output_cv": _spread(busy.output_tokens),
        "arrival_cv": min(busy.arrival_cv, MOST_SPREAD),
        "prefix_share": min(trace.prefix_share, MOST_SHARED),
    }


def trace_length(trace: Trace, max_context: int | None) -> tuple[int, int]:
    """A max_model_len for the longest request that the model takes, and how many are longer."""
    lengths = trace.input_tokens + trace.output_tokens
    longest = rounded_length(int(lengths.max()))
    limit = min(longest, max_context or longest)
    return limit, int(np.count_nonzero(lengths > limit))


def _mean(lengths: NDArray[np.int64]) -> float:
    return max(float(lengths.mean()), 1)


def _spread(lengths: NDArray[np.int64]) -> float:
    return min(float(lengths.std()) / _mean(lengths), MOST_SPREAD)

"""A trace as the inputs of a plan: sized for its busy period, and billed for its whole length."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from infercalc_calc.estimate.price import SECONDS_PER_HOUR
from infercalc_calc.fleet.demand import rounded_length
from infercalc_calc.inputs.budget import HOURS_PER_DAY, HOURS_PER_WEEK, OverTime
from infercalc_calc.traffic.reuse import MOST_SHARED
from infercalc_calc.traffic.trace import Trace

MOST_SPREAD = 10
FEW_REQUESTS = 100
MANY_TIES = 0.2
LEAST_OF_AN_HOUR = 0.5  # that the log must cover, for the hour to count as seen


def trace_inputs(trace: Trace, busy: Trace) -> dict[str, Any]:
    """The figures that stand for a trace. With them a plan needs the file no more.

    Buckets hide the spread of lengths, so they leave it to the default.
    """
    spreads = {"input_cv": _spread(busy.input_tokens), "output_cv": _spread(busy.output_tokens)}
    return {
        "rate": trace.mean_rate,
        "peak_to_average": max(busy.mean_rate / trace.mean_rate, 1),
        "input_tokens": _mean(trace.input_tokens),
        "output_tokens": _mean(trace.output_tokens),
        "peak_input_tokens": _mean(busy.input_tokens),
        "peak_output_tokens": _mean(busy.output_tokens),
        **({} if trace.bucket_s else spreads),
        "arrival_cv": min(round(busy.arrival_cv, 4), MOST_SPREAD),
        "turns": 1,
        **({} if trace.paths else _measured_hits(trace)),
    }


def _measured_hits(trace: Trace) -> dict[str, float]:
    cached = min(trace.prefix_share, MOST_SHARED)
    misses = min(trace.miss_share, 1 - cached, MOST_SHARED) if cached else 0
    return {"prefix_share": cached, "miss_share": misses}


def hourly_load(trace: Trace) -> list[float] | None:
    """The rate in each hour of the week, or else of the day, if the log covers a whole one.

    Hours count from the first request, and several days or weeks are averaged.
    """
    hours = trace.duration_s / SECONDS_PER_HOUR
    covered = (each for each in (HOURS_PER_WEEK, HOURS_PER_DAY) if hours > each - LEAST_OF_AN_HOUR)
    if not (period := next(covered, None)):
        return None
    hour = (trace.arrival_s // SECONDS_PER_HOUR).astype(np.intp) % period
    whole, rest = divmod(hours, period)
    seen_s = (whole + np.clip(rest - np.arange(period), 0, 1)) * SECONDS_PER_HOUR
    return [float(f"{rate:.6g}") for rate in np.bincount(hour, minlength=period) / seen_s]


def over_time_inputs(trace: Trace, peak_to_average: float, given: OverTime) -> dict[str, Any]:
    """The log's curve, or the user's. Either way its busiest hour has the log's bursts on top."""
    own = OverTime(hourly_load=tuple(curve)) if (curve := hourly_load(trace)) else OverTime()
    chosen = given if given.hourly_load else own
    bursts = max(peak_to_average / max(own.load_curve), 1)
    if not chosen.hourly_load:
        return {}
    return {"hourly_load": chosen.hourly_load, "peak_to_average": bursts * max(chosen.load_curve)}


def length_inputs(trace: Trace, given: int | None, max_context: int | None) -> dict[str, Any]:
    """Room for the longest request that the model takes, and the share that is longer still."""
    if trace.bucket_s:
        return {}
    lengths = trace.input_tokens + trace.output_tokens
    longest = rounded_length(int(lengths.max()))
    limit = given or min(longest, max_context or longest)
    return {"max_model_len": limit, "too_long_share": float(np.mean(lengths > limit))}


def trace_warnings(trace: Trace) -> list[str]:
    """What the log cannot show."""
    found = []
    tied = float(np.mean(np.diff(trace.arrival_s) == 0))
    if trace.bucket_s:
        found.append(
            f"The log has totals for buckets of {trace.bucket_s:,.0f} s, which hide any shorter "
            "bursts. Requests are taken to arrive at random within each."
        )
    elif tied >= MANY_TIES:
        found.append(
            f"{tied:.0%} of requests have the time of the one before, and are taken to arrive "
            "together. If the log's clock is coarse, that overstates bursts."
        )
    if len(trace) < FEW_REQUESTS:
        found.append(f"Only {len(trace)} requests: the rate and the lengths are rough.")
    return found


def _mean(lengths: NDArray[np.int64]) -> float:
    return max(float(lengths.mean()), 1)


def _spread(lengths: NDArray[np.int64]) -> float:
    return min(float(lengths.std()) / _mean(lengths), MOST_SPREAD)

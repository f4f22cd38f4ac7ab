"""From a log's rows to single requests in order of arrival, with what was assumed on the way."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from calc.traffic.clock import DAY_S, MAX_SPAN_DAYS
from calc.traffic.columns import stated_unit_s
from calc.traffic.log import Log
from intake.errors import InputError

MAX_BUCKETED_REQUESTS = 10_000_000
FEW_REQUESTS = 100
_MANY_TIES = 0.2
_SEED = 0

Floats = NDArray[np.float64]
Counts = NDArray[np.int64]


@dataclass
class Requests:
    """A trace in the making."""

    times: Floats
    inputs: Counts
    outputs: Counts
    format: str
    warnings: list[str]
    prefix_share: float = 0.0
    window_s: float | None = None


def _unit_s(log: Log, warnings: list[str]) -> float:
    """What bare numbers count: as the heading says, as Unix times must, or as the format does."""
    if not log.times.is_numeric:
        return 1.0
    if unit := stated_unit_s(log.time_heading) or log.times.epoch_unit_s():
        return unit
    if log.format == "burstgpt":
        return 1.0
    if log.format == "mooncake":
        if not log.prefixes.requests:
            warnings.append(
                "Times are taken as milliseconds, as in Mooncake; else name them time_s."
            )
        return 1e-3
    if log.times.could_be_spreadsheet_days():
        raise InputError(
            f"trace: the numbers under {log.time_heading!r} could be seconds or a spreadsheet's "
            "dates. Name the column time_s or time_days."
        )
    warnings.append(
        f"The times under {log.time_heading!r} have no unit and are taken as seconds. "
        "Name the column time_s, or time_ms for milliseconds."
    )
    return 1.0


def _shared_out(totals: Counts, counts: Counts) -> Counts:
    """Each bucket's tokens, as evenly as whole numbers allow, among its requests."""
    each, extra = np.divmod(totals, np.maximum(counts, 1))
    lengths = np.column_stack([each + 1, each]).ravel().clip(min=1)
    return np.repeat(lengths, np.column_stack([extra, counts - extra]).ravel())


def _bucket_widths(log: Log, starts: Floats, unit_s: float) -> Floats:
    """From each bucket's end, or else the least step between the buckets' starts."""
    if log.bucket_ends == len(starts):
        widths = log.ends.seconds(unit_s) - starts
    else:
        steps = np.diff(np.unique(starts))
        widths = np.full(len(starts), steps.min() if len(steps) else 0.0)
    if not np.all((widths > 0) & (widths <= MAX_SPAN_DAYS * DAY_S)):
        raise InputError("trace: each bucket of requests needs an end_time after its start.")
    return widths


def _spread_buckets(found: Requests, counts: Counts, widths: Floats) -> None:
    if counts.sum(dtype=float) > MAX_BUCKETED_REQUESTS:
        raise InputError(
            f"trace: the buckets hold more than the limit of {MAX_BUCKETED_REQUESTS:,} requests. "
            "Use a shorter period, or give the rate and the mean lengths."
        )
    found.window_s = float((found.times + widths).max() - found.times.min())
    within = np.random.default_rng(_SEED).random(counts.sum())
    found.times = np.repeat(found.times, counts) + within * np.repeat(widths, counts)
    found.inputs = _shared_out(found.inputs, counts)
    found.outputs = _shared_out(found.outputs, counts)
    found.warnings.append(
        f"The log has totals for buckets of {np.median(widths):,.0f} s, which hide bursts and the "
        "spread of lengths. Requests are placed at random within each, at its mean lengths, so "
        "real peaks and tails will be higher."
    )


def _sort(found: Requests) -> None:
    if np.any(found.times[1:] < found.times[:-1]):
        order = np.argsort(found.times, kind="stable")
        found.times = found.times[order]
        found.inputs, found.outputs = found.inputs[order], found.outputs[order]


def _spread_ties(found: Requests, from_dates: bool) -> None:
    """A clock of whole seconds or minutes makes bursts that never were."""
    tied = float(np.mean(found.times[1:] == found.times[:-1]))
    if tied < _MANY_TIES:
        return
    if np.any(found.times % 1):
        found.warnings.append(
            f"{tied:.0%} of requests have the time of the one before, and are taken to arrive "
            "together. If the log's clock is coarse, that overstates bursts."
        )
        return
    tick_s, tick = (60, "minute") if from_dates and not np.any(found.times % 60) else (1, "second")
    within = np.random.default_rng(_SEED).random(len(found.times))
    found.times = np.sort(found.times + tick_s * within)
    found.warnings.append(f"Times are whole {tick}s, so requests are placed at random within each.")


def _check_span(times: Floats, log: Log) -> None:
    if len(times) < 2:
        failed = f" ({log.dropped:,} failed or incomplete ones were left out)" * bool(log.dropped)
        raise InputError(
            f"trace: a rate needs two requests, and the file has {len(times)}{failed}."
        )
    if np.ptp(times) < 1e-6:
        raise InputError("trace: every request has the same time, so there is no rate.")
    if np.ptp(times) > MAX_SPAN_DAYS * DAY_S:
        raise InputError(
            f"trace: the times span {np.ptp(times) / DAY_S:,.0f} days, over the limit of "
            f"{MAX_SPAN_DAYS:,}. Look for a stray time, or name their unit, as in time_ms."
        )


def _prefix_share(log: Log, found: Requests) -> float:
    if not log.prefixes.requests:
        return min(1.0, log.cached_tokens / float(found.inputs.sum(dtype=float)))
    first = f", in the first {log.prefixes.requests:,} requests" * log.prefixes.is_full
    found.warnings.append(f"The shared-prefix share is what an unlimited cache would reuse{first}.")
    return log.prefixes.reused_tokens / max(log.prefixes.tokens, 1)


def _cautions(log: Log, times: Floats) -> list[str]:
    cautions = []
    if log.dropped:
        cautions.append(
            f"{log.dropped:,} of {log.dropped + len(times):,} requests failed or lack a time or a "
            "length, and are left out of the rate."
        )
    if len(log.models) > 1:
        names = ", ".join(sorted(log.models)[:5])
        cautions.append(f"The log mixes models ({names}); all count as one workload.")
    if len(times) < FEW_REQUESTS:
        cautions.append(f"Only {len(times)} requests: the rate and the lengths are rough.")
    elif np.diff(times).max() > np.ptp(times) / 2:
        cautions.append("One pause is over half of the trace, and pulls its mean rate down.")
    return cautions


def requests_of(log: Log) -> Requests:
    """The log's requests, one by one."""
    if not log.inputs:
        _check_span(np.empty(0), log)
    warnings: list[str] = []
    unit_s = _unit_s(log, warnings)
    inputs, outputs, counts = (
        np.array(a, np.int64) for a in (log.inputs, log.outputs, log.requests)
    )
    found = Requests(log.times.seconds(unit_s), inputs, outputs, log.format, warnings)
    if len(counts) not in (0, len(inputs)):
        raise InputError("trace: the file mixes single requests with totals. Give one kind.")
    bucketed = bool(np.any(counts != 1) or log.format == "openai-usage") and len(counts) > 0
    if bucketed:
        _spread_buckets(found, counts, _bucket_widths(log, found.times, unit_s))
    _check_span(found.times, log)
    _sort(found)
    if not bucketed:
        _spread_ties(found, from_dates=not log.times.is_numeric)
    found.prefix_share = _prefix_share(log, found)
    warnings.extend(_cautions(log, found.times))
    return found

"""From a log's rows to single requests in order of arrival, each with its lengths."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from infercalc_calc.arrays import take
from infercalc_calc.traffic.cached import counts_cache_apart
from infercalc_calc.traffic.clock import DAY_S, MAX_SPAN_DAYS
from infercalc_calc.traffic.log import UNKNOWN, Log
from infercalc_calc.traffic.trace import Trace
from infercalc_calc.traffic.units import unit_s
from infercalc_intake.errors import InputError

MAX_BUCKETED_REQUESTS = 10_000_000
_MANY_TIES = 0.2
_MOST_STRAYS = 0.01  # of the rows, at each end
_STRAY_GAPS = 50  # mean gaps: random arrivals leave such a gap once in e^50
_FEWEST_TO_TELL_STRAYS = 6
_SEED = 0

Floats = NDArray[np.float64]
Counts = NDArray[np.int64]


class _Rows(NamedTuple):
    times: Floats
    inputs: Counts  # whole prompts, their cached tokens included
    outputs: Counts
    cached: Counts
    models: NDArray[np.uint16]
    places: NDArray[np.int32]  # in the log


def trace_of(log: Log) -> Trace:
    """The log's requests, one by one."""
    _check_count(len(log.inputs) and max(len(log.inputs), sum(log.requests)), log)
    if len(log.requests) not in (0, len(log.inputs)):
        raise InputError("trace: the file mixes single requests with totals. Give one kind.")
    unit, counts = unit_s(log.times, log.time_heading, log.format), np.array(log.requests, np.int64)
    models = sorted({name for name, _ in log.kinds})
    rows = _rows(log, unit, models)
    belongs = _not_stray(rows.times)
    rows, window_s = take(rows, belongs), None
    bucketed = len(counts) > 0 and bool(np.any(counts != 1) or log.format == "openai-usage")
    if bucketed:
        ends = log.ends.seconds(unit)[belongs] if log.bucket_ends == len(counts) else None
        widths = _bucket_widths(rows.times, ends)
        window_s = float((rows.times + widths).max() - rows.times.min())
        rows = _unbucketed(rows, counts[belongs], widths)
    _check_count(len(rows.times), log)
    _check_span(float(np.ptp(rows.times)))
    rows = take(rows, np.argsort(rows.times, kind="stable"))
    times = rows.times if bucketed else _without_ticks(rows.times, not log.times.is_numeric)
    unserved = (rows.inputs <= 0) | (rows.outputs <= 0)
    _lend_lengths(rows, unserved)
    return Trace(
        arrival_s=times - times[0],
        input_tokens=rows.inputs,
        output_tokens=rows.outputs,
        cached_tokens=np.minimum(rows.cached, rows.inputs),
        paths=log.prefixes.paths.of(rows.places) if log.has_prefixes and not bucketed else None,
        unserved=unserved,
        model_index=rows.models,
        models=tuple(models),
        format=log.format,
        window_s=window_s,
        bucket_s=float(np.median(widths)) if bucketed else None,
        left_out=log.left_out + int(counts[~belongs].sum() if bucketed else np.sum(~belongs)),
    )


def _rows(log: Log, unit: float, models: list[str]) -> _Rows:
    inputs, outputs, reads, writes = (
        np.array(each, np.int64)
        for each in (log.inputs, log.outputs, log.cache_reads, log.cache_writes)
    )
    kind, cache = np.array(log.kind, np.uint16), (reads + writes) * (inputs != UNKNOWN)
    with_cache, exceeded = (
        set(np.unique(kind[rows])) for rows in (cache > 0, cache > inputs.clip(0))
    )
    apart = [  # a gateway may count in another way for each model
        k in with_cache and counts_cache_apart(headings, k in exceeded)
        for (_, headings), k in log.kinds.items()
    ]
    place = {name: index for index, name in enumerate(models)}
    model_of_kind = np.array([place[name] for name, _ in log.kinds], np.uint16)
    inputs += cache * np.array(apart)[kind]
    cached = np.array(log.seen_before, np.int64) if log.has_prefixes else reads
    places = np.arange(len(kind), dtype=np.int32)
    return _Rows(log.times.seconds(unit), inputs, outputs, cached, model_of_kind[kind], places)


def _not_stray(times: Floats) -> NDArray[np.bool_]:
    """All but a few rows at either end that lie far from the rest, as a wrong clock dates them."""
    if len(times) < _FEWEST_TO_TELL_STRAYS:
        return np.ones(len(times), bool)
    ordered, few = np.sort(times), max(int(_MOST_STRAYS * len(times)), 1)
    core = ordered[few:-few]
    far = np.ptp(core) * max(0.5, _STRAY_GAPS / len(core)) or np.inf
    before = np.flatnonzero(np.diff(ordered[: few + 1]) > far)
    after = np.flatnonzero(np.diff(ordered[-few - 1 :]) > far)
    first = ordered[before[-1] + 1] if len(before) else ordered[0]
    last = ordered[after[0] - few - 1] if len(after) else ordered[-1]
    return np.asarray((first <= times) & (times <= last))


def _bucket_widths(starts: Floats, ends: Floats | None) -> Floats:
    """From each bucket's end, or else the least step between the buckets' starts."""
    steps = np.diff(np.unique(starts))
    least = np.full(len(starts), steps.min() if len(steps) else 0.0)
    widths = least if ends is None else ends - starts
    if not np.all((widths > 0) & (widths <= MAX_SPAN_DAYS * DAY_S)):
        raise InputError("trace: each bucket of requests needs an end_time after its start.")
    return widths


def _unbucketed(rows: _Rows, counts: Counts, widths: Floats) -> _Rows:
    """Each bucket's requests, at random times within it and at its mean lengths."""
    if counts.sum(dtype=float) > MAX_BUCKETED_REQUESTS:
        raise InputError(
            f"trace: the buckets hold more than the limit of {MAX_BUCKETED_REQUESTS:,} requests. "
            "Use a shorter period, or give the rate and the mean lengths."
        )
    within = np.random.default_rng(_SEED).random(counts.sum())
    return _Rows(
        times=np.repeat(rows.times, counts) + within * np.repeat(widths, counts),
        inputs=_shared_out(rows.inputs, counts),
        outputs=_shared_out(rows.outputs, counts),
        cached=_shared_out(rows.cached, counts),
        models=np.repeat(rows.models, counts),
        places=np.repeat(rows.places, counts),
    )


def _shared_out(totals: Counts, counts: Counts) -> Counts:
    """Each bucket's tokens, as evenly as whole numbers allow, among its requests."""
    each, extra = np.divmod(totals.clip(0), np.maximum(counts, 1))
    lengths = np.column_stack([each + 1, each]).ravel()
    return np.repeat(lengths, np.column_stack([extra, counts - extra]).ravel())


def _without_ticks(times: Floats, from_dates: bool) -> Floats:
    """A clock of whole seconds or minutes makes bursts that never were, so spread each tick's."""
    if np.mean(times[1:] == times[:-1]) < _MANY_TIES or np.any(times % 1):
        return times
    tick_s = 60 if from_dates and not np.any(times % 60) else 1
    return np.sort(times + tick_s * np.random.default_rng(_SEED).random(len(times)))


def _lend_lengths(rows: _Rows, unserved: NDArray[np.bool_]) -> None:
    """A request that lacks a length takes it from a served one, of its own model if any was."""
    if unserved.all():
        raise InputError("trace: no request was served, so none has lengths to plan with.")
    for model in np.unique(rows.models[unserved]):
        own = rows.models == model
        served = ~unserved & own if np.any(~unserved & own) else ~unserved
        takers = np.flatnonzero(unserved & own)
        shuffled = np.random.default_rng(_SEED).permutation(np.flatnonzero(served))
        givers = np.resize(shuffled, len(takers))
        for column in (rows.inputs, rows.outputs):
            column[takers] = np.where(column[takers] > 0, column[takers], column[givers])
        rows.cached[takers] = rows.inputs[takers] * (rows.cached[givers] / rows.inputs[givers])


def _check_count(requests: int, log: Log) -> None:
    if requests < 2:
        others = f" ({log.left_out:,} invalid or empty ones were left out)" * bool(log.left_out)
        raise InputError(f"trace: a rate needs two requests, and the file has {requests}{others}.")


def _check_span(span_s: float) -> None:
    if span_s < 1e-6:
        raise InputError("trace: every request has the same time, so there is no rate.")
    if span_s > MAX_SPAN_DAYS * DAY_S:
        raise InputError(
            f"trace: the times span {span_s / DAY_S:,.0f} days, over the limit of "
            f"{MAX_SPAN_DAYS:,}. Look for a stray time, or name their unit, as in time_ms."
        )

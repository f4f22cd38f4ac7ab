"""Requests that arrive at random: means and tails at a rate, and the rate that meets targets.

docs/queueing.md has the derivation. Every function takes scalars, or arrays of rows.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from calc.arrays import Array, Real, take
from calc.coefficients import Coefficients
from calc.queueing.lane import Lane, lane
from calc.queueing.mixture import RESOLUTION
from calc.queueing.times import Times
from calc.replica import Replica
from calc.serving import Service
from calc.workload import Workload

MAX_UTILISATION = 0.95  # past it, a slight error in speed or in rate is an overload
CAUTION = 0.97  # of the rate at which a tail reaches its target: the formulas err both ways
_HALVINGS = 10
_BLOCK = 2048  # rows worked out at once, which bounds the memory
_METRICS = (Times.ttft, Times.tpot, Times.latency)


class Tails(NamedTuple):
    """Seconds at one percentile of the requests; infinite where the replica is overloaded."""

    ttft: Real
    tpot: Real
    latency: Real


def capacity(replica: Replica, c: Coefficients, workload: Workload) -> Real:
    """The requests a second at which the replica is overloaded."""
    return _by_rows(lambda one, _: [one.capacity * one.lanes], replica, c, workload)[0]


def open_loop(replica: Replica, c: Coefficients, workload: Workload) -> Service:
    """Means at `workload.rate`. Overloaded, TTFT is infinite and the rest are saturation's."""

    def means(one: Lane, rate: Array) -> Service:
        times, stable = _times_at(one, rate)
        pace, full, most = times.now.pace, one.saturated, one.lanes * one.paces.batch[-1]
        return Service(
            ttft=np.where(stable, times.mean_ttft(), np.inf),
            tpot=np.where(stable, times.mean_tpot(), np.maximum(full.tpot, full.decode_step)),
            throughput=np.minimum(rate, one.capacity * one.lanes) * (one.gaps + 1),
            running=np.where(stable, np.minimum(rate * pace.cycle, most), full.running),
            decode_step=np.where(stable, pace.plain, full.decode_step),
        )

    return Service(*_by_rows(means, replica, c, workload))


def tails(
    replica: Replica, c: Coefficients, workload: Workload, percentiles: Sequence[Real]
) -> list[Tails]:
    """TTFT, each request's TPOT, and latency at `workload.rate`, for each of `percentiles`."""

    def figures(one: Lane, rate: Array, *wanted: Array) -> Array:
        times, stable = _times_at(one, rate)
        shares = 1 - np.reshape(wanted, (len(wanted), len(rate))) / 100
        ttft, tpot, latency = (metric(times).exceeded_by(shares) for metric in _METRICS)
        found = np.stack([ttft, tpot, np.maximum(latency, ttft)], axis=1)
        return np.where(stable, found, np.inf).reshape(len(wanted) * len(_METRICS), len(rate))

    found = _by_rows(figures, replica, c, workload, *percentiles)
    return [Tails(*found[at : at + len(_METRICS)]) for at in range(0, len(found), len(_METRICS))]


def highest_rate(
    replica: Replica, c: Coefficients, workload: Workload, targets: Tails, percentile: Real
) -> Real:
    """The most requests a second that one replica holds within `targets`, at `percentile`.

    An infinite target is none. The rate is 0 where even a lone request misses one.
    """

    def search(one: Lane, _: Array, wanted: Array, *limits: Array) -> list[Real]:
        asked = [(m, x) for m, x in zip(_METRICS, limits, strict=True) if np.isfinite(x).any()]
        most = MAX_UTILISATION / CAUTION * one.sure_capacity
        reached = np.zeros_like(most)
        for halving in range(1, _HALVINGS + 1):
            trial = reached + 2.0**-halving
            times = Times(one, most * trial**2)
            meets = np.ones_like(most, dtype=bool)
            for metric, limit in asked:
                meets &= metric(times).beyond(limit * (1 - RESOLUTION)) <= 1 - wanted / 100
            reached = np.where(meets, trial, reached)
        return [CAUTION * most * reached**2 * one.lanes]

    targets = targets._replace(ttft=np.minimum(targets.ttft, targets.latency))
    return _by_rows(search, replica, c, workload, percentile, *targets)[0]


def _times_at(one: Lane, rate: Array) -> tuple[Times, Any]:
    """The times at a replica's rate, or at the edge of overload; and whether it is stable."""
    load = rate / one.lanes / one.capacity
    return Times(one, np.clip(load, 1e-9, 1 - 1e-6) * one.capacity), load < 1


class _Question(NamedTuple):
    replica: Replica
    c: Coefficients
    workload: Workload


def _by_rows(
    answer: Callable[..., Any], replica: Replica, c: Coefficients, workload: Workload, *more: Real
) -> list[Real]:
    """The figures of `answer(lane, rate, *more)`: each an array of rows, or else a scalar."""
    question = _Question(replica, c, workload)
    shape = np.broadcast_shapes(*set(_shapes((question, more))))
    columns = [np.broadcast_to(x, shape).astype(float).ravel() for x in (workload.rate, *more)]
    count, blocks = len(columns[0]), []
    for start in range(0, max(count, 1), _BLOCK):
        rows = slice(start, start + _BLOCK)
        block = [column[rows] for column in columns]
        one = lane(*(take(question, rows) if count > _BLOCK else question), len(block[0]))
        blocks.append(np.array(answer(one, *block)))
    return [figure.reshape(shape)[()] for figure in np.concatenate(blocks, axis=1)]


def _shapes(record: tuple[Any, ...]) -> Iterator[tuple[int, ...]]:
    for field in record:
        yield from _shapes(field) if isinstance(field, tuple) else [getattr(field, "shape", ())]

"""Requests that arrive at a rate: means, tails, and the highest rate that meets some targets.

docs/queueing.md has the derivation. Every function takes scalars, or arrays of rows.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from infercalc_calc.arrays import Array, Real, shape_of
from infercalc_calc.serving.cycle import Service, within_context
from infercalc_calc.serving.open.curve import Curve, batch_curve
from infercalc_calc.serving.open.state import State, state_at
from infercalc_calc.serving.open.tails import Percentile, Tails, percentile_of, tails_at
from infercalc_calc.serving.station import Station
from infercalc_calc.traffic.lengths import longest_among
from infercalc_calc.traffic.workload import Workload

__all__ = ["CAUTION", "MAX_UTILISATION", "OpenLoop", "Tails"]

MAX_UTILISATION = 0.95  # past it, a slight error in speed or in rate is an overload
CAUTION = 0.97  # of the rate at which a tail reaches its target: the formulas err both ways
_HALVINGS = 11


class OpenLoop:
    """A station and the lengths of its requests, solved once for any number of rates."""

    def __init__(self, station: Station, workload: Workload) -> None:
        self._shape = shape_of((station, workload))
        self._station, self._workload = station, within_context(station, workload)
        self._curve: Curve = batch_curve(station, self._workload, int(np.prod(self._shape)))

    @property
    def capacity(self) -> Real:
        """The requests a second at which the station is overloaded."""
        return self._shaped(self._curve.capacity * self._curve.microbatches)

    @property
    def slowest_latency(self) -> Real:
        """A request's time in a full batch."""
        return self._shaped(self._curve.points.cycle[-1])

    def means(self, rate: Real | None = None, arrival_cv: Real | None = None) -> Service:
        """In an endless run that is overloaded, TTFT is infinite and the rest are saturation's."""
        share, curve, state, stable = self._solve(rate, arrival_cv)
        point = state.point
        served = np.minimum(share.rate, curve.capacity)
        running = np.minimum(served * point.cycle, curve.points.batch[-1])
        running = np.minimum(running, share.requests)
        requests_s = 1 / (1 / served + _drain_seconds(share, curve, state) / share.requests)
        figures = Service(
            ttft=np.where(stable, state.ttft, np.inf),
            tpot=point.tpot,
            throughput=requests_s * share.output_tokens * curve.microbatches,
            running=running * curve.microbatches,
            decode_step=point.decode_step,
            overloaded=np.where(share.rate >= curve.capacity, 1.0, 0.0),
        )
        return Service(*map(self._shaped, figures))

    def tails(
        self, percentiles: Sequence[Real], rate: Real | None = None, arrival_cv: Real | None = None
    ) -> list[Tails]:
        """TTFT, each request's TPOT, and latency, at each of `percentiles`."""
        share, curve, state, stable = self._solve(rate, arrival_cv)
        found = (
            tails_at(self._station, share, curve, state, self._percentile(each))
            for each in percentiles
        )
        return [Tails(*(self._shaped(np.where(stable, x, np.inf)) for x in each)) for each in found]

    def highest_rate(
        self, targets: Tails, percentile: Real, arrival_cv: Callable[[Array], Real] | None = None
    ) -> Real:
        """The most requests a second within `targets`; 0 where even a lone request misses one.

        `arrival_cv` gives the spread of the gaps at a rate, where a router makes it depend on that.
        """
        tails_of, most = self._tails_solver(percentile), MAX_UTILISATION * np.ravel(self.capacity)
        reached = np.zeros_like(most)
        for halving in range(1, _HALVINGS + 1):
            trial = reached + 2.0**-halving
            rate = most * trial**2  # squared, for finer steps at light loads
            pairs = zip(
                tails_of(rate / CAUTION, arrival_cv and arrival_cv(rate)), targets, strict=True
            )
            reached = np.where(
                np.all([np.less_equal(*pair) for pair in pairs], axis=0), trial, reached
            )
        return self._shaped(most * reached**2)

    def _tails_solver(self, percentile: Real) -> Callable[[Real, Any], Tails]:
        """The tails at a rate and a spread of gaps, with the rest worked out once."""
        at = self._percentile(percentile)
        return lambda rate, arrival_cv: tails_at(
            self._station, *self._solve(rate, arrival_cv)[:3], at
        )

    def _solve(self, rate: Real | None, arrival_cv: Any) -> tuple[Workload, Curve, State, Any]:
        """One microbatch's share of the workload, its curve and state, and whether waits end.

        Microbatches take turns at the requests, which evens out their gaps.
        """
        whole, turns = self._workload, self._curve.microbatches
        share = whole._replace(
            rate=np.maximum(whole.rate if rate is None else rate, 1e-12) / turns,
            arrival_cv=(whole.arrival_cv if arrival_cv is None else arrival_cv) / np.sqrt(turns),
            requests=np.maximum(whole.requests / turns, 1),
        )
        stable = (share.rate < self._curve.capacity) | np.isfinite(share.requests)
        curve = self._curve.spaced(share.arrival_cv)
        return share, curve, state_at(self._station, share, curve), stable

    def _percentile(self, percentile: Real) -> Percentile:
        return percentile_of(self._station, self._workload, percentile / 100)

    def _shaped(self, figure: Real) -> Real:
        shaped: Real = np.broadcast_to(figure, self._curve.capacity.shape).reshape(self._shape)[()]
        return shaped


def _drain_seconds(share: Workload, curve: Curve, state: State) -> Real:
    """From the last request's start to the end of the longest answer, as the batch empties."""
    step = (state.point.decode_step + curve.points.decode_step[0]) / 2
    longest = longest_among(state.point.batch, share.output_cv)
    return np.asarray(state.point.own_prefill + longest * (share.output_tokens - 1) * step)

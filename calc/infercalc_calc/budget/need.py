"""The replicas that a plan needs when its traffic is lower or higher than at its first peak.

A level is a load ÷ that peak. Fewer replicas see burstier arrivals, so each of them holds less.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from infercalc_calc.arrays import Array, Index, Real
from infercalc_calc.fleet.capacity import LEAST_RATE
from infercalc_calc.fleet.search import Option, Search
from infercalc_calc.fleet.sizing import ROUNDING

_LEVELS_A_DOUBLING = 2
_MOST_LEVELS = 12  # that are solved for the hours, and again for the months


class Need(NamedTuple):
    at_peak: float  # working replicas, before they are rounded up
    levels: Array  # ascending
    holds: Array  # what a replica holds at each, ÷ what it holds at the peak

    def working(self, levels: Real) -> Index:
        """Never none: an engine's metrics cannot wake a service that has no replica."""
        holds = np.interp(np.log(np.maximum(levels, 1e-12)), np.log(self.levels), self.holds)
        exact = self.at_peak * np.asarray(levels) / holds * (1 - ROUNDING)
        return np.asarray(np.maximum(np.ceil(exact), 1), np.intp)

    def slower(self, factor: float) -> "Need":
        return self._replace(at_peak=self.at_peak * factor)


def hourly_levels(search: Search) -> Array:
    """A row for each month, and a column for each hour. Bursts are as large in every hour."""
    curve = np.array(search.question.load_curve)
    return np.outer(search.question.growth, curve / curve.max())


def needs(search: Search, options: Sequence[Option]) -> list[Need]:
    """The formulas give the shape, which is scaled to the capacity that each option has."""
    at_peak = _at_peak(search, options)
    levels = _levels_to_solve(hourly_levels(search), float(at_peak.max()))
    holds = np.ones((len(options), len(levels)))
    if len(levels) > 1:
        solved = _holds(search, options, levels)
        own = solved[:, levels == 1]
        np.divide(solved, own, out=holds, where=(own > 0) & (solved > 0))
    return [Need(need, levels, row) for need, row in zip(at_peak.tolist(), holds, strict=True)]


def _at_peak(search: Search, options: Sequence[Option]) -> Array:
    question, demand = search.question, search.demand
    working = np.array([each.fleet.working for each in options], float)
    if question.is_reverse:
        return working
    holds = np.array([each.capacity for each in options])
    if demand.users:
        rows = [each.row for each in options]
        holds = search.holdings(search.replicas(rows), rows, holds)
    carried = (demand.users or demand.rate or 0) * demand.peak_to_average * (1 + question.headroom)
    needed = np.minimum(carried / np.maximum(holds, LEAST_RATE), working)
    return np.asarray(needed if question.replicas else np.maximum(needed, working - 1 + 1e-6))


def _levels_to_solve(hourly: Array, most_replicas: float) -> Array:
    """Each month's peak, and a few levels from where one replica is enough up to the first peak."""
    peaks = np.unique(hourly.max(axis=1))
    if len(peaks) > _MOST_LEVELS:
        peaks = np.geomspace(peaks[0], peaks[-1], _MOST_LEVELS)
    lowest = float(np.clip(hourly.min(), min(0.5 / most_replicas, peaks[0]), peaks[0]))
    count = min(int(np.ceil(_LEVELS_A_DOUBLING * np.log2(peaks[0] / lowest))), _MOST_LEVELS)
    below = np.geomspace(lowest, peaks[0], count, endpoint=False)
    return np.asarray(np.unique([1, *peaks, *below]), np.float64)


def _holds(search: Search, options: Sequence[Option], levels: Array) -> Array:
    """In the demand's unit, with a row for each option and a column for each level."""
    question, repeats = search.question, len(levels)
    replicas = search.replicas(np.repeat([each.row for each in options], repeats))
    if question.is_reverse:
        carried = np.repeat([each.fleet.working * each.capacity for each in options], repeats)
    else:
        carried = np.asarray(replicas.least_fleet_rates() * (1 + question.headroom))
    carried = carried * np.tile(levels, len(options))

    def sharing(rates: Array) -> Array:
        return np.asarray(carried / np.maximum(rates, LEAST_RATE))

    if question.replica_rate:
        rates = np.full(len(carried), question.replica_rate)
    else:
        rates = replicas.capacities(sharing)
    if search.demand.users:
        users = replicas.users_held(np.maximum(rates, LEAST_RATE), sharing(rates))
        rates = np.where(np.isfinite(users) & (rates > 0), users, 0)
    return rates.reshape(len(options), repeats)

"""Errors on rows that a fit never saw, and the ranges that follow from them."""

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from calc.arrays import Array, Index
from calc.profile import Basis, Profile, Ranges
from measure.fit.accuracy import by_range, range_factors
from measure.fit.published_fit import covered, fit_rows, pairs
from measure.fit.solver import log_errors
from measure.rows import Rows

PAIR_FOLDS = 10
TIERS: tuple[Basis, ...] = ("measured nearby", "extrapolated", "unmeasured")
LEAST_WIDENING = 1.15  # of a range's logarithm, from one tier to the next
Tick = Callable[[], None]


class HeldOut(NamedTuple):
    """For the rows at `places`: ln(predicted ÷ measured), and how near the other rows came."""

    places: Index
    errors: Array
    basis: NDArray[np.object_]


def deal(groups: Sequence[Hashable], folds: int | None = None) -> Index:
    """A fold for each row, keeping groups whole: one each, or dealt out largest first."""
    sizes = {group: groups.count(group) for group in dict.fromkeys(groups)}
    order = sorted(sizes, key=lambda group: -sizes[group])
    fold = {group: place % (folds or len(order)) for place, group in enumerate(order)}
    return np.array([fold[group] for group in groups], np.intp)


def pair_folds(rows: Rows, count: int = PAIR_FOLDS) -> Index:
    return deal(pairs(rows), count)


def publisher_folds(rows: Rows, count: int | None = None) -> Index:
    return deal([each.source for each in rows.measurements], count)


def vendor_folds(rows: Rows) -> Index:
    """NVIDIA's rows are never held out (fold −1): too little would remain to fit."""
    return deal([each.deployment.accelerator.vendor for each in rows.prepared]) - 1


def hold_out(rows: Rows, index: Index, folds: Index, tick: Tick) -> HeldOut:
    """Predict each fold of the rows at `index` from a fit to the others among them."""
    parts = []
    for fold in np.unique(folds[index][folds[index] >= 0]):
        inside = folds[index] == fold
        parts.append(judge(rows, index[inside], fit_rows(rows, index[~inside])))
        tick()
    return joined(parts)


def judge(rows: Rows, index: Index, profile: Profile) -> HeldOut:
    prepared = (rows.setups[place] for place in rows.which[index])
    basis = [profile.basis(each.deployment, each.mechanisms) for each in prepared]
    return HeldOut(index, log_errors(rows, index, profile), np.array(basis, object))


def joined(parts: Sequence[HeldOut]) -> HeldOut:
    """One record, in the order of the rows."""
    index, errors, basis = (np.concatenate(each) for each in zip(*parts, strict=True))
    order = np.argsort(index, kind="stable")
    return HeldOut(index[order], errors[order], basis[order])


def earned_ranges(rows: Rows, trials: Sequence[HeldOut]) -> dict[Basis, Ranges]:
    """Each tier's ranges from the held-out rows that fell in it; always wider than the last.

    The far tiers have few rows, which can be easy ones by luck.
    """
    held = joined(trials)
    errors = by_range(rows, held.places, held.errors)
    # Few rows are of a vendor left out, so each of their figures also speaks for the others.
    pooled = np.tile(errors[held.basis == "unmeasured"].reshape(-1, 1), len(Ranges._fields))
    ranges, floor = {}, Ranges(1, 1, 1, 1)
    for tier in TIERS:
        seen = pooled if tier == "unmeasured" else errors[held.basis == tier]
        floor = ranges[tier] = range_factors(seen, (np.array(floor) ** LEAST_WIDENING).tolist())
    return ranges


def nested_widths(rows: Rows, outer: Index, tick: Tick, inner_folds: int = 4) -> Array:
    """ln of each row's and metric's range factor, from fits and ranges that never saw its fold."""
    widths = np.empty((len(rows), 3))
    everything = np.arange(len(rows))
    inner = pair_folds(rows, inner_folds * (outer.max() + 1)) // (outer.max() + 1)
    schemes = inner, publisher_folds(rows, inner_folds), vendor_folds(rows)
    for fold in np.unique(outer):
        train, test = everything[outer != fold], everything[outer == fold]
        ranges = earned_ranges(rows, [hold_out(rows, train, each, tick) for each in schemes])
        covering = Profile(name="", rows=0, factors={}, ranges={}, measured=covered(rows, train))
        for row in test:
            prepared = rows.setups[rows.which[row]]
            found = ranges[covering.basis(prepared.deployment, prepared.mechanisms)]
            static = rows.measurements[row].load == "static"
            widths[row] = np.log(
                np.array([found.prefill if static else found.ttft, found.tpot, found.throughput])
            )
    return widths

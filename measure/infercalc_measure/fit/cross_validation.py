"""Errors on rows that a fit never saw, and the ranges that follow from them."""

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from infercalc_calc.arrays import Array, Index, stack, take
from infercalc_calc.estimate.predict import predict
from infercalc_calc.profile.stored import Basis, Profile, Ranges
from infercalc_calc.traffic.workload import Load
from infercalc_measure.fit.accuracy import by_range, range_factors
from infercalc_measure.fit.figures import LogFigures, coefficient_values, log_errors, typical
from infercalc_measure.fit.published_fit import fit_rows, group_sizes, pairs
from infercalc_measure.rows import METRICS, Rows

PAIR_FOLDS = 10
TIERS: tuple[Basis, ...] = ("measured nearby", "extrapolated", "unmeasured")
LEAST_WIDENING = 1.15  # of a range's logarithm, from one tier to the next
FEWEST_FOR_A_RANGE = 20
SAME_PUBLISHER = {"dgx-spark-arena": "devreng"}  # one repository, under two names in the data
Tick = Callable[[], None]


class HeldOut(NamedTuple):
    """The rows at `places`, as a fit to other rows saw them."""

    places: Index
    values: Array  # of their coefficients
    errors: Array  # ln(predicted ÷ measured) of their `FIGURES`
    basis: NDArray[np.object_]


def deal(groups: Sequence[Hashable], folds: int | None = None) -> Index:
    """A fold for each row, keeping groups whole: one each, or dealt out largest first."""
    sizes = {group: groups.count(group) for group in dict.fromkeys(groups)}
    order = sorted(sizes, key=lambda group: -sizes[group])
    fold = {group: place % (folds or len(order)) for place, group in enumerate(order)}
    return np.array([fold[group] for group in groups], np.intp)


def pair_folds(rows: Rows, count: int = PAIR_FOLDS) -> Index:
    return deal(pairs(rows), count)


def publisher_folds(rows: Rows) -> Index:
    return deal([SAME_PUBLISHER.get(each.source or "", each.source) for each in rows.measurements])


def vendor_folds(rows: Rows) -> Index:
    """NVIDIA's rows are never held out (fold −1): too little would remain to fit."""
    return deal([each.deployment.accelerator.vendor for each in rows.priced]) - 1


def hold_out(rows: Rows, folds: Index, tick: Tick = lambda: None) -> HeldOut:
    """Predict each fold from a fit to the other rows."""
    parts = []
    for fold in np.unique(folds[folds >= 0]):
        profile = fit_rows(rows, np.flatnonzero(folds != fold))
        parts.append(judge(rows, np.flatnonzero(folds == fold), profile))
        tick()
    return joined(parts)


def judge(rows: Rows, index: Index, profile: Profile) -> HeldOut:
    priced = (rows.setups[place] for place in rows.which[index])
    basis = np.array([profile.basis(each.deployment, each.mechanisms) for each in priced], object)
    values = coefficient_values(rows, index, profile)
    return HeldOut(index, values, log_errors(rows, index, profile), basis)


def joined(parts: Sequence[HeldOut]) -> HeldOut:
    """One record, in the order of the rows."""
    whole = HeldOut(*(np.concatenate(each) for each in zip(*parts, strict=True)))
    return take(whole, np.argsort(whole.places, kind="stable"))


def earned_ranges(rows: Rows, held: HeldOut) -> dict[Basis, Ranges]:
    """Each tier's ranges from the held-out rows that fell in it; always wider than the last.

    The far tiers have few rows, which can be easy ones by luck. Runs at a rate do not count: their
    ranges follow from these, by solving their queues again with a slower and a faster replica.
    """
    held = take(held, np.asarray(rows.workload.load)[held.places] != Load.OPEN)
    ranges, floor = {}, Ranges(1, 1, 1, 1)
    for tier in TIERS:
        own = take(held, held.basis == tier)
        errors, votes = (
            by_range(rows, own.places, own.errors[:, :3]),
            publisher_votes(rows, own.places),
        )
        if tier == "unmeasured":  # so few that each of their figures also speaks for the others
            errors, votes = np.tile(errors.reshape(-1, 1), len(floor)), np.repeat(votes, len(floor))
        least = (np.array(floor) ** LEAST_WIDENING).tolist()
        floor = ranges[tier] = range_factors(errors, votes, least, FEWEST_FOR_A_RANGE)
    return ranges


def publisher_votes(rows: Rows, index: Index) -> Array:
    """A publisher's n rows count as √n."""
    return np.asarray(group_sizes([rows.measurements[row].source for row in index]) ** -0.5)


def range_ends(rows: Rows, held: HeldOut, others: HeldOut) -> Array:
    """ln(end ÷ prediction): the low and the high end × the rows of `held` × `METRICS`.

    A row's range is the one earned by the rows of every other publisher, among `held` and `others`.
    """
    everything, publisher = joined([held, others]), publisher_folds(rows)
    earned = {
        each: earned_ranges(rows, take(everything, publisher[everything.places] != each))
        for each in np.unique(publisher[held.places])
    }
    ranges = [
        earned[publisher[row]][basis] for row, basis in zip(held.places, held.basis, strict=True)
    ]
    predictor = take(stack([each.predictor for each in rows.setups]), rows.which[held.places])
    station = LogFigures(rows).stations(held.places, held.values)
    found = predict(
        predictor._replace(station=station, ranges=stack(ranges)), take(rows.workload, held.places)
    )
    with np.errstate(invalid="ignore"):
        return np.log(
            [[found[m + end] / found[m] for m in METRICS] for end in ("_low", "_high")]
        ).transpose(0, 2, 1)


def is_inside(held: HeldOut, ends: Array) -> Array:
    """1 where a measurement lies in its range, 0 where it does not, and NaN where there is none."""
    measured = -typical(held.errors)
    return np.where(np.isnan(measured), np.nan, (ends[0] <= measured) & (measured <= ends[1]))

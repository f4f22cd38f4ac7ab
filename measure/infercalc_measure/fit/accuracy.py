"""How wrong predictions are: percentage errors, and ranges that hold four rows in five."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from infercalc_calc.arrays import Array, Index
from infercalc_calc.profile.stored import Ranges
from infercalc_calc.traffic.workload import Load
from infercalc_measure.fit.published_fit import group_sizes, pairs
from infercalc_measure.rows import METRICS, Rows

COVERAGE = 0.8
Mask = NDArray[np.bool_]


def error_summary(
    rows: Rows, errors: Array, metrics: Sequence[str] = METRICS
) -> list[dict[str, Any]]:
    """Absolute percentage errors, as fractions, for all rows and for each class of them.

    `errors` is ln(predicted ÷ measured). `weighted` gives each (model shape, hardware) pair one
    vote, however many rows it has.
    """
    found, all_pairs = [], pairs(rows)
    for group, chosen in _groups(rows):
        for metric, column in zip(metrics, errors.T, strict=True):
            if not len(index := np.flatnonzero(chosen & ~np.isnan(column))):
                continue
            size = np.abs(np.expm1(column[index]))
            votes = 1 / group_sizes([all_pairs[row] for row in index])
            weighted = np.quantile(size, [0.5, 0.9], weights=votes, method="inverted_cdf")
            figures = *np.quantile(size, [0.5, 0.9]), *weighted
            names = "median", "p90", "weighted_median", "weighted_p90"
            rounded = {name: round(float(x), 4) for name, x in zip(names, figures, strict=True)}
            found.append({"group": group, "metric": metric, "rows": len(index), **rounded})
    return found


def by_range(rows: Rows, index: Index, errors: Array) -> Array:
    """Errors with a column for each field of `Ranges`: a static batch's TTFT has its own."""
    static = np.asarray(rows.workload.load)[index] == Load.STATIC
    prefill, ttft = np.where(static, errors[:, 0], np.nan), np.where(static, np.nan, errors[:, 0])
    return np.column_stack([prefill, ttft, errors[:, 1:]])


def range_factors(errors: Array, votes: Array, at_least: Sequence[float], fewest: int) -> Ranges:
    """The factors that hold `COVERAGE` of `by_range` errors, where there are enough to tell."""
    factors = []
    for column, floor in zip(np.abs(errors.T), at_least, strict=True):
        seen, found = ~np.isnan(column), 1.0
        if seen.sum() >= fewest:
            found = math.exp(
                np.quantile(column[seen], COVERAGE, weights=votes[seen], method="inverted_cdf")
            )
        factors.append(round(max(found, floor), 3))
    return Ranges(*factors)


def _groups(rows: Rows) -> Iterator[tuple[str, Mask]]:
    yield "all", np.ones(len(rows), bool)
    deployments = [each.deployment for each in rows.priced]
    for labels in (
        ["experts" if each.architecture.routing else "dense" for each in deployments],
        [each.engine.name for each in deployments],
        [each.accelerator.vendor for each in deployments],
    ):
        for label in sorted(set(labels)):
            yield label, np.array(labels) == label

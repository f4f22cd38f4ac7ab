"""`python -m infercalc_measure.fit`: refit the shipped profile and its accuracy figures."""

import itertools
import json
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from infercalc_calc.arrays import Array
from infercalc_calc.estimate.deploy import Context
from infercalc_calc.profile.stored import SHIPPED, shipped_profile
from infercalc_calc.traffic.workload import Load
from infercalc_hardware.catalog import shipped_catalog
from infercalc_measure.fit import cross_validation as folds
from infercalc_measure.fit.accuracy import error_summary
from infercalc_measure.fit.figures import FIGURES, typical
from infercalc_measure.fit.published_fit import fit_rows
from infercalc_measure.fit.replayed import replay_errors
from infercalc_measure.fit.scorecard import capacity_errors, column, scorecard
from infercalc_measure.published import ACCURACY, published
from infercalc_measure.rows import METRICS, Rows, to_rows

SET_ASIDE = (
    *("holtmann", "inference-perf", "powertrace", "rhizonymph", "tpu-recipes"),
    *("aws-eks", "srt-slurm", "whn09"),
)
"""Publishers whose rows no choice of a formula, a prior or a weight has seen."""


def coverage(rows: Rows, inside: Array, ends: Array) -> Iterator[dict[str, Any]]:
    """The share of rows inside their range, and the median factor of those ranges."""
    is_open = np.asarray(rows.workload.load) == Load.OPEN
    groups = {"closed loops and batches": ~is_open, "steady at a rate": column("steady") == "true"}
    for (group, chosen), (place, metric) in itertools.product(groups.items(), enumerate(METRICS)):
        index = np.flatnonzero(chosen & ~np.isnan(inside[:, place]))
        share = np.average(inside[index, place], weights=folds.publisher_votes(rows, index))
        factor = np.exp(np.nanmedian((ends[1] - ends[0])[index, place]) / 2)
        yield {
            "group": group,
            "metric": metric,
            "coverage": round(share, 3),
            "factor": round(factor, 3),
        }


def set_aside(rows: Rows) -> list[dict[str, Any]]:
    """The scorecard of those publishers, from one fit without any of them."""
    is_aside = np.isin(column("source"), SET_ASIDE)
    held = folds.hold_out(rows, is_aside - 1)
    errors, capacity = np.full((len(rows), len(FIGURES)), np.nan), np.full(len(rows), np.nan)
    errors[is_aside], capacity[is_aside] = (
        held.errors,
        capacity_errors(rows, held.places, held.values),
    )
    return scorecard(rows, errors, capacity)


def main() -> None:
    fits = itertools.count(1)

    def tick() -> None:
        print(f"\rFits done: {next(fits)}", end="", file=sys.stderr, flush=True)

    rows = to_rows(published(), Context(shipped_catalog(), shipped_profile()))
    schemes = folds.pair_folds(rows), folds.publisher_folds(rows), folds.vendor_folds(rows)
    pairs, publishers, vendors = (folds.hold_out(rows, scheme, tick) for scheme in schemes)
    ranges = folds.earned_ranges(rows, folds.joined([publishers, vendors]))
    profile = fit_rows(rows, np.arange(len(rows))).times({}, ranges=ranges)
    SHIPPED.write_text(profile.as_text(), encoding="utf-8")

    capacity = capacity_errors(rows, publishers.places, publishers.values)
    ends = folds.range_ends(rows, publishers, vendors)
    replayed = replay_errors(rows, publishers.values, column("steady") == "true")
    accuracy = {
        "pairs": error_summary(rows, typical(pairs.errors)),
        "publishers": error_summary(rows, typical(publishers.errors)),
        "ranges": list(coverage(rows, folds.is_inside(publishers, ends), ends)),
        "scorecard": scorecard(rows, publishers.errors, capacity),
        "replay": scorecard(rows, replayed, np.full(len(rows), np.nan)),
        "set_aside": set_aside(rows),
    }
    ACCURACY.write_text(json.dumps(accuracy, indent=1) + "\n", encoding="utf-8")
    print(f"\nWrote {SHIPPED.name} and {ACCURACY.name}", file=sys.stderr)


if __name__ == "__main__":
    main()

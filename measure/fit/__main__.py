"""`python -m measure.fit`: refit the shipped profile and its accuracy figures, and write both."""

import itertools
import json
import sys
from typing import Any

import numpy as np

from calc.arrays import Array
from calc.prepared import Context
from calc.profile import SHIPPED, shipped_profile
from hardware.catalog import shipped_catalog
from measure.fit import cross_validation as folds
from measure.fit.accuracy import error_summary
from measure.fit.published_fit import fit_rows
from measure.published import ACCURACY, published
from measure.rows import METRICS, to_rows

OUTER_FOLDS = 5


def coverage_summary(errors: Array, widths: Array) -> list[dict[str, Any]]:
    """The share of rows inside their range, and the median factor of those ranges."""
    seen = ~np.isnan(errors)
    return [
        {
            "metric": metric,
            "coverage": round(float(np.mean(np.abs(error[kept]) <= width[kept])), 3),
            "factor": round(float(np.exp(np.median(width[kept]))), 3),
        }
        for metric, error, width, kept in zip(METRICS, errors.T, widths.T, seen.T, strict=True)
    ]


def main() -> None:
    fits = itertools.count(1)

    def tick() -> None:
        print(f"\rFits done: {next(fits)}", end="", file=sys.stderr, flush=True)

    rows = to_rows(published(), Context(shipped_catalog(), shipped_profile()))
    everything = np.arange(len(rows))
    schemes = folds.pair_folds(rows), folds.publisher_folds(rows), folds.vendor_folds(rows)
    trials = [folds.hold_out(rows, everything, scheme, tick) for scheme in schemes]
    ranges = folds.earned_ranges(rows, trials)
    profile = fit_rows(rows, everything).model_copy(update={"ranges": ranges})
    SHIPPED.write_text(profile.model_dump_json(indent=1) + "\n", encoding="utf-8")

    outer = folds.pair_folds(rows, OUTER_FOLDS)
    unseen = folds.hold_out(rows, everything, outer, tick)
    accuracy = {
        "pairs": error_summary(rows, trials[0].errors),
        "publishers": error_summary(rows, trials[1].errors),
        "ranges": coverage_summary(unseen.errors, folds.nested_widths(rows, outer, tick)),
    }
    ACCURACY.write_text(json.dumps(accuracy, indent=1) + "\n", encoding="utf-8")
    print(f"\nWrote {SHIPPED.name} and {ACCURACY.name}", file=sys.stderr)


if __name__ == "__main__":
    main()

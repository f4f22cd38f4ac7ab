"""What three rows of calibration are worth.   python benchmarks/calibration_accuracy.py

Each published setup starts from a profile fitted without its publisher. It is calibrated on its
lightest, middle and heaviest load, and judged on its other rows. At a rate only steady runs count.
"""

from collections import defaultdict

import numpy as np

from infercalc_calc.estimate.deploy import Context
from infercalc_calc.profile.stored import shipped_profile
from infercalc_hardware.catalog import shipped_catalog
from infercalc_measure.fit.calibration import fit_own
from infercalc_measure.fit.cross_validation import publisher_votes
from infercalc_measure.fit.figures import log_errors, typical
from infercalc_measure.fit.published_fit import fit_rows
from infercalc_measure.fit.scorecard import column
from infercalc_measure.published import published
from infercalc_measure.rows import METRICS, Rows, to_rows

SETUP = (
    "source",
    "engine",
    "engine_version",
    "model",
    "hardware",
    "tp",
    "pp",
    "ep",
    "weight_dtype",
    "kv_dtype",
)
FIGURES = (*METRICS, "ttft_p99_ms", "tpot_p99_ms")


def setups(rows: Rows) -> list[list[int]]:
    """The rows of each sweep of rates and of each other large enough setup, lightest first."""
    groups, sweep, steady = defaultdict(list), column("setup"), column("steady")
    for place, row in enumerate(rows.measurements):
        if steady[place] != "false":
            groups[
                sweep[place] if row.load == "open" else tuple(getattr(row, name) for name in SETUP)
            ].append(place)
    workload = rows.workload
    load = (workload.concurrency * (workload.rate == 0) + workload.rate) * (
        workload.input_tokens + workload.output_tokens
    )
    enough = (
        group for key, group in groups.items() if len(group) >= (4 if isinstance(key, str) else 6)
    )
    return [sorted(group, key=load.__getitem__) for group in enough]


def main() -> None:
    rows, source = (
        to_rows(published(), Context(shipped_catalog(), shipped_profile())),
        column("source"),
    )
    starts, errors = {}, np.full((2, len(rows), len(FIGURES)), np.nan)
    for group in setups(rows):
        if (publisher := source[group[0]]) not in starts:
            starts[publisher] = fit_rows(rows, np.flatnonzero(source != publisher))
        chosen = np.array([group[0], group[len(group) // 2], group[-1]])
        others, start = np.setdiff1d(group, chosen), starts[publisher]
        for stage, profile in enumerate((start, fit_own(rows, chosen, start))):
            found = log_errors(rows, others, profile)
            errors[stage, others] = np.abs(np.expm1(np.hstack([typical(found), found[:, 5:]])))
    is_open = column("load") == "open"
    for title, chosen in (("Closed loops and batches", ~is_open), ("At a rate", is_open)):
        print(f"{title}: median error, a publisher's n rows counting as √n")
        for place, name in enumerate(FIGURES):
            if len(index := np.flatnonzero(chosen & ~np.isnan(errors[0, :, place]))):
                votes = publisher_votes(rows, index)
                old, new = (
                    np.quantile(each[index, place], 0.5, weights=votes, method="inverted_cdf")
                    for each in errors
                )
                print(f"  {name}, {len(index)} rows: {old:.1%} before, {new:.1%} after")


if __name__ == "__main__":
    main()

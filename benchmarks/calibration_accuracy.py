"""What three rows of calibration are worth, on the published setups that have six or more.

Each setup starts from a profile fitted without it, is calibrated on its lightest, middle and
heaviest load, and is judged on its other rows.   python benchmarks/calibration_accuracy.py
"""

from collections import defaultdict

import numpy as np

from calc.prepared import Context
from calc.profile import shipped_profile
from hardware.catalog import shipped_catalog
from measure.fit.calibration import fit_own
from measure.fit.published_fit import fit_rows
from measure.fit.solver import log_errors
from measure.published import published
from measure.rows import METRICS, Rows, to_rows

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
FOLDS = 10  # of setups: a starting profile lacks a tenth of them, its own among them


def setups(rows: Rows) -> list[list[int]]:
    """The rows of each large enough setup, lightest load first."""
    groups = defaultdict(list)
    for place, row in enumerate(rows.measurements):
        groups[tuple(getattr(row, name) for name in SETUP)].append(place)
    load = rows.workload.concurrency * (rows.workload.input_tokens + rows.workload.output_tokens)
    return [sorted(group, key=load.__getitem__) for group in groups.values() if len(group) >= 6]


def starts(rows: Rows) -> list:
    groups, found = setups(rows), []
    for fold in range(FOLDS):
        left_out = np.concatenate(groups[fold::FOLDS])
        start = fit_rows(rows, np.setdiff1d(np.arange(len(rows)), left_out))
        found += [(group, start) for group in groups[fold::FOLDS]]
    return found


def report(rows: Rows, cases: list) -> None:
    before, after = [], []
    for group, start in cases:
        chosen = np.array([group[0], group[len(group) // 2], group[-1]])
        others = np.setdiff1d(group, chosen)
        before.append(log_errors(rows, others, start))
        after.append(log_errors(rows, others, fit_own(rows, chosen, start)))
    print(f"{len(cases)} setups; median error on the other rows")
    medians = (np.nanmedian(np.abs(np.expm1(np.vstack(each))), axis=0) for each in (before, after))
    for metric, old, new in zip(METRICS, *medians, strict=True):
        print(f"  {metric}: {old:.1%} before, {new:.1%} after")


if __name__ == "__main__":
    all_rows = to_rows(published(), Context(shipped_catalog(), shipped_profile()))
    report(all_rows, starts(all_rows))

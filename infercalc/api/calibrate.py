"""A profile fitted to the user's own measurements."""

from collections import defaultdict
from os import PathLike
from pathlib import Path
from typing import Any, cast

import numpy as np

from infercalc.api.context import make_context
from infercalc.api.measurements import Measurements, as_measurements
from infercalc.arguments import File
from infercalc.export import to_json
from infercalc.results.others import Calibration
from infercalc.words.estimate import plural
from infercalc_calc.arrays import Array
from infercalc_calc.estimate.deploy import Context
from infercalc_calc.profile.stored import load_profile
from infercalc_calc.profile.traits import own_scopes, scope_name
from infercalc_intake.errors import InputError
from infercalc_intake.guard import guarding_files
from infercalc_intake.text import Progress
from infercalc_intake.writing import write_output
from infercalc_measure import store
from infercalc_measure.compare import compare
from infercalc_measure.fit import calibration
from infercalc_measure.likeness import likelier_devices
from infercalc_measure.measurement import Measurement, lacks_draft_length
from infercalc_measure.rows import METRICS, Rows, to_rows

MAX_ROWS = 5000
MAX_SCOPES = 20
NAMED_DEVICES = 3


@guarding_files()
def calibrate(
    measurements: Measurements | None = None,
    *,
    out: str | PathLike[str] | None = None,
    profile: File | None = None,
    catalog: File | None = None,
    progress: Progress = lambda _: None,
) -> Calibration:
    """Fit to the measurements, or with none given to the stored runs, and write the profile `out`.

    A profile's .json file stands for the measurements that it holds, to fit them again.
    It starts from `profile`, or the shipped one. The result says where the new one `applies_to`,
    which coefficients `moved`, the `errors` before and on rows left out, and the new `ranges`.
    `progress` is called with the share done.
    """
    damaged: list[str] = []
    if measurements is None:
        measurements, damaged = store.load()
        if not measurements:
            raise InputError(
                "measurements: none are stored. Give a CSV file, or run measure, loadtest or "
                "import first."
            )
    elif isinstance(measurements, str | PathLike) and Path(measurements).suffix == ".json":
        measurements = _held_by(measurements)
    name = Path(out).stem[:200] if out else "calibrated"
    result = calibrate_in(make_context(profile, catalog), measurements, name, progress)
    if out:
        write_output(Path(out), "out", to_json(result["profile"]) + "\n")
    return cast(Calibration, {**result, "warnings": [*result["warnings"], *damaged]})


def _held_by(path: str | PathLike[str]) -> list[dict[str, Any]]:
    if not (held := load_profile(Path(path)).measurements):
        raise InputError("measurements: this profile holds none. Give the file of your runs.")
    return held


def calibrate_in(
    context: Context,
    measurements: Measurements,
    name: str = "calibrated",
    progress: Progress = lambda _: None,
) -> dict[str, Any]:
    """`calibrate`, for callers that hold a context. Nothing is read from the store or written."""
    unread: list[str] = []
    rows, left_out = _usable(as_measurements(measurements, unread.append), context)
    found = calibration.calibrate(rows, context.profile, name, progress)
    left_out += [
        f"{_label(rows.measurements[row])} is far from what the other rows imply, and is left out "
        "of the ranges."
        for row in np.flatnonzero(found.outliers)
    ]
    warnings = [*_device_doubts(rows, context), *unread, *left_out]
    return {
        "rows": len(rows),
        "applies_to": sorted({scope_name(own_scopes(each.deployment)[0]) for each in rows.setups}),
        "errors": [
            {
                "metric": metric,
                "rows": int(seen),
                "before": _median(before),
                "after": _median(after),
            }
            for metric, before, after in zip(METRICS, found.before.T, found.after.T, strict=True)
            if (seen := np.count_nonzero(~np.isnan(before)))
        ],
        "ranges": found.profile.ranges_for("calibrated")._asdict(),
        "moved": calibration.moved(rows, context.profile, found.profile),
        "warnings": warnings,
        "profile": found.profile.model_dump(mode="json"),
    }


def _usable(measurements: list[Measurement], context: Context) -> tuple[Rows, list[str]]:
    """The rows that can be fitted to, and why the others cannot."""
    if len(measurements) > MAX_ROWS:
        raise InputError(
            f"measurements: over the limit of {MAX_ROWS:,} rows. Keep the relevant ones."
        )
    usable, left_out = [], defaultdict(list)
    for run, row in zip(measurements, compare(measurements, context), strict=True):
        if reason := row.get("error") or _unfit(run):
            left_out[reason].append(run)
        else:
            usable.append(run)
    warnings = [
        f"{_label(runs[0])} is left out: {reason}"
        if len(runs) == 1
        else f"{len(runs)} of {len(measurements)} rows are left out: {reason}"
        for reason, runs in left_out.items()
    ]
    rows = to_rows(usable, context)
    if not len(rows):
        raise InputError(f"measurements: no row can be fitted to. {' '.join(warnings[:3])}".strip())
    if len({own_scopes(each.deployment)[0] for each in rows.setups}) > MAX_SCOPES:
        raise InputError(
            f"measurements: more than {MAX_SCOPES} pairs of engine and device. Calibrate for "
            "those you use."
        )
    return rows, warnings


def _unfit(run: Measurement) -> str | None:
    """Why a run that may well be true would still mislead a fit."""
    if run.noisy:
        return "flagged as noisy."
    if lacks_draft_length(vars(run)):
        return "speculative, with drafts of unknown length. Give draft_tokens."
    return None


def _device_doubts(rows: Rows, context: Context) -> list[str]:
    """A real setup can be far slower than predicted, so a likelier device is only pointed out."""
    by_device = defaultdict(list)
    for run, priced in zip(rows.measurements, rows.priced, strict=True):
        by_device[priced.deployment.accelerator.id].append(run)
    return [
        f"Check the hardware: no row is within the range predicted for {device}, and every row is "
        f"within that for {', '.join(others[:NAMED_DEVICES])}. If they did run on {device}, the "
        "profile is right."
        for device, runs in by_device.items()
        if (others := likelier_devices(runs, context))
    ]


def _label(row: Measurement) -> str:
    load = plural(row.concurrency, "user") if row.concurrency else f"the {row.load} load"
    return f"Row {row.id}" if row.id else f"The row with {row.input_tokens:g} tokens in and {load}"


def _median(errors: Array) -> float | None:
    seen = errors[~np.isnan(errors)]
    return float(np.median(np.abs(np.expm1(seen)))) if len(seen) else None

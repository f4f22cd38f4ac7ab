"""A profile fitted to the user's own measurements."""

from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from calc.arrays import Array
from calc.prepared import Context
from calc.profile import Ranges
from calc.traits import own_scopes
from infercalc.api.context import File, make_context
from infercalc.api.measurements import Measurements, as_measurements
from infercalc.export import to_json
from intake.errors import InputError
from intake.text import write_atomically
from measure import store
from measure.fit import calibration
from measure.measurement import Measurement
from measure.rows import METRICS, Rows, to_rows

MAX_ROWS = 5000
MAX_SCOPES = 20


def calibrate(
    measurements: Measurements | None = None,
    *,
    out: str | PathLike[str] | None = None,
    profile: File | None = None,
    catalog: File | None = None,
) -> dict[str, Any]:
    """Fit to the measurements, or with none given to the stored runs, and write the profile `out`.

    It starts from `profile`, or the shipped one. The result says where the new one `applies_to`,
    which coefficients `moved`, the `errors` before and on rows left out, and the new `ranges`.
    """
    damaged: list[str] = []
    if measurements is None:
        measurements, damaged = store.load()
        if not measurements:
            raise InputError(
                "measurements: none are stored. Give a CSV file, or run measure, loadtest or "
                "import first."
            )
    name = Path(out).stem[:200] if out else "calibrated"
    result = calibrate_in(make_context(profile, catalog), measurements, name)
    if out:
        write_atomically(Path(out), to_json(result["profile"]) + "\n")
    return {**result, "warnings": [*damaged, *result["warnings"]]}


def calibrate_in(
    context: Context, measurements: Measurements, name: str = "calibrated"
) -> dict[str, Any]:
    """`calibrate`, for callers that hold a context. Nothing is read from the store or written."""
    rows, warnings = _usable(as_measurements(measurements), context)
    found = calibration.calibrate(rows, context.profile, name)
    if len(rows) == 1:
        warnings.append("One row cannot be checked against others, so the range stays as it was.")
    for row in np.flatnonzero((np.abs(found.after) > np.log(calibration.FAR_OFF)).any(axis=1)):
        warnings.append(f"{_label(rows.measurements[row])} is far from what the other rows imply.")
    return {
        "rows": len(rows),
        "applies_to": sorted({own_scopes(each.deployment)[0] for each in rows.setups}),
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
        "ranges": Ranges(*found.profile.ranges["calibrated"])._asdict(),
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
    quiet = [each for each in measurements if not each.noisy]
    rows = to_rows(quiet, context)
    warnings = [f"{_label(quiet[place])} is left out: {why}" for place, why in rows.errors.items()]
    if noisy := len(measurements) - len(quiet):
        warnings.insert(
            0, f"{noisy} of {len(measurements)} rows are flagged as noisy, and left out."
        )
    if not len(rows):
        raise InputError(f"measurements: no row can be fitted to. {' '.join(warnings[:3])}".strip())
    if len({own_scopes(each.deployment)[0] for each in rows.setups}) > MAX_SCOPES:
        raise InputError(
            f"measurements: more than {MAX_SCOPES} pairs of engine and device. Calibrate for "
            "those you use."
        )
    return rows, warnings


def _label(row: Measurement) -> str:
    load = f"{row.concurrency} users" if row.concurrency else f"the {row.load} load"
    return f"Row {row.id}" if row.id else f"The row with {row.input_tokens:g} tokens in and {load}"


def _median(errors: Array) -> float | None:
    seen = errors[~np.isnan(errors)]
    return float(np.median(np.abs(np.expm1(seen)))) if len(seen) else None

"""Predicted beside measured, and how far apart they are."""

import json
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from calc.engines import find_engine
from calc.prepared import Context
from infercalc.api.context import File, make_context
from infercalc.api.measurements import Measurements, as_measurements
from intake.errors import InputError
from measure.compare import compare
from measure.fit.accuracy import error_summary
from measure.measurement import Measurement
from measure.published import ACCURACY, published
from measure.rows import METRICS, to_rows


def validate(
    measurements: Measurements | None = None,
    *,
    profile: File | None = None,
    catalog: File | None = None,
    hardware: str | None = None,
    engine: str | None = None,
    model: str | None = None,
) -> dict[str, Any]:
    """Predict each measurement; with none given, the published ones that ship with infercalc.

    `rows` has each with its predictions, and `errors` the absolute percentage errors as fractions.
    `in_sample` says that the shipped profile was fitted to some of these rows, which flatters it;
    `cross_validated` has its errors on rows that it never saw.
    """
    return validate_in(make_context(profile, catalog), measurements, hardware, engine, model)


def validate_in(
    context: Context,
    measurements: Measurements | None = None,
    hardware: str | None = None,
    engine: str | None = None,
    model: str | None = None,
) -> dict[str, Any]:
    """`validate`, for callers that hold a context."""
    chosen = list(published()) if measurements is None else as_measurements(measurements)
    chosen = _matching(chosen, "hardware", hardware, lambda name: context.catalog.find(name).id)
    chosen = _matching(chosen, "engine", engine, lambda name: find_engine(name).name)
    chosen = _matching(chosen, "model", model, lambda name: context.find_model(name).name)
    results, rows = compare(chosen, context), to_rows(chosen, context)
    predicted = [row for row in results if "error" not in row]
    errors = np.array([[row[f"{name}_error"] for name in METRICS] for row in predicted], float)
    fitted = {row.id for row in published()}
    return {
        "profile": context.profile.name,
        "in_sample": any(row.id in fitted for row in chosen),
        "errors": error_summary(rows, np.log1p(errors)) if predicted else [],
        "cross_validated": json.loads(ACCURACY.read_text(encoding="utf-8")),
        "rows": results,
    }


def _matching(
    rows: Sequence[Measurement], field: str, wanted: str | None, resolve: Callable[[str], str]
) -> list[Measurement]:
    if not wanted:
        return list(rows)
    present = sorted({getattr(row, field) for row in rows})
    name = wanted if wanted in present else resolve(wanted)
    if name not in present:
        raise InputError(f"{field}: no measurement has {name!r}. They have: {', '.join(present)}.")
    return [row for row in rows if getattr(row, field) == name]

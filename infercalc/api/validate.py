"""Predicted beside measured, and how far apart they are."""

import json
from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np

from infercalc.api.context import make_context
from infercalc.api.measurements import Measurements, as_measurements
from infercalc.arguments import File
from infercalc.results.others import Validation
from infercalc_calc.engines import find_engine
from infercalc_calc.estimate.deploy import Context
from infercalc_intake.errors import InputError
from infercalc_measure.compare import compare
from infercalc_measure.fit.accuracy import error_summary
from infercalc_measure.measurement import Measurement
from infercalc_measure.published import ACCURACY, published
from infercalc_measure.rows import METRICS, Rows, to_rows


def validate(
    measurements: Measurements | None = None,
    *,
    profile: File | None = None,
    catalog: File | None = None,
    hardware: str | None = None,
    engine: str | None = None,
    model: str | None = None,
) -> Validation:
    """Predict each measurement; with none given, the published ones that ship with infercalc.

    A run that cannot be true is `refused`, with an `error`, and counts in no figure.
    """
    context = make_context(profile, catalog)
    return cast(Validation, validate_in(context, measurements, hardware, engine, model))


def validate_in(
    context: Context,
    measurements: Measurements | None = None,
    hardware: str | None = None,
    engine: str | None = None,
    model: str | None = None,
) -> dict[str, Any]:
    """`validate`, for callers that hold a context."""
    warnings: list[str] = []
    chosen = list(
        published() if measurements is None else as_measurements(measurements, warnings.append)
    )
    chosen = _matching(chosen, "hardware", hardware, lambda name: context.catalog.find(name).id)
    chosen = _matching(chosen, "engine", engine, lambda name: find_engine(name).name)
    chosen = _matching(chosen, "model", model, lambda name: context.find_model(name).name)
    results = compare(chosen, context)
    usable = [run for run, row in zip(chosen, results, strict=True) if "error" not in row]
    rows = to_rows(usable, context)
    predicted = [row for row in results if "error" not in row]
    fitted = {row.id for row in published()}
    return {
        "profile": context.profile.name,
        "in_sample": any(row.id in fitted for row in chosen),
        "errors": _errors(rows, predicted) if predicted else [],
        "cross_validated": json.loads(ACCURACY.read_text(encoding="utf-8")),
        "rows": results,
        "warnings": warnings,
    }


def _errors(rows: Rows, predicted: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    metrics = (*METRICS, "mbu")
    errors = np.array([[row[f"{name}_error"] for name in metrics] for row in predicted], float)
    return error_summary(rows, np.log1p(errors), metrics)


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

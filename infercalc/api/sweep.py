"""Estimates for a grid of scenarios, or for the rows of a file."""

import math
import warnings
from collections.abc import Mapping, Sized
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from infercalc.api.context import as_source, make_context
from infercalc.arguments import File
from infercalc.columns.frames import Coded, Failures, estimate_frame, spread
from infercalc_calc.estimate.deploy import Context
from infercalc_calc.inputs.estimate import EstimateInputs
from infercalc_intake.columns import read_columns
from infercalc_intake.errors import InputError, unknown
from infercalc_intake.names import aliases_of, tp_from_num_gpus, unread_columns, unread_warning
from infercalc_intake.text import Progress, Source
from infercalc_measure.measurement import Measurement

MAX_POINTS = 5_000_000
_DEVICE_COUNTS = ("num_gpus", "devices")
_COLUMNS = ("id", *EstimateInputs.model_fields, *_DEVICE_COUNTS)
_MEASURED = [name for name in Measurement.model_fields if name != "accept_length"]


def sweep(
    rows: File | pd.DataFrame | None = None,
    *,
    profile: File | None = None,
    catalog: File | None = None,
    **inputs: Any,
) -> pd.DataFrame:
    """Many estimates at once, as a DataFrame with `estimate`'s columns and `error`.

    Any input of `estimate` may be a list, a range or an array, and every combination is
    estimated; the last one given varies fastest. Or `rows` is a CSV file or a DataFrame with a
    scenario a row, whose gaps the other inputs fill.

    `frontier` marks the best trades of `output_tok_s_per_device` against `user_tok_s`: the rows
    that carry their load, and that no other row of the same model and lengths beats in both.
    """
    context = make_context(profile, catalog)
    if rows is None:
        return sweep_in(context, inputs)
    frame, doubts = rows_in(context, rows, inputs)
    if doubts:
        warnings.warn(" ".join(doubts), stacklevel=2)
    return frame


def sweep_in(context: Context, inputs: Mapping[str, Any]) -> pd.DataFrame:
    """Every combination of `inputs`. If none is valid, the first error is raised."""
    _check_names(inputs)
    axes = {name: _axis(name, value) for name, value in inputs.items()}
    if (points := math.prod(map(len, axes.values()))) > MAX_POINTS:
        raise InputError(
            f"The sweep is too large: the limit is {MAX_POINTS:,} points. Shorten the lists."
        )
    columns, run = {}, points
    for name, axis in axes.items():
        run //= len(axis)
        shape = points // (run * len(axis)), len(axis), run
        places = np.arange(len(axis), dtype=np.int32)[:, None]
        codes: Any = (
            np.broadcast_to(places, shape).ravel() if len(axis) > 1 else np.broadcast_to(0, points)
        )
        columns[name] = Coded(axis.tolist() if hasattr(axis, "tolist") else list(axis), codes)
    frame = estimate_frame(context, columns, Failures(points, {}))
    if frame["error"].notna().all():
        raise InputError(frame["error"].iloc[0])
    return frame


def rows_in(
    context: Context,
    rows: File | pd.DataFrame,
    inputs: Mapping[str, Any],
    progress: Progress | None = None,
) -> tuple[pd.DataFrame, list[str]]:
    """A row of estimates for each row of the table, and a warning of any unknown columns."""
    _check_names(inputs)
    needed = [name for name in ("model", "hardware") if name not in inputs]
    aliases = aliases_of(_COLUMNS)
    table = read_columns(_source(rows), "rows", _COLUMNS, needed, aliases, MAX_POINTS, progress)
    unread = unread_columns([*table.columns, *table.ignored], _COLUMNS, "rows", _MEASURED)
    cells = {
        name: Coded(values, np.asarray(codes, np.intp))
        for name, (values, codes) in table.columns.items()
    }
    columns = {
        name: Coded([value], np.zeros(table.rows, np.intp)) for name, value in inputs.items()
    }
    for name, column in cells.items():
        columns[name] = Coded([cell or inputs.get(name) for cell in column.values], column.codes)
    failures = Failures(table.rows, table.broken)
    # `devices` is a result too, and in a table of results it goes stale once `tp` is edited.
    if counts := cells.get("num_gpus") or ("tp" not in cells and cells.get("devices")):
        columns["tp"] = _tp_column(
            [counts, cells.get("tp"), *map(columns.get, ("pp", "dp"))], inputs
        )
        failures.add(columns["tp"].values, columns["tp"].codes)
    frame = estimate_frame(context, columns, failures)
    ids = columns.get("id") or Coded([None], np.zeros(table.rows, np.intp))
    frame.insert(0, "id", spread(ids.values, ids.codes))
    return frame, unread_warning("rows", [name for name in unread if name not in frame])


def _source(rows: object) -> Source:
    if isinstance(rows, pd.DataFrame):
        return rows.to_csv(index=False).encode()
    if isinstance(rows, str | bytes | PathLike):
        return as_source(rows)
    raise InputError("rows: give a CSV file or a DataFrame, with a scenario in each row.")


def _tp_column(layout: list[Coded | None], inputs: Mapping[str, Any]) -> Coded:
    """Each row's `tp` or its error, from the columns of its devices, `tp`, `pp` and `dp`."""
    rows = len(next(each for each in layout if each).codes)
    columns = [each or Coded([None], np.zeros(rows, np.intp)) for each in layout]
    mixes, codes = np.unique([each.codes for each in columns], axis=1, return_inverse=True)
    degrees: list[Any] = []
    for mix in mixes.T:
        devices, tp, pp, dp = (each.values[code] for each, code in zip(columns, mix, strict=True))
        try:
            degrees.append(
                tp_from_num_gpus(devices, tp, pp, dp) if devices else tp or inputs.get("tp")
            )
        except InputError as error:
            degrees.append(error)
    return Coded(degrees, codes.ravel())


def _axis(name: str, value: Any) -> Any:
    if not isinstance(value, Sized) or isinstance(value, str | bytes | Mapping):
        return [value]
    axis = value[: MAX_POINTS + 1] if isinstance(value, range) else value  # len() can overflow
    if not len(axis):
        raise InputError(f"{name}: the list is empty. Give at least one value.")
    return axis


def _check_names(inputs: Mapping[str, Any]) -> None:
    for name in inputs.keys() - EstimateInputs.model_fields.keys():
        raise unknown("input", name, EstimateInputs.model_fields)

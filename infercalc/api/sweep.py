"""Estimates for a grid of scenarios, or for the rows of a file."""

import math
import warnings
from collections.abc import Mapping, Sized
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd

from calc.prepared import Context
from calc.scenario import Scenario
from infercalc.api.context import File, as_source, make_context
from infercalc.api.frames import Coded, Failures, estimate_frame, spread
from intake.columns import read_columns
from intake.errors import InputError, unknown
from intake.text import Progress

MAX_POINTS = 5_000_000
_REMARKS = ("source", "url", "stat", "note")
_ALIASES = {
    "gpu": "hardware",
    "accelerator": "hardware",
    "users": "concurrency",
    "batch": "concurrency",
    "batch_size": "concurrency",
    "isl": "input_tokens",
    "prompt_tokens": "input_tokens",
    "osl": "output_tokens",
    "completion_tokens": "output_tokens",
    "tensor_parallel_size": "tp",
    "pipeline_parallel_size": "pp",
}


def sweep(
    rows: File | None = None,
    *,
    profile: File | None = None,
    catalog: File | None = None,
    **inputs: Any,
) -> pd.DataFrame:
    """Many estimates at once, as a DataFrame with `estimate`'s columns and `error`.

    Any input of `estimate` may be a list, a range or an array, and every combination is
    estimated; the last one given varies fastest. Or `rows` is a CSV file with a scenario a row,
    whose gaps the other inputs fill.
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
    context: Context, file: File, inputs: Mapping[str, Any], progress: Progress | None = None
) -> tuple[pd.DataFrame, list[str]]:
    """A row of estimates for each row of the file, and doubts about its headings."""
    _check_names(inputs)
    needed = [name for name in ("model", "hardware") if name not in inputs]
    wanted = ["id", *Scenario.model_fields]
    table = read_columns(as_source(file), "rows", wanted, needed, _ALIASES, MAX_POINTS, progress)
    columns = {
        name: Coded([value], np.zeros(table.rows, np.intp)) for name, value in inputs.items()
    }
    for name, (cells, codes) in table.columns.items():
        columns[name] = Coded(
            [cell or inputs.get(name) for cell in cells], np.asarray(codes, np.intp)
        )
    frame = estimate_frame(context, columns, Failures(table.rows, table.broken))
    ids = columns.get("id") or Coded([None], np.zeros(table.rows, np.intp))
    frame.insert(0, "id", spread(ids.values, ids.codes))
    ignored = [name for name in table.ignored if name not in frame and name not in _REMARKS]
    absent = [name for name in Scenario.model_fields if name not in table.columns]
    doubts = [f"These columns are not inputs, and are ignored: {', '.join(ignored)[:300]}."] * bool(
        ignored
    )
    doubts += [
        f"Was {close[0]!r} meant by {name!r}?"
        for name in ignored
        if (close := get_close_matches(name, absent, 1, 0.8))
    ]
    return frame, doubts


def _axis(name: str, value: Any) -> Any:
    if not isinstance(value, Sized) or isinstance(value, str | bytes | Mapping):
        return [value]
    axis = value[: MAX_POINTS + 1] if isinstance(value, range) else value  # len() can overflow
    if not len(axis):
        raise InputError(f"{name}: the list is empty. Give at least one value.")
    return axis


def _check_names(inputs: Mapping[str, Any]) -> None:
    for name in inputs.keys() - Scenario.model_fields.keys():
        raise unknown("input", name, Scenario.model_fields)

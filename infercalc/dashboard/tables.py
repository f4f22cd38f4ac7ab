"""Tables: a few named columns on the page, and every column in the download."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import streamlit as st

from infercalc import formatting
from infercalc.dashboard import inputs, labels
from infercalc.dashboard.workspace import file_name
from infercalc.export import to_csv
from infercalc_calc.engines import engines

Rows = Sequence[Mapping[str, Any]]
MAX_ROWS_SHOWN, ROWS_WITHOUT_SCROLLING = 2000, 18
_LONGEST_NAME, _PIXELS_A_LETTER = 40, 7
_FRACTIONS = ("mbu", "mfu", "median", "p90")


def records(frame: pd.DataFrame) -> list[dict[str, Any]]:
    """A sweep as plain rows, with None for what is missing."""
    cells = np.where(frame.isna(), np.array(None), frame.to_numpy(dtype=object)).tolist()
    return [dict(zip(frame.columns, row, strict=True)) for row in cells]


def download(rows: Rows, name: str, label: str = "Download CSV") -> None:
    """The file is written only when the button is pressed."""
    save(lambda: to_csv(rows), f"{name}.csv", label, "text/csv")


def save(content: Any, file_name: str, label: str, mime: str = "application/json") -> None:
    st.download_button(
        label,
        content,
        file_name,
        mime,
        key=f"download-{file_name.replace('.', '-')}",
        on_click="ignore",
        icon=":material/download:",
    )


class Ticked(NamedTuple):
    """The row that the state has chosen, if any, and how to choose another."""

    place: int | None
    choose: Callable[[int | None], object]


def table(
    rows: Rows,
    columns: Mapping[str, str],
    name: str,
    select: bool | Ticked = False,
    export: Rows | None = None,
    has_download: bool = True,
) -> list[int]:
    """`columns` gives each shown key its heading; one that no row fills is left out.

    With `select` true, any rows can be ticked, and their places are returned.
    `export` is what to download, where `rows` were reshaped for the page.
    """
    shown = rows[:MAX_ROWS_SHOWN]
    cells = {key: _named(key, [_cell(row, key) for row in shown]) for key in columns}
    cells = {key: column for key, column in cells.items() if any(c is not None for c in column)}
    frame = pd.DataFrame({key: _sortable(key, column) for key, column in cells.items()})
    event: Any = st.dataframe(
        frame,
        height="content" if len(shown) <= ROWS_WITHOUT_SCROLLING else "auto",
        hide_index=True,
        column_config={key: _column(key, columns[key], frame[key]) for key in cells},
        placeholder=formatting.MISSING,
        **_selecting(name, shown, select),
    )
    if has_download:
        every = f"Download all {len(rows):,} rows as CSV"
        download(export or rows, name, every if len(rows) > len(shown) else "Download CSV")
    return list(event.selection.rows) if select else []


def _selecting(name: str, rows: Rows, select: bool | Ticked) -> dict[str, Any]:
    """A selection is a place, so it must not outlive the rows that it was made in."""
    if not select:
        return {}
    content = hash(repr(rows))
    if select is True:
        return {"on_select": "rerun", "selection_mode": "multi-row", "key": f"{name}-{content}"}
    ticked = [] if select.place is None else [select.place]
    return {
        "on_select": "rerun",
        "selection_mode": "single-row",
        "selection_default": {"selection": {"rows": ticked}},
        "key": inputs.bound(name, select.place, select.choose, content, _first_ticked),
    }


def _first_ticked(event: Mapping[str, Any]) -> int | None:
    return next(iter(event["selection"]["rows"]), None)


def _cell(row: Mapping[str, Any], key: str) -> Any:
    """Fractions show as percentages.

    A column of prices must stay numeric to sort, so its neighbour says "no price".
    """
    if key.endswith(_FRACTIONS) and row.get(key):
        return 100 * row[key]
    unpriced = key == "provider" and row.get("usd_per_device_hour", 0) is None
    return formatting.NO_PRICE if unpriced else row.get(key)


def _named(key: str, cells: list[Any]) -> list[Any]:
    """Devices, engines and uploads go by their names, as they do in sentences."""
    if key in ("error", "note", "scope"):
        names = {cell: labels.in_page_words(cell) for cell in set(cells) if cell}
    elif key == "model":
        names = {cell: file_name(cell) for cell in set(cells) if cell}
    elif key == "hardware":
        names = dict(labels.known_devices())
    elif key == "engine":
        names = {name: engine.title for name, engine in engines().items()}
    else:
        return cells
    return [names.get(cell, cell) for cell in cells]


def _sortable(key: str, cells: list[Any]) -> Any:
    """Numbers stay numbers, rounded as everywhere else; anything else becomes text."""
    if all(cell is None or type(cell) in (int, float) for cell in cells):
        return pd.Series(
            cells if _is_price(key, cells) else list(map(_rounded, cells)), dtype=float
        )
    return [None if cell is None else formatting.cell(cell) for cell in cells]


def _is_price(key: str, values: Iterable[float | None]) -> bool:
    """Dollars that are best shown with their cents."""
    amounts = [value for value in values if value is not None and value == value]
    return key.startswith("usd_per") and key != "usd_per_month" and min(amounts, default=0) >= 0.01


def _rounded(value: float | None) -> float | None:
    if value is None:
        return None
    return round(value) if 100 <= abs(value) < 1e18 else float(f"{value:.3g}")


def _column(key: str, title: str, values: "pd.Series[Any]") -> Any:
    if values.dtype != float:
        return st.column_config.TextColumn(title, width=_width(title, values))
    style = "%.1f%%" if key.endswith(_FRACTIONS) else "localized"
    if _is_price(key, values):
        style = "%,.2f" if values.min() >= 1 else "%,.3f"
    return st.column_config.NumberColumn(title, format=style)


def _width(title: str, texts: "pd.Series[Any]") -> int | None:
    """The grid fits a column to its usual text, and would cut the few long names in it."""
    lengths = texts.dropna().map(len)
    is_cut = 2 * lengths.median() < lengths.max() <= _LONGEST_NAME
    return int(_PIXELS_A_LETTER * (max(lengths.max(), len(title)) + 3)) if is_cut else None

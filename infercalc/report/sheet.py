"""Writing a worksheet from the top down. Text is never taken for a formula, a number or a link."""

import math
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any, NamedTuple

from xlsxwriter import Workbook

from infercalc.report.parts import Cell, Figure

_LINE_HEIGHT, _TALLEST_ROW = 15, 409  # points
_WRAPPING = 1.2  # lines are not full
_NUMBER_FORMATS = {"usd": '"$"#,##0.00', "rate": '"$"#,##0.0000', "percent": "0.0%"}


class Formula(NamedTuple):
    """Its `value` is stored too, for viewers that do not calculate."""

    text: str
    value: float
    unit: str = "usd"


def as_text(text: str) -> str:
    """Without what XML cannot hold. XlsxWriter would take text within `<r>` tags for markup."""
    shown = "".join(each if each.isprintable() or each.isspace() else "?" for each in text)
    return f"{shown} " if shown.endswith("</r>") else shown


class Sheet:
    def __init__(self, book: Workbook, name: str, widths: Sequence[int]) -> None:
        self.name, self.cells, self.widths = name, book.add_worksheet(name), widths
        self.rows = 0  # written so far, which is also the number of the last one
        self._style = cache(lambda **look: book.add_format({"valign": "top", **look}))
        for column, width in enumerate(widths):
            self.cells.set_column(column, column, width)
        self.cells.set_landscape()
        self.cells.fit_to_pages(1, 0)

    def row(self, cells: Sequence[Cell | Formula], bold: bool = False) -> None:
        for column, cell in enumerate(cells):
            if isinstance(cell, str):
                style = self._style(bold=bold, text_wrap=True, align="left", indent=int(column > 0))
                self.cells.write_string(self.rows, column, as_text(cell), style)
                continue
            shape = _NUMBER_FORMATS.get(cell.unit, "#,##0" if cell.value % 1 == 0 else "#,##0.0###")
            style = self._style(bold=bold, num_format=shape)
            if isinstance(cell, Figure):
                self.cells.write_number(self.rows, column, cell.value, style)
            else:
                self.cells.write_formula(self.rows, column, cell.text, style, cell.value)
        self._end_row(zip(cells, self.widths, strict=False))

    def headings(self, titles: Sequence[str]) -> None:
        style = self._style(bold=True, text_wrap=True, bottom=1, align="center", bg_color="#EEF4FB")
        for column, title in enumerate(titles):
            self.cells.write_string(self.rows, column, title, style)
        self._end_row(zip(titles, self.widths, strict=False))

    def text(self, text: str, label: str | None = None, **look: Any) -> None:
        """Across the sheet, or beside a label."""
        first, style = int(label is not None), self._style(text_wrap=True, **look)
        if label is not None:
            self.cells.write_string(self.rows, 0, label, self._style(font_color="#4F5B6B"))
        self.cells.merge_range(self.rows, first, self.rows, len(self.widths) - 1, "", style)
        self.cells.write_string(self.rows, first, as_text(text), style)
        self._end_row([(text, sum(self.widths[first:]))], look.get("font_size", 11) / 11)

    def _end_row(self, cells: Iterable[tuple[object, int]], scale: float = 1) -> None:
        """Make it tall enough for each text in its width, which not every viewer does by itself."""
        filled = (len(text) / width for text, width in cells if isinstance(text, str))
        lines = math.ceil(_WRAPPING * scale * max(filled, default=0))
        self.cells.set_row(self.rows, min(max(lines, 1) * _LINE_HEIGHT * scale + 2, _TALLEST_ROW))
        self.rows += 1

    def title(self, text: str, size: int = 13) -> None:
        self.rows += bool(self.rows)
        self.text(text, bold=True, font_size=size)

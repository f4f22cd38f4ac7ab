"""The table in an Excel workbook, as CSV text."""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from datetime import datetime, time, timedelta
from itertools import islice
from typing import IO, Any

from infercalc_intake.errors import InputError
from infercalc_intake.header import HEADER_WITHIN_LINES, MAX_COLUMNS

MAX_UNPACKED_BYTES = 2**29
SMALL_BYTES = 2**22
MOST_PACKED = 100  # times; real sheets pack about tenfold
MOST_SHEETS = 100
_BLOCK_ROWS = 1000

_UNCOMPUTED = re.compile(
    rb'<c r="(\w+)"(?![^<>]*t="str")[^<>]*><f[^<>]*>(?:[^<]*</f>)?(?:<v ?/>|<v></v>)?</c>'
)


def workbook_text(file: IO[bytes], field: str) -> Iterator[str]:
    """A line for each row, so that an error's line is the sheet's row."""
    import openpyxl

    try:
        with zipfile.ZipFile(file) as archive, warnings.catch_warnings():
            _check_archive(archive, field)
            warnings.simplefilter("ignore")  # of styles and extensions, which hold no values
            book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
            sheet = _table_sheet(book.worksheets, field)
            _check_computed(archive, sheet._worksheet_path, field)
        rows = _rows(sheet, field)
        while True:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                block = list(islice(rows, _BLOCK_ROWS))
            if not block:
                return
            csv.writer(text := io.StringIO(), lineterminator="\n").writerows(block)
            yield text.getvalue()
    except InputError:
        raise
    except Exception as error:  # openpyxl lets through whatever its parsers raise
        raise InputError(
            f"{field}: the Excel workbook or ZIP archive is damaged ({type(error).__name__}). "
            "Save it again."
        ) from None


def _check_archive(archive: zipfile.ZipFile, field: str) -> None:
    parts = archive.infolist()
    if "xl/workbook.xml" not in archive.namelist():
        raise InputError(
            f"{field}: this is a ZIP archive, and no Excel workbook. Unpack it, or save it as "
            ".xlsx or CSV."
        )
    swollen = [each for each in parts if each.file_size > MOST_PACKED * each.compress_size]
    if sum(each.file_size for each in swollen) > SMALL_BYTES:
        raise InputError(
            f"{field}: the workbook unpacks to over {MOST_PACKED} times its size. Save it as CSV."
        )
    if sum(each.file_size for each in parts) > MAX_UNPACKED_BYTES:
        limit = MAX_UNPACKED_BYTES // 2**20
        raise InputError(f"{field}: the workbook unpacks to over {limit} MiB. Save it as CSV.")


def _table_sheet(sheets: list[Any], field: str) -> Any:
    """The one visible sheet with a table. Notes, of one or two columns, are passed over."""
    if len(sheets) > MOST_SHEETS:
        raise InputError(f"{field}: the workbook is over the limit of {MOST_SHEETS} sheets.")
    widths = {each: _width(each, field) for each in sheets if each.sheet_state == "visible"}
    if not any(widths.values()):
        raise InputError(f"{field}: no sheet of the workbook has a heading and a row below it.")
    tables = [each for each, width in widths.items() if width >= min(max(widths.values()), 3)]
    if len(tables) > 1:
        names = ", ".join(repr(each.title) for each in tables[:8])
        raise InputError(
            f"{field}: the workbook has tables on the sheets {names}. Hide or delete all but one."
        )
    return tables[0]


def _width(sheet: Any, field: str) -> int:
    """The cells that at least two of its first rows fill."""
    head = islice(_rows(sheet, field), HEADER_WITHIN_LINES + 10)
    return sorted([0, 0, *(sum(map(bool, row)) for row in head)])[-2]


def _check_computed(archive: zipfile.ZipFile, path: str, field: str) -> None:
    """A program may write a formula without its value, which would read as an empty cell."""
    with archive.open(path) as part:
        tail = b""
        while block := part.read(2**20):
            if b"<f" in (xml := tail + block) and (cell := _UNCOMPUTED.search(xml)):
                raise InputError(
                    f"{field}: the formula in {cell[1].decode()} has no saved value. Open the "
                    "workbook in a spreadsheet program, and save it."
                )
            tail = block[-10_000:]


def _rows(sheet: Any, field: str) -> Iterator[list[str]]:
    sheet.reset_dimensions()  # the stated ones are often wrong
    for row in sheet.iter_rows(values_only=True):
        cells = row[:MAX_COLUMNS]
        if row.count(None) - cells.count(None) < len(row) - len(cells):
            raise InputError(f"{field}: the table is over the limit of {MAX_COLUMNS:,} columns.")
        yield [_text(value) for value in cells]


def _text(value: object) -> str:
    """A number such as 1.024 gets a further zero, so that it cannot be taken for a thousand."""
    if isinstance(value, float):
        text = repr(value).removesuffix(".0")
        return text + "0" * (text[-4:-3] == ".")
    if isinstance(value, timedelta):
        value = datetime(1970, 1, 1) + value
    if isinstance(value, datetime) and value.time() == time():
        value = value.date()
    return "" if value is None else str(value)

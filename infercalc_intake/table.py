"""Tables as people save them: any delimiter, titles, empty rows, decimal commas."""

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice

from infercalc_intake.dates import day_comes_first, year_first
from infercalc_intake.errors import InputError
from infercalc_intake.filler import MOST_EMPTY_ROWS
from infercalc_intake.header import (
    HEADER_WITHIN_LINES,
    MAX_COLUMNS,
    Header,
    find_header,
    heading_key,
    spellings,
)
from infercalc_intake.numbers import DecimalMark, decimal_mark, is_number, with_decimal_point
from infercalc_intake.text import MAX_BYTES, Progress, Source, lines_of, read_blocks

MAX_ROWS = 200_000
MAX_CELLS = 10_000_000
MAX_LINE = 2**20

FORMULA_START = re.compile(r"'*[\s]*[=+\-@]|'*[\t\r]")
"""Text that a spreadsheet would run. Exports put an apostrophe before it; reading takes it off."""

_INVISIBLE = {0xA0: " ", 0x202F: " ", 0x200B: "", 0xFEFF: ""}
_TOTAL = re.compile(r"((grand |sub)?totals?|sum):?", re.IGNORECASE)
_CELL = re.compile(r"[^,;\t|]+")
_NOT_AVAILABLE = ("n/a", "#n/a", "n.a.")
_UNITS = {"_ms": "ms", "_tok_s": "(?:t|tok|tokens)/s", "_gb_s": "GB/s", "_tokens": "tokens"}
_DATE_COLUMN = re.compile(r"date|time|as_of|day|created")


class Row(dict[str, str]):
    """A row's cells by column name, without the empty ones, and its `line` in the file."""

    __slots__ = ("line",)

    def __init__(self, cells: Iterable[tuple[str, str]], line: int) -> None:
        super().__init__(cells)
        self.line = line


@dataclass(frozen=True)
class Table:
    """Column names are lower case with underscores. Iterating gives the rows."""

    columns: tuple[str, ...]
    rows: list[Row]

    def __iter__(self) -> Iterator[Row]:
        return iter(self.rows)

    def __len__(self) -> int:
        return len(self.rows)


def _check_columns(header: Header, field: str, required: Sequence[str]) -> None:
    if missing := [name for name in required if name not in header.columns]:
        found = ", ".join(repr(heading[:30]) for heading in header.headings[:12] if heading)
        raise InputError(f"{field}: no column for {', '.join(missing)}. The header has {found}.")
    for name, count in Counter(header.columns).items():
        if name and count > 1:
            raise InputError(f"{field}: the column {name[:60]!r} appears twice. Keep one.")


def _is_decoration(cells: list[str], width: int) -> bool:
    """An empty row, a comment, a Markdown fence, or a spreadsheet's row of totals."""
    text = "".join(cells).strip()
    if text[:1].isdigit():
        return False
    if text.startswith(("#", "```")):
        return width > 1 and (len(cells) == 1 or text.startswith("# "))
    if _TOTAL.match(text):
        label, *sums = filter(None, map(str.strip, cells))
        return bool(_TOTAL.fullmatch(label) and sums and all(map(is_number, sums)))
    return not text


def _data_rows(
    lines: Iterable[str], header: Header, field: str, ragged: dict[int, InputError] | None
) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(
        chain(lines, ["\n", "\n"]), delimiter=header.delimiter, skipinitialspace=True
    )
    width, headings = len(header.columns), list(header.headings)
    line = last = header.end + 1
    cells = [""]
    try:
        for cells in reader:
            if cells != headings and not _is_decoration(cells, width):
                if len(cells) > width and "".join(cells[width:]).strip():
                    error = InputError(
                        f"{field}, line {line}: {len(cells)} cells under {width} headings. "
                        f"Put quotes around a value that contains {header.delimiter!r}."
                    )
                    if ragged is None:
                        raise error
                    ragged[line] = error
                last = line
                yield line, cells if len(cells) == width else (cells + [""] * width)[:width]
            elif line - last > MOST_EMPTY_ROWS:
                raise InputError(
                    f"{field}: over the limit for empty rows and comments. Remove them."
                )
            line = header.end + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{field}, line {line}: {error}. Is a quote left open?") from None
    if cells:  # the blank lines added at the end were swallowed by a cell
        raise InputError(f"{field}, line {last}: a quote is opened and never closed.")


def scan_table(
    source: Source,
    field: str,
    required: Sequence[str] = (),
    aliases: Mapping[str, str] | None = None,
    *,
    max_bytes: int = MAX_BYTES,
    progress: Progress | None = None,
    ragged: dict[int, InputError] | None = None,
) -> tuple[Header, Iterator[tuple[int, list[str]]]]:
    """The header, and each row's line number and cells as written, for files too big to hold.

    A row with too many cells is an error. Given `ragged`, that is put there by line instead.
    """
    blocks = read_blocks(source, field, max_bytes=max_bytes, progress=progress)
    lines = lines_of(blocks, field, MAX_LINE)
    head = list(islice(lines, HEADER_WITHIN_LINES))
    known = spellings(required, aliases)
    has_heading = any(
        heading_key(cell) in known for line in head for cell in _CELL.findall(line)[:MAX_COLUMNS]
    )
    if required and len(head) == HEADER_WITHIN_LINES and not has_heading:
        raise InputError(
            f"{field}: no column for {', '.join(required)} in the first {HEADER_WITHIN_LINES} "
            "lines, which must hold the header. Correct it, or remove the lines above it."
        )
    header = find_header(head, field, known)
    _check_columns(header, field, required)
    return header, _data_rows(chain(head[header.end :], lines), header, field, ragged)


def decimal_marks(columns: Sequence[Sequence[str]], delimiter: str) -> list[DecimalMark]:
    """Each column's mark: the one that it shows, or else the one that most columns show.

    With nothing to go by, a file with semicolons may have either and any other has points.
    """
    own = [decimal_mark(cells) for cells in columns]
    commas, points = own.count(","), own.count(".")
    usual: DecimalMark = "," if commas > points else "."
    if commas == points and (commas or delimiter == ";"):
        usual = "?"
    return [mark or usual for mark in own]


def _tidied(cell: str) -> str:
    if not cell.isascii():
        cell = unicodedata.normalize("NFC", cell).translate(_INVISIBLE)
    return cell.strip()


def _values(name: str, cells: Iterable[str]) -> list[str]:
    """`n/a` is an empty cell, and `37.9 ms` under `ttft_ms` is 37.9."""
    values = ["" if cell.lower() in _NOT_AVAILABLE else cell for cell in map(_tidied, cells)]
    if unit := next((unit for end, unit in _UNITS.items() if name.endswith(end)), None):
        own_unit = re.compile(rf"(?<=\d) ?{unit}$", re.IGNORECASE)
        return [own_unit.sub("", cell) for cell in values]
    return values


def _unguarded(cell: str) -> str:
    if cell[:1] == "'" and FORMULA_START.match(cell):
        return cell[1:]
    return cell[2:-1] if cell[:2] == '="' and cell[-1] == '"' and cell.count('"') == 2 else cell


def cleaned(
    names: Collection[str], columns: Iterable[Iterable[str]], delimiter: str
) -> list[list[str]]:
    """Each named column's cells, respelled so that they can be read without their table."""
    written = list(map(_values, names, columns))
    return list(map(_respelled, names, written, decimal_marks(written, delimiter)))


def _respelled(name: str, cells: Sequence[str], mark: DecimalMark) -> list[str]:
    if _DATE_COLUMN.search(name):
        day_first = day_comes_first(cells)
        cells = [year_first(cell, day_first) for cell in cells]
    return [_unguarded(with_decimal_point(cell, mark)) for cell in cells]


def read_table(
    source: Source,
    field: str,
    required: Sequence[str] = (),
    aliases: Mapping[str, str] | None = None,
) -> Table:
    """A whole table. `aliases` maps other spellings of a heading to the column's name.

    Cells stay text, for the types in `infercalc_intake.values`. Decimal commas become points, and
    dates take ISO order where their column shows whether the day comes first.
    """
    header, scanned = scan_table(source, field, required, aliases)
    limit = min(MAX_ROWS, MAX_CELLS // len(header.columns))
    found = list(islice(scanned, limit + 1))
    if len(found) > limit:
        raise InputError(f"{field}: the table is over the limit of {limit:,} rows. Split it.")
    named = {name: index for index, name in enumerate(header.columns) if name}
    written = [[cells[index] for _, cells in found] for index in named.values()]
    columns = cleaned(named, written, header.delimiter)
    rows = [
        Row(((name, cell) for name, cell in zip(named, cells, strict=True) if cell), line)
        for (line, _), *cells in zip(found, *columns, strict=True)
    ]
    return Table(tuple(named), [row for row in rows if row])

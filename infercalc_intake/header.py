"""Finding a table's delimiter and header row, and naming its columns."""

import csv
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from infercalc_intake.errors import InputError
from infercalc_intake.numbers import is_number

DELIMITERS = ",;\t|"
MAX_COLUMNS = 2_000
HEADER_WITHIN_LINES = 50


@dataclass(frozen=True)
class Header:
    """`end` is the number of the header's last line; a column with no heading is named ""."""

    delimiter: str
    end: int
    headings: tuple[str, ...]
    columns: tuple[str, ...]


def column_name(heading: str) -> str:
    """`Input Tokens`, `input-tokens` and `INPUT_TOKENS` are all `input_tokens`."""
    return re.sub(r"[\W_]+", "_", heading.casefold()).strip("_")


def heading_key(heading: str) -> str:
    """What is left of a heading without its letter case and separators."""
    return column_name(heading).replace("_", "")


def spellings(names: Iterable[str], aliases: Mapping[str, str] | None) -> dict[str, str]:
    """Each known heading's column, the preferred spellings first."""
    aliases = aliases or {}
    own = {heading_key(name): name for name in (*names, *aliases.values())}
    return own | {
        heading_key(alias): name for alias, name in aliases.items() if heading_key(alias) not in own
    }


def name_columns(headings: Sequence[str], known: Mapping[str, str]) -> tuple[str, ...]:
    """Of two headings that spell one column, the preferred one gets its name."""
    columns = [column_name(heading) for heading in headings]
    keys = [name.replace("_", "") for name in columns]
    named = set()
    for key, name in known.items():
        if key in keys and name not in named:
            named.add(name)
            columns[keys.index(key)] = name
    return tuple(columns)


def _rows(lines: Sequence[str], delimiter: str) -> list[tuple[int, list[str]]]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows = []
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                rows.append((reader.line_num, [cell.strip() for cell in cells[: MAX_COLUMNS + 1]]))
    except csv.Error:
        pass  # the wrong delimiter, or damage that reading the rows will report
    return rows


def find_header(lines: Sequence[str], field: str, known: Mapping[str, str]) -> Header:
    """The row with the most known headings; failing that, the first widest row of words."""
    best, best_score = None, (-1, False, 0)
    for delimiter in DELIMITERS:
        rows = _rows(lines, delimiter)
        for index, (end, cells) in enumerate(rows):
            filled = [cell for cell in cells if cell]
            below = max((len(row) for _, row in rows[index + 1 : index + 4]), default=0)
            width = min(len(filled), below or (len(filled) if len(rows) == 1 else 1))
            hits = len({known[key] for key in map(heading_key, filled) if key in known})
            if hits < best_score[0]:
                continue
            score = (hits, not any(map(is_number, filled)), width)
            if score > best_score:
                best, best_score = (delimiter, end, cells), score
    if best is None:
        raise InputError(f"{field}: the file is empty, or is not a table.")
    delimiter, end, headings = best
    if len(headings) > MAX_COLUMNS:
        raise InputError(f"{field}: the table is over the limit of {MAX_COLUMNS:,} columns.")
    return Header(delimiter, end, tuple(headings), name_columns(headings, known))

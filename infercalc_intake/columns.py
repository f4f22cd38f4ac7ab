"""A long table by columns, with each distinct cell held and respelled once."""

from array import array
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import count, islice
from typing import NamedTuple

from infercalc_intake.errors import InputError
from infercalc_intake.table import cleaned, scan_table
from infercalc_intake.text import Progress, Source

MAX_FILE_BYTES = 2**31
_BLOCK_ROWS = 4096


class Columns(NamedTuple):
    rows: int
    columns: dict[str, tuple[list[str], "array[int]"]]  # distinct cells, and each row's index
    ignored: list[str]
    broken: dict[int, InputError]  # by row


def read_columns(
    source: Source,
    field: str,
    wanted: Sequence[str],
    required: Sequence[str],
    aliases: Mapping[str, str],
    max_rows: int,
    progress: Progress | None = None,
) -> Columns:
    """The `wanted` columns that the table has, with cells as `read_table` would give them."""
    spellings = {**{name: name for name in wanted}, **aliases}
    ragged: dict[int, InputError] = {}
    header, scanned = scan_table(
        source,
        field,
        required,
        spellings,
        max_bytes=MAX_FILE_BYTES,
        progress=progress,
        ragged=ragged,
    )
    places = {name: place for place, name in enumerate(header.columns) if name in wanted}
    seen: dict[str, dict[str, int]] = {name: defaultdict(count().__next__) for name in places}
    codes = {name: array("i") for name in places}
    rows = 0
    broken: dict[int, InputError] = {}
    while numbered := list(islice(scanned, _BLOCK_ROWS)):
        lines, block = zip(*numbered, strict=True)
        broken |= {rows + lines.index(line): ragged.pop(line) for line in list(ragged)}
        if (rows := rows + len(block)) > max_rows:
            raise InputError(
                f"{field}: the table is over the limit of {max_rows:,} rows. Split it."
            )
        cells = list(zip(*block, strict=True))
        for name, place in places.items():
            codes[name].extend(map(seen[name].__getitem__, cells[place]))
    if not rows:
        raise InputError(f"{field}: the table has a header but no rows.")
    distinct = cleaned(places, seen.values(), header.delimiter)
    columns = {name: (values, codes[name]) for name, values in zip(places, distinct, strict=True)}
    ignored = [name for name in header.columns if name and name not in places]
    return Columns(rows, columns, ignored, broken)

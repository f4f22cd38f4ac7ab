"""Measurements in this project's own terms: published tables, exports, and users' own sheets."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from infercalc_intake.errors import InputError
from infercalc_intake.header import heading_key, name_columns, spellings
from infercalc_intake.names import aliases_of, tp_from_num_gpus, unread_columns, unread_warning
from infercalc_intake.table import read_table
from infercalc_intake.text import Source
from infercalc_intake.values import validated
from infercalc_measure.measurement import Measurement

RESULTS = ("ttft_ms", "tpot_ms", "output_tok_s")

_LENGTHS = ("input_tokens", "output_tokens")
_COLUMNS = (*Measurement.model_fields, "num_gpus", "devices")
_ALIASES = aliases_of(_COLUMNS)
_SPELLINGS = spellings((), _ALIASES)
_DERIVED = ("mbu", "mbu_from", "peaks", "basis", "error", "refused", "added", "warnings")
_NOT_INPUTS = (*_DERIVED, *(f"{name}_error" for name in (*RESULTS, "mbu")))


class Sheet(NamedTuple):
    """Each row's place and its fields, not yet checked, and a warning of any unknown columns."""

    rows: list[tuple[str, dict[str, Any]]]
    warnings: list[str]

    def measurements(self, warn: Callable[[str], None]) -> list[Measurement]:
        for warning in self.warnings:
            warn(warning)
        return [validated(Measurement, fields, where) for where, fields in self.rows]


def read_measurements(
    source: Source, warn: Callable[[str], None] = lambda _: None
) -> list[Measurement]:
    """Every row of a table; a bad one is named by its line. `warn` is told of unknown columns."""
    return read_sheet(source).measurements(warn)


def read_sheet(source: Source, field: str = "measurements") -> Sheet:
    """A table with a measurement in each row."""
    table = read_table(source, field, _LENGTHS, _ALIASES)
    rows = [(f"{field}, line {row.line}", row) for row in table]
    sheet = _sheet(rows, table.columns, field)
    if not sheet.rows:
        raise InputError(f"{field}: the file has no measurements.")
    return sheet


def read_records(records: Iterable[Any], field: str) -> Sheet:
    """Rows as JSON or Python holds them, with the same names as a table's."""
    rows = []
    for number, record in enumerate(records, 1):
        where = f"{field}, row {number}"
        if not isinstance(record, Mapping):
            raise InputError(f"{where}: expected a measurement's fields by name.")
        rows.append((where, named(record)))
    return _sheet(rows, dict.fromkeys(name for _, row in rows for name in row), field)


def has_heading(text: str) -> bool:
    """Whether the start of a file has a heading of a length, as every sheet does."""
    cells = re.split(r"[,;\t|\n]", text)
    return any(_SPELLINGS.get(heading_key(cell)) in _LENGTHS for cell in cells)


def named(record: Mapping[Any, Any]) -> dict[str, Any]:
    """The record under our names for its keys."""
    names = name_columns([str(key) for key in record], _SPELLINGS)
    return dict(zip(names, record.values(), strict=True))


def _sheet(
    rows: Iterable[tuple[str, Mapping[str, Any]]], columns: Iterable[str], field: str
) -> Sheet:
    given = [name for name in columns if not name.startswith("predicted_")]
    if "ceiling_tok_s" in given or "tpot_ms_low" in given:
        raise InputError(f"{field}: these are predictions, not measurements.")
    if "replicas_needed" in given:
        raise InputError(f"{field}: an audit's table is a whole fleet's. Use `audit --store`.")
    unread = unread_columns(given, _COLUMNS, field, _NOT_INPUTS)
    found = []
    for where, row in rows:
        try:
            if fields := _fields(row):
                found.append((where, fields))
        except InputError as error:
            raise InputError(f"{where}: {error}") from None
    return Sheet(found, unread_warning(field, unread))


def _fields(row: Mapping[str, Any]) -> dict[str, Any]:
    """What a row says of a measurement: nothing, if it reports a point that failed."""
    fields = {name: value for name, value in row.items() if name in _COLUMNS and value is not None}
    if row.get("error") and fields.keys().isdisjoint(RESULTS):
        return {}
    for name in ("num_gpus", "devices"):
        if name in fields:
            fields["tp"] = tp_from_num_gpus(fields.pop(name), *map(fields.get, ("tp", "pp", "dp")))
    if "rate" in fields and "load" not in fields:
        if "concurrency" in fields:
            raise InputError(
                "load: the row has both a rate and users. Say which held: open or closed."
            )
        fields["load"] = "open"
    return fields

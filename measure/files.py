"""Measurements in this project's own CSV: published tables, exports, and users' own sheets."""

from collections.abc import Mapping
from typing import Any

from intake.errors import InputError
from intake.table import read_table
from intake.text import Source
from intake.values import validated
from measure.measurement import Measurement

RESULTS = ("ttft_ms", "tpot_ms", "output_tok_s")


def read_measurements(source: Source, field: str = "measurements") -> list[Measurement]:
    """Every row. Derived and unknown columns are ignored; a bad row is named by its line."""
    return [validated(Measurement, cells, where) for where, cells in read_rows(source, field)]


def read_rows(source: Source, field: str) -> list[tuple[str, dict[str, Any]]]:
    """Each row's place in the file and its fields, not yet checked."""
    table = read_table(source, field, required=("input_tokens", "output_tokens"))
    rows = [(f"{field}, line {row.line}", own_fields(row, field)) for row in table]
    if not (found := [(where, cells) for where, cells in rows if cells]):
        raise InputError(f"{field}: the file has no measurements.")
    return found


def own_fields(row: Mapping[str, Any], field: str) -> dict[str, Any]:
    """What an exported row says of a measurement: nothing, if it reports a point that failed."""
    if "ceiling_tok_s" in row or "tpot_ms_low" in row:
        raise InputError(f"{field}: these are predictions, not measurements.")
    known = {k: v for k, v in row.items() if k in Measurement.model_fields and v is not None}
    return {} if row.get("error") and known.keys().isdisjoint(RESULTS) else known

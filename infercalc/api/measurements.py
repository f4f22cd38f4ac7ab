"""The forms in which a call may be handed measurements."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, TypeAlias

from infercalc.api.context import File, as_source
from intake.values import validated
from measure.files import own_fields, read_measurements
from measure.measurement import Measurement

Measurements: TypeAlias = File | Sequence[Mapping[str, Any] | Measurement]
"""A CSV file, or rows such as `measure`, `loadtest`, `import_files` and `runs` return."""


def as_measurements(given: Measurements) -> list[Measurement]:
    if isinstance(given, str | bytes | PathLike):
        return read_measurements(as_source(given))
    rows = (row.model_dump() if isinstance(row, Measurement) else row for row in given)
    fields = [own_fields(row, "measurements") for row in rows]
    return [
        validated(Measurement, row, f"measurements, row {n}")
        for n, row in enumerate(fields, 1)
        if row
    ]

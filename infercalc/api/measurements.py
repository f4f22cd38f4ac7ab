"""The forms in which a call may be handed measurements."""

from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from typing import Any, TypeAlias

from infercalc.api.context import as_source
from infercalc.arguments import File
from infercalc_intake.errors import InputError
from infercalc_measure.files import read_measurements, read_records
from infercalc_measure.measurement import Measurement

Measurements: TypeAlias = File | Sequence[Mapping[str, Any] | Measurement]
"""A CSV file, or rows such as `measure`, `loadtest`, `import_files` and `runs` return."""


def as_measurements(given: Measurements, warn: Callable[[str], None]) -> list[Measurement]:
    """`warn` is told of columns that are not known."""
    if isinstance(given, str | bytes | PathLike):
        return read_measurements(as_source(given), warn)
    if hasattr(given, "to_csv"):  # a DataFrame
        return read_measurements(given.to_csv(index=False).encode(), warn)
    if isinstance(given, Mapping) or not hasattr(given, "__iter__"):
        raise InputError("measurements: give a CSV file, a DataFrame or a list of rows.")
    rows = (row.model_dump() if isinstance(row, Measurement) else row for row in given)
    return read_records(rows, "measurements").measurements(warn)

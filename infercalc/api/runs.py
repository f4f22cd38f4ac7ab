"""Stored measurements, and other tools' results brought in among them."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any

from infercalc.api.context import File, as_source
from intake.errors import InputError
from intake.values import validated
from measure import store as stored
from measure.compare import compare
from measure.importers.complete import StatedLoad, import_file
from measure.measurement import Measurement
from measure.progress import Failure
from measure.stated import Stated


def runs(delete: str | Sequence[str] | None = None) -> list[dict[str, Any]]:
    """Every stored measurement beside its prediction, oldest first, after any are deleted by id.

    A record that cannot be read is a last row with only an `error`.
    """
    if delete:
        stored.delete(delete.replace(",", " ").split() if isinstance(delete, str) else delete)
    measurements, problems = stored.load()
    return compared([*measurements, *({"error": problem} for problem in problems)])


def import_files(
    files: File | Sequence[File] | Mapping[str, File],
    *,
    concurrency: int | str | None = None,
    rate: float | str | None = None,
    store: bool = True,
    **stated: Any,
) -> list[dict[str, Any]]:
    """Benchmark results as measurements, each beside its prediction, with whether it was `added`.

    A file is a path or its content; a mapping names them for messages. `stated` takes what the
    files don't say, such as `hardware="h100-sxm", tp=2`. If any file is bad, nothing is stored.
    """
    setup = validated(Stated, given(stated)).checked()
    load = validated(StatedLoad, {"concurrency": concurrency, "rate": rate}).fields()
    results = [
        result
        for name, file in _named(files)
        for result in import_file(as_source(file), name, setup, load)
    ]
    unique = {r.id if isinstance(r, Measurement) else n: r for n, r in enumerate(results)}
    measurements = [result for result in unique.values() if isinstance(result, Measurement)]
    added = {measurement.id for measurement in stored.save(measurements if store else [])}
    return [row | {"added": row["id"] in added} for row in compared(list(unique.values()))]


def compared(results: Sequence[Measurement | Failure]) -> list[dict[str, Any]]:
    """A row for each result, in order. A failure has the same fields, empty, and its `error`."""
    rows = iter(compare([result for result in results if isinstance(result, Measurement)]))
    empty = dict.fromkeys([*Measurement.model_fields, "mbu", "predicted_mbu"])
    return [empty | (next(rows) if isinstance(r, Measurement) else r) for r in results]


def given(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments that were set, with paths as text."""
    return {
        name: str(value) if isinstance(value, PathLike) else value
        for name, value in arguments.items()
        if value is not None
    }


def _named(files: File | Sequence[File] | Mapping[str, File]) -> list[tuple[str, File]]:
    if not files and not isinstance(files, bytes):
        raise InputError("files: give at least one.")
    if isinstance(files, Mapping):
        return list(files.items())
    listed = [files] if isinstance(files, str | PathLike | bytes) else files
    return [(f"file {n}" if isinstance(f, bytes) else str(f), f) for n, f in enumerate(listed, 1)]

"""Stored measurements, and other tools' results brought in among them."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, Unpack, cast

from infercalc.api.auditing.pool import is_startup, with_our_pool
from infercalc.api.context import as_source
from infercalc.arguments import File, StatedArguments
from infercalc.results.others import MeasurementRow
from infercalc_calc.estimate.from_command import with_command
from infercalc_calc.model.load import load_model
from infercalc_intake.errors import InputError
from infercalc_intake.values import validated
from infercalc_measure import store as stored
from infercalc_measure.compare import compare
from infercalc_measure.gate import usual_context
from infercalc_measure.importers.complete import StatedLoad, import_file
from infercalc_measure.measurement import Measurement
from infercalc_measure.progress import Failure
from infercalc_measure.stated import Stated


def runs(delete: str | Sequence[str] | None = None) -> list[MeasurementRow]:
    """Every stored measurement beside its prediction, oldest first, after any are deleted by id.

    A record that cannot be read is a last row with only an `error`.
    """
    if delete:
        stored.delete(delete.replace(",", " ").split() if isinstance(delete, str) else delete)
    measurements, problems = stored.load()
    failures = [{"error": problem} for problem in problems]
    try:
        usual_context()
    except InputError as error:  # the catalog is damaged, so they are listed with no predictions
        return compared(
            [*map(Measurement.model_dump, measurements), *failures, {"error": str(error)}]
        )
    return compared([*measurements, *failures])


def import_files(
    files: File | Sequence[File] | Mapping[str, File],
    *,
    command: str | None = None,
    concurrency: int | str | None = None,
    rate: float | str | None = None,
    input_tokens: float | str | None = None,
    output_tokens: float | str | None = None,
    store: bool = True,
    **stated: Unpack[StatedArguments],
) -> list[MeasurementRow]:
    """Benchmark results as measurements, each beside its prediction, with whether it was `added`.

    A file is a path or its content; a mapping names them for messages. `stated` takes what the
    files don't say, such as `hardware="h100-sxm", tp=2`. If any file is bad, nothing is stored.
    `command` is the line that started the server, and is read for the same.
    A run that cannot be true is not stored either: its row is `refused`, with an `error`.
    A start-up log's row has its KV pool and weights beside ours, and is not stored.
    """
    context = usual_context()
    told, doubts = with_command(command, given(stated), Stated.model_fields, load_model)
    setup = validated(Stated, told).checked()
    lengths = {"input_tokens": input_tokens, "output_tokens": output_tokens}
    load = validated(StatedLoad, {"concurrency": concurrency, "rate": rate, **lengths}).fields()
    results: list[Measurement | Failure] = []
    warnings: list[list[str]] = []
    for name, file in _named(files):
        unread = list(doubts)
        found = import_file(as_source(file), name, setup, load, context, unread.append)
        results += [with_our_pool(context, each) if is_startup(each) else each for each in found]
        warnings += [unread] * len(found)
    places = {r.id if isinstance(r, Measurement) else n: n for n, r in enumerate(results)}.values()
    unique = [results[place] for place in places]
    rows = compared(unique)  # before storing, so that an interruption here stores nothing
    measurements = [result for result in unique if isinstance(result, Measurement)]
    added = {measurement.id for measurement in stored.save(measurements if store else [])}
    return [
        row | {"added": row["id"] in added, "warnings": list(warnings[place])}
        for row, place in zip(rows, places, strict=True)
    ]


def compared(results: Sequence[Measurement | Failure]) -> list[MeasurementRow]:
    """A row for each result, in order. A failure has the same fields, empty, and its `error`."""
    measurements = [result for result in results if isinstance(result, Measurement)]
    rows = iter(compare(measurements) if measurements else ())
    empty = dict.fromkeys([*Measurement.model_fields, "mbu", "predicted_mbu"]) | {"refused": False}
    merged = [empty | (next(rows) if isinstance(r, Measurement) else r) for r in results]
    return cast(list[MeasurementRow], merged)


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

"""From a file and the user's statements to measurements."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel

from intake.errors import InputError
from intake.text import Source
from intake.values import validated
from measure.importers.found import Found
from measure.importers.recognise import read_results
from measure.measurement import Count, Measurement, Positive, with_notes
from measure.progress import Failure
from measure.stated import USUAL, completed


class StatedLoad(BaseModel):
    """The load of a run whose file does not give it."""

    concurrency: Count | None = None
    rate: Positive | None = None

    def fields(self) -> dict[str, Any]:
        if self.concurrency and self.rate:
            raise InputError("Give --concurrency or --rate, not both.")
        given = self.model_dump(exclude_none=True)
        return given and given | {"load": "open" if self.rate else "closed"}


def import_file(
    source: Source, field: str, stated: Mapping[str, Any], load: Mapping[str, Any]
) -> list[Measurement | Failure]:
    """The file's measurements, and a failure for each result that cannot be one.

    `stated` is `Stated.checked()`. `load` is the fields of the load, for files that give none.
    """
    results: list[Measurement | Failure] = []
    for where, found in read_results(source, field):
        if found.skipped:
            results.append({"error": f"{where}: left out, as {found.skipped}."})
            continue
        try:
            fields = _own(found, stated) if found.own else _foreign(found, stated, load)
        except InputError as error:
            raise InputError(f"{where}: {error}") from None
        results.append(validated(Measurement, fields, where).identified())
    return results


def _own(found: Found, stated: Mapping[str, Any]) -> dict[str, Any]:
    """A table in our own terms may mix setups, so the user's statements only fill its gaps."""
    fields = {**stated, **found.fields}
    if missing := [f"--{name}" for name in ("model", "hardware") if name not in fields]:
        raise InputError(f"Fill the empty cells, or give {' and '.join(missing)}.")
    return fields


def _foreign(found: Found, stated: Mapping[str, Any], load: Mapping[str, Any]) -> dict[str, Any]:
    usual = USUAL | ({"engine": "sglang"} if found.fields["source"] == "sglang-bench" else {})
    fields, assumed = completed(stated, found.fields, "the file", usual)
    if "load" not in fields:
        if not load:
            raise InputError("The file does not state the load: give --concurrency or --rate.")
        fields.update(load)
    return with_notes(fields, [*found.notes, *assumed])

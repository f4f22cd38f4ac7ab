"""`infercalc import`: other tools' results, as stored measurements."""

from pathlib import Path
from typing import Annotated, Any

import typer

from infercalc.api.runs import import_files
from infercalc.cli import output
from infercalc.cli.flags import with_flags
from infercalc.cli.output import CsvFlag, JsonFlag
from infercalc.cli.runs import STATED, finish
from measure.importers.complete import StatedLoad
from measure.stated import Stated

_LOAD = {
    "concurrency": "The users of a run whose file does not give its load.",
    "rate": "The requests a second of a run whose file does not give its load.",
}


@with_flags(Stated, STATED)
@with_flags(StatedLoad, _LOAD)
def command(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Recognised by content.")],
    as_json: JsonFlag = False,
    csv: CsvFlag = None,
    **flags: Any,
) -> None:
    """Store the results of vLLM, SGLang, GuideLLM, AIPerf or llama-bench, or a CSV of runs."""
    rows = import_files(files, **flags)
    added, found = sum(row["added"] for row in rows), sum(bool(row["id"]) for row in rows)
    known = f"; {found - added} had been stored already" if added < found else ""
    output.note(f"Added {added} measurement{'s' * (added != 1)}{known}.")
    finish(rows, as_json=as_json, csv=csv)

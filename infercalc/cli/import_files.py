"""`infercalc import`: other tools' results, as stored measurements."""

from pathlib import Path
from typing import Annotated, Any

import typer

from infercalc.api.auditing.pool import is_startup
from infercalc.api.runs import import_files
from infercalc.cli import output
from infercalc.cli.flags import CommandFlag, with_flags
from infercalc.cli.output import CsvFlag, JsonFlag
from infercalc.cli.runs import STATED, finish
from infercalc_measure.importers.complete import StatedLoad
from infercalc_measure.stated import Stated


@with_flags(Stated, StatedLoad, meanings=STATED)
def command(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Recognised by content.")],
    line: CommandFlag = None,
    as_json: JsonFlag = False,
    csv: CsvFlag = None,
    **flags: Any,
) -> None:
    """Store benchmark tools' results or a sheet of runs, or check an engine's start-up log."""
    try:
        rows = import_files(files, command=line, **flags)
    except KeyboardInterrupt:
        output.note("Interrupted. Nothing was stored.")
        raise typer.Exit(130) from None
    for warning in dict.fromkeys(warning for row in rows for warning in row["warnings"]):
        output.warn(warning)
    added, found = sum(row["added"] for row in rows), sum(bool(row["id"]) for row in rows)
    known = f"; {found - added} had been stored already" if added < found else ""
    if not all(map(is_startup, rows)):
        output.note(f"Added {added} measurement{'s' * (added != 1)}{known}.")
    finish(rows, as_json=as_json, csv=csv)

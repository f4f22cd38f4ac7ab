"""`infercalc audit`: a running server's own metrics, beside the prediction."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from infercalc.api.audit import audit, scenario
from infercalc.cli import output
from infercalc.cli.flags import CatalogFlag, CommandFlag, ProfileFlag, with_flags
from infercalc.cli.output import CsvFlag, JsonFlag
from infercalc.cli.runs import STATED
from infercalc.words.audit import LOAD, SPEED, figure_rows
from infercalc_measure.audit.settings import Goals, RequestHints, Watch
from infercalc_measure.stated import Stated


@with_flags(Watch, Stated, Goals, RequestHints, meanings=STATED)
def command(
    sources: Annotated[
        list[str],
        typer.Argument(
            metavar="SOURCE...",
            help="Two saved scrapes, /metrics URLs, or a Prometheus server; and a start-up log.",
        ),
    ],
    line: CommandFlag = None,
    store: Annotated[
        bool, typer.Option("--store", help="Keep one replica's share as a measurement.")
    ] = False,
    save: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Save the traffic, for plan --scenario.")
    ] = None,
    profile: ProfileFlag = None,
    catalog: CatalogFlag = None,
    as_json: JsonFlag = False,
    csv: CsvFlag = None,
    **flags: Any,
) -> None:
    """Is a running server healthy, and how many replicas does it need? From its own metrics."""
    with output.progress("Watching") as progress:
        result = audit(
            sources,
            command=line,
            store=store,
            profile=profile,
            catalog=catalog,
            progress=progress,
            **flags,
        )
    output.emit(result, as_json=as_json, csv=csv, show=lambda: _show(result))
    for warning in result["warnings"]:
        output.warn(warning)
    if store:
        run = result["measurement"]
        output.note(f"Stored as {run['id']}." if run else "There is no measurement to store.")
    if save:
        has_traffic = all(map(result.get, ("rate", "input_tokens", "output_tokens")))
        output.write(save, "save", scenario(result, flags), has_result=has_traffic)
    if result["error"]:
        output.note(f"Error: {result['error']}")
        raise typer.Exit(1)


def _show(result: Mapping[str, Any]) -> None:
    output.say(f"{result['verdict'].capitalize()}. {result['reason']}\n")
    setup = f"{result['model']}, {result['weight_dtype']}, {result['engine']}"
    output.print_fields(
        {"Setup": f"{setup} on {result['hardware']}, tp {result['tp']}"}
        | {
            label: shown(result[name])
            for name, (label, shown) in LOAD.items()
            if result[name] is not None
        }
    )
    if rows := figure_rows(result, SPEED):
        output.say()
        output.print_table(rows, {"figure": "", "measured": "Measured", "predicted": "Predicted"})

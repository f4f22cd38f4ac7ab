"""`infercalc calibrate`: fit a profile to your own measurements."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

import infercalc
from infercalc import formatting as show
from infercalc.cli import output
from infercalc.cli.flags import CatalogFlag, ProfileFlag
from infercalc.cli.output import CsvFlag, JsonFlag
from infercalc.results import declared

_MOVED = {"coefficient": "Coefficient", "before": "Before", "after": "After", "unit": "Unit"}


def command(
    measurements: Annotated[
        Path | None, typer.Argument(help="A sheet of measurements. Default: the stored runs.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="PROFILE.json", help="Write the profile, for --profile.")
    ] = None,
    profile: ProfileFlag = None,
    catalog: CatalogFlag = None,
    as_json: JsonFlag = False,
    csv: CsvFlag = None,
) -> None:
    """Fit a profile to your own measurements, and show the error that remains."""
    with output.progress("Calibrating") as progress:
        result = infercalc.calibrate(
            measurements, out=out, profile=profile, catalog=catalog, progress=progress
        )
    for warning in result["warnings"]:
        output.warn(warning)
    output.emit(result, as_json=as_json, csv=csv, show=lambda: _show(result), rows=result["moved"])
    output.note(f"Wrote {out}" if out else "To keep the profile, give --out PROFILE.json.")


def _show(result: Mapping[str, Any]) -> None:
    output.say(f"Fitted to {result['rows']} rows. Applies to: {'; '.join(result['applies_to'])}.\n")
    errors = [
        {
            **row,
            "metric": declared(row["metric"]).label,
            **{k: show.percent(row[k]) for k in ("before", "after")},
        }
        for row in result["errors"]
    ]
    columns = {
        "metric": "Median error",
        "rows": "Rows",
        "before": "Before",
        "after": "After, left out",
    }
    output.print_table(errors, columns)
    ranges = ", ".join(f"{name} ×/÷ {factor:.2f}" for name, factor in result["ranges"].items())
    output.say(f"\n80% ranges: {ranges}")
    for scope in dict.fromkeys(row["scope"] for row in result["moved"]):
        output.say()
        output.print_table(
            [row for row in result["moved"] if row["scope"] == scope], _MOVED, f"Moved for {scope}"
        )

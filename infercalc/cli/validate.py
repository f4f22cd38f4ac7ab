"""`infercalc validate`: predicted beside measured."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

import infercalc
from infercalc import formatting as show
from infercalc.cli import output
from infercalc.cli.flags import CatalogFlag, ProfileFlag
from infercalc.cli.output import CsvFlag, JsonFlag
from infercalc.results import MEASUREMENT_SUMMARY, declared, headings
from infercalc.words.estimate import plural

SHOWN_ROWS = 40
_SETUP = (
    "model",
    "hardware",
    "tp",
    "pp",
    "engine",
    "weight_dtype",
    "concurrency",
    "input_tokens",
    "output_tokens",
)
_FIGURES = {"mbu": "MBU", "ttft_ms": "TTFT ms", "tpot_ms": "TPOT ms", "output_tok_s": "Tok/s"}
_ERRORS = {
    "median": "Median",
    "p90": "90th pct.",
    "weighted_median": "Median by pair",
    "weighted_p90": "90th by pair",
}


def command(
    measurements: Annotated[
        Path | None, typer.Argument(help="A CSV file of measurements. Default: the published ones.")
    ] = None,
    hardware: Annotated[str | None, typer.Option(help="Only this device.")] = None,
    engine: Annotated[str | None, typer.Option(help="Only this engine.")] = None,
    model: Annotated[str | None, typer.Option(help="Only this model.")] = None,
    profile: ProfileFlag = None,
    catalog: CatalogFlag = None,
    as_json: JsonFlag = False,
    csv: CsvFlag = None,
) -> None:
    """Set predictions beside real measurements, and show the errors."""
    result = infercalc.validate(
        measurements,
        profile=profile,
        catalog=catalog,
        hardware=hardware,
        engine=engine,
        model=model,
    )
    output.emit(result, as_json=as_json, csv=csv, show=lambda: _show(result), rows=result["rows"])
    failed = [row["error"] for row in result["rows"] if "error" in row]
    for error in dict.fromkeys(failed):
        output.note(f"{plural(failed.count(error), 'row')} left out: {error}")
    for warning in result["warnings"]:
        output.warn(warning)
    raise typer.Exit(int(bool(failed)))


def _show(result: Mapping[str, Any]) -> None:
    rows = result["rows"]
    sample = rows[:: -(-len(rows) // SHOWN_ROWS)]
    columns = {key: headings(*MEASUREMENT_SUMMARY).get(key, key.upper()) for key in _SETUP}
    if any(row["rate"] for row in sample):
        columns["rate"] = "Requests/s"
    for key, title in _FIGURES.items():
        if any(row.get(key) for row in sample):
            columns |= {key: f"{title} measured", f"predicted_{key}": "predicted"}
    part = (
        f"{len(sample)} of {len(rows):,} rows; --csv gives all" if len(sample) < len(rows) else None
    )
    shares = [
        {key: show.percent(row.get(key)) for key in ("mbu", "predicted_mbu")} for row in sample
    ]
    output.print_table(
        [row | each for row, each in zip(sample, shares, strict=True)], columns, part
    )
    seen = ", which was fitted to them (in-sample)" if result["in_sample"] else ""
    _show_errors(
        result["errors"], f"Errors on these rows, with the profile {result['profile']}{seen}"
    )
    if result["in_sample"]:
        for scheme, held in (
            ("pairs", "(model shape, hardware) pairs"),
            ("publishers", "publishers"),
        ):
            overall = [row for row in result["cross_validated"][scheme] if row["group"] == "all"]
            _show_errors(overall, f"Cross-validated on all published rows, with {held} held out")


def _show_errors(errors: list[dict[str, Any]], title: str) -> None:
    rows = [
        {
            **row,
            "metric": declared(row["metric"]).label,
            **{key: show.percent(row[key]) for key in _ERRORS},
        }
        for row in errors
    ]
    output.say()
    output.print_table(
        rows, {"group": "Group", "metric": "Metric", "rows": "Rows", **_ERRORS}, title
    )

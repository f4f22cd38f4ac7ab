"""`infercalc runs`, and how every command that makes measurements prints them."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from infercalc import formatting
from infercalc.api.auditing.pool import is_startup
from infercalc.api.runs import runs
from infercalc.cli import output
from infercalc.cli.output import CsvFlag, JsonFlag
from infercalc.results import declared, headings
from infercalc.words.audit import pool_verdict
from infercalc_calc.inputs.estimate import EstimateInputs
from infercalc_measure.files import RESULTS
from infercalc_measure.measurement import Measurement
from infercalc_measure.progress import Progress
from infercalc_measure.startup.logged import MEMORY

Rows = Sequence[Mapping[str, Any]]

STATED = (EstimateInputs, Measurement)
"""Where the flags that say what ran are declared."""

_SETUP = ("model", "hardware", "engine", "weight_dtype", "tp", "peaks")
_MEASURED = ("ttft_ms", "tpot_ms", "output_tok_s", "mbu")
_FIGURES = (
    *("load", "input_tokens", "output_tokens"),
    *(name for each in _MEASURED for name in (each, f"predicted_{each}")),
)
_FRACTIONS = ("mbu", "predicted_mbu", "error_rate", "timeout_rate", "utilization")
_MOST_NOTES = 12
_GRAVE = ("refused", "no prediction", "noisy")


def command(
    delete: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Remove these runs, by id, first.")
    ] = None,
    as_json: JsonFlag = False,
    csv: CsvFlag = None,
) -> None:
    """List the stored measurements beside their predictions. Export them with --csv."""
    rows = runs(",".join(delete or ()))
    if delete:
        output.note(f"Deleted {', '.join(delete)}.")
    if not rows and not as_json and not csv:
        output.say("No measurements are stored. `measure`, `loadtest` and `import` add them.")
        return
    finish(rows, as_json=as_json, csv=csv)


def finish(rows: Rows, *, as_json: bool, csv: Path | None, details: Sequence[str] = ()) -> None:
    """Print the rows, with a second table of `details`, and exit with 1 if any was not stored."""
    measured = [row for row in rows if any(map(row.get, RESULTS))]
    failed = [row for row in rows if not row["id"] and row.get("error")]

    def show() -> None:
        _show(measured, details)
        for row in filter(is_startup, rows):
            _show_startup(row)

    output.emit(rows, as_json=as_json, csv=csv, show=show)
    _print_notes([row for row in measured if row["id"]])
    for row in failed[:_MOST_NOTES]:
        point = f"{_load(row)}, {row['input_tokens']:g} tokens in" if row["input_tokens"] else ""
        point = point or (_load(row) if row["load"] else "")
        output.note(f"Error: {point}: {row['error']}" if point else f"Error: {row['error']}")
    if len(failed) > _MOST_NOTES:
        output.note(f"{len(failed) - _MOST_NOTES} more are in the `error` of --json or --csv.")
    if failed:
        raise typer.Exit(1)


@contextmanager
def running(description: str) -> Iterator[Progress]:
    """A progress callback for a long run, which Ctrl-C ends in good order."""
    last = ""

    def report(done: float, total: int, text: str) -> None:
        nonlocal last
        if text != last and done < total:
            output.note(f"[{int(done) + 1}/{total}] {text}")
        last = text
        bar(done / total)

    try:
        with output.progress(description) as bar:
            yield report
    except KeyboardInterrupt:
        output.note("Interrupted. What had finished is stored: see `infercalc runs`.")
        raise typer.Exit(130) from None


def _show(rows: Rows, details: Sequence[str]) -> None:
    if not rows:
        return
    shown = [_readable(row) for row in rows]
    varying = [key for key in _SETUP if len({row.get(key) for row in shown}) > 1]
    shared = {declared(key).label: shown[0].get(key) for key in _SETUP if key not in varying}
    output.print_fields({label: value for label, value in shared.items() if value})
    output.say()
    output.print_table(shown, headings("id", *varying, *_FIGURES))
    if known := [key for key in details if any(row[key] is not None for row in rows)]:
        output.say()
        output.print_table(shown, headings("id", "load", *known))


def _show_startup(row: Mapping[str, Any]) -> None:
    figures = [
        {
            "figure": declared(name).label,
            "logged": shown(row[name]),
            "predicted": shown(row[f"predicted_{name}"]),
            "error": formatting.percent(row[f"{name}_error"]),
        }
        for name in MEMORY
        for shown in [formatting.count if name == "kv_tokens" else formatting.size]
    ]
    columns = {"figure": "", "logged": "Logged", "predicted": "Predicted", "error": "Error"}
    engine = f"{row['engine']} {row['engine_version'] or ''}".strip()
    title = f"Start-up of {row['model']} on {row['hardware']}, tp {row['tp']}, under {engine}"
    output.print_table(figures, columns, title)
    output.say(f"{pool_verdict(row)}\n")
    if row["note"]:
        output.note(row["note"])


def _readable(row: Mapping[str, Any]) -> dict[str, Any]:
    return {
        **row,
        **{key: formatting.percent(row.get(key)) for key in _FRACTIONS},
        **{key: formatting.size(value) for key, value in row.items() if key.endswith("_bytes")},
        "engine": f"{row['engine']} {row['engine_version'] or ''}".strip(),
        "load": _load(row) + (", refused" if row["refused"] else ", noisy" * row["noisy"]),
    }


def _load(row: Mapping[str, Any]) -> str:
    if row["load"] == "open":
        return f"{formatting.number(row['rate'])} req/s"
    if row["load"] == "static":
        return f"batch {row['concurrency']}" + ", compiled" * bool(row["graphs"])
    if row["load"] == "closed":
        return "1 user" if row["concurrency"] == 1 else f"{row['concurrency']} users"
    return str(row["load"])


def _print_notes(rows: Rows) -> None:
    """Each remark once, after the id of its row or the number of its rows."""
    remarks = [
        (remark, row["id"])
        for row in rows
        for remark in (
            *row["note"].split("; "),
            row.get("error") and ("" if row["refused"] else "no prediction: ") + row["error"],
        )
        if remark
    ]
    counts, ids = Counter(remark for remark, _ in remarks), dict(remarks)
    grave_first = sorted(counts, key=lambda text: not text.startswith(_GRAVE))
    for remark in grave_first[:_MOST_NOTES]:
        output.note(f"{ids[remark] if counts[remark] == 1 else f'{counts[remark]} rows'}: {remark}")
    if len(counts) > _MOST_NOTES:
        output.note(
            f"{len(counts) - _MOST_NOTES} more remarks are in the `note` of --json or --csv."
        )

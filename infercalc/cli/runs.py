"""`infercalc runs`, and how every command that makes measurements prints them."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from infercalc import formatting
from infercalc.api.runs import runs
from infercalc.cli import output
from infercalc.cli.output import CsvFlag, JsonFlag
from measure.files import RESULTS
from measure.progress import Progress

Rows = Sequence[Mapping[str, Any]]

STATED = {
    "model": "The model that ran: a Hugging Face id, a config.json, a folder or a GGUF file.",
    "hardware": "The device that it ran on, from `infercalc hardware`.",
    "engine": "The engine that served it, such as vllm, sglang, trtllm or llama.cpp.",
    "engine_version": "The engine's version.",
    "date": "When it ran, as YYYY-MM or a day; stands in for an unknown version.",
    "weight_dtype": "The weights' format, if not the checkpoint's own.",
    "kv_dtype": "The KV cache's format.",
    "tp": "Tensor-parallel degree.",
    "pp": "Pipeline-parallel degree.",
    "ep": "Expert-parallel degree.",
    "dp": "Groups of data-parallel attention.",
    "max_num_seqs": "The server's limit on running requests.",
    "max_num_batched_tokens": "The server's limit on tokens in a step.",
}
"""The help of the flags that say what a server or a file does not."""

_SETUP = {
    "model": "Model",
    "hardware": "Hardware",
    "engine": "Engine",
    "weight_dtype": "Weights",
    "tp": "TP",
    "peaks": "Peaks",
}
_FIGURES = {
    "load": "Load",
    "input_tokens": "In",
    "output_tokens": "Out",
    "ttft_ms": "TTFT ms",
    "predicted_ttft_ms": "predicted",
    "tpot_ms": "TPOT ms",
    "predicted_tpot_ms": "predicted",
    "output_tok_s": "Tok/s",
    "predicted_output_tok_s": "predicted",
    "mbu": "MBU",
    "predicted_mbu": "predicted",
}
_FRACTIONS = ("mbu", "predicted_mbu", "error_rate", "timeout_rate", "utilization")
_MOST_NOTES = 12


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


def finish(
    rows: Rows, *, as_json: bool, csv: Path | None, details: Mapping[str, str] | None = None
) -> None:
    """Print the rows, with a second table of `details`, and exit with 1 if any has no result."""
    measured = [row for row in rows if any(map(row.get, RESULTS))]
    failed = [row for row in rows if not any(map(row.get, RESULTS))]
    output.emit(rows, as_json=as_json, csv=csv, show=lambda: _show(measured, details or {}))
    _print_notes(measured)
    for row in failed:
        point = f"{_load(row)}, {row['input_tokens']} tokens in" if row["input_tokens"] else ""
        point = point or (_load(row) if row["load"] else "")
        output.warn(f"{point}: {row['error']}" if point else row["error"])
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


def _show(rows: Rows, details: Mapping[str, str]) -> None:
    if not rows:
        return
    shown = [_readable(row) for row in rows]
    varying = {key: title for key, title in _SETUP.items() if len({r.get(key) for r in shown}) > 1}
    shared = {title: shown[0].get(key) for key, title in _SETUP.items() if key not in varying}
    output.print_fields({title: value for title, value in shared.items() if value})
    output.say()
    output.print_table(shown, {"id": "Id", **varying, **_FIGURES})
    if known := {k: title for k, title in details.items() if any(r[k] is not None for r in rows)}:
        output.say()
        output.print_table(shown, {"id": "Id", "load": "Load", **known})


def _readable(row: Mapping[str, Any]) -> dict[str, Any]:
    return {
        **row,
        **{key: formatting.percent(row.get(key)) for key in _FRACTIONS},
        **{key: formatting.size(value) for key, value in row.items() if key.endswith("_bytes")},
        "engine": f"{row['engine']} {row['engine_version'] or ''}".strip(),
        "load": _load(row) + ", noisy" * row["noisy"],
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
            row.get("error") and f"no prediction: {row['error']}",
        )
        if remark
    ]
    counts, ids = Counter(remark for remark, _ in remarks), dict(remarks)
    grave_first = sorted(counts, key=lambda text: not text.startswith(("no prediction", "noisy")))
    for remark in grave_first[:_MOST_NOTES]:
        output.note(f"{ids[remark] if counts[remark] == 1 else f'{counts[remark]} rows'}: {remark}")
    if len(counts) > _MOST_NOTES:
        output.note(
            f"{len(counts) - _MOST_NOTES} more remarks are in the `note` of --json or --csv."
        )
    if any(row["noisy"] for row in rows):
        output.warn("calibration leaves noisy rows out.")

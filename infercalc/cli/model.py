"""`infercalc model`: a model's shape and sizes, or the list of presets."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import typer

from infercalc import InputError, formatting
from infercalc.api.model import model
from infercalc.cli import output
from infercalc_calc.model.precision import KV_DTYPES, WEIGHT_DTYPES
from infercalc_calc.model.presets import preset_ids

MODEL_HELP = (
    "A preset (loosely named), a Hub id, a config.json, a checkpoint folder, a GGUF file, or "
    "dimensions such as layers=32,hidden=4096,heads=32. With none, the presets are listed."
)


def command(
    name: Annotated[str | None, typer.Argument(metavar="MODEL", help=MODEL_HELP)] = None,
    context: Annotated[
        str | None,
        typer.Option(
            metavar="TOKENS", help="Length of one sequence. Default: the model's longest."
        ),
    ] = None,
    weight_dtype: Annotated[
        str | None, typer.Option(help=f"Default: the checkpoint's. {', '.join(WEIGHT_DTYPES)}.")
    ] = None,
    kv_dtype: Annotated[
        str | None, typer.Option(help=f"Default: 16 bits. {', '.join(KV_DTYPES)}.")
    ] = None,
    verify: Annotated[
        bool, typer.Option("--verify", help="Also count with transformers (the measure extra).")
    ] = False,
    as_json: output.JsonFlag = False,
    csv: output.CsvFlag = None,
) -> None:
    """Show a model's parameters, weight bytes, cache and state."""
    options = {"context": context, "weight_dtype": weight_dtype, "kv_dtype": kv_dtype}
    if name is not None:
        result = model(name, verify=verify, **options)
        output.emit(result, as_json=as_json, csv=csv, show=lambda: _show(result))
    elif verify:
        raise InputError("verify: name the model to verify.")
    else:
        rows = [model(preset, verify=False, **options) for preset in preset_ids()]
        output.emit(rows, as_json=as_json, csv=csv, show=lambda: _show_presets(rows))


def _params(count: int) -> str:
    return f"{formatting.compact(count)} ({formatting.count(count)})"


def _bytes(size: int) -> str:
    return f"{formatting.size(size)} ({formatting.count(size)} bytes)"


def _show(result: Mapping[str, Any]) -> None:
    first_kind, *other_kinds = result["layer_kinds"]
    cache = f"{result['kv_dtype']}, one sequence of {formatting.count(result['context'])} tokens"
    lines = [
        ("Model", result["model"]),
        ("Layers", first_kind),
        *(("", kind) for kind in other_kinds),
        ("Hidden size", formatting.count(result["hidden_size"])),
        ("Vocabulary", formatting.count(result["vocab_size"])),
        ("Longest context", formatting.count(result["max_context"])),
        ("Parameters", _params(result["params_total"])),
    ]
    if result["params_text"] != result["params_total"]:
        lines.append(("  text", _params(result["params_text"])))
    if result["params_active"] != result["params_text"]:
        lines.append(("  active", _params(result["params_active"])))
    lines.append(("Weights", f"{_bytes(result['weight_bytes'])}, {result['weight_dtype']}"))
    if result["checkpoint_bytes"]:
        lines.append(("  on disk", _bytes(result["checkpoint_bytes"])))
    lines.append(("KV cache", f"{_bytes(result['kv_bytes'])}, {cache}"))
    if result["state_bytes"]:
        lines.append(("State", f"{_bytes(result['state_bytes'])}, one sequence of any length"))
    if "verified" in result:
        verdict = "agrees" if result["verified"] else "differs"
        lines.append(("Verified", f"transformers {result['transformers_version']} {verdict}"))
    output.print_fields(lines)
    for warning in result["warnings"]:
        output.warn(warning)


def _show_presets(rows: Sequence[Mapping[str, Any]]) -> None:
    shown = [
        {
            **row,
            **{key: formatting.compact(row[key]) for key in ("params_total", "params_active")},
            **{key: formatting.size(row[key]) for key in ("weight_bytes", "kv_bytes")},
        }
        for row in rows
    ]
    columns = {
        "model": "Preset",
        "params_total": "Parameters",
        "params_active": "Active",
        "weight_dtype": "Format",
        "weight_bytes": "Weights",
        "context": "Context",
        "kv_bytes": "KV cache",
    }
    output.print_table(shown, columns)

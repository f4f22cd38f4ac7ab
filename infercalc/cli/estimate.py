"""`infercalc estimate`: one replica under one load, or a file of them."""

from pathlib import Path
from typing import Annotated, Any

import typer

from infercalc import formatting as show
from infercalc.api.context import make_context
from infercalc.api.estimate import estimate_in, read_inputs
from infercalc.cli import output
from infercalc.cli.flags import CatalogFlag, CommandFlag, ProfileFlag, with_flags
from infercalc.cli.output import CsvFlag, JsonFlag
from infercalc.results import MEASUREMENT_SUMMARY, headings
from infercalc.words.estimate import price_note, with_range
from infercalc_calc.inputs.estimate import EstimateInputs

FromFlag = Annotated[
    Path | None,
    typer.Option("--from", metavar="ROWS.csv", help="A scenario a row; flags fill its gaps."),
]


@with_flags(EstimateInputs)
def command(
    line: CommandFlag = None,
    rows: FromFlag = None,
    profile: ProfileFlag = None,
    catalog: CatalogFlag = None,
    as_json: JsonFlag = False,
    csv: CsvFlag = None,
    **inputs: Any,
) -> None:
    """Does it fit, how fast is it, and what does a token cost? For one replica."""
    context = make_context(profile, catalog)
    if rows:
        from infercalc.cli.rows import run_rows

        inputs, warnings = read_inputs(context, inputs, line)
        for warning in warnings:
            output.warn(warning)
        raise typer.Exit(run_rows(rows, inputs, context, as_json=as_json, csv=csv))
    result = estimate_in(context, inputs, line)
    output.emit(result, as_json=as_json, csv=csv, show=lambda: _show(result))


def _show(result: dict[str, Any]) -> None:
    output.say(result["verdict"])
    for section in (_memory(result), _speed(result) if result["tpot_ms"] else {}, _cost(result)):
        if section:
            output.say()
            output.print_fields({f"{label:<22}": value for label, value in section.items()})
    if result["nearest"] and result["tpot_ms"]:
        output.say()
        output.print_table(
            result["nearest"], headings(*MEASUREMENT_SUMMARY), "Nearest real measurements"
        )
    for warning in result["warnings"]:
        output.warn(warning)


def _memory(result: dict[str, Any]) -> dict[str, str]:
    version, slots = result["engine_version"] or "", result["adapter_bytes_per_device"]
    return {
        "Engine": f"{result['engine']} {version}".strip()
        + f", weights {result['weight_dtype']}, cache {result['kv_dtype']}",
        "Memory per device": f"{show.gib(result['allowed_bytes_per_device'])} usable of "
        + show.gib(result["device_bytes"]),
        "  weights": show.gib(result["weight_bytes_per_device"]),
        **({"    of which adapters": show.gib(slots)} if slots else {}),
        "  overhead": show.gib(result["overhead_bytes_per_device"]),
        "  KV pool": f"{show.gib(result['kv_pool_bytes_per_device'])}, "
        f"{show.count(result['kv_tokens'])} tokens in the engine's log",
        "Most users": show.count(result["max_concurrency"]),
        "Longest context": f"{show.count(result['longest_context'])} tokens each, for these users",
    }


def _speed(result: dict[str, Any]) -> dict[str, str]:
    causes = ("weights", "cache", "compute", "communication", "overhead")
    parts = ", ".join(f"{c} {show.number(result[f'step_{c}_ms'], 2)}" for c in causes)
    tails = {
        f"{title} p50/90/95/99": " / ".join(
            show.ms(result[f"{metric}_p{p}_ms"]) for p in (50, 90, 95, 99)
        )
        for metric, title in (("ttft", "TTFT"), ("tpot", "TPOT"), ("latency", "Latency"))
        if result.get(f"{metric}_p50_ms")
    }
    return {
        "Predicted (80% range)": f"{result['basis']}, profile {result['profile']}",
        "TTFT": with_range(result, "ttft_ms", show.ms),
        "TPOT": with_range(result, "tpot_ms", show.ms),
        "Latency": show.ms(result["latency_ms"]),
        **tails,
        "Output tokens/s": f"{with_range(result, 'output_tok_s', show.number)}; "
        f"{show.number(result['user_tok_s'])} a user",
        "Ceiling tokens/s": f"{show.number(result['ceiling_tok_s'])}, the roofline at "
        f"{result['peaks']} peaks",
        "MBU": f"{show.percent(result['mbu'])}; {show.percent(result['decode_step_mbu'])} "
        "in a pure decode step",
        "MFU": show.percent(result["mfu"]),
        "Decode step, ms": f"{parts}; bound by {result['bottleneck']}",
        "FLOPs a byte": f"decode {show.number(result['decode_flops_per_byte'])}, prefill "
        f"{show.number(result['prefill_flops_per_byte'])}, ridge "
        + show.number(result["ridge_flops_per_byte"]),
    }


def _cost(result: dict[str, Any]) -> dict[str, str]:
    if result["usd_per_hour"] is None:
        return {"Cost": show.NO_PRICE}
    billed, devices = result["devices_billed"], result["devices"]
    whole = f", for all {billed} devices of {result['instance']}" if billed > devices else ""
    cost = {
        "Cost": f"{show.usd(result['usd_per_hour'])} an hour, "
        f"{show.usd(result['usd_per_month'])} a month{whole}",
        "Price": price_note(result),
    }
    if result["tpot_ms"]:
        filled = f", with {billed // devices} replicas on the instance" * (billed >= 2 * devices)
        cost["Per M output tokens"] = (
            with_range(result, "usd_per_m_output_tokens", show.usd) + filled
        )
    return cost

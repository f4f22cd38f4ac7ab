"""Compare: models, hardware, precisions and what-ifs, side by side."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

import streamlit as st

from infercalc import formatting as form
from infercalc.api.compare import compare_in
from infercalc.dashboard import inputs, replica, state, tables, text, uploads
from infercalc.dashboard.charts.base import draw
from infercalc.dashboard.charts.compare import ranges
from infercalc.results import headings
from infercalc.words.estimate import with_range
from infercalc_calc.engines import engines
from infercalc_calc.estimate.deploy import Context
from infercalc_calc.inputs.estimate import CompareInputs, EstimateInputs
from infercalc_calc.model.precision import KV_DTYPES, WEIGHT_DTYPES

_WITH = tuple(
    name for name in CompareInputs.model_fields if name not in EstimateInputs.model_fields
)
NAMES = (*_WITH, "view.figure")
sidebar = replica.show

_ASKED_BY = {
    "weight_dtype": "with_weight_dtype",
    "kv_dtype": "with_kv_dtype",
    "prefix_caching": "with_prefix_share",
    "speculation": "with_draft_tokens",
    "model": "with_model",
    "hardware": "with_hardware",
    "engine": "with_engine",
}
"""The input that asks for each kind of row. Other rows are what-ifs that every comparison has."""
_FIGURES = {
    "usd_per_m_output_tokens": ("Cost", "USD a million output tokens"),
    "output_tok_s": ("Throughput", "Output tokens/s"),
    "tpot_ms": ("TPOT", "TPOT, ms"),
    "ttft_ms": ("TTFT", "TTFT, ms"),
}
_COLUMNS = {
    "change": "Change",
    "carries": "Carries the load",
    **headings("devices", "max_concurrency", "ttft_ms", "tpot_ms", "output_tok_s"),
    **headings("usd_per_m_output_tokens", "usd_per_m_output_tokens_ratio", "usd_per_hour"),
    **headings("provider", "backed"),
}


def show(context: Context) -> None:
    headline = st.container()
    _choices(context)
    given = replica.replica_inputs() | uploads.with_file_names(state.pick(_WITH))
    marked: tables.Rows = []
    with headline, text.reporting():
        asked = given, context.find_model(given["model"]), uploads.named_by("with_model")
        rows = uploads.remembered("compare", asked, lambda: compare_in(context, given))
        marked = [_marked(context, row) for row in rows]
        tone: text.Tone = "good" if marked[0]["carries"] == "yes" else "bad"
        text.answer(_verdict(context, marked), tone)
    if marked:
        _side_by_side(marked, rows)
    text.command(["compare"], given | uploads.flags())


def _choices(context: Context) -> None:
    with st.container(key="pair-choices"):
        left, right = st.columns(2)
    with left:
        inputs.several("with_hardware", replica.device_titles(context), "None")
    with right:
        inputs.several("with_model", replica.model_titles(), "None", accept_new_options=True)
    with inputs.fold("Other engines, precisions and what-ifs", *_WITH[2:]):
        inputs.several("with_engine", list(engines()), "None")
        inputs.several("with_weight_dtype", WEIGHT_DTYPES, "The usual ones")
        inputs.several("with_kv_dtype", KV_DTYPES, "The usual ones")
        inputs.entries("with_prefix_share", "with_draft_tokens")


def _marked(context: Context, row: Mapping[str, Any]) -> dict[str, Any]:
    """A row that cannot carry the load says why, and shows no figure that could pass for a win."""
    if row["cannot_start"]:
        reason = "cannot start"
    elif replica.refusal(row, context):
        reason = "requests too long"
    elif not row["fits"]:
        reason = "does not fit"
    elif not row["ttft_ms"]:
        reason = "overloaded" if row["tpot_ms"] else "cannot run"
    else:
        return {**row, "carries": "yes"}
    figures = [name for name in row if name.startswith(tuple(_FIGURES))]
    return {**row, **dict.fromkeys(figures), "carries": reason}


def _verdict(context: Context, rows: tables.Rows) -> str:
    baseline = rows[0]
    device = context.catalog.find(baseline["hardware"]).name
    named = (
        f"The baseline is {baseline['model']} on {baseline['devices']} × {device}, with "
        f"{baseline['weight_dtype']} weights"
    )
    if baseline["carries"] != "yes":
        named += f", and it does not carry this load: {baseline['carries']}"
    asked = [row for row in rows[1:] if state.scenario().get(_ASKED_BY.get(row["kind"], ""))]
    if not asked:
        return f"{named}. Choose other hardware, models or precisions to set beside it."
    serving = [row for row in (baseline, *asked) if row["carries"] == "yes"]
    if not serving:
        return f"{named}. Nor does any of your choices. Try Size or Plan."

    def best(title: str, key: str, shown: Callable[[float | None], str], unit: str) -> str:
        if not (known := [row for row in serving if row[key]]):
            return ""
        row = min(known, key=lambda each: each[key])
        against = row is not baseline and baseline[key]
        return (
            f"{title}: {row['change']}, at {with_range(row, key, shown)} {unit}"
            + f" against the baseline's {shown(baseline[key])}" * bool(against)
            + ("." if row["backed"] else "; no measurement backs that.")
        )

    sentences = (
        f"{named}.",
        best("Cheapest", "usd_per_m_output_tokens", form.usd, "a million output tokens"),
        best("Quickest", "tpot_ms", form.ms, "a token"),
    )
    return " ".join(filter(None, sentences))


def _side_by_side(rows: tables.Rows, export: tables.Rows) -> None:
    text.heading("Each change alone, against the baseline", "Predictions, with their 80% ranges.")
    key = inputs.switch("view.figure", "Figure", {k: names[0] for k, names in _FIGURES.items()})
    drawn = [row for row in rows if row["kind"] != "no_kv_cache"]  # it would dwarf the others
    if any(row[key] for row in drawn):
        draw(ranges(drawn, key, _FIGURES[key][1]), "compare")
    tables.table(rows, _COLUMNS, "compare", export=export)
    noted = [
        row for row in rows if row["note"] and (row["carries"] != "does not fit" or row is rows[0])
    ]
    text.notices((f"{row['change']}: {row['note']}" for row in noted), "info")
    changes_by_warning = defaultdict(list)
    for row in rows:
        for warning in row["warnings"]:
            changes_by_warning[warning].append(row["change"])
    text.notices(
        warning if len(names) == len(rows) else f"{', '.join(names)}: {warning}"
        for warning, names in changes_by_warning.items()
    )

"""Compare: models, hardware, precisions and what-ifs, side by side."""

from collections import defaultdict
from collections.abc import Callable

import streamlit as st

from calc.engines import engines
from calc.model.precision import KV_DTYPES, WEIGHT_DTYPES
from calc.prepared import Context
from calc.scenario import Scenario
from calc.whatif.changes import Comparison
from infercalc import formatting as form
from infercalc.api.compare import compare_in
from infercalc.api.planning.glossary import COMPARE_INPUTS
from infercalc.dashboard import inputs, replica, state, tables, text
from infercalc.dashboard.charts.base import draw
from infercalc.dashboard.charts.compare import ranges
from infercalc.dashboard.visitor import visitor
from infercalc.verdict import with_range

_WITH = tuple(name for name in Comparison.model_fields if name not in Scenario.model_fields)
NAMES = (*_WITH, "view.figure")

_OPENING = {"with_hardware": "h200-sxm,a100-sxm-80gb,l40s,mi300x"}
_FIGURES = {
    "usd_per_m_output_tokens": ("Cost", "USD a million output tokens"),
    "output_tok_s": ("Throughput", "Output tokens/s"),
    "tpot_ms": ("TPOT", "TPOT, ms"),
    "ttft_ms": ("TTFT", "TTFT, ms"),
}
_COLUMNS = {
    "change": "Change",
    "fits": "Fits",
    "devices": "Devices",
    "max_concurrency": "Most users",
    "ttft_ms": "TTFT, ms",
    "tpot_ms": "TPOT, ms",
    "output_tok_s": "Tokens/s",
    "usd_per_m_output_tokens": "USD a million",
    "usd_per_m_output_tokens_ratio": "× baseline",
    "usd_per_hour": "USD an hour",
    "provider": "Provider",
    "backed": "Backed by measurement",
}


def sidebar(context: Context) -> None:
    state.open_with(_OPENING, _WITH)
    replica.show(context)


def show(context: Context) -> None:
    headline = st.container()
    _choices(context)
    given = replica.replica_inputs() | state.pick(_WITH)
    rows: tables.Rows = []
    with headline, text.reporting():
        asked = given, context.find_model(given["model"])
        rows = visitor().remembered("compare", asked, lambda: compare_in(context, given))
        text.answer(_verdict(rows), "good" if rows[0]["fits"] else "warning")
    if rows:
        _side_by_side(rows)
    text.command(["compare"], given | visitor().flags())


def _choices(context: Context) -> None:
    def several(name: str, label: str, options: inputs.Options, usual: str = "None") -> None:
        meaning = COMPARE_INPUTS[name].replace(", with commas", "")
        inputs.several(
            name, label, options, usual, meaning, accept_new_options=name == "with_model"
        )

    with st.container(key="pair-choices"):
        left, right = st.columns(2)
    with left:
        several("with_hardware", "Other hardware", replica.device_titles(context))
    with right:
        several("with_model", "Other models", replica.model_titles())
    with inputs.fold("Other engines, precisions and what-ifs", *_WITH[2:]):
        several("with_engine", "Engines", list(engines()))
        several("with_weight_dtype", "Weight formats", WEIGHT_DTYPES, "The usual ones")
        several("with_kv_dtype", "KV cache formats", KV_DTYPES, "The usual ones")
        what_ifs = {"with_prefix_share": "Cached share", "with_draft_tokens": "Draft tokens"}
        inputs.side_by_side(
            *(
                (name, label, Comparison.model_fields[name].default, COMPARE_INPUTS[name])
                for name, label in what_ifs.items()
            )
        )


def _verdict(rows: tables.Rows) -> str:
    baseline = rows[0]
    serving = [row for row in rows if row["fits"] and row["ttft_ms"]]
    if not serving:
        return "Neither the baseline nor any one change to it carries this load. Try Size or Plan."

    def best(title: str, key: str, shown: Callable[[float | None], str], unit: str) -> str:
        if not (known := [row for row in serving if row[key]]):
            return ""
        row = min(known, key=lambda each: each[key])
        against = row is not baseline and baseline["fits"] and baseline[key]
        return (
            f"{title}: {row['change']}, at {with_range(row, key, shown)} {unit}"
            + f" against the baseline's {shown(baseline[key])}" * bool(against)
            + ("." if row["backed"] else "; no measurement backs that.")
        )

    sentences = (
        "The baseline does not carry this load." * (baseline not in serving),
        best("Cheapest", "usd_per_m_output_tokens", form.usd, "a million output tokens"),
        best("Quickest", "tpot_ms", form.ms, "a token"),
    )
    return " ".join(filter(None, sentences))


def _side_by_side(rows: tables.Rows) -> None:
    text.heading("Each change alone, against the baseline", "Predictions, with their 80% ranges.")
    key = inputs.switch("view.figure", "Figure", {k: names[0] for k, names in _FIGURES.items()})
    drawn = [row for row in rows if row["kind"] != "no_kv_cache"]  # it would dwarf the others
    if any(row[key] for row in drawn):
        draw(ranges(drawn, key, _FIGURES[key][1]), "compare")
    tables.table(rows, _COLUMNS, "compare")
    noted = [row for row in rows if row["note"] and (row["fits"] or row is rows[0])]
    text.notices((f"{row['change']}: {row['note']}" for row in noted), "info")
    changes_by_warning = defaultdict(list)
    for row in rows:
        for warning in row["warnings"]:
            changes_by_warning[warning].append(row["change"])
    text.notices(
        warning if len(names) == len(rows) else f"{', '.join(names)}: {warning}"
        for warning, names in changes_by_warning.items()
    )

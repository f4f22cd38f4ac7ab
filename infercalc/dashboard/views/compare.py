"""Compare: devices, precisions and models in one table, and the frontier that they make."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

import streamlit as st

from infercalc import formatting as form
from infercalc.api.compare import compare_in
from infercalc.api.curves import curves_in
from infercalc.dashboard import inputs, labels, replica, state, tables, text, uploads
from infercalc.dashboard.charts import compare as charts
from infercalc.dashboard.charts.base import draw
from infercalc.results import headings
from infercalc.results.estimate import Echo
from infercalc.words.estimate import plural, with_range
from infercalc_calc.engines import engines
from infercalc_calc.estimate.deploy import Context
from infercalc_calc.inputs.estimate import CompareInputs, EstimateInputs
from infercalc_calc.model.precision import KV_DTYPES, WEIGHT_DTYPES

Row = Mapping[str, Any]

_WITH = tuple(
    name for name in CompareInputs.model_fields if name not in EstimateInputs.model_fields
)
NAMES = (*_WITH, "view.figure")
sidebar = replica.show

_FOLDED = tuple(name for name in _WITH if name not in ("with_hardware", "with_weight_dtype"))
_ALWAYS_CHOSEN = ("baseline", "model", "hardware", "engine", "combined")
_CHOSEN_BY = {
    "weight_dtype": "with_weight_dtype",
    "kv_dtype": "with_kv_dtype",
    "prefix_caching": "with_prefix_share",
    "speculation": "with_draft_tokens",
}
"""Unless these inputs ask for them, such rows are among the what-ifs that every comparison has."""
_DWARFS_THE_OTHERS = "no_kv_cache"
_FIGURES = {
    "usd_per_m_output_tokens": ("Cost", "USD a million output tokens"),
    "output_tok_s": ("Throughput", "Output tokens/s"),
    "tpot_ms": ("TPOT", "TPOT, ms"),
    "ttft_ms": ("TTFT", "TTFT, ms"),
}
_COLUMNS = {
    "setup": "Setup",
    "carries": "Carries the load",
    **headings("devices", "usd_per_m_output_tokens"),
    "usd_per_m_output_tokens_ratio": "Cost × baseline",
    "output_tok_s_per_device": "Tokens/s a GPU",
    "user_tok_s": "Tokens/s a user",
    **headings("ttft_ms", "tpot_ms", "max_concurrency", "usd_per_hour", "provider", "backed"),
}


def show(context: Context) -> None:
    headline = st.container()
    _choices(context)
    given = replica.replica_inputs() | uploads.with_file_names(state.pick(_WITH))
    chosen: tables.Rows = []
    with headline, text.reporting():
        with st.spinner("Comparing"):
            asked = given, context.find_model(given["model"]), uploads.named_by("with_model")
            rows = uploads.remembered("compare", asked, lambda: compare_in(context, given))
        marked = [_marked(context, row) for row in rows]
        chosen = _named([row for row in marked if _is_chosen(row)])
        text.answer(_verdict(chosen), "good" if chosen[0]["carries"] == "yes" else "bad")
    if chosen:
        text.heading("Side by side", f"Predictions, all {_load(chosen[0])}.")
        tables.table(chosen, _columns(chosen), "compare", export=rows)
        _remarks(chosen)
        _frontier(context, chosen)
        _what_ifs(chosen, [row | {"setup": row["change"]} for row in marked if not _is_chosen(row)])
    text.command(["compare"], given | uploads.flags())


def _choices(context: Context) -> None:
    with st.container(key="pair-choices"):
        left, right = st.columns(2)
    with left:
        inputs.several("with_hardware", replica.device_titles(context), "None")
    with right:
        inputs.several("with_weight_dtype", WEIGHT_DTYPES, "Only the baseline's")
    with inputs.fold("Other models, engines and caches", *_FOLDED):
        inputs.several("with_model", replica.model_titles(), "None", accept_new_options=True)
        inputs.several("with_engine", {n: each.title for n, each in engines().items()}, "None")
        inputs.several("with_kv_dtype", KV_DTYPES, "Only the baseline's")
        inputs.entries("with_prefix_share", "with_draft_tokens")


def _is_chosen(row: Row) -> bool:
    return row["kind"] in _ALWAYS_CHOSEN or _CHOSEN_BY.get(row["kind"]) in state.scenario()


def _marked(context: Context, row: Row) -> dict[str, Any]:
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
    figures = [name for name in row if name.startswith((*_FIGURES, "user_tok_s"))]
    return {**row, **dict.fromkeys(figures), "carries": reason}


def _named(rows: tables.Rows) -> list[dict[str, Any]]:
    """Each with its `device` and `precision` in words, and device by device.

    A model or an engine is named where it is not the baseline's, and the cache where any differs.
    """
    baseline, devices = rows[0], labels.known_devices()
    has_caches = "with_kv_dtype" in state.scenario()
    named: dict[object, dict[str, Any]] = {}
    for row in rows:
        parts = (
            row["model"] != baseline["model"] and labels.model_name(row["model"]),
            devices.get(row["hardware"]) or uploads.catalog().find(row["hardware"]).title,
            row["engine"] != baseline["engine"] and engines()[row["engine"]].title,
            row["kind"] in ("prefix_caching", "speculation") and row["change"],
        )
        device = ", ".join(part for part in parts if part)
        precision = row["weight_dtype"] + f" with {row['kv_dtype']} cache" * has_caches
        setup = f"{device} in {precision}" + " (baseline)" * (row is baseline)
        named.setdefault(
            _identity(row), {**row, "device": device, "precision": precision, "setup": setup}
        )
    order = [row["device"] for row in named.values()]
    return sorted(named.values(), key=lambda row: order.index(row["device"]))


def _identity(row: Row) -> tuple[object, ...]:
    """The baseline's own device may be among the others too, and is then shown once."""
    return tuple(row[name] for name in Echo.__annotations__)


def _columns(rows: tables.Rows) -> dict[str, str]:
    """Without those that would say yes in every row."""
    says_nothing = {
        "carries": all(row["carries"] == "yes" for row in rows),
        "backed": all(row["backed"] for row in rows if row["carries"] == "yes"),
    }
    return {key: heading for key, heading in _COLUMNS.items() if not says_nothing.get(key)}


def _load(row: Row) -> str:
    load = {
        "static": f"on a batch of {form.count(row['concurrency'])}",
        "closed": f"with {plural(row['concurrency'] or 0, 'user')} at once",
        "saturated": "saturated",
        "open": f"at {form.number(row['rate'])} requests/s",
    }[row["load"]]
    lengths = (form.count(row[name]) for name in ("input_tokens", "output_tokens"))
    return "{}, for {} tokens in and {} out".format(load, *lengths)


def _verdict(rows: tables.Rows) -> str:
    baseline = rows[0]
    named = (
        f"The baseline is {baseline['model']} on {baseline['devices']} × {baseline['device']}, "
        f"with {baseline['weight_dtype']} weights"
    )
    if baseline["carries"] != "yes":
        named += f", and it does not carry this load: {baseline['carries']}"
    if len(rows) == 1:
        return f"{named}. Choose other hardware or weights to set beside it."
    serving = [row for row in rows if row["carries"] == "yes"]
    if not serving:
        return f"{named}. Nor does any of your choices. Try Size or Plan."

    def best(title: str, key: str, shown: Callable[[float | None], str], unit: str) -> str:
        if not (known := [row for row in serving if row[key]]):
            return ""
        row = min(known, key=lambda each: each[key])
        name = "the baseline" if row is baseline else row["setup"]
        doubt = "" if row["backed"] else "; no measurement backs that"
        return f"{title}: {name}, at {with_range(row, key, shown)} {unit}{doubt}."

    sentences = (
        f"{named}.",
        best("Cheapest", "usd_per_m_output_tokens", form.usd, "a million output tokens"),
        best("Quickest", "tpot_ms", form.ms, "a token"),
    )
    return " ".join(filter(None, sentences))


def _remarks(rows: tables.Rows, said: tables.Rows = ()) -> None:
    """Each note and warning once, with the rows that it is about. `said` had theirs already."""
    text.notices((f"{row['setup']}: {row['note']}" for row in rows if row["note"]), "info")
    known = {warning for row in said for warning in row["warnings"]}
    setups_by_warning = defaultdict(list)
    for row in rows:
        for warning in row["warnings"]:
            if warning not in known:
                setups_by_warning[warning].append(row["setup"])
    text.notices(
        warning if len(setups) == len(rows) else f"{'; '.join(setups)}: {warning}"
        for warning, setups in setups_by_warning.items()
    )


def _frontier(context: Context, rows: tables.Rows) -> None:
    if not (setups := [row for row in rows if row["max_concurrency"]]):
        return
    curves = uploads.remembered(
        "curves", setups, lambda: tables.records(curves_in(context, setups))
    )
    text.heading(
        "Tokens/s a GPU against tokens/s a user",
        "Predicted. Each curve runs from one user, at the right, to as many as the replica holds. "
        "For one model, no setup beats the frontier in both. A large dot is your load.",
    )
    draw(charts.frontier(setups, curves), "frontier")
    tables.download(curves, "curves", "Download the curves")


def _what_ifs(chosen: tables.Rows, others: tables.Rows) -> None:
    """A link that names a figure was sent for this chart, so it opens the fold."""
    title = "Ranges, and what else would change the baseline"
    opens = st.session_state.setdefault("what-ifs-open", "view.figure" in state.scenario())
    folded = st.expander(title, expanded=opens, key="what-ifs", on_change="rerun")
    if not folded.open:  # a hidden chart would slow every redraw
        return
    with folded:
        text.note("Predictions with their 80% ranges. Each what-if changes one thing.")
        key = inputs.switch("view.figure", "Figure", {k: names[0] for k, names in _FIGURES.items()})
        drawn = [row for row in (*chosen, *others) if row["kind"] != _DWARFS_THE_OTHERS]
        if any(row[key] for row in drawn):
            draw(charts.ranges(drawn, key, _FIGURES[key][1]), "compare")
        tables.table(others, _columns(others) | {"setup": "What if"}, "what-ifs")
        _remarks(others, said=chosen)

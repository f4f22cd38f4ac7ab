"""Size: does it fit, for how many users, how fast, and at what cost?"""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import streamlit as st

from infercalc import formatting as form
from infercalc.api.estimate import estimate_in
from infercalc.api.sweep import sweep_in
from infercalc.dashboard import fitting, inputs, link, replica, state, tables, text, uploads
from infercalc.dashboard.charts import size as charts
from infercalc.dashboard.charts.base import BLUE, GREEN, GREY, ORANGE, PINK, RED, draw
from infercalc.dashboard.headlines import BASES, estimate_cards
from infercalc.dashboard.text import Part
from infercalc.results import MEASUREMENT_SUMMARY, headings
from infercalc.words.estimate import price_note
from infercalc.words.working import STEP_CAUSES
from infercalc_calc.engines import find_engine
from infercalc_calc.estimate.deploy import Context
from infercalc_calc.inputs.estimate import LoadInputs
from infercalc_calc.inputs.kinds import MAX_CONCURRENCY

Result = Mapping[str, Any]

NAMES = ("view.size",)

_QUESTIONS = {"model": "Size this model", "fits": "What fits this card?"}
_CURVE_POINTS = 28
_SHORTEST_CONTEXT, _USUAL_LONGEST_CONTEXT = 128, 131_072
_PALE = "rgba(128, 128, 128, 0.18)"
_CURVE = (
    *("concurrency", "fits", "ttft_ms", "tpot_ms", "output_tok_s", "ceiling_tok_s", "mbu"),
    "usd_per_m_output_tokens",
)


def sidebar(context: Context) -> None:
    (replica.show_card if state.scenario().get("view.size") == "fits" else replica.show)(context)


def show(context: Context) -> None:
    asks_what_fits = inputs.switch("view.size", "Question", _QUESTIONS) == "fits"
    (fitting.show if asks_what_fits else _one_replica)(context)


def _one_replica(context: Context) -> None:
    given = replica.replica_inputs()
    result = estimate_in(context, given)
    refusal = result["verdict"] if result["cannot_start"] else replica.refusal(result, context)
    if refusal:
        text.answer(refusal, "bad")
        _remedies(result)
        text.command(["estimate"], given | uploads.flags())
        return
    with st.container():  # so that the figures keep their places, and are redrawn in place
        _answer(result)
    runs = result["tpot_ms"] is not None
    with st.container(key="pair-bars"):
        left, right = st.columns(2, gap="medium") if runs else (st.container(),) * 2
    with left:
        _memory(result)
    if runs:
        with right:
            _step(result)
        curve = _curves(context, given, result)
        _limits(context, given, result)
        _tails(result)
        folded = st.expander("The curves as a table", key="curves", on_change="rerun")
        if folded.open:  # a hidden table would slow every redraw
            with folded:
                tables.table(curve, headings(*_CURVE), "curve")
    if runs and result["nearest"]:
        text.heading(
            "Nearest real measurements", "Published runs. These are measured, not predicted."
        )
        tables.table(result["nearest"], headings(*MEASUREMENT_SUMMARY), "nearest")
    text.command(["estimate"], given | uploads.flags())


def _answer(result: Result) -> None:
    overloaded = result["tpot_ms"] and not result["ttft_ms"]
    carries = result["starts"] and result["fits"] and not overloaded
    first, stop, rest = result["verdict"].partition(". ")
    if overloaded:  # which matters more than that it fits
        text.answer(result["verdict"], "bad")
    else:
        text.answer(first + stop.strip(), "good" if carries else "bad", rest)
    _remedies(result)
    text.notices(result["warnings"])
    text.cards(estimate_cards(result))
    engine = f"{find_engine(result['engine']).title} {result['engine_version'] or ''}".strip()
    speeds = f"Speeds are predictions with 80% ranges, {BASES[result['basis']]}. "
    price = f" Price: {price_note(result)}." if result["usd_per_hour"] else ""
    with st.container(horizontal=True, vertical_alignment="center"):
        text.note(
            f"{speeds * bool(result['tpot_ms'])}Engine {engine}, weights {result['weight_dtype']}, "
            f"cache {result['kv_dtype']}.{_drafting(result)}{price} Click a number for its working."
        )
        tables.download([result], "estimate")


def _drafting(result: Result) -> str:
    if not result["draft_tokens"]:
        return ""
    drafts = f"{form.number(result['draft_tokens'])} tokens a step by {result['draft_kind']}"
    return f" It drafts {drafts}, taken to be {form.percent(result['acceptance_rate'])} accepted."


def _remedies(result: Result) -> None:
    with st.container(horizontal=True):
        for remedy in result["remedies"]:
            words = " and ".join(map(_setting, remedy.items()))
            inputs.button(f"Use {words}", partial(state.update, remedy))


def _setting(setting: tuple[str, object]) -> str:
    name, value = setting
    label = inputs.declared(name).label.partition(",")[0]
    return label if value is True else f"{label} {link.as_text(value)}"


def _memory(result: Result) -> None:
    def part(label: str, size: float, colour: str) -> Part:
        return Part(label, size, form.gib(size), colour)

    weights, adapters, overhead, pool, needed, allowed, short = (
        result[f"{name}_bytes_per_device"]
        for name in ("weight", "adapter", "overhead", "kv_pool", "kv_needed", "allowed", "short")
    )
    device = form.gib(result["device_bytes"])
    title = "Memory on each decode device" if result["prefill_workers"] else "Memory on each device"
    text.heading(
        title, f"The engine may use {form.gib(allowed)} of the {device} that the driver leaves."
    )
    parts = [
        part("Weights", weights - adapters, BLUE),
        part("Adapters", adapters, GREEN),
        part("Overhead", overhead, GREY),
        part("KV cache", needed, RED if short else ORANGE),
        part("Free for more", pool - needed, _PALE),
    ]
    text.stacked_bar(parts, (allowed, f"Limit, passed by {form.gib(short)}") if short else None)


def _step(result: Result) -> None:
    text.heading(
        "Where a decode step's time goes",
        f"A step gives each running request one token. The largest part is {result['bottleneck']}.",
    )
    times = {cause: result[f"step_{cause}_ms"] for cause in STEP_CAUSES}
    colours = (BLUE, ORANGE, GREEN, PINK, GREY)
    text.stacked_bar(
        [
            Part(cause.capitalize(), ms, form.ms(ms), colour)
            for (cause, ms), colour in zip(times.items(), colours, strict=True)
        ]
    )


def _spaced(least: float, most: float) -> list[int]:
    return sorted({round(each) for each in np.geomspace(least, most, _CURVE_POINTS).tolist()})


def _curves(context: Context, given: dict[str, str], result: Result) -> tables.Rows:
    now = result["concurrency"] or 1
    users = _spaced(1, min(max(result["max_concurrency"], now, 2), MAX_CONCURRENCY))
    load = "static" if result["load"] == "static" else "closed"
    varied = given | {"load": load, "rate": None, "concurrency": sorted({*users, now})}
    curve = tables.records(sweep_in(context, varied))
    with st.container(key="pair-curves"):
        left, right = st.columns(2, gap="medium")
    with left:
        text.heading("Throughput as users grow", "Up to the most users that memory holds.")
        draw(charts.throughput(curve, result), "throughput")
    with right:
        text.heading("Latency against throughput", "More users give more tokens, each more slowly.")
        draw(charts.latency(curve, result), "latency")
    return curve


def _limits(context: Context, given: dict[str, str], result: Result) -> None:
    longest = result["max_model_len"] or context.find_model(result["model"]).max_context
    longest = max(longest or _USUAL_LONGEST_CONTEXT, 2)
    lengths = _spaced(max(min(_SHORTEST_CONTEXT, longest // 4), 2), longest)
    of_requests = (*LoadInputs.model_fields, "images", "image_size")
    setup = {name: value for name, value in given.items() if name not in of_requests}
    varied = setup | {"input_tokens": [each - 1 for each in lengths], "output_tokens": 1}
    held = tables.records(sweep_in(context, varied)[["max_concurrency"]])
    rows = [row | {"context": length} for row, length in zip(held, lengths, strict=True)]
    with st.container(key="pair-limits"):
        left, right = st.columns(2, gap="medium")
    with left:
        text.heading(
            "Users against length", "Users and lengths under the line fit in memory together."
        )
        draw(charts.fit_map(rows, result), "fit")
    if result["prefill_workers"]:  # each pool has a roofline of its own
        return
    with right:
        limits = f"{result['decode_limit']} limits decode and {result['prefill_limit']} prefill"
        text.heading("Roofline", f"Predicted. At the {result['peaks']} peaks, {limits}.")
        draw(charts.roofline(result), "roofline")


def _tails(result: Result) -> None:
    if not result.get("ttft_p50_ms"):
        return
    names = {f"p{each}": each for each in (50, 90, 95, 99)}
    if result["percentile"] not in names.values():
        names["tail"] = result["percentile"]
    titles = {"ttft_ms": "TTFT, ms", "tpot_ms": "TPOT, ms", "latency_ms": "Latency, ms"}
    rows = [
        {"percentile": value} | {key: result[key.replace("_", f"_{name}_")] for key in titles}
        for name, value in names.items()
    ]
    text.heading("Predicted tails", "The time that this percentage of requests stays within.")
    tables.table(rows, {"percentile": "Percentile", **titles}, "tails")

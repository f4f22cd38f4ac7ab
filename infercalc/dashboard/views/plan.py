"""Plan: what should we buy for this traffic, and what traffic fits what we have?"""

from collections.abc import Mapping
from functools import partial
from typing import Any

import streamlit as st

from infercalc import formatting as form
from infercalc.api.plan import plan_in
from infercalc.dashboard import inputs, tables, text, uploads, waiting
from infercalc.dashboard.headlines import BASES, plan_cards
from infercalc.dashboard.labels import in_page_words
from infercalc.dashboard.planning import (
    alternatives,
    documents,
    one_plan,
    question,
    question_fields,
    workloads,
)
from infercalc.report.workloads import workloads_of
from infercalc.words.plan import relax_text
from infercalc_calc.estimate.deploy import Context

Row = Mapping[str, Any]

NAMES = (*question.NAMES, "view.curve", "view.plan")
sidebar = question_fields.show

_SET_APART = {
    "unserved_requests": "Failed or refused, and counted as demand",
    "other_models_requests": "For other models, and left out",
    "left_out_requests": "Invalid or stray, and left out",
}


def show(context: Context) -> None:
    with st.container(horizontal=True, vertical_alignment="center", key="question"):
        text.note("What are you planning for?")
        titles = {name: kind.title for name, kind in question.KINDS.items()}
        inputs.toggle("Question", titles, question.kind(), question.ask, "question")
    given, prompt = question.plan_inputs(), question.prompt()
    with st.container(), text.reporting():
        if prompt:
            text.answer(prompt, "info")
        else:
            _answer(context, _planned(context, given))
    with st.container():
        workloads.show_bill(context)
    if not prompt:
        text.command(["plan"], _flags(given) | uploads.flags())


def _planned(context: Context, given: dict[str, str]) -> Row:
    trace, period = uploads.one("plan.trace"), uploads.one("plan.busy_period")
    asked = given, trace, period, context.find_model(given["model"])
    whole = given | {"trace": trace and trace.value, "busy_period": period and period.value}
    with waiting.showing("Planning") as done:
        return uploads.remembered("plan", asked, lambda: plan_in(context, whole, done))


def _flags(given: dict[str, str]) -> dict[str, str]:
    if trace := uploads.one("plan.trace"):
        return given | {"trace": trace.name}
    return {"scenario": "scenario.json"} if uploads.one("plan.busy_period") else given


def _answer(context: Context, report: Row) -> None:
    best = report["best"]
    with st.container():
        text.answer(report["headline"], "good" if best and best["meets_targets"] else "bad")
        if found := report["trace"]:
            text.note(_trace_summary(found))
    if not best:
        text.notices(report["warnings"])
        _closest(report["closest"])
        alternatives.show_others(report)
        return
    place = alternatives.on_show(report)
    plan = report["plans"][place]
    on_show = {**report, "best": plan}
    with st.container():
        _summary(context, report, place)
    alternatives.show(report)
    with st.container():
        one_plan.over_time(workloads_of(on_show)[0])
    text.heading("Downloads", "The CSV has every plan. The others are of the plan on show.")
    with st.container(horizontal=True, vertical_alignment="center"):
        tables.download(report["plans"], "plans", "CSV")
        documents.buttons(context, on_show, "plan")
        if leading := alternatives.inputs_of(context, report, place):
            workloads.save_button(report["inputs"] if plan["recommended"] else leading)
            workloads.add_button(leading)
        else:
            text.note("A scenario or a bill can hold only the cheapest pools of a device.")
    with st.container():
        one_plan.launch(context, report, plan)
    one_plan.closer_look(context, report, plan)
    alternatives.show_others(report)


def _summary(context: Context, report: Row, place: int) -> None:
    plan = report["plans"][place]
    if plan["recommended"]:
        text.notices([*report["provisos"], *plan["advice"]], "info")
    else:
        fleet = f"{plan['devices']:,} × {context.catalog.find(plan['hardware']).name}"
        text.notice(f"Showing plan {place + 1} in place of the recommended one: {fleet}.")
    if report["is_reverse"] and "budget_usd_per_month" not in report["inputs"] and plan["instance"]:
        text.note(
            "The costs are those of renting such devices. For your own, give their purchase price "
            "under Prices and buying."
        )
    text.notices(plan["warnings"])
    text.cards(plan_cards(plan, report["demand"]))
    hits = f", cache hits {form.percent(plan['cache_hit_rate'])}" * bool(plan["cache_hit_rate"])
    text.note(
        f"Speeds are predictions, {BASES[plan['basis']]}. Weights {plan['weight_dtype']}, headroom "
        f"{form.percent(plan['headroom'])}, spare replicas {plan['spare_replicas']}{hits}. "
        "Click a number for its working."
    )


def _trace_summary(trace: Row) -> str:
    return (
        f"The trace has {trace['requests']:,} requests at {form.number(trace['rate'])} a second, "
        f"and {form.number(trace['busy_rate'])} a second in its busiest "
        f"{form.number(trace['busy_window_s'])} s."
    ) + "".join(f" {what}: {trace[name]:,}." for name, what in _SET_APART.items() if trace[name])


def _closest(misses: tables.Rows) -> None:
    if misses:
        text.heading("What comes closest")
    for place, miss in enumerate(misses):
        with st.container(horizontal=True, vertical_alignment="center"):
            inputs.button("Apply", partial(question.change, miss["relax"]), (place, str(miss)))
            text.note(in_page_words(relax_text(miss)))

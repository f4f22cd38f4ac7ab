"""Plan: what should we buy for this traffic?"""

from collections.abc import Mapping
from functools import partial
from typing import Any

import streamlit as st

from infercalc import formatting as form
from infercalc.api.plan import load_curve, plan_in, replay_plan, scenario_of
from infercalc.dashboard import inputs, link, question, state, tables, text, uploads, workloads
from infercalc.dashboard.charts import plan as charts
from infercalc.dashboard.charts.base import draw
from infercalc.dashboard.headlines import BASES, plan_cards
from infercalc.results import headings
from infercalc.words import plan as words
from infercalc.words.api import api_verdict
from infercalc_calc.estimate.deploy import Context
from infercalc_calc.inputs.estimate import EstimateInputs

Row = Mapping[str, Any]

NAMES = (*question.NAMES, "view.curve", "view.plan")
sidebar = question.show

_PLANS = {
    **headings("hardware", "recommended", "devices"),
    "layout": "Replicas",
    **headings("weight_dtype", "usd_per_hour"),
    "usd_per_hour_high": "If slow",
    **headings("usd_per_m_output_tokens", "ttft_tail_ms", "tpot_tail_ms", "binding_constraint"),
    **headings("provider", "engine", "kv_dtype", "basis"),
}
_TRAFFIC = {"hardware": "Hardware", "fleet_rate": "Requests/s", "fleet_rate_low": "If slow"}
_SET_APART = {
    "unserved_requests": "Failed or refused, and counted as demand",
    "other_models_requests": "For other models, and left out",
    "left_out_requests": "Invalid or stray, and left out",
}
_SETUP = ("hardware", "engine", "weight_dtype", "kv_dtype", "tp", "pp", "ep", "dp")
_LOAD = ("load", "rate", "input_cv", "output_cv", "arrival_cv", "percentile")


def show(context: Context) -> None:
    given, trace = question.plan_inputs(), uploads.one("plan.trace")
    workload, period = None, uploads.one("plan.busy_period")
    with st.container(), text.reporting():
        asked = given, trace, period, context.find_model(given["model"])
        whole = given | {"trace": trace and trace.value, "busy_period": period and period.value}
        workload = _answer(
            context, uploads.remembered("plan", asked, lambda: plan_in(context, whole))
        )
    with st.container():
        workloads.show(context, workload)
    flags = (
        {**given, "trace": trace.name}
        if trace
        else {"scenario": "scenario.json"}
        if period
        else given
    )
    text.command(["plan"], flags | uploads.flags())


def _answer(context: Context, report: Row) -> Row:
    """Returns the inputs whose best plan is the one on show."""
    plans = report["plans"]
    workload: Row = report["inputs"]
    setups = [_setup_name(plan) for plan in plans]
    wanted = state.scenario().get("view.plan")
    ticked = setups.index(wanted) if wanted in setups else None
    place = plans.index(report["best"]) if plans and ticked is None else ticked or 0
    with st.container():
        text.answer(report["verdict"], "good" if plans and plans[0]["meets_targets"] else "bad")
        if found := report["trace"]:
            text.note(_trace_summary(found))
    with st.container():
        if plans:
            _plans(context, report, ticked, place)
        else:
            text.notices(report["warnings"])
            _closest(report["closest"])
    _others(report)
    return {**workload, **_pinned(context, plans[place])} if place else workload


def _trace_summary(trace: Row) -> str:
    return (
        f"The trace has {trace['requests']:,} requests at {form.number(trace['rate'])} a second, "
        f"and {form.number(trace['busy_rate'])} a second in its busiest "
        f"{form.number(trace['busy_window_s'])} s."
    ) + "".join(f" {what}: {trace[name]:,}." for name, what in _SET_APART.items() if trace[name])


def _setup_name(plan: Row) -> str:
    """What a link calls a plan, whatever its rank."""
    return "/".join(str(plan[name]) for name in _SETUP)


def _pinned(context: Context, plan: Row) -> Row:
    names = [*_SETUP, *["provider"] * (plan["provider"] in context.catalog.providers)]
    return {name: plan[name] for name in names}


def _listed(
    rows: tables.Rows, report: Row, name: str, select: bool | tables.Ticked = False
) -> None:
    columns = dict(_PLANS)
    if report["is_reverse"]:
        del columns["usd_per_hour_high"]
        columns = _TRAFFIC | columns
    shown = [{**row, "layout": f"{row['replicas']:,} × {words.layout_name(row)}"} for row in rows]
    tables.table(shown, columns, name, select, export=rows)


def _plans(context: Context, report: Row, ticked: int | None, place: int) -> None:
    plans, headline = report["plans"], st.container()
    text.heading(
        "Plans that meet the targets",
        f"Times are predicted, at p{plans[0]['percentile']:g}. “If slow” is the pessimistic end of "
        "the 80% range. Tick a row to look at that plan.",
    )

    def choose(place: int | None) -> None:
        state.update({"view.plan": None if place is None else _setup_name(plans[place])})

    _listed(plans, report, "plans", tables.Ticked(ticked, choose))
    plan = plans[place]
    with headline:
        if not plan["recommended"]:
            text.notice(f"Showing plan {place + 1}: {plan['devices']:,} × {plan['hardware']}.")
        text.notices(plan["warnings"])
        text.cards(plan_cards(plan, report["demand"]))
        text.note(
            f"Speeds are predictions, {BASES[plan['basis']]}. Headroom "
            f"{form.percent(plan['headroom'])}, spare replicas {plan['spare_replicas']}. "
            "Click a number for its working."
        )
    _figures(context, report, plan)
    if against_api := api_verdict(plan):
        text.heading("Against an API")
        text.notice(against_api)
    text.heading("Launch one replica", plan["launch_note"] or "")
    if plan["launch_command"]:
        text.code(plan["launch_command"])
    with st.container(horizontal=True):
        replay = inputs.button("Check by replay", help="Simulate the fleet, request by request.")
        inputs.button("Open one replica in Size", partial(_to_size, plan, report["demand"]))
    if replay:
        _replay(context, plan, report["trace"] and report["trace"]["busy_window_s"])


def _figures(context: Context, report: Row, plan: Row) -> None:
    with st.container(key="pair-plan"):
        left, right = st.columns(2, gap="medium")
    with left:
        is_reverse = report["is_reverse"]
        worth = ("fleet_rate", "Requests/s") if is_reverse else ("usd_per_hour", "USD an hour")
        title = "Traffic against speed" if is_reverse else "Cost against speed"
        text.heading(title, "No plan beats those on the frontier in both.")
        draw(charts.frontier(report["plans"], report["frontier"], plan, worth), "frontier")
    with right:
        text.heading("Latency against load", "This fleet, from idle to nearly overloaded.")
        metric = inputs.switch("view.curve", "Latency shown", charts.METRICS)
        curve = load_curve(context, plan)
        draw(charts.under_load(curve, plan, metric), "load")


def _replay(context: Context, plan: Row, window: float | None) -> None:
    trace, busy = uploads.one("plan.trace"), None
    if trace and not trace.value.bucket_s:  # totals hold no requests to replay
        busy = trace.value.of_model(context.find_model(plan["model"]).name).busy_period(window)
    with st.spinner("Replaying"):
        found = plan if "replay_requests" in plan else replay_plan(context, plan, busy)
    times = ", ".join(
        f"{title} {form.ms(found[f'replay_{metric}_tail_ms'])} "
        f"(predicted {form.ms(plan[f'{metric}_tail_ms'])})"
        for metric, title in charts.METRICS.items()
    )
    meets = found["replay_meets_targets"]
    text.notice(
        f"Simulated {found['replay_requests']:,} requests, at p{plan['percentile']:g}: {times}. "
        + ("It meets the targets." if meets else "It misses a target."),
        "good" if meets else "bad",
    )
    if not meets and not state.scenario().get("plan.replay"):
        inputs.button("Resize the plans by replay", partial(question.change, {"replay": True}))


def _to_size(plan: Row, demand: Row) -> None:
    """Size takes the replica at its peak, at the plan's price. The question stays as it was."""
    replica = dict.fromkeys(EstimateInputs.model_fields) | scenario_of(plan)
    if plan["provider"] and not plan["discount"]:
        replica["usd_per_device_hour"] = None  # or it would follow the user to other devices
    replica |= {name: replica[name] or None for name in ("prefix_share", "miss_share")}
    for name in link.SHARED:
        is_own = name.endswith("tokens") and demand[name] != demand[f"peak_{name}"]
        if name in ("model", "price_kind") or (is_own and not uploads.one("plan.trace")):
            del replica[name]
    planned = state.listed(link.FROM_PLAN)
    replica[link.FROM_PLAN] = [
        name
        for name, value in replica.items()
        if value is not None
        and name not in ("hardware", *link.SHARED, *_LOAD)
        and (name in planned or link.as_text(value) != state.scenario().get(name))
    ]
    state.update(replica)
    state.go_to("Size")


def _closest(misses: tables.Rows) -> None:
    if misses:
        text.heading("What comes closest")
    for place, miss in enumerate(misses):
        with st.container(horizontal=True, vertical_alignment="center"):
            inputs.button("Apply", partial(question.change, miss["relax"]), (place, str(miss)))
            text.note(words.relax_text(miss))


def _others(report: Row) -> None:
    with st.container():
        if unpriced := report["unpriced"]:
            with st.expander(f"Meet the targets, but have no price ({len(unpriced)})"):
                _listed(unpriced, report, "unpriced")
        if left_out := report["left_out"]:
            with st.expander(f"Devices left out ({len(left_out)})"):
                rows = [{"hardware": device, "reason": why} for device, why in left_out.items()]
                tables.table(rows, {"hardware": "Hardware", "reason": "Why"}, "left-out")

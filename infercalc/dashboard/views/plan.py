"""Plan: what should we buy for this traffic?"""

from collections.abc import Mapping
from functools import partial
from typing import Any

import streamlit as st

from calc.prepared import Context
from calc.scenario import Scenario
from infercalc import formatting as form
from infercalc.api.plan import load_curve, plan_in, replay_plan, scenario_of
from infercalc.api.planning import words
from infercalc.dashboard import inputs, question, state, tables, text, workloads
from infercalc.dashboard.charts import plan as charts
from infercalc.dashboard.charts.base import draw
from infercalc.dashboard.headlines import BASES, plan_cards
from infercalc.dashboard.visitor import visitor

Row = Mapping[str, Any]

NAMES = (*question.NAMES, "view.curve")
sidebar = question.show

_PLANS = {
    "hardware": "Hardware",
    "devices": "Devices",
    "layout": "Replicas",
    "weight_dtype": "Weights",
    "usd_per_hour": "USD an hour",
    "usd_per_hour_high": "If slow",
    "usd_per_m_output_tokens": "USD a million",
    "ttft_tail_ms": "TTFT, ms",
    "tpot_tail_ms": "TPOT, ms",
    "binding_constraint": "Bound by",
    "provider": "Provider",
    "engine": "Engine",
    "kv_dtype": "Cache",
    "basis": "Evidence",
}
_TRAFFIC = {"hardware": "Hardware", "fleet_rate": "Requests/s", "fleet_rate_low": "If slow"}


def show(context: Context) -> None:
    guest, given = visitor(), question.plan_inputs()
    trace_name, trace = guest.trace or (None, None)
    asked = given, id(trace), context.find_model(given["model"])
    report = guest.remembered("plan", asked, lambda: plan_in(context, given | {"trace": trace}))
    with st.container():
        text.answer(report["verdict"], "good" if report["plans"] else "bad")
        if found := report["trace"]:
            text.note(
                f"The trace has {found['requests']:,} requests at {form.number(found['rate'])} a "
                f"second, and {form.number(found['busy_rate'])} a second in its busiest "
                f"{form.number(found['busy_window_s'])} s."
            )
    with st.container():
        if report["plans"]:
            _plans(context, report)
        else:
            text.notices(report["warnings"])
            _closest(report["closest"])
    _others(report)
    workloads.show(context, report)
    text.command(["plan"], given | ({"trace": trace_name} if trace else {}) | guest.flags())


def _listed(rows: tables.Rows, report: Row, name: str, select: str = "") -> list[int]:
    columns = dict(_PLANS)
    if report["is_reverse"]:
        del columns["usd_per_hour_high"]
        columns = _TRAFFIC | columns
    shown = [{**row, "layout": f"{row['replicas']:,} × {words.layout_name(row)}"} for row in rows]
    return tables.table(shown, columns, name, select, export=rows)


def _plans(context: Context, report: Row) -> None:
    plans, headline = report["plans"], st.container()
    text.heading(
        "Plans that meet the targets",
        f"Times are predicted, at p{plans[0]['percentile']:g}. “If slow” is the pessimistic end of "
        "the 80% range. Tick a row to look at that plan.",
    )
    place = next(iter(_listed(plans, report, "plans", "single-row")), 0)
    plan = plans[place]
    with headline:
        if place:
            text.notice(f"Showing plan {place + 1}: {plan['devices']:,} × {plan['hardware']}.")
        text.notices(plan["warnings"])
        text.cards(plan_cards(plan, report["demand"]))
        text.note(
            f"Speeds are predictions, {BASES[plan['basis']]}. Headroom "
            f"{form.percent(plan['headroom'])}, spare replicas {plan['spare_replicas']}. "
            "Click a number for its working."
        )
    _figures(context, report, plan)
    if plan.get("api_provider") and plan["usd_per_hour"]:
        text.heading("Against an API")
        text.notice(words.api_verdict(plan))
    text.heading("Launch one replica", plan["launch_note"] or "")
    if plan["launch_command"]:
        text.code(plan["launch_command"])
    with st.container(horizontal=True):
        replay = inputs.button("Check by replay", help="Simulate one replica, request by request.")
        inputs.button("Open one replica in Size", partial(_to_size, plan, report["demand"]))
    if replay:
        _replay(context, plan)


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


def _replay(context: Context, plan: Row) -> None:
    trace = visitor().trace
    with st.spinner("Replaying"):
        found = replay_plan(context, plan, trace[1].busy_period(None) if trace else None)
    times = ", ".join(
        f"{title} {form.ms(found[f'replay_{metric}_tail_ms'])} "
        f"(predicted {form.ms(plan[f'{metric}_tail_ms'])})"
        for metric, title in charts.METRICS.items()
    )
    meets = found["replay_meets_targets"]
    text.notice(
        f"Simulated {found['replay_requests']:,} requests, at p{plan['percentile']:g}: {times}. "
        + ("It meets the targets." if meets else words.REPLAY_MISSES),
        "good" if meets else "warning",
    )


def _to_size(plan: Row, demand: Row) -> None:
    """Size takes the replica at its peak, at the plan's price. The question stays as it was."""
    replica = dict.fromkeys(Scenario.model_fields) | scenario_of(plan)
    if plan["provider"] and not plan["discount"]:
        replica["usd_per_device_hour"] = None  # or it would follow the user to other devices
    for name in question.SHARED:
        is_own = name.endswith("tokens") and demand[name] != demand[f"peak_{name}"]
        if name in ("model", "price_kind") or (is_own and not visitor().trace):
            del replica[name]
    state.update(replica)
    state.go_to("Size")


def _closest(misses: tables.Rows) -> None:
    if misses:
        text.heading("What comes closest")
    for place, miss in enumerate(misses):
        with st.container(horizontal=True, vertical_alignment="center"):
            inputs.button("Apply", partial(question.change, miss["relax"]), key=f"relax-{place}")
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

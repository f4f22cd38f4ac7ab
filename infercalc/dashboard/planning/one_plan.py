"""On Plan, the plan on show: its day, its bills, how to launch it, and a closer look."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import streamlit as st

from infercalc import formatting as form
from infercalc.api.planning.one_plan import by_hour, load_curve, replay_plan, scenario_of
from infercalc.dashboard import inputs, link, state, text, uploads, waiting
from infercalc.dashboard.charts import plan as charts
from infercalc.dashboard.charts.base import draw
from infercalc.dashboard.headlines import METRICS
from infercalc.dashboard.planning import question
from infercalc.report import figures
from infercalc.report.workloads import Workload
from infercalc.words.api import api_verdict, no_api
from infercalc.words.budget import sentences
from infercalc_calc.estimate.deploy import Context
from infercalc_calc.inputs.estimate import EstimateInputs
from infercalc_calc.traffic import saved
from infercalc_calc.traffic.trace import Trace

Row = Mapping[str, Any]

_LOAD = ("load", "rate", "input_cv", "output_cv", "arrival_cv", "percentile")
_LAUNCHES = {
    "prefill_launch_command": "Each prefill worker",
    "launch_command": "Each decode worker",
    "router_command": "Their router",
}


def over_time(workload: Workload) -> None:
    plan, budget = workload.row, workload.budget
    asked, costs = budget.question, figures.cost(workload)
    with st.container(key="pair-time"):
        is_pair = costs and not asked.requests
        left, right = st.columns(2, gap="medium") if is_pair else (st.container(),) * 2
    if not asked.requests:
        with left:
            flat = "The load is flat. Give an hourly load under Peaks and growth."
            needs = "What an autoscaler would run in each hour of the first month."
            text.heading("The load against the replicas", needs if asked.hourly_load else flat)
            unit = "Users" if asked.users else "Requests/s"
            draw(charts.day(by_hour(plan, budget), plan, unit), "day")
    if costs:
        with right:
            mix = "The best mix reserves what is always busy, and rents the rest."
            text.heading("The bills over time" if plan["months"] > 1 else "A month's bills", mix)
            draw(charts.bills(costs), "bills")
    said = sentences(budget)
    if against_api := api_verdict(plan, asked.provider) or no_api(asked, plan):
        said["Against an API"] = against_api
    text.facts(said)


def launch(context: Context, report: Row, plan: Row) -> None:
    text.heading("Launch one replica", plan["launch_note"] or "")
    for key, title in _LAUNCHES.items():
        if plan.get(key):
            if plan["prefill_workers"]:
                text.note(title)
            text.code(plan[key])
    with st.container(horizontal=True):
        inputs.button("Open one replica in Size", partial(_to_size, plan, report["demand"]))
        meaning = "Simulate the fleet, request by request."
        replays = "hours_per_run" not in plan and inputs.button("Check by replay", help=meaning)
    if replays:
        _replay(context, plan, report["trace"] and report["trace"]["busy_window_s"])


def closer_look(context: Context, report: Row, plan: Row) -> None:
    if "hours_per_run" not in plan:
        title = "Speed against cost, and latency against load"
        inputs.lazy_fold(title, (), partial(_speeds, context, report, plan))


def _speeds(context: Context, report: Row, plan: Row) -> None:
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
        metric = inputs.switch("view.curve", "Latency shown", METRICS)
        draw(charts.under_load(load_curve(context, plan), plan, metric), "load")


def _busy_period(context: Context, plan: Row, window: float | None) -> Trace | None:
    if period := uploads.one("plan.busy_period"):
        return saved.from_saved(period.value)
    if (upload := uploads.one("plan.trace")) is None:
        return None
    trace: Trace = upload.value
    if trace.bucket_s:  # totals hold no requests to replay
        return None
    return trace.of_model(context.find_model(plan["model"]).name).busy_period(window)


def _replay(context: Context, plan: Row, window: float | None) -> None:
    found = plan
    if "replay_requests" not in plan:
        with waiting.showing("Replaying"):
            found = replay_plan(context, plan, _busy_period(context, plan, window))
    times = ", ".join(
        f"{title} {form.ms(found[f'replay_{metric}_tail_ms'])}"
        + f" (predicted {form.ms(plan[f'{metric}_tail_ms'])})" * (found is not plan)
        for metric, title in METRICS.items()
    )
    meets = found["replay_meets_targets"]
    text.notice(
        f"Simulated {found['replay_requests']:,} requests, at p{plan['percentile']:g}: {times}. "
        + ("It meets the targets." if meets else "It misses a target."),
        "good" if meets else "bad",
    )
    if not meets and found is not plan:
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
    state.update(replica | {"view.size": None})
    state.go_to("Size")

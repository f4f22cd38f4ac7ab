"""On Plan: the table of plans, the one that is ticked in it, and the devices that have none."""

from collections.abc import Mapping
from typing import Any

import streamlit as st

from infercalc.dashboard import state, tables, text
from infercalc.dashboard.headlines import BOUNDS
from infercalc.results import headings
from infercalc.words.plan import layout_name
from infercalc_calc.estimate.deploy import Context

Row = Mapping[str, Any]

_DEVICE, _LAYOUT = ("hardware", "engine", "weight_dtype", "kv_dtype"), ("tp", "pp", "ep", "dp")
_ADDITIONS = ("draft_tokens", "prefill_workers", "prefill_tp", "prefill_dp", "decode_workers")


def link_name(plan: Row) -> str:
    """What a link calls a plan, whatever its rank."""
    additions = [f"{name}:{plan[name]:g}" for name in _ADDITIONS if plan[name]]
    return "/".join([*(str(plan[name]) for name in (*_DEVICE, *_LAYOUT)), *additions])


def _ticked(report: Row) -> int | None:
    names, wanted = list(map(link_name, report["plans"])), state.scenario().get("view.plan")
    return names.index(wanted) if wanted in names else None


def on_show(report: Row) -> int:
    """The place of the ticked plan, or else of the recommended one."""
    ticked = _ticked(report)
    return int(report["plans"].index(report["best"])) if ticked is None else ticked


def inputs_of(context: Context, report: Row, place: int) -> Row | None:
    """The inputs whose list begins with the plan at this place, if there are any.

    No input names the layouts of separate pools, so those must be the best of their device.
    """
    plan, asked = report["plans"][place], dict(report["inputs"])
    if not place:
        return asked
    pinned = [*_DEVICE, *["draft_tokens"] * ("draft_tokens" in asked)]
    if not plan["prefill_workers"]:
        asked.pop("pools", None)
        pinned += _LAYOUT
    elif any(all(each[x] == plan[x] for x in pinned) for each in report["plans"][:place]):
        return None
    pinned += ["provider"] * (plan["provider"] in context.catalog.providers)
    return asked | {name: plan[name] for name in pinned}


def show(report: Row) -> None:
    plans = report["plans"]
    tails = "" if "hours_per_run" in plans[0] else f" Times are at p{plans[0]['percentile']:g}."
    text.heading(
        "The alternatives",
        f"All are predictions.{tails} “If slow” is the slow end of the 80% range. Tick a row to "
        "look at that plan.",
    )

    def choose(place: int | None) -> None:
        state.update({"view.plan": None if place is None else link_name(plans[place])})

    ticked = tables.Ticked(_ticked(report), choose)
    tables.table(_shown(plans), _columns(plans, report), "plans", ticked, has_download=False)


def show_others(report: Row) -> None:
    with st.container():
        if unpriced := report["unpriced"]:
            with st.expander(f"Meet the targets, but have no price ({len(unpriced)})"):
                columns = _columns(unpriced, report)
                tables.table(_shown(unpriced), columns, "unpriced", export=unpriced)
        if left_out := report["left_out"]:
            with st.expander(f"Devices left out ({len(left_out)})"):
                rows = [{"hardware": device, "note": why} for device, why in left_out.items()]
                tables.table(rows, {"hardware": "Hardware", "note": "Why"}, "left-out")


def _shown(plans: tables.Rows) -> tables.Rows:
    return [
        {
            **plan,
            "recommended": "★" * plan["recommended"] if plan["usd_per_month"] else None,
            "if_slow": plan["usd_per_month_high"],
            "layout": f"{plan['replicas']:,} × {layout_name(plan)}",
            "binding_constraint": BOUNDS[plan["binding_constraint"]].removeprefix("the "),
        }
        for plan in plans
    ]


def _columns(plans: tables.Rows, report: Row) -> dict[str, str]:
    """Only those that this question is about, or in which the plans differ."""
    first = plans[0]
    settings = ["engine", "weight_dtype", *report["inputs"].keys() & {"kv_dtype"}]
    varied = [name for name in settings if len({plan[name] for plan in plans}) > 1]
    columns = {"recommended": "Best", **headings("hardware", "devices"), "layout": "Replicas"}
    columns |= headings(*varied)
    if report["is_reverse"]:
        columns |= {"users": "Users", "fleet_rate": "Requests/s", "fleet_rate_low": "If slow"}
    columns["usd_per_month"] = "USD a month"
    columns |= {} if report["is_reverse"] else {"if_slow": "If slow"}
    columns |= {"usd_total": "USD in all"} if first["months"] > 1 else {}
    columns["usd_per_m_output_tokens"] = "USD/M output"
    if "hours_per_run" in first:
        columns |= {"hours_per_run": "Hours a run", "usd_per_run": "USD a run"}
    else:
        columns |= {"ttft_tail_ms": "TTFT, ms", "tpot_tail_ms": "TPOT, ms"}
        columns |= headings("binding_constraint")
    return columns | headings("provider", "basis")

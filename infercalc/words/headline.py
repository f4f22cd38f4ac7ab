"""A plan in one sentence of at most four numbers. Its verdict says the same at length."""

from collections.abc import Mapping
from typing import Any

from infercalc import formatting as show
from infercalc.words.estimate import plural
from infercalc.words.plan import hours
from infercalc_calc.fleet.search import Search

Row = Mapping[str, Any]


def headline(search: Search, row: Row, needed: int | None = None) -> str:
    """`needed` replicas would meet the targets that a fleet of the user's own misses."""
    question, device = search.question, search.context.catalog.find(row["hardware"]).name
    device += f" in {row['weight_dtype']}" * (len(question.weight_dtype) > 1)
    fleet = f"{show.count(row['devices'])} × {device}"
    if question.is_reverse:
        return f"{fleet} should hold {_held(row, bool(question.budget_usd_per_month))}."
    if question.replicas:
        return _judged(row, fleet, _traffic(row, question.users), needed)
    if "purchase_usd" in row:
        bought = f"{show.count(row['devices_billed'])} × {device}"
        return f"For {_traffic(row, question.users)}, buy {bought} for {_purchase(row)}."
    seller = f" at {row['provider']}" if row["instance"] else ""
    return f"For {_traffic(row, question.users)}, plan on {fleet}{seller}: {_bill(row)}."


def _traffic(row: Row, users: int | None) -> str:
    if "hours_per_run" in row:
        return f"a job of {plural(row['requests_per_run'], 'request')}"
    now = plural(users, "user") if users else f"{show.number(row['fleet_rate'])} requests/s"
    return f"{now} at the start" if row["growth_per_month"] else now


def _held(row: Row, has_budget: bool) -> str:
    rate = f"{show.number(row['fleet_rate'])} requests/s"
    held = f"{plural(row['users'], 'user')}, or {rate}" if row["users"] else rate
    if has_budget:
        return f"{held}, for {show.usd(row['usd_per_month'])} a month"
    if row["users"]:
        return held
    return f"{held}, or {show.number(row['fleet_rate_low'])} at the slow end of the prediction"


def _judged(row: Row, fleet: str, traffic: str, needed: int | None) -> str:
    if row["meets_targets"]:
        return f"{fleet} should meet the targets for {traffic}."
    remedy = f"it takes {plural(needed, 'replica')}" if needed else "no number of them would do"
    return f"{fleet} would miss the targets for {traffic}: {remedy}."


def _purchase(row: Row) -> str:
    price = show.usd(row["purchase_usd"])
    if months := row["payback_months"]:
        return f"{price}, which pays back against renting in {show.number(months)} months"
    return f"{price}, though renting is cheaper" if row["rent_usd_per_month"] else price


def _bill(row: Row) -> str:
    if "hours_per_run" in row:
        return f"{show.usd(row['usd_per_run'])} a run of about {hours(row['hours_per_run'])}"
    if row["months"] > 1:
        return f"{show.usd(row['usd_total'])} over {row['months']} months"
    monthly = f"{show.usd(row['usd_per_month'])} a month"
    if row["replicas_high"] is None:
        return f"{monthly}, though at the slow end of the prediction it misses the targets"
    if (slow := row["usd_per_month_high"]) == row["usd_per_month"]:
        return monthly
    return f"{monthly}, or {show.usd(slow)} at the slow end of the prediction"

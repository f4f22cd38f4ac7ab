"""A plan's answer in a sentence or two."""

from collections.abc import Mapping, Sequence
from typing import Any

from calc.plan.candidates import TOO_LARGE
from calc.plan.search import Search
from infercalc import formatting as show
from infercalc.verdict import plural

Row = Mapping[str, Any]

REPLAY_MISSES = "In replay this plan misses a target. Give it more headroom."


def layout_name(row: Row) -> str:
    """`tp 4`, or `tp 8 pp 2 ep 8`."""
    wide = [f"{name} {row[name]}" for name in ("tp", "pp", "dp", "ep") if row[name] > 1]
    return " ".join(wide) or "tp 1"


def relax_text(miss: Row) -> str:
    changes = " and ".join(f"{name} to {show.number(v)}" for name, v in miss["relax"].items())
    return f"{miss['hardware']} at {layout_name(miss)}: raise {changes}"


def verdict(search: Search, plans: Sequence[Row]) -> str:
    best = plans[0]
    sentence = (
        _most_traffic(search, best) if search.question.is_reverse else _cheapest(search, best)
    )
    if best["basis"] != "unmeasured":
        return sentence
    backed = next((each for each in plans if each["basis"] != "unmeasured"), None)
    other = backed and f"{_fleet(search, backed)} for {show.usd(backed['usd_per_hour'])} an hour"
    return f"{sentence} No device of this vendor has been measured" + (
        f"; the best that has is {other}." if other else "."
    )


def _fleet(search: Search, row: Row) -> str:
    name = search.context.catalog.find(row["hardware"]).name
    replicas = f"{plural(row['replicas'], 'replica')} at {layout_name(row)}"
    return f"{show.count(row['devices'])} × {name} ({replicas}, {row['weight_dtype']})"


def _bill(row: Row) -> str:
    seller = f" at {row['provider']}" if row["provider"] else ""
    return (
        f"{show.usd(row['usd_per_hour'])} an hour{seller}, {show.usd(row['usd_per_month'])} a "
        f"month, {show.usd(row['usd_per_m_output_tokens'])} a million output tokens"
    )


def _cheapest(search: Search, row: Row) -> str:
    sentence = f"Cheapest: {_fleet(search, row)} for {_bill(row)}"
    if search.question.replica_rate:
        return f"{sentence}."
    if row["replicas_high"] is None:
        return f"{sentence}; at the slow end of its range it misses the targets at any load."
    low, high = (show.usd(row[f"usd_per_hour_{end}"]) for end in ("low", "high"))
    if low == high:
        return f"{sentence}; the bill is the same at both ends of its range."
    devices = plural(row["devices_high"], "device")
    return f"{sentence}; the range is {low} to {high} an hour ({devices} at the slow end)."


def _most_traffic(search: Search, row: Row) -> str:
    low, high = (show.number(row[f"fleet_rate_{end}"]) for end in ("low", "high"))
    users = f", or {show.count(row['users'])} users" if row["users"] else ""
    cost = f", for {_bill(row)}" if row["usd_per_hour"] else ""
    return (
        f"Most traffic: {show.number(row['fleet_rate'])} requests/s ({low} to {high}) on average"
        f"{users}, on {_fleet(search, row)}{cost}."
    )


def no_plan_verdict(search: Search, unpriced: Sequence[Row], misses: Sequence[Row]) -> str:
    if unpriced and not misses:
        return (
            f"No plan has a price. {_fleet(search, unpriced[0])} would meet the targets: give "
            "usd_per_device_hour or purchase_usd_per_device, or another provider or price_kind."
        )
    if misses:
        what = "is within your limits" if search.over_limit else "meets the targets"
        return (
            f"No plan {'with a price ' * bool(unpriced)}{what}. Closest is {relax_text(misses[0])}."
        )
    reasons = search.candidates.left_out
    if search.candidates.setups or not reasons:
        return "No plan meets the targets. Loosen them, or allow more hardware."
    if TOO_LARGE in reasons.values():
        return (
            f"No plan: {TOO_LARGE} in any allowed layout. Allow a narrower weight_dtype or "
            "kv_dtype, a smaller max_model_len, or more or larger devices."
        )
    device, reason = next(iter(reasons.items()))
    return f"No plan on {device}: {reason}. Allow another engine, precision or device."


def api_verdict(row: Row) -> str:
    """Hosting against the API, for one plan."""
    prices = " in and ".join(show.usd(row[f"api_usd_per_m_{side}"]) for side in ("input", "output"))
    source = ", ".join(filter(None, (row["api_provider"], row["api_as_of"])))
    cost = (
        f"An API ({source}: {prices} out a million) would cost "
        f"{show.usd(row['api_usd_per_month'])} a month, against {show.usd(row['usd_per_month'])}."
    )
    if row["break_even_requests_per_month"] is None:
        return f"{cost} Hosting on this setup beats it at no volume."
    requests, tokens = (
        row[f"break_even_{what}_per_month"] for what in ("requests", "output_tokens")
    )
    return (
        f"{cost} Hosting on this setup first beats it at {show.compact(requests)} requests "
        f"({show.compact(tokens)} output tokens) a month."
    )


def total_verdict(reports: Sequence[Row], total: Row) -> str:
    if unplanned := [each["name"] for each in reports if not each["plans"]]:
        return f"There is no total: {', '.join(unplanned)} has no plan."
    if total["usd_per_month"] is None:
        return "There is no total: some devices have no price."
    low, high = total["usd_per_month_low"], total["usd_per_month_high"]
    span = f" ({show.usd(low)} to {show.usd(high) if high else 'unbounded'})" * (low != high)
    return (
        f"{plural(len(reports), 'workload')} on {plural(total['devices'], 'device')} cost "
        f"{show.usd(total['usd_per_hour'])} an hour, {show.usd(total['usd_per_month'])} a month"
        f"{span}."
    )

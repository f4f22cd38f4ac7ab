"""A plan's answer in a sentence or two."""

from collections.abc import Mapping, Sequence
from typing import Any

from infercalc import formatting as show
from infercalc.words.estimate import NOTABLE_SHARE, plural
from infercalc_calc.fleet.candidates import TOO_LARGE
from infercalc_calc.fleet.demand import TARGETS
from infercalc_calc.fleet.job import hours_allowed, job_paces
from infercalc_calc.fleet.savings import Saving
from infercalc_calc.fleet.search import Search
from infercalc_calc.inputs.plan import FleetLimits

Row = Mapping[str, Any]

NOTABLE_LOSS = 0.03  # of the prompt tokens, in cache hits


def layout_name(row: Row) -> str:
    """`tp 4`, `tp 8 pp 2 ep 8`, or `[3 × tp 2 prefill + 1 × dp 8 ep 8 decode], 3 drafts`."""

    def degrees(prefix: str) -> str:
        named = {name: row.get(prefix + name) or 1 for name in ("tp", "pp", "dp", "ep")}
        return " ".join(f"{name} {n}" for name, n in named.items() if n > 1) or "tp 1"

    drafts = f", {plural(row['draft_tokens'], 'draft')}" if row.get("draft_tokens") else ""
    if not row.get("prefill_workers"):
        return degrees("") + drafts
    prefill = f"{row['prefill_workers']} × {degrees('prefill_')} prefill"
    return f"[{prefill} + {row['decode_workers']} × {degrees('')} decode]{drafts}"


def relax_text(miss: Row) -> str:
    changes = " and ".join(f"{name} to {show.number(v)}" for name, v in miss["relax"].items())
    return f"{miss['hardware']} at {layout_name(miss)}: raise {changes}"


def verdict(search: Search, first: Row, best: Row) -> str:
    """`first` heads the list, and `best` is the plan that is recommended."""
    is_reverse = search.question.is_reverse
    title = _first_title(search) if first is best else "Recommended"
    sentence = _most_traffic(search, best) if is_reverse else _with_bill(search, best)
    return " ".join([f"{title}: {sentence}", *provisos(search, first, best)])


def _first_title(search: Search) -> str:
    return "Most traffic" if search.question.is_reverse else "Cheapest"


def _passed_over(search: Search, first: Row, best: Row) -> str:
    """Why the head of the list is not the plan that is recommended."""
    if search.question.is_reverse:
        other = f"{show.number(first['fleet_rate'])} requests/s on {_fleet(search, first)}"
    elif search.question.requests:
        other = f"{_fleet(search, first)} for {show.usd(first['usd_per_run'])} a run"
    else:
        other = f"{_fleet(search, first)} for {show.usd(first['usd_per_hour'])} an hour"
    risk = (
        "no device of its vendor has been measured"
        if first["basis"] == "unmeasured"
        else "it costs more as the traffic changes"
        if search.question.growth_per_month and first["usd_total"] > best["usd_total"]
        else "its range is worse"
    )
    return f"{_first_title(search)} is {other}, but {risk}."


def fleet_verdict(search: Search, row: Row, needed: int | None) -> str:
    """On a fleet that the user gave. `needed` replicas would meet the targets that it misses."""
    peak = f"{show.number(row['fleet_peak_rate'])} requests/s at the peak"
    if search.question.requests:
        peak = f"{show.count(row['requests_per_run'])} requests in {hours(row['deadline_h'])}"
    load = f"{peak} and {show.percent(row['headroom'])} headroom" if row["headroom"] else peak
    outcome = f"{'meets' if row['meets_targets'] else 'misses'} the targets with {load}."
    if needed:
        outcome += f" It takes {plural(needed, 'replica')}."
    elif not row["meets_targets"]:
        outcome += " No number of these replicas meets them."
    return " ".join([f"{_fleet(search, row)} {outcome}", *provisos(search, row, row)])


def provisos(search: Search, first: Row, best: Row) -> list[str]:
    """What to know before acting on the recommended plan."""
    demand = search.demand
    sentences = [] if first is best else [_passed_over(search, first, best)]
    has_target = search.question.requests or any(getattr(demand, name) for name in TARGETS)
    if not (search.question.replica_rate or has_target):
        sentences.append("With no latency target, it is sized for throughput alone.")
    if demand.too_long_share > NOTABLE_SHARE:
        sentences.append(f"{_refused(search)}, which the plan counts as missing their targets.")
    if demand.prefix_share - best["cache_hit_rate"] > NOTABLE_LOSS:
        sentences.append(
            f"Its caches serve {show.percent(best['cache_hit_rate'])} of prompt tokens, where "
            f"{show.percent(demand.prefix_share)} could be reused."
        )
    if best["basis"] == "unmeasured":
        sentences.append("No device of this vendor has been measured.")
    return sentences


def saving(cheaper: Saving) -> str:
    name, fleet = cheaper.name, cheaper.option.fleet
    return (
        f"With {name} {getattr(cheaper.option.setup, name)}, it would take "
        f"{plural(fleet.devices, 'device')} and {show.usd(fleet.usd_per_month)} "
        "a month."
    ) + " Check the quality of its answers." * (name == "weight_dtype")


def _refused(search: Search) -> str:
    demand = search.demand
    is_context = (
        demand.max_model_len == search.context.find_model(search.question.model).max_context
    )
    limit = "the model's context" if is_context else "max_model_len"
    return (
        f"{show.percent(demand.too_long_share)} of requests are longer than {limit} "
        f"({demand.max_model_len:,} tokens) and would be refused"
    )


def _fleet(search: Search, row: Row) -> str:
    name = search.context.catalog.find(row["hardware"]).name
    replicas = f"{plural(row['replicas'], 'replica')} at {layout_name(row)}"
    billed = f"; {row['devices_billed']:,} are paid for" * (row["devices_billed"] > row["devices"])
    return f"{show.count(row['devices'])} × {name} ({replicas}, {row['weight_dtype']}{billed})"


def hours(count: float) -> str:
    return f"{show.number(count)} hour{'s' * (count != 1)}"


def _bill(row: Row) -> str:
    seller = f" at {row['provider']}" if row["provider"] else ""
    unit = f"{show.usd(row['usd_per_hour'])} an hour"
    if row.get("hours_per_run"):
        unit = f"{show.usd(row['usd_per_run'])} a run of {hours(row['hours_per_run'])}"
    return (
        f"{unit}{seller}, {show.usd(row['usd_per_month'])} a "
        f"month, {show.usd(row['usd_per_m_output_tokens'])} a million output tokens"
    )


def _with_bill(search: Search, row: Row) -> str:
    sentence = f"{_fleet(search, row)} for {_bill(row)}"
    if search.question.replica_rate:
        return f"{sentence}, at the rate that you measured."
    if row["replicas_high"] is None:
        missed = "the deadline" if search.question.requests else "the targets at any load"
        return f"{sentence}; at the slow end of its range it misses {missed}."
    key, period = ("month", "a month") if search.question.requests else ("hour", "an hour")
    low, high = (show.usd(row[f"usd_per_{key}_{end}"]) for end in ("low", "high"))
    if low == high:
        return f"{sentence}; the bill is the same at both ends of its range."
    devices = plural(row["devices_high"], "device")
    return f"{sentence}; the range is {low} to {high} {period} ({devices} at the slow end)."


def _most_traffic(search: Search, row: Row) -> str:
    low, high = (show.number(row[f"fleet_rate_{end}"]) for end in ("low", "high"))
    users = f", or {show.count(row['users'])} users" if row["users"] else ""
    cost = f", for {_bill(row)}" if row["usd_per_hour"] else ""
    return (
        f"{show.number(row['fleet_rate'])} requests/s ({low} to {high}) on average"
        f"{users}, on {_fleet(search, row)}{cost}."
    )


def no_plan_verdict(search: Search, unpriced: Sequence[Row], misses: Sequence[Row]) -> str:
    if search.demand.refuses_too_many:
        return (
            f"No plan can serve {search.demand.percentile:g}% of the requests: {_refused(search)}. "
            "Shorten the requests, or give a larger max_model_len or a model with a longer context."
        )
    if unpriced and not misses:
        return (
            f"No plan has a price: {_unsold(search)}. {_fleet(search, unpriced[0])} would meet the "
            "targets: give usd_per_device_hour or purchase_usd_per_device, or another provider or "
            "price_kind."
        )
    if search.candidates.setups and search.needs_price and not search.has_a_price:
        return (
            f"No plan has a price: {_unsold(search)}. Give usd_per_device_hour or "
            "purchase_usd_per_device, or another provider or price_kind."
        )
    if misses:
        priced = "with a price " * bool(unpriced)
        what = "is within your limits"
        if "idle_ttft_ms" in misses[0]:
            what = "meets the targets: they are out of reach"
        return f"No plan {priced}{what}. Closest is {relax_text(misses[0])}."
    reasons = search.candidates.left_out
    if search.question.requests and search.candidates.setups:
        return _too_late(search)
    if search.candidates.setups or not reasons:
        return "No plan meets the targets. Loosen them, or allow more hardware."
    if TOO_LARGE in reasons.values():
        return (
            f"No plan: {TOO_LARGE} in any allowed layout. Allow a narrower weight_dtype or "
            "kv_dtype, a smaller max_model_len, or more or larger devices."
        )
    device, reason = next(iter(reasons.items()))
    return f"No plan on {device}: {reason}. Allow another engine, precision or device."


def _too_late(search: Search) -> str:
    question = search.question
    quickest = min(job_paces(search), key=lambda pace: pace.hours(1))
    name = "deadline_h" if hours_allowed(question) == question.deadline_h else None
    remedy = "Raise deadline_h" if name else "Runs may not overlap, so lower runs_per_month"
    return (
        f"No plan ends within {hours(hours_allowed(question))}: the quickest replica takes "
        f"{hours(quickest.hours(1))} to start and write one long answer. {remedy}, or give a "
        "shorter cold_start_s if your machines start sooner."
    )


def _unsold(search: Search) -> str:
    question = search.question
    sellers = f" from {' or '.join(question.provider)}" if question.provider else ""
    sellers += f" in {' or '.join(question.region)}" * bool(question.region)
    sellers += f" on a term of {question.term_months} months" * bool(question.term_months)
    return f"the catalog has no {question.price_kind} offer{sellers} for a device that would do"


def broken_limits(total: Row, limits: FleetLimits) -> str | None:
    """Why several workloads have no plan together, if they break a limit."""
    devices, monthly, budget = total["devices"], total["usd_per_month"], limits.budget_usd_per_month
    if devices and limits.devices and devices > limits.devices:
        return (
            f"No plan: the workloads need {plural(devices, 'device')} together, and devices is "
            f"{limits.devices:,}. Raise it, or drop a workload."
        )
    if monthly and budget and monthly > budget:
        return (
            f"No plan: the workloads cost {show.usd(monthly)} a month together, and "
            f"budget_usd_per_month is {show.usd(budget)}. Raise it, or drop a workload."
        )
    return None


def total_verdict(reports: Sequence[Row], total: Row) -> str:
    if unplanned := [each["name"] for each in reports if not each["plans"]]:
        return f"There is no total: {', '.join(unplanned)} has no plan."
    if total["usd_per_month"] is None:
        return "There is no total: some devices have no price."
    low, high = total["usd_per_month_low"], total["usd_per_month_high"]
    span = f" ({show.usd(low)} to {show.usd(high) if high else 'unbounded'})" * (low != high)
    has_job = any(each["inputs"].get("requests") for each in reports)
    hourly = "" if has_job else f"{show.usd(total['usd_per_hour'])} an hour, "
    return (
        f"{plural(len(reports), 'workload')} on {plural(total['devices'], 'device')} cost "
        f"{hourly}{show.usd(total['usd_per_month'])} a month{span}."
    )

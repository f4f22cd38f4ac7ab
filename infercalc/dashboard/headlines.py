"""The headline numbers of an estimate and of a plan, each with its meaning and its working."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from infercalc import formatting as show
from infercalc.dashboard.text import Card
from infercalc.words.estimate import plural, price_note
from infercalc.words.plan import hours, layout_name
from infercalc.words.working import Step, plan_working, working

Result = Mapping[str, Any]

BASES = {
    "calibrated": "calibrated on your own measurements",
    "measured nearby": "with real measurements nearby",
    "extrapolated": "extrapolated from measurements of other setups",
    "unmeasured": "with no measurement of this vendor's devices behind them",
}
METRICS = {"ttft": "TTFT", "tpot": "TPOT", "latency": "Latency"}
BOUNDS = {
    "ttft_ms": "the TTFT target",
    "tpot_ms": "the TPOT target",
    "latency_ms": "the latency target",
    "kv_memory": "KV memory",
    "max_num_seqs": "the batch limit",
    "throughput": "throughput",
    "replica_rate": "your measured rate",
}
"""What stops a replica from taking more, by a plan's `binding_constraint`."""
_MEANINGS = {
    "max_concurrency": "How many requests of this length the KV cache holds at once. The KV cache "
    "keeps each token's keys and values, so that they are computed only once.",
    "ttft_ms": "Time to first token: from sending a request until its answer begins.",
    "tpot_ms": "Time per output token: the mean gap between one user's tokens, after the first.",
    "output_tok_s": "Output tokens a second, over all users. The ceiling is the roofline at peak "
    "rates, which no engine reaches.",
    "mbu": "Model bandwidth utilisation: the share of the peak memory bandwidth that decoding "
    "puts to use.",
    "mfu": "Model FLOPs utilisation: the share of the dense peak that the model's arithmetic uses.",
    "usd_per_m_output_tokens": "The whole bill divided by the output tokens, if this load lasts "
    "all day. Input tokens are in the price.",
    "usd_per_month": "The devices alone, running all month.",
}


def span(result: Result, key: str, form: Callable[[float | None], str]) -> str:
    """A figure's 80% range."""
    high = result[f"{key}_high"]
    if high == result[f"{key}_low"]:
        return "The same across its range"
    return f"{form(result[f'{key}_low'])} to {'unbounded' if high is None else form(high)}"


def estimate_cards(result: Result) -> list[Card]:
    """Speeds are left out where nothing can run."""
    steps = working(result)
    faces = _room(result) | (_speeds(result) if result["tpot_ms"] else {})
    faces["usd_per_month"] = (
        "Cost a month",
        show.usd(result["usd_per_month"]),
        f"{show.usd(result['usd_per_hour'])} an hour"
        if result["usd_per_hour"]
        else "Set one under Price",
    )
    if result["tpot_ms"]:
        steps["output_tok_s"] += steps["ceiling_tok_s"]
    price = f" The price is {price_note(result)}." if result["usd_per_hour"] else ""
    return [
        Card(*faces[key], meaning + price * key.startswith("usd"), steps.get(key, ()))
        for key, meaning in _MEANINGS.items()
        if key in faces
    ]


def _room(result: Result) -> dict[str, tuple[str, str, str]]:
    longest = result["longest_context"]
    detail = f"Longest context now: {show.count(longest)}" if longest else "No room for a cache"
    return {"max_concurrency": ("Most users", show.count(result["max_concurrency"]), detail)}


def _speeds(result: Result) -> dict[str, tuple[str, str, str]]:
    def ranged(label: str, key: str, form: Callable[[float | None], str]) -> tuple[str, str, str]:
        return label, form(result[key]), "" if result[key] is None else span(result, key, form)

    first = ranged("First token (TTFT)", "ttft_ms", show.ms)
    step_mbu = show.percent(result["decode_step_mbu"])
    return {
        "ttft_ms": first if result["ttft_ms"] else (first[0], "Overloaded", "The queue only grows"),
        "tpot_ms": ranged("Each token (TPOT)", "tpot_ms", show.ms),
        "output_tok_s": ranged("Output tokens/s", "output_tok_s", show.number),
        "mbu": (
            "Bandwidth used (MBU)",
            show.percent(result["mbu"]),
            f"{step_mbu} in a pure decode step",
        ),
        "mfu": (
            "Compute used (MFU)",
            show.percent(result["mfu"]),
            f"of {show.number(result['peak_tflops'])} TFLOP/s",
        ),
        "usd_per_m_output_tokens": ranged(
            "Million output tokens", "usd_per_m_output_tokens", show.usd
        ),
    }


def plan_cards(plan: Result, demand: Result) -> list[Card]:
    steps = plan_working(plan, demand)
    price = f" The price is {price_note(plan)}." if plan["usd_per_hour"] else ""

    def cost_card(label: str, key: str, meaning: str) -> Card:
        detail = span(plan, key, show.usd) if plan[key] else ""
        return Card(label, show.usd(plan[key]), detail, meaning + price, steps.get(key, ()))

    cards = [
        Card(
            "Devices",
            show.count(plan["devices"]),
            f"{plural(plan['replicas'], 'replica')} at {layout_name(plan)}",
            "A replica is one running copy of the model. Instances are bought whole, so "
            f"{plural(plan['devices_billed'], 'device')} will be billed.",
            steps["devices"],
        ),
        cost_card(
            "Cost a month", "usd_per_month", "The fixed fleet's devices, in the first month."
        ),
        cost_card("Million output tokens", "usd_per_m_output_tokens", _unit_costs(plan)),
    ]
    if "hours_per_run" in plan:
        return [*cards, _run_card(plan)]
    tails = (_tail_card(plan, metric) for metric in ("ttft", "tpot", "latency"))
    power = [_power_card(plan)] if plan["estimated_kw"] else []
    return [*cards, _traffic_card(plan, steps.get("fleet_rate", ())), *tails, *power]


def _run_card(plan: Result) -> Card:
    meaning = (
        "From asking for the machines to the last answer, of which "
        f"{show.count(plan['cold_start_s'])} s are their cold start."
    )
    deadline = f"Deadline {hours(plan['deadline_h'])}"
    return Card("Hours a run", show.number(plan["hours_per_run"]), deadline, meaning)


def _traffic_card(plan: Result, steps: Sequence[Step]) -> Card:
    least, most = (show.number(plan[f"capacity_rate_{end}"]) for end in ("low", "high"))
    return Card(
        "Requests/s, on average",
        show.number(plan["fleet_rate"]),
        f"A replica holds {show.number(plan['capacity_rate'])}",
        f"What one replica holds within the targets has the 80% range {least} to {most} "
        f"requests/s. It is bound by {BOUNDS[plan['binding_constraint']]}.",
        steps,
    )


def _tail_card(plan: Result, metric: str) -> Card:
    target, median = plan[f"target_{metric}_ms"], show.ms(plan[f"{metric}_p50_ms"])
    what = _MEANINGS.get(f"{metric}_ms", "From sending a request until its last token.")
    source = "a simulated replay" if "replay_requests" in plan else "the queueing model"
    meaning = (
        f"{what} At the peak, {plan['percentile']:g}% of requests are predicted to stay within "
        f"this, by {source}; the median is {median}."
    )
    label = f"{METRICS[metric]} at p{plan['percentile']:g}"
    detail = f"Target {show.ms(target)}" if target else f"Median {median}"
    return Card(label, show.ms(plan[f"{metric}_tail_ms"]), detail, meaning)


def _power_card(plan: Result) -> Card:
    energy = f"{show.number(plan['estimated_kwh_per_m_output_tokens'])} kWh a million tokens"
    meaning = "Estimated from the devices' rated power, their load and the PUE; not measured."
    return Card("Power (estimate)", f"{show.number(plan['estimated_kw'])} kW", energy, meaning)


def _unit_costs(plan: Result) -> str:
    meaning = "The whole bill divided by the output tokens, at the average load."
    if not plan["usd_per_hour"]:
        return meaning
    return (
        f"{meaning} At full load it is {show.usd(plan['usd_per_m_output_tokens_full_load'])}. "
        f"Split by device time, a million tokens cost {show.usd(plan['split_usd_per_m_input'])} "
        f"in and {show.usd(plan['split_usd_per_m_output'])} out. A request costs "
        f"{show.usd(plan['usd_per_request'])}."
    )

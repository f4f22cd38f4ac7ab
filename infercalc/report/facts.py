"""A workload's question, its plan and its assumptions, in words for a reader who is new."""

from typing import Any

from infercalc import formatting as show
from infercalc.report.parts import Table, usd
from infercalc.report.workloads import Workload
from infercalc.words.budget import price_name
from infercalc.words.estimate import plural
from infercalc_calc.estimate.price import HOURS_PER_MONTH

_TARGETS = {
    "ttft": "the first token within {}",
    "tpot": "each further token within {} on average",
    "latency": "the whole answer within {}",
}
_BASES = {
    "calibrated": "calibrated to your own measurements",
    "measured nearby": "fitted to measurements of similar setups",
    "extrapolated": "extrapolated from measurements of other setups",
    "unmeasured": "not backed by any measurement of this vendor's devices",
}


def _listed(title: str, facts: dict[str, Any]) -> Table:
    return Table(title, (), [(label, text) for label, text in facts.items() if text])


def _times(workload: Workload, key: str) -> str:
    row = workload.row
    met = (
        words.format(show.ms(v)) for name, words in _TARGETS.items() if (v := row[key.format(name)])
    )
    return (text := ", and ".join(met)) and f"{row['percentile']:g}% of requests get {text}"


def question(workload: Workload) -> Table:
    row, asked = workload.row, workload.budget.question
    cached = f", of which {show.percent(row['prefix_share'])} is cached" * bool(row["prefix_share"])
    limits = [
        asked.replicas and f"exactly {plural(asked.replicas, 'replica')}",
        asked.devices and f"at most {plural(asked.devices, 'device')}",
        asked.budget_usd_per_month and f"at most {show.usd(asked.budget_usd_per_month)} a month",
        *(", ".join(names) for names in (asked.hardware, asked.provider, asked.region)),
    ]
    growth = f", with traffic changing by {show.percent(row['growth_per_month'])} a month"
    facts = {
        "Model": row["model"],
        "Traffic": _traffic(workload),
        "A request": f"{show.count(row['average_input_tokens'])} tokens of prompt{cached}, and "
        f"{show.count(row['average_output_tokens'])} of answer, on average",
        "Targets": not asked.requests
        and (_times(workload, "target_{}_ms") or "None but throughput"),
        "Failures": asked.survive
        and f"The targets must hold after the loss of one {asked.survive}",
        "Period": plural(row["months"], "month") + growth * bool(row["growth_per_month"]),
        "Limited to": "; ".join(map(str, filter(None, limits))),
    }
    return _listed("The question", facts)


def _traffic(workload: Workload) -> str:
    row, asked = workload.row, workload.budget.question
    if asked.requests:
        return (
            f"A job of {show.count(asked.requests)} requests within "
            f"{show.number(asked.deadline_h)} hours, "
            f"{show.number(asked.runs_per_month)} times a month"
        )
    rate = (
        f"{show.number(row['fleet_rate'])} requests a second on average, and "
        f"{show.number(row['fleet_peak_rate'])} at the peak"
    )
    if asked.is_reverse:
        low, high = (show.number(row[f"fleet_rate_{end}"]) for end in ("low", "high"))
        return f"As much as the fleet can carry: {rate} (the average may be {low} to {high})"
    return f"{show.count(row['users'])} users, who send {rate}" if asked.users else rate


def recommendation(workload: Workload) -> Table:
    row, pool = workload.row, workload.budget.pool
    deployment, fleet = pool.deployment, pool.fleets[0]
    spares = f", {row['spare_replicas']:,} of them spare" * bool(row["spare_replicas"])
    idle = f"; {row['devices_billed']:,} are paid for" * (row["devices_billed"] > row["devices"])
    speeds = "Replayed in simulation" if "replay_requests" in row else "Predicted"
    facts = {
        "Hardware": f"{row['devices']:,} × {deployment.accelerator.title}{idle}",
        "Replicas": f"{row['replicas']:,}{spares}. A replica is one running copy of the model, "
        f"here on {plural(row['devices_per_replica'], 'device')}",
        "Pools": row["prefill_workers"]
        and f"In each replica, {plural(row['prefill_workers'], 'worker')} read the prompts and "
        f"{plural(row['decode_workers'], 'other')} write the answers",
        "Machines": row["usd_per_hour"] and f"{fleet.instances:,} × {price_name(fleet.price)}",
        "Software": f"{deployment.engine.title} {row['engine_version'] or ''}, with weights in "
        f"{row['weight_dtype']}",
        speeds: f"A run takes {show.number(row['hours_per_run'])} hours, its start included"
        if "hours_per_run" in row
        else _times(workload, "{}_tail_ms"),
        "Range": row["usd_per_hour"] and range_text(workload),
        "Unit cost": row["usd_per_hour"]
        and f"{show.usd(row['usd_per_m_output_tokens'])} a million output tokens, or "
        f"{show.usd(1000 * row['usd_per_request'])} a thousand requests",
        "Cheaper still": " ".join(row["advice"]),
    }
    return _listed("The plan", facts)


def range_text(workload: Workload) -> str:
    row = workload.row
    low, high = (show.usd(row[f"usd_per_month_{end}"]) for end in ("low", "high"))
    if workload.budget.question.replica_rate:
        return "None: the fleet is sized by the rate that you measured."
    if workload.budget.question.replicas and "hours_per_run" not in row:
        return "The fleet is given, so its bill does not depend on the predicted speed."
    if row["replicas_high"] is None:
        return f"From {low} a month. If the hardware is much slower, it misses the targets."
    if low == high:
        return "The bill is the same if the hardware is faster or slower than predicted."
    totals = f"{show.usd(row['usd_total_low'])} to {usd(row['usd_total_high'], 'more')}"
    period = f"in the first month, and {totals} in all" if row["months"] > 1 else "a month"
    return (
        f"{low} to {high} {period}, if the hardware is faster or slower than predicted. The "
        "range is meant to hold eight times in ten."
    )


def assumptions(workload: Workload) -> Table:
    row, asked = workload.row, workload.budget.question
    is_job, start = "hours_per_run" in row, f"{show.number(row['cold_start_s'] / 60)} minutes"
    start += " (from one published start)" * (asked.cold_start_s is None)
    basis = _BASES.get(row["basis"], row["basis"])
    facts = {
        "Speed": f"One replica holds {show.number(row['capacity_rate'])} requests a second. "
        + ("You measured that." if asked.replica_rate else f"That is a prediction, {basis}."),
        "Headroom": f"The fleet can take {show.percent(row['headroom'])} more than is expected.",
        "Spread": f"Lengths vary around their means by {show.percent(row['input_cv'])} for "
        f"prompts and {show.percent(row['output_cv'])} for answers (one standard deviation).",
        "Routing": not is_job and f"Requests are shared among the replicas {row['routing']}.",
        "Start-up": f"A new machine is paid for {start} before it serves"
        + (
            "."
            if is_job
            else f", and {show.number(asked.scale_down_s / 60)} after it was last needed."
        ),
        "Prices": f"A month has {HOURS_PER_MONTH} hours. Prices are in USD and stay as listed"
        + f", less your discount of {show.percent(asked.discount)}" * bool(asked.discount)
        + ". Storage, network traffic, tax and staff are not included.",
        "Owning": asked.purchase_usd_per_device
        and f"{show.usd(asked.purchase_usd_per_device)} a device, written off over "
        f"{show.number(asked.lifetime_years)} years. Electricity is {show.usd(asked.usd_per_kwh)} "
        f"a kWh, at the rated power × {show.number(asked.pue)} for the building.",
        "Doubts": " ".join(row["warnings"]),
        "To start a replica": row["launch_command"],
    }
    return _listed("Assumptions", facts)

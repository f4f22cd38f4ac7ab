"""A plan's report as the terminal shows it."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from infercalc import formatting as form
from infercalc.cli import output
from infercalc.words.budget import BILL_TITLES, sentences
from infercalc.words.estimate import plural, price_note
from infercalc.words.plan import layout_name, relax_text
from infercalc_calc.budget.budget import Budget

Row = Mapping[str, Any]

SHOWN = 10
_METRICS = {"ttft": "TTFT", "tpot": "TPOT", "latency": "latency"}
_OF_A_SERVICE = ("ttft_tail_ms", "tpot_tail_ms", "binding_constraint")
_OF_A_JOB = {"hours_per_run": "Hours a run", "monthly": "A month", "slow_month": "If slow"}


def show(report: Row, all_plans: bool) -> None:
    """The result, on stdout."""
    if len(report.get("workloads", ())) > 1:
        if not report["plans"]:
            return
        output.say(report["verdict"])
        output.say()
        _table(report["plans"], {"workload": "Workload", "model": "Model"})
        for row, each in zip(report["plans"], _planned(report), strict=True):
            output.say(f"\n{row['workload']}: {row['launch_command'] or ''}")
            if row["launch_note"]:
                output.say(row["launch_note"])
            _budget(each["budgets"][0])
        return
    if plans := report["plans"]:
        output.say(report["verdict"])
        output.say()
        most = None if all_plans else SHOWN
        _table(plans[:most], {}, report["is_reverse"])
        if len(plans) > 1:
            output.say("* No other plan is both better value and quicker.")
        if hidden := len(plans) - len(plans[:most]):
            output.say(f"{plural(hidden, 'more plan')}: see --all-plans, --json or --csv.")
        output.say()
        output.print_fields(_best(report["best"], report))
        _budget(report["budgets"][plans.index(report["best"])])
    if report["unpriced"]:
        output.say()
        output.say(_unpriced(report))


def _planned(report: Row) -> list[Row]:
    return [each for each in report["workloads"] if each["plans"]]


def _budget(budget: Budget) -> None:
    """The three bills side by side, where they or the months have more to say than one figure."""
    bills, months = budget.bills, len(budget.question.growth)
    if bills and (months > 1 or len({round(bill.usd_total) for bill in bills}) > 1):
        periods = {"A month" if months == 1 else "Month 1": 0}
        periods |= {f"Month {months}": months - 1} if months > 1 else {}
        rows = [{"": name} | _by_bill(b.usd_in(m) for b in bills) for name, m in periods.items()]
        if months > 1:
            rows.append({"": f"{months} months"} | _by_bill(bill.usd_total for bill in bills))
        output.say()
        output.print_table(rows, {name: name for name in rows[0]})
    if said := sentences(budget):
        output.say()
        output.print_fields(said)


def _by_bill(amounts: Iterable[float]) -> dict[str, str]:
    return dict(zip(BILL_TITLES, map(form.usd, amounts), strict=True))


def explain(report: Row, *, as_json: bool, named: bool) -> None:
    """Warnings, and where there is no plan what comes closest, on stderr."""
    prefix = f"{report['name']}: " if named else ""
    if not report["plans"] or (as_json and not report["best"]["meets_targets"]):
        output.note(prefix + report["verdict"])
        for miss in report["closest"][1:]:
            output.note(f"  or {relax_text(miss)}")
    if as_json and report["unpriced"]:
        output.note(prefix + _unpriced(report))
    if report["plans"] and report["inputs"].get("hardware"):
        for device, reason in report["left_out"].items():
            output.note(f"{prefix}No plan on {device}: {reason}.")
    for warning in report["warnings"]:
        output.warn(prefix + warning)


def _unpriced(report: Row) -> str:
    """Without a price a budget buys no known number, so only the devices are named."""
    rows, fleets = report["unpriced"], dict[str, str]()
    for row in rows:
        count = "" if report["is_reverse"] else f"{form.count(row['devices'])} × "
        precision = f" in {row['weight_dtype']}" if _varies(rows, "weight_dtype") else ""
        fleets.setdefault(row["hardware"], count + _device(row) + precision)
    named = ", ".join(list(fleets.values())[:SHOWN])
    more = f" and {len(fleets) - SHOWN} more" if len(fleets) > SHOWN else ""
    return f"These meet the targets but have no price: {named}{more}."


def _device(row: Row) -> str:
    return (
        f"{row['hardware']} (unmeasured)" if row["basis"] == "unmeasured" else str(row["hardware"])
    )


def _table(plans: Sequence[Row], leading: dict[str, str], is_reverse: bool = False) -> None:
    tail = f"p{plans[0]['percentile']:g}" if len({p["percentile"] for p in plans}) == 1 else "tail"
    varied = [name for name in ("weight_dtype", "kv_dtype", "engine") if _varies(plans, name)]
    rows = [
        {
            **row,
            "device": _device(row) + (_marks(row) if len(plans) > 1 and not leading else ""),
            "setup": " ".join(
                [f"{row['replicas']:,} × {layout_name(row)}", *(row[name] for name in varied)]
            ),
            "hits": form.percent(row["cache_hit_rate"]),
            "hourly": form.usd(row["usd_per_hour"]),
            "slow": form.usd(row["usd_per_hour_high"]) if row["replicas_high"] else "misses",
            "monthly": form.usd(row["usd_per_month"]),
            "slow_month": form.usd(row["usd_per_month_high"]) if row["replicas_high"] else "misses",
            "total": form.usd(row["usd_total"]),
            "per_million": form.usd(row["usd_per_m_output_tokens"]),
        }
        | (dict.fromkeys(_OF_A_SERVICE) if "hours_per_run" in row else {})
        for row in plans
    ]
    jobs = ["hours_per_run" in row for row in plans]
    traffic = {"fleet_rate": "Req/s", "fleet_rate_low": "If slow"}
    columns = {
        **leading,
        "device": "Hardware",
        "setup": "Replicas",
        "devices": "Devices",
        **(traffic if is_reverse else {}),
        "hourly": "An hour",
        **({} if is_reverse or any(jobs) else {"slow": "If slow"}),
        **(_OF_A_JOB if any(jobs) else {}),
        **({"total": "In all"} if any(row["months"] > 1 for row in plans) else {}),
        "per_million": "M output",
        "ttft_tail_ms": f"TTFT {tail} ms",
        "tpot_tail_ms": f"TPOT {tail} ms",
        "binding_constraint": "Bound by",
    }
    if any(row["cache_hit_rate"] for row in plans):
        columns["hits"] = "Cached"
    if all(jobs):
        columns = {key: title for key, title in columns.items() if key not in _OF_A_SERVICE}
    if any(row["provider"] for row in plans):
        columns["provider"] = "Provider"
    if any("replay_meets_targets" in row for row in plans):
        columns["replay_meets_targets"] = "Met in replay"
    output.print_table(rows, columns)


def _marks(row: Row) -> str:
    return (" *" if row["frontier"] else "") + (" (recommended)" if row["recommended"] else "")


def _varies(plans: Sequence[Row], name: str) -> bool:
    return len({row[name] for row in plans}) > 1


def _tails(row: Row, pattern: str) -> str:
    values = {title: row[pattern.format(metric)] for metric, title in _METRICS.items()}
    return ", ".join(f"{title} {form.ms(v)}" for title, v in values.items() if v) or "none"


def _requests(row: Row) -> str:
    arrivals = "" if "hours_per_run" in row else f"arrival cv {row['fleet_arrival_cv']:.2g}, "
    return (
        f"{form.count(row['input_tokens'])} tokens in (cv {row['input_cv']:.2g}), "
        f"{form.count(row['output_tokens'])} out (cv {row['output_cv']:.2g}), "
        f"{arrivals}{form.percent(row['cache_hit_rate'])} cached"
    )


def _job(row: Row) -> dict[str, str]:
    replayed = row.get("replay_requests")
    return {
        "Job": f"{form.count(row['requests_per_run'])} requests within "
        f"{form.number(row['deadline_h'])} h, {form.number(row['runs_per_month'])} times a month",
        "Requests": _requests(row),
        "Predicted run": f"{form.number(row['hours_per_run'])} h, with "
        f"{form.count(row['cold_start_s'])} s to start ({row['basis']})"
        + (f"; {form.count(replayed)} requests were replayed" if replayed else ""),
        "One replica": f"serves {form.number(row['capacity_rate'])} requests/s; headroom "
        f"{form.percent(row['headroom'])}, {plural(row['spare_replicas'], 'spare')}",
    }


def _service(row: Row) -> dict[str, Any]:
    tail = f"p{row['percentile']:g}"
    return {
        "Traffic": f"{form.number(row['fleet_rate'])} requests/s on average, "
        f"{form.number(row['fleet_peak_rate'])} at the peak"
        + (f"; {form.count(row['users'])} users" if row["users"] else ""),
        "Requests": _requests(row),
        f"Targets, {tail}": _tails(row, "target_{}_ms"),
        f"Predicted, {tail}": f"{_tails(row, '{}_tail_ms')} ({row['basis']})",
        f"Replayed, {tail}": row.get("replay_requests")
        and f"{_tails(row, 'replay_{}_tail_ms')} ({form.count(row['replay_requests'])} requests)",
        "One replica": f"takes {form.number(row['rate'])} requests/s at the peak and holds "
        f"{form.number(row['capacity_rate'])}; headroom {form.percent(row['headroom'])}, "
        + plural(row["spare_replicas"], "spare"),
    }


def _best(row: Row, report: Row) -> dict[str, str]:
    fields = {
        "Trace": report["trace"] and _trace(report["trace"]),
        **(_job(row) if "hours_per_run" in row else _service(row)),
        **(_costs(row) if row["usd_per_hour"] else {}),
        "Energy (estimate)": row["estimated_kw"]
        and f"{form.number(row['estimated_kw'])} kW, "
        f"{form.number(row['estimated_kwh_per_m_output_tokens'])} kWh a million output tokens",
        "Against an API": report["api"],
        "Cheaper": " ".join(row["advice"]),
        "Drafting": row["draft_tokens"] and _drafting(row),
        "Launch": row["launch_command"],
        "Launch prefill": row.get("prefill_launch_command"),
        "Launch the router": row.get("router_command"),
        "": row["launch_note"],
    }
    return {label: value for label, value in fields.items() if value}


def _drafting(row: Row) -> str:
    limit = row["stops_paying_at_concurrency"]
    pays = f"stops paying at {form.count(limit)} running" if limit else "pays at any batch"
    return (
        f"{row['draft_kind']}, taken to be {form.percent(row['acceptance_rate'])} accepted; {pays}"
    )


def _trace(trace: Row) -> str:
    counts = {
        "failed or refused, and counted": trace["unserved_requests"],
        "for other models, left out": trace["other_models_requests"],
        "invalid or stray, left out": trace["left_out_requests"],
    }
    return (
        f"{form.count(trace['requests'])} requests ({trace['format']}) at "
        f"{form.number(trace['rate'])} a second; {form.number(trace['busy_rate'])} in the busiest "
        f"{form.number(trace['busy_window_s'])} s"
    ) + "".join(f"; {form.count(count)} {words}" for words, count in counts.items() if count)


def _costs(row: Row) -> dict[str, str]:
    idle = row["devices_billed"] - row["devices"]
    bought = f"{form.count(row['instances'])} of {row['instance']}; " if row["instance"] else ""
    spare = f"; {plural(idle, 'idle device')} billed, since they are sold together" if idle else ""
    off = f"; after {form.percent(row['discount'])} off" if row["discount"] else ""
    owned = (
        f"{form.usd(row['usd_per_device_hour'])} a device-hour, owned: depreciation and electricity"
    )
    return {
        "Price": (owned if row["price_source"] == "owned" else bought + price_note(row) + off)
        + spare,
        "Cost": f"{form.usd(row['usd_per_request'])} a request; "
        f"{form.usd(row['usd_per_m_output_tokens'])} a million output tokens, or "
        f"{form.usd(row['usd_per_m_output_tokens_full_load'])} at full load",
        "Split by device time": f"{form.usd(row['split_usd_per_m_input'])} a million input and "
        f"{form.usd(row['split_usd_per_m_output'])} a million output tokens",
    }

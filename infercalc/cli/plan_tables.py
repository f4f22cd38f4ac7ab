"""A plan's report as the terminal shows it."""

from collections.abc import Mapping, Sequence
from typing import Any

from infercalc import formatting as form
from infercalc.api.planning.words import layout_name, relax_text
from infercalc.cli import output
from infercalc.verdict import plural, price_note

Row = Mapping[str, Any]

SHOWN = 10
_METRICS = {"ttft": "TTFT", "tpot": "TPOT", "latency": "latency"}


def show(report: Row, all_plans: bool) -> None:
    """The result, on stdout."""
    if len(report.get("workloads", ())) > 1:
        output.say(report["verdict"])
        output.say()
        _table(report["plans"], {"workload": "Workload", "model": "Model"})
        for row in report["plans"]:
            output.say(f"\n{row['workload']}: {row['launch_command'] or ''}")
            if row["launch_note"]:
                output.say(row["launch_note"])
        return
    if plans := report["plans"]:
        output.say(report["verdict"])
        output.say()
        most = None if all_plans else SHOWN
        _table(plans[:most], {}, report["is_reverse"])
        output.say("* No other plan is both better value and quicker.")
        if hidden := len(plans) - len(plans[:most]):
            output.say(f"{plural(hidden, 'more plan')}: see --all-plans, --json or --csv.")
        output.say()
        output.print_fields(_best(plans[0], report))
    if report["unpriced"]:
        output.say()
        output.say(_unpriced(report))


def explain(report: Row, *, as_json: bool, named: bool) -> None:
    """Warnings, and where there is no plan what comes closest, on stderr."""
    prefix = f"{report['name']}: " if named else ""
    if not report["plans"]:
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
            "device": _device(row) + " *" * (row["frontier"] and not leading),
            "setup": " ".join(
                [f"{row['replicas']:,} × {layout_name(row)}", *(row[name] for name in varied)]
            ),
            "hourly": form.usd(row["usd_per_hour"]),
            "slow": form.usd(row["usd_per_hour_high"]) if row["replicas_high"] else "misses",
            "per_million": form.usd(row["usd_per_m_output_tokens"]),
        }
        for row in plans
    ]
    traffic = {"fleet_rate": "Req/s", "fleet_rate_low": "If slow"}
    columns = {
        **leading,
        "device": "Hardware",
        "setup": "Replicas",
        "devices": "Devices",
        **(traffic if is_reverse else {}),
        "hourly": "An hour",
        **({} if is_reverse else {"slow": "If slow"}),
        "per_million": "M output",
        "ttft_tail_ms": f"TTFT {tail} ms",
        "tpot_tail_ms": f"TPOT {tail} ms",
        "binding_constraint": "Bound by",
    }
    if any(row["provider"] for row in plans):
        columns["provider"] = "Provider"
    if any("replay_meets_targets" in row for row in plans):
        columns["replay_meets_targets"] = "Met in replay"
    output.print_table(rows, columns)


def _varies(plans: Sequence[Row], name: str) -> bool:
    return len({row[name] for row in plans}) > 1


def _tails(row: Row, pattern: str) -> str:
    values = {title: row[pattern.format(metric)] for metric, title in _METRICS.items()}
    return ", ".join(f"{title} {form.ms(v)}" for title, v in values.items() if v) or "none"


def _best(row: Row, report: Row) -> dict[str, str]:
    tail = f"p{row['percentile']:g}"
    fields = {
        "Trace": report["trace"] and _trace(report["trace"]),
        "Traffic": f"{form.number(row['fleet_rate'])} requests/s on average, "
        f"{form.number(row['fleet_peak_rate'])} at the peak"
        + (f"; {form.count(row['users'])} users" if row["users"] else ""),
        "Requests": f"{form.count(row['input_tokens'])} tokens in (cv {row['input_cv']:.2g}), "
        f"{form.count(row['output_tokens'])} out (cv {row['output_cv']:.2g}), arrival cv "
        f"{row['arrival_cv']:.2g}, {form.percent(row['prefix_share'])} cached",
        f"Targets, {tail}": _tails(row, "target_{}_ms"),
        f"Predicted, {tail}": f"{_tails(row, '{}_tail_ms')} ({row['basis']})",
        f"Replayed, {tail}": row.get("replay_requests")
        and f"{_tails(row, 'replay_{}_tail_ms')} ({form.count(row['replay_requests'])} requests)",
        "One replica": f"takes {form.number(row['rate'])} requests/s at the peak and holds "
        f"{form.number(row['capacity_rate'])}; headroom {form.percent(row['headroom'])}, "
        + plural(row["spare_replicas"], "spare"),
        **(_costs(row) if row["usd_per_hour"] else {}),
        "Energy (estimate)": row["estimated_kw"]
        and f"{form.number(row['estimated_kw'])} kW, "
        f"{form.number(row['estimated_kwh_per_m_output_tokens'])} kWh a million output tokens",
        "Against an API": report["api"],
        "Launch": row["launch_command"],
        "": row["launch_note"],
    }
    return {label: value for label, value in fields.items() if value}


def _trace(trace: Row) -> str:
    return (
        f"{form.count(trace['requests'])} requests ({trace['format']}) at "
        f"{form.number(trace['rate'])} a second; {form.number(trace['busy_rate'])} in the busiest "
        f"{form.number(trace['busy_window_s'])} s"
    )


def _costs(row: Row) -> dict[str, str]:
    bought = f"{form.count(row['instances'])} of {row['instance']}; " if row["instance"] else ""
    off = f"; after {form.percent(row['discount'])} off" if row["discount"] else ""
    owned = f"{form.usd(row['usd_per_device_hour'])} a device-hour, owned"
    return {
        "Price": owned if row["price_source"] == "owned" else bought + price_note(row) + off,
        "Cost": f"{form.usd(row['usd_per_request'])} a request; "
        f"{form.usd(row['usd_per_m_output_tokens'])} a million output tokens, or "
        f"{form.usd(row['usd_per_m_output_tokens_full_load'])} at full load",
        "Split by device time": f"{form.usd(row['split_usd_per_m_input'])} a million input and "
        f"{form.usd(row['split_usd_per_m_output'])} a million output tokens",
    }

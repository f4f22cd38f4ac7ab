"""A workload's tables of figures: its bills, its alternatives, what moves it, and its prices."""

import math
from collections.abc import Sequence

from infercalc import formatting as show
from infercalc.report.parts import Cell, Figure, Table, usd
from infercalc.report.workloads import Row, Workload
from infercalc.words.budget import BILL_TITLES, price_name
from infercalc.words.prices import dated
from infercalc_calc.budget.sensitivity import PRICE, STEP, largest_effects
from infercalc_calc.estimate.deploy import Context
from infercalc_calc.estimate.price import Price

MOST_ALTERNATIVES = 8
_BILLS_NOTE = (
    "A fixed fleet is sized for each month's peak. An autoscaled one follows the load by the hour, "
    "and pays for starting and stopping. The best mix commits to the machines that are busy enough "
    "to earn their discount, and rents the rest by the hour."
)
_INPUTS = {
    PRICE: "Price of a device an hour",
    "rate": "Requests a second",
    "users": "Users",
    "think_s": "A user's pause between requests, s",
    "requests": "Requests a run",
    "deadline_h": "Deadline, hours",
    "replica_rate": "Measured requests a second of a replica",
    "growth_per_month": "Growth a month",
    "headroom": "Headroom",
    "input_tokens": "Length of a prompt, tokens",
    "output_tokens": "Length of an answer, tokens",
    "prefix_share": "Cached share of a prompt",
    "ttft_ms": "Target for the first token, ms",
    "tpot_ms": "Target for each further token, ms",
    "latency_ms": "Target for the whole answer, ms",
}
_SHARES = ("growth_per_month", "headroom", "prefix_share")


def _rate(price: Price) -> str:
    """With enough decimals to work a bill out again."""
    return f"${price.usd_per_instance_hour:,.4f}".removesuffix("00")


def bills_note(workloads: Sequence[Workload]) -> str:
    fleets = [each.budget.pool.fleets[0] for each in workloads]
    has_job = any("hours_per_run" in each.row for each in workloads)
    return (
        _BILLS_NOTE
        + " A job rents its fleet for the hours of its runs." * has_job
        + " What is owned or reserved is paid for every hour, so autoscaling saves nothing."
        * any(each.price.is_committed for each in fleets)
    )


def months(workload: Workload) -> Table | None:
    """The fixed fleet's bill is its machines × price × hours, which a reader can check."""
    if not (bills := workload.budget.bills):
        return None
    rows: list[list[Cell]] = []
    for month in range(workload.row["months"]):
        lines = (line for line in bills.fixed.lines if line.month == month)
        working = " + ".join(
            f"{line.instances:,.0f} × {_rate(line.price)} × {show.number(line.hours, 5)}"
            for line in lines
        )
        rows.append([str(month + 1), working, *(usd(bill.usd_in(month)) for bill in bills)])
    if len(rows) > 1:
        rows.append(["Total", "", *(usd(bill.usd_total) for bill in bills)])
    headings = ("Month", "Fixed: machines × price × hours", *BILL_TITLES)
    return Table("The bills", headings, rows, bills_note([workload]))


def shown_plans(workload: Workload) -> list[int]:
    """The places of the cheapest plans, and of the chosen one."""
    plans = workload.report["plans"]
    return sorted({*range(min(len(plans), MOST_ALTERNATIVES)), plans.index(workload.row)})


def plan_name(workload: Workload, place: int) -> str:
    row, budget = workload.report["plans"][place], workload.report["budgets"][place]
    device = budget.pool.deployment.accelerator.title
    return f"{row['devices']:,} × {device}, {row['weight_dtype']}"


def alternatives(workload: Workload) -> Table:
    is_reverse, has_months = workload.budget.question.is_reverse, workload.row["months"] > 1

    def cells(place: int, row: Row) -> dict[str, Cell]:
        found: dict[str, Cell] = {
            "Fleet": plan_name(workload, place) + " (this plan)" * (row is workload.row),
            "Provider": row["provider"] or "yours",
            "Month 1" if has_months else "A month": usd(row["usd_per_month"]),
        }
        if is_reverse:
            found["Requests/s"] = Figure(row["fleet_rate"])
            found["If slow"] = Figure(row["fleet_rate_low"])
        else:
            found["If fast"] = usd(row["usd_per_month_low"])
            found["If slow"] = usd(row["usd_per_month_high"], "misses")
        found |= {"In all": usd(row["usd_total"])} if has_months else {}
        return found | {"Evidence": row["basis"]}

    rows = [cells(place, workload.report["plans"][place]) for place in shown_plans(workload)]
    note = "The best fixed fleet of each device."
    if workload.row["recommended"] and workload.row is not workload.report["plans"][0]:
        note += " This plan is not the first, but is the best once the ranges are counted."
    if len(rows) == 1:
        note = "No other fleet was allowed, has a price and meets the targets."
    return Table("The alternatives", list(rows[0]), [list(row.values()) for row in rows], note)


def effects(workload: Workload, context: Context) -> Table | None:
    row, question = workload.row, workload.budget.question
    if not row["usd_total"]:
        return None
    same = {name: (row[name],) for name in ("hardware", "weight_dtype", "engine")}
    own, what = row["usd_total"], "The fixed fleet's bill"
    if question.is_reverse:
        own, what = 1e6 * row["usd_per_request"], "The cost of a million requests"
    rows = [
        [
            _INPUTS[each.name],
            Figure(
                each.value,
                "usd" if each.name == PRICE else "percent" if each.name in _SHARES else "number",
            ),
            *(
                usd(own * ratio) if math.isfinite(ratio) else "no plan"
                for ratio in (each.if_lower, each.if_higher)
            ),
        ]
        for each in largest_effects(question, context, same, row["usd_per_device_hour"])
    ]
    step = show.percent(STEP)
    note = (
        f"{what} is {show.usd(own)}. Each input was changed by itself, and the fleet planned again "
        "on the same device."
    )
    headings = ("Input", "Now", f"If {step} lower", f"If {step} higher")
    return Table("The three inputs that move the bill most", headings, rows, note)


def billed_prices(workload: Workload) -> list[Price]:
    return list(dict.fromkeys(x.price for bill in workload.budget.bills or () for x in bill.lines))


def price_origin(price: Price) -> tuple[str, str]:
    """Its date and its source."""
    return (dated(price.offer.as_of), price.offer.source) if price.offer else ("", "Given by you")


def prices(workload: Workload) -> Table | None:
    """Those of the bills, of the rent that a purchase is set against, and of the alternatives."""
    row, purchase = workload.row, workload.budget.purchase
    others = (workload.report["budgets"][each].pool.fleets[0] for each in shown_plans(workload))
    used = [*billed_prices(workload), purchase and purchase.rent, *(each.price for each in others)]
    rows: list[list[Cell]] = [
        [
            price_name(price),
            f"{_rate(price)} an hour",
            *price_origin(price),
        ]
        for price in dict.fromkeys(used)
        if price and price.usd_per_device_hour
    ]
    if row.get("api_provider"):
        rates = (
            show.usd(row[f"api_usd_per_m_{side}"]) for side in ("input", "cached_input", "output")
        )
        charge = "{} in, {} cached and {} out, a million tokens".format(*rates)
        when = dated(row["api_as_of"]) if row["api_as_of"] else ""
        rows.append(
            [f"API: {row['api_provider']}", charge, when, row["api_source"] or "Given by you"]
        )
    return (
        Table("Prices and their sources", ("What", "Price", "Date", "Source"), rows)
        if rows
        else None
    )

"""What a workload's charts show."""

import math

from infercalc.api.planning.one_plan import by_hour
from infercalc.report.parts import Bar, Bars, Lines
from infercalc.report.tables import plan_name, shown_plans
from infercalc.report.workloads import Workload
from infercalc.words.budget import BILL_TITLES
from infercalc_calc.estimate.price import SECONDS_PER_HOUR
from infercalc_calc.inputs.budget import HOURS_PER_DAY


def cost(workload: Workload) -> Lines | Bars | None:
    row, bills = workload.row, workload.budget.bills
    if not bills:
        return None
    titled = dict(zip(BILL_TITLES, bills, strict=True))
    if (months := row["months"]) > 1:
        series = {name: list(map(bill.usd_in, range(months))) for name, bill in titled.items()}
        return Lines("Cost of each month", "Month", range(1, months + 1), dict(series), "usd")
    bars = [Bar(name, bill.usd_total, is_chosen=True) for name, bill in titled.items()]
    api = [Bar("An API", row["api_usd_per_month"])] if row.get("api_provider") else []
    return Bars("Cost of a month", bars + api)


def alternatives(workload: Workload) -> Bars | None:
    rows = {place: workload.report["plans"][place] for place in shown_plans(workload)}
    bars = [
        Bar(
            plan_name(workload, place),
            row["usd_per_month"],
            row["usd_per_month_low"],
            row["usd_per_month_high"] or math.inf,
            is_chosen=row is workload.row,
        )
        for place, row in rows.items()
        if row["usd_per_month"]
    ]
    return Bars("A month on each fleet, with its range", bars) if len(bars) > 1 else None


def load(workload: Workload) -> list[Lines]:
    """The first month's load, and the machines that it takes."""
    row, question, pool = workload.row, workload.budget.question, workload.budget.pool
    if question.requests:
        times = [0, row["cold_start_s"] / SECONDS_PER_HOUR, row["hours_per_run"]]
        times.append(max(row["deadline_h"], row["hours_per_run"]))
        answered = {"Requests answered": [0, 0, question.requests, question.requests]}
        return [Lines("One run, from its start to the deadline", "Hours", times, dict(answered))]
    day = by_hour(row, workload.budget)
    hours, period = range(len(day)), "day" if len(day) == HOURS_PER_DAY else "week"
    unit = "Users" if question.users else "Requests a second"
    peak = (question.users or row["fleet_rate"]) * row["peak_to_average"]
    rates = {"Mean of the hour": [hour["load"] for hour in day], "Peak": [peak] * len(day)}
    machines = {
        BILL_TITLES[0]: [float(pool.fleets[0].instances)] * len(day),
        BILL_TITLES[1]: [hour["instances"] for hour in day],
    }
    first = ", month 1" * bool(question.growth_per_month)
    return [
        Lines(f"{title}{first}", f"Hour of the {period}", hours, dict(series), steps=True)
        for title, series in ((unit, rates), ("Machines needed", machines))
    ]

"""All that a report says, in the order in which it is read."""

from collections.abc import Sequence
from datetime import date
from typing import NamedTuple

from infercalc import __version__
from infercalc import formatting as show
from infercalc.report import facts, figures, tables
from infercalc.report.parts import Bars, Lines, Table, usd
from infercalc.report.workloads import Workload
from infercalc.words.api import api_verdict, no_api
from infercalc.words.budget import BILL_TITLES, sentences
from infercalc.words.estimate import plural
from infercalc_calc.estimate.deploy import Context

Part = Table | Lines | Bars


class Chapter(NamedTuple):
    workload: Workload
    headline: str
    parts: list[Part]
    bills: Table | None  # among the parts; a workbook has formulas in its place


class Content(NamedTuple):
    title: str
    origin: str
    chapters: list[Chapter]
    totals: Table | None  # of several workloads


def content_of(workloads: Sequence[Workload], context: Context) -> Content:
    subject = workloads[0].name if len(workloads) == 1 else plural(len(workloads), "workload")
    origin = (
        f"Written on {date.today()} by infercalc {__version__}. Speeds are predicted and not "
        "measured, except where it says so."
    )
    chapters = [_chapter(each, context) for each in workloads]
    return Content(f"Inference budget: {subject}", origin, chapters, _totals(workloads))


def _chapter(workload: Workload, context: Context) -> Chapter:
    row, question = workload.row, workload.budget.question
    against_api = api_verdict(row, question.provider) or no_api(question, row)
    said = sentences(workload.budget) | ({"Against an API": against_api} if against_api else {})
    bills = tables.months(workload)
    parts = [
        facts.question(workload),
        facts.recommendation(workload),
        Table("Before you sign", (), list(said.items())) if said else None,
        bills,
        figures.cost(workload),
        *figures.load(workload),
        tables.effects(workload, context),
        tables.alternatives(workload),
        figures.alternatives(workload),
        facts.assumptions(workload),
        tables.prices(workload),
    ]
    return Chapter(workload, _headline(workload), list(filter(None, parts)), bills)


def _headline(workload: Workload) -> str:
    row, device = workload.row, workload.budget.pool.deployment.accelerator.title
    fleet = f"{row['devices']:,} × {device}" + f" at {row['provider']}" * bool(row["instance"])
    missed = "" if row["meets_targets"] else " This fleet misses the targets."
    if not row["usd_per_month"]:
        return f"{fleet}, for which there is no price.{missed}"
    cost = f"{show.usd(row['usd_per_month'])} a month"
    if row["months"] > 1:
        cost = (
            f"{show.usd(row['usd_per_month'])} in the first month, and "
            f"{show.usd(row['usd_total'])} over {row['months']} months"
        )
    if "hours_per_run" in row:
        cost = f"{show.usd(row['usd_per_run'])} a run, which is {cost}"
    if "purchase_usd" in row:
        purchase = show.usd(row["purchase_usd"])
        cost = f"{purchase} to buy. Written off, and with electricity, that is {cost}"
    least = min(row["usd_total_autoscaled"], row["usd_total_best_mix"])
    how = (
        "The best mix of commitment and hourly rent"
        if least < row["usd_total_autoscaled"]
        else "Autoscaling"
    )
    saving = f" {how} brings that down to {show.usd(least)}." * (least < row["usd_total"] - 1)
    return f"{fleet} for {cost}.{saving}{missed}"


def _totals(workloads: Sequence[Workload]) -> Table | None:
    if len(workloads) == 1:
        return None
    keys = ("usd_per_month", "usd_total", "usd_total_autoscaled", "usd_total_best_mix")
    amounts = [[each.row[key] for key in keys] for each in workloads]
    totals = [None if None in column else sum(column) for column in zip(*amounts, strict=True)]
    rows = [
        [each.name, str(each.row["months"]), *map(usd, own)]
        for each, own in zip(workloads, amounts, strict=True)
    ]
    headings = ("Workload", "Months", "Fixed, month 1", *(f"{x}, in all" for x in BILL_TITLES))
    note = "Each is billed over its own months. Workloads share no machines."
    return Table("All workloads", headings, [*rows, ["Total", "", *map(usd, totals)]], note)

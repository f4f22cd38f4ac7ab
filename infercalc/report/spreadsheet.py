"""The report as a workbook. Every total is a formula, down to the machines, hours and prices."""

import io
from collections.abc import Sequence

from xlsxwriter import Workbook

from infercalc.report import tables
from infercalc.report.content import Chapter, Content
from infercalc.report.parts import Cell, Figure, Lines, Table
from infercalc.report.sheet import Formula, Sheet, as_text
from infercalc.report.workloads import Workload
from infercalc.words.budget import BILL_TITLES, price_name
from infercalc_calc.estimate.price import HOURS_PER_MONTH, Price
from infercalc_calc.fleet.ownership import rated_kw

_CHART_ROWS = 17
_COLOURS = ("#1F5FA8", "#C2570C", "#1B7F5A")
_HOW_TO_CHECK = (
    "These totals add up the sheet Months, which adds up Lines: machines × hours × a price from "
    "Prices. Change a price or a count there and they follow. The text, and the size of the fleet, "
    "stay as they were planned."
)


def workbook(content: Content) -> bytes:
    file = io.BytesIO()
    with Workbook(file, {"in_memory": True}) as book:
        book.set_properties({"title": as_text(content.title)})
        summary = Sheet(book, "Summary", (40, 20, 20, 24, 20, 20, 20))
        months = Sheet(book, "Months", (5, 30, 8, 18, 18, 18))
        lines = Sheet(book, "Lines", (5, 8, 15, 27, 70, 11, 11, 14, 16))
        prices = Sheet(book, "Prices", (70, 14, 14, 10, 30, 56, 14, 12, 12, 12))
        charts = Sheet(book, "Charts", (16, 18, 18, 18, 4))
        workloads = [chapter.workload for chapter in content.chapters]
        _lines(lines, prices, workloads)
        first_months = _months(months, workloads)
        summary.title(content.title, size=16)
        summary.text(content.origin)
        if not content.totals:
            summary.text(content.chapters[0].headline, bold=True)
        _totals(summary, workloads, first_months)
        for number, chapter in enumerate(content.chapters, 1):
            if content.totals:
                summary.title(f"{number}. {chapter.workload.name}", size=16)
                summary.text(chapter.headline, bold=True)
            _chapter(summary, chapter)
            _charts(book, charts, chapter, first_months[number - 1])
    return file.getvalue()


def _price(sheet: Sheet, workload: Workload, price: Price) -> str:
    """Write its row, and give the cell of what the plan pays for an hour."""
    question, n = workload.budget.question, sheet.rows + 1
    paid = Formula(f"=C{n}*(1-D{n})", price.usd_per_instance_hour, "rate")
    discount, owned = 0 if price.is_owned else question.discount, list[Cell]()
    listed: Cell | Formula = Figure(price.usd_per_instance_hour / (1 - discount), "rate")
    if price.is_owned:
        kw = rated_kw(question, workload.budget.pool.deployment.accelerator) or 0
        owned = [
            Figure(price.instance_devices * (question.purchase_usd_per_device or 0), "usd"),
            Figure(question.lifetime_years),
            Figure(price.instance_devices * kw),
            Figure(question.usd_per_kwh, "rate"),
        ]
        hourly = f"=G{n}/(H{n}*12*{HOURS_PER_MONTH})+I{n}*J{n}"
        listed = Formula(hourly, price.usd_per_instance_hour, "rate")
    origin = tables.price_origin(price)
    sheet.row([price_name(price), paid, listed, Figure(discount, "percent"), *origin, *owned])
    return f"{sheet.name}!$B${n}"


def _lines(sheet: Sheet, prices: Sheet, workloads: Sequence[Workload]) -> None:
    owning = ("Purchase", "Years", "kW", "USD a kWh") * any(x.budget.purchase for x in workloads)
    prices.headings(
        ("Machine", "Paid an hour", "Listed an hour", "Discount", "Date", "Source", *owning)
    )
    sheet.headings(
        ("No.", "Month", "Bill", "For", "Machine", "Machines (mean)", "Hours", "USD an hour", "USD")
    )
    sheet.cells.freeze_panes(1, 0)
    for number, workload in enumerate(workloads, 1):
        cells = {each: _price(prices, workload, each) for each in tables.billed_prices(workload)}
        for title, bill in zip(BILL_TITLES, workload.budget.bills or (), strict=False):
            for line in bill.lines:
                n, what = sheet.rows + 1, (title, str(line.charge), price_name(line.price))
                hourly = Formula(f"={cells[line.price]}", line.price.usd_per_instance_hour, "rate")
                amounts = Figure(line.instances), Figure(line.hours), hourly
                total = Formula(f"=F{n}*G{n}*H{n}", line.usd)
                sheet.row([Figure(number), Figure(line.month + 1), *what, *amounts, total])


def _months(sheet: Sheet, workloads: Sequence[Workload]) -> list[int]:
    """Give the row of each workload's first month. Its number stands for it in formulas."""
    sheet.headings(("No.", "Workload", "Month", *BILL_TITLES))
    sheet.cells.freeze_panes(1, 0)
    first_rows = []
    for number, workload in enumerate(workloads, 1):
        first_rows.append(sheet.rows + 1)
        for month in range(workload.row["months"]) if workload.budget.bills else ():
            n = sheet.rows + 1
            own = f"=SUMIFS(Lines!$I:$I,Lines!$A:$A,$A{n},Lines!$B:$B,$C{n},Lines!$C:$C,"
            sums = (
                Formula(f"{own}{column}$1)", bill.usd_in(month))
                for column, bill in zip("DEF", workload.budget.bills or (), strict=True)
            )
            sheet.row([Figure(number), workload.name, Figure(month + 1), *sums])
    return first_rows


def _totals(sheet: Sheet, workloads: Sequence[Workload], first_months: Sequence[int]) -> None:
    sheet.title("The bills")
    sheet.text(f"{tables.bills_note(workloads)} {_HOW_TO_CHECK}")
    periods = ("month 1", "in all")
    sheet.headings(("Workload", *(f"{x}, {period}" for period in periods for x in BILL_TITLES)))
    top, rows = sheet.rows + 1, []
    for workload, first in zip(workloads, first_months, strict=True):
        if not workload.budget.bills:
            sheet.row([workload.name, "no price"])
            continue
        columns = dict(zip("DEF", workload.budget.bills, strict=True))
        last = first + workload.row["months"] - 1
        rows.append(
            [Formula(f"=Months!{c}{first}", bill.usd_in(0)) for c, bill in columns.items()]
            + [
                Formula(f"=SUM(Months!{c}{first}:{c}{last})", b.usd_total)
                for c, b in columns.items()
            ]
        )
        sheet.row([workload.name, *rows[-1]])
    if len(rows) == len(workloads) > 1:
        sums = (
            Formula(f"=SUM({c}{top}:{c}{sheet.rows})", sum(each.value for each in column))
            for c, column in zip("BCDEFG", zip(*rows, strict=True), strict=True)
        )
        sheet.row(["Total", *sums], bold=True)


def _chapter(sheet: Sheet, chapter: Chapter) -> None:
    for part in chapter.parts:
        if not isinstance(part, Table) or part is chapter.bills:
            continue
        sheet.title(part.title)
        if part.note:
            sheet.text(part.note)
        if part.headings:
            sheet.headings(part.headings)
        for row in part.rows:
            if part.headings:
                sheet.row(row)
            else:
                sheet.text(str(row[1]), label=str(row[0]))


def _charts(book: Workbook, sheet: Sheet, chapter: Chapter, first_month: int) -> None:
    """The cost is drawn from the formulas in Months, and the load from figures beside its chart."""
    workload = chapter.workload
    if workload.budget.bills:
        sheet.title(f"{workload.name}: cost of each month")
        chart, top = book.add_chart({"type": "column"}), first_month - 1
        last = top + workload.row["months"] - 1
        for column, colour in enumerate(_COLOURS, 3):
            series = {
                "name": ["Months", 0, column],
                "values": ["Months", top, column, last, column],
            }
            months = ["Months", top, 2, last, 2]
            chart.add_series(series | {"categories": months, "fill": {"color": colour}})
        chart.set_x_axis({"name": "Month"})
        chart.set_y_axis({"num_format": '"$"#,##0', "min": 0})
        sheet.cells.insert_chart(sheet.rows, 0, chart, {"x_scale": 1.5})
        sheet.rows += _CHART_ROWS
    for part in chapter.parts:
        if isinstance(part, Lines) and part.unit != "usd":
            sheet.title(f"{workload.name}: {part.title[0].lower()}{part.title[1:]}")
            _line_chart(book, sheet, part)


def _line_chart(book: Workbook, sheet: Sheet, part: Lines) -> None:
    head = sheet.rows
    sheet.headings((part.x_title, *part.series))
    for values in zip(part.xs, *part.series.values(), strict=True):
        sheet.row(list(map(Figure, values)))
    chart = book.add_chart({"type": "scatter", "subtype": "straight"})
    for column, colour in enumerate(_COLOURS[: len(part.series)], 1):
        xs, ys = ([sheet.name, head + 1, each, sheet.rows - 1, each] for each in (0, column))
        name = [sheet.name, head, column]
        chart.add_series({"name": name, "categories": xs, "values": ys, "line": {"color": colour}})
    chart.set_title({"none": True})
    chart.set_x_axis({"name": part.x_title, "min": 0, "max": part.xs[-1]})
    chart.set_y_axis({"min": 0, "num_format": "General"})
    sheet.cells.insert_chart(head, len(sheet.widths), chart, {"x_scale": 1.5})
    sheet.rows = max(sheet.rows, head + _CHART_ROWS)

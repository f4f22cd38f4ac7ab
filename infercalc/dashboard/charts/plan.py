"""The figures of a plan."""

from collections.abc import Mapping
from typing import Any

from infercalc import formatting as show
from infercalc.dashboard.charts.base import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    RED,
    SKY,
    Figure,
    Trace,
    axis,
    column,
    figure,
    hovering,
    line,
    plain,
    points,
)
from infercalc.dashboard.headlines import METRICS
from infercalc.dashboard.labels import known_devices
from infercalc.dashboard.tables import Rows
from infercalc.report.parts import Bars, Lines
from infercalc.words.estimate import plural
from infercalc.words.plan import layout_name
from infercalc_calc.inputs.budget import HOURS_PER_DAY

Row = Mapping[str, Any]


def day(hours: Rows, plan: Row, unit: str) -> Figure:
    """The replicas that each hour needs, under the fixed fleet's, with the load in `unit`."""
    x, period = column(hours, "hour"), "day" if len(hours) == HOURS_PER_DAY else "week"
    needed, loads = column(hours, "replicas"), column(hours, "load")
    labels = [
        f"Hour {each['hour']}\n{unit}: {show.number(each['load'])}\n"
        + plural(each["replicas"], "replica")
        for each in hours
    ]
    bars = {"type": "bar", "name": "Replicas needed", "x": x, "y": needed}
    traces = [
        hovering(bars | {"marker": {"color": SKY}, "opacity": 0.6}, labels),
        line("Fixed fleet", [-0.5, len(x) - 0.5], [plan["replicas"]] * 2, RED, "dash"),
        hovering(line("Load", x, loads, ORANGE), labels) | {"yaxis": "y2"},
    ]
    step = 1 if plan["replicas"] < 8 else None  # or Plotly would mark half a replica
    replicas = axis("Replicas", range=[0, 1.1 * plan["replicas"]], dtick=step)
    load = axis(unit, overlaying="y", side="right", showgrid=False, range=[0, 1.25 * max(loads)])
    hour = axis(f"Hour of the {period}", dtick=6 if period == "day" else 24, showgrid=False)
    return figure(traces, hour, replicas, yaxis2=load | {"tickmode": "auto"})


def bills(costs: Lines | Bars) -> Figure:
    """The three bills month by month, or those of a single month side by side."""
    if isinstance(costs, Lines):
        styles = ((BLUE, "solid"), (ORANGE, "dash"), (GREEN, "dot"))
        traces = [
            hovering(
                line(name, costs.xs, amounts, *style),
                (f"{name}, month {n}: {show.usd(x)}" for n, x in enumerate(amounts, 1)),
            )
            for (name, amounts), style in zip(costs.series.items(), styles, strict=True)
        ]
        month = axis("Month", rangemode="normal", dtick=max(len(costs.xs) // 12, 1))
        return figure(traces, month, axis("USD a month"))
    amounts = [bar.usd for bar in costs.bars]
    bars = {
        "type": "bar",
        "x": [bar.label for bar in costs.bars],
        "y": amounts,
        "text": [plain(show.usd(each)) for each in amounts],
        "textposition": "outside",
        "hoverinfo": "skip",
        "marker": {"color": [BLUE if bar.is_chosen else GREY for bar in costs.bars]},
    }
    usd = axis("USD a month", range=[0, 1.15 * max(amounts)])
    return figure([bars], {"title": {"text": "Way to pay"}}, usd, showlegend=False)


def frontier(plans: Rows, best: Rows, chosen: Row, worth: tuple[str, str]) -> Figure:
    """Plans by tail latency and by `worth`, a key and its title. None beats those in `best`."""
    (key, title), names = worth, known_devices()

    def marks(name: str, rows: Rows, colour: str, **marker: Any) -> Trace:
        rows = [row for row in rows if row[key] and row["latency_tail_ms"]]
        labels = (
            f"{row['devices']:,} × {names[row['hardware']]}, {layout_name(row)}, "
            f"{row['weight_dtype']}\n"
            f"{show.usd(row['usd_per_hour'])} an hour\n"
            f"{show.number(row['fleet_rate'])} requests/s, {show.ms(row['latency_tail_ms'])}"
            for row in rows
        )
        x, y = column(rows, "latency_tail_ms"), column(rows, key)
        return hovering(points(name, x, y, colour, **marker), labels)

    traces = [
        marks("Other plans", plans, GREY, size=8),
        marks("Frontier", best, BLUE, size=9) | {"mode": "lines+markers", "line": {"color": BLUE}},
        marks("This plan", [chosen], ORANGE, size=14),
    ]
    latency = f"Latency of a whole answer at p{chosen['percentile']:g}, ms"
    return figure(traces, axis(latency, log=True), axis(title, log=True))


def under_load(curve: Rows, plan: Row, metric: str) -> Figure:
    rates, tail = column(curve, "fleet_peak_rate"), f"{metric}_tail_ms"
    traces = [
        line("Median", rates, column(curve, f"{metric}_p50_ms"), SKY),
        line(f"p{plan['percentile']:g}", rates, column(curve, tail), BLUE),
    ]
    if target := plan[f"target_{metric}_ms"]:
        traces.append(line("Target", [0, max(rates)], [target] * 2, RED, "dot"))
    traces.append(points("Your peak", [plan["fleet_peak_rate"]], [plan[tail]], ORANGE, size=14))
    y = axis(f"Predicted {METRICS[metric].replace('Lat', 'lat')}, ms", log=True)
    return figure(traces, axis("Requests/s, whole fleet"), y, height=285)

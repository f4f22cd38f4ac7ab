"""The figures of a plan."""

from collections.abc import Mapping
from typing import Any

from infercalc import formatting as show
from infercalc.dashboard.charts.base import (
    BLUE,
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
    points,
)
from infercalc.dashboard.tables import Rows
from infercalc.words.plan import layout_name

Row = Mapping[str, Any]
METRICS = {"ttft": "TTFT", "tpot": "TPOT", "latency": "Latency"}


def frontier(plans: Rows, best: Rows, chosen: Row, worth: tuple[str, str]) -> Figure:
    """Plans by tail latency and by `worth`, a key and its title. None beats those in `best`."""
    key, title = worth

    def marks(name: str, rows: Rows, colour: str, **marker: Any) -> Trace:
        rows = [row for row in rows if row[key] and row["latency_tail_ms"]]
        labels = (
            f"{row['devices']:,} × {row['hardware']}, {layout_name(row)}, {row['weight_dtype']}\n"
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

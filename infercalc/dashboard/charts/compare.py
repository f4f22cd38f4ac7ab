"""Changes to a replica, side by side."""

from infercalc import formatting as show
from infercalc.dashboard.charts.base import (
    BLUE,
    GREY,
    ORANGE,
    SKY,
    Figure,
    axis,
    column,
    figure,
    hovering,
    plain,
    points,
)
from infercalc.dashboard.tables import Rows

_ROW_HEIGHT, _FRAME_HEIGHT = 30, 120
_LONGEST_LABEL = 26


def ranges(rows: Rows, key: str, title: str) -> Figure:
    """A line for each change: its prediction, and the 80% range as whiskers."""
    placed = [{**row, "place": place} for place, row in enumerate(rows) if row[key]]
    changes = [row for row in placed if row["kind"] != "baseline"]
    baseline = [row for row in placed if row["kind"] == "baseline"]
    groups = (
        ("Baseline", baseline, ORANGE, "circle"),
        ("Change", [row for row in changes if row["backed"]], BLUE, "circle"),
        ("No measurement backs it", [row for row in changes if not row["backed"]], SKY, "x"),
    )
    traces = []
    for name, group, colour, symbol in groups:
        whiskers = {
            "array": [(row[f"{key}_high"] or row[key]) - row[key] for row in group],
            "arrayminus": [row[key] - (row[f"{key}_low"] or row[key]) for row in group],
            "color": colour,
            "thickness": 1.5,
            "width": 3,
        }
        marks = points(name, column(group, key), column(group, "place"), colour, symbol=symbol)
        labels = (f"{row['change']}: {show.number(row[key])}" for row in group)
        traces.append(hovering(marks, labels) | {"error_x": whiskers})
    y = {
        "tickvals": list(range(len(rows))),
        "ticktext": [
            plain(_label(row["change"])) + f" ({row['carries']})" * (row["carries"] != "yes")
            for row in rows
        ],
        "range": [len(rows) - 0.5, -0.5],
        "zeroline": False,
    }
    rule = {"type": "line", "yref": "paper", "y0": 0, "y1": 1, "line": {"color": GREY, "width": 1}}
    return figure(
        traces,
        axis(title, log=True),
        y,
        height=_FRAME_HEIGHT + _ROW_HEIGHT * len(rows),
        shapes=[rule | {"x0": row[key], "x1": row[key]} for row in baseline],
    )


def _label(change: str) -> str:
    name = change.rpartition("/")[2]
    return name if len(name) <= _LONGEST_LABEL else f"{name[: _LONGEST_LABEL - 1]}…"

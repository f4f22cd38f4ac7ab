"""Setups side by side: their frontier, and their ranges."""

from collections.abc import Mapping
from itertools import cycle
from typing import Any

from infercalc import formatting as show
from infercalc.dashboard.charts.base import (
    BLUE,
    GREY,
    ORANGE,
    SERIES,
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
from infercalc.dashboard.tables import Rows
from infercalc.words.estimate import plural

_ROW_HEIGHT, _FRAME_HEIGHT = 34, 120
_LONGEST_LABEL = 24
_DASHES = ("solid", "dash", "dot", "dashdot", "longdash")
_FRONTIER_COLOUR = "rgba(138, 143, 152, 0.35)"
_X, _Y = "user_tok_s", "output_tok_s_per_device"


def frontier(setups: Rows, curves: Rows) -> Figure:
    """A curve for each setup, coloured by its device and dashed by its precision."""
    colours = dict(zip(dict.fromkeys(column(setups, "device")), cycle(SERIES), strict=False))
    dashes = dict(zip(dict.fromkeys(column(setups, "precision")), cycle(_DASHES), strict=False))
    traces = _frontiers(curves)
    for setup in setups:
        own = [row for row in curves if row["id"] == setup["change"] and row[_X]]
        name, colour = plain(setup["setup"]), colours[setup["device"]]
        curve = line(name, column(own, _X), column(own, _Y), colour, dashes[setup["precision"]])
        labels = (
            f"{setup['setup']}\n{plural(row['concurrency'], 'user')}"
            + ", on the frontier" * row["frontier"]
            + f"\n{_speeds(row)}"
            for row in own
        )
        traces.append(hovering(curve, labels) | {"showlegend": False})
        if setup[_X]:
            dot = points(name, [setup[_X]], [setup[_Y]], colour)
            label = f"{setup['setup']}\nYour load\n{_speeds(setup)}"
            traces.append(hovering(dot, [label]) | {"showlegend": False})
    keys = [(name, colour, "solid") for name, colour in colours.items()]
    keys += [(name, GREY, dash) for name, dash in dashes.items() if len(dashes) > 1]
    traces += [line(plain(name), [None], [None], colour, dash) for name, colour, dash in keys]
    x, y = axis("Output tokens/s a user"), axis("Output tokens/s a GPU")
    chart = figure(traces, x, y, height=480)
    chart["layout"]["legend"] |= {"itemclick": False, "itemdoubleclick": False, "maxheight": 0.45}
    return chart


def _frontiers(curves: Rows) -> list[Trace]:
    """One for each model, as a broad band behind the curves."""
    best = sorted((row for row in curves if row["frontier"]), key=lambda row: row[_X])
    traces: list[Trace] = []
    for model in dict.fromkeys(column(best, "model")):
        own = [row for row in best if row["model"] == model]
        band = line("Frontier", column(own, _X), column(own, _Y), _FRONTIER_COLOUR)
        band["line"]["width"] = 10
        traces.append(band | {"hoverinfo": "skip", "showlegend": not traces})
    return traces


def _speeds(row: Mapping[str, Any]) -> str:
    return f"{show.number(row[_Y])} tokens/s a GPU, {show.number(row[_X])} a user"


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
        labels = (f"{row['setup']}: {show.number(row[key])}" for row in group)
        traces.append(hovering(marks, labels) | {"error_x": whiskers})
    y = {
        "tickvals": list(range(len(rows))),
        "ticktext": [
            plain(_label(row["setup"])) + f"<br>({row['carries']})" * (row["carries"] != "yes")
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


def _label(setup: str) -> str:
    """The end of a name has the precision, which tells it from its neighbour's."""
    name, half = setup.removesuffix(" (baseline)"), _LONGEST_LABEL // 2
    return name if len(name) <= _LONGEST_LABEL else f"{name[:half]}…{name[1 - half :]}"

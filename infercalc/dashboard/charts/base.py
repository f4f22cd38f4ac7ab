"""What all figures share: colours, axes, and how they reach the page."""

import math
from collections.abc import Iterable, Mapping
from html import escape
from typing import Any

import plotly.graph_objects as go
import streamlit as st

from infercalc.formatting import number

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
BLUE, ORANGE, GREEN, RED, SKY, PINK = (
    "#1F83C3",
    "#E69F00",
    "#009E73",
    "#D55E00",
    "#56B4E9",
    "#CC79A7",
)
GREY = "#8A8F98"
PALE_BLUE = "rgba(31, 131, 195, 0.22)"
SERIES = (BLUE, ORANGE, GREEN, RED, SKY, PINK, GREY)
SYMBOLS = ("circle", "diamond", "square", "triangle-up", "cross", "x", "triangle-down")

Trace = dict[str, Any]
Figure = dict[str, Any]


def plain(words: object) -> str:
    """Plotly reads tags and dollar signs in labels."""
    return escape(str(words), quote=False).replace("$", "&#36;")


def column(rows: Iterable[Mapping[str, Any]], key: str) -> list[Any]:
    return [row.get(key) for row in rows]


def axis(title: str, log: bool = False, **options: Any) -> dict[str, Any]:
    scale = {"type": "log"} if log else {"rangemode": "tozero"}
    return {"title": {"text": title}, "tickformat": ",~r", "showgrid": True, **scale, **options}


def line(name: str, x: Iterable[Any], y: Iterable[Any], colour: str, dash: str = "solid") -> Trace:
    style = {"color": colour, "dash": dash, "width": 2}
    return {"name": name, "x": list(x), "y": list(y), "mode": "lines", "line": style}


def points(name: str, x: Iterable[Any], y: Iterable[Any], colour: str, **marker: Any) -> Trace:
    style = {"color": colour, "size": 11, **marker}
    return {"name": name, "x": list(x), "y": list(y), "mode": "markers", "marker": style}


def band(x_low: Iterable[Any], y_low: Iterable[Any], x: Iterable[Any], y: Iterable[Any]) -> Trace:
    """The 80% range, as the area between two curves."""
    return {
        "name": "80% range",
        "x": [*x_low, *reversed(list(x))],
        "y": [*y_low, *reversed(list(y))],
        "mode": "none",
        "fill": "toself",
        "fillcolor": PALE_BLUE,
        "hoverinfo": "skip",
    }


def hovering(trace: Trace, labels: Iterable[str]) -> Trace:
    """The trace with a label for each point. A new line in one breaks it."""
    texts = [plain(label).replace("\n", "<br>") for label in labels]
    return trace | {"hovertext": texts, "hoverinfo": "text"}


def figure(traces: Iterable[Trace], x: dict[str, Any], y: dict[str, Any], **layout: Any) -> Figure:
    usual = {
        "height": 330,
        "margin": {"l": 10, "r": 10, "t": 10, "b": 10},
        "legend": {
            "orientation": "h",
            "x": 0,
            "y": 1.02,
            "yanchor": "bottom",
            "traceorder": "normal",
        },
        "showlegend": True,
        "separators": ".,",
    }
    data = [{"type": "scatter", **trace} for trace in traces]
    x, y = _with_ticks(x, column(data, "x")), _with_ticks(y, column(data, "y"))
    return {"data": data, "layout": {**usual, "xaxis": x, "yaxis": y, **layout}}


def _with_ticks(options: dict[str, Any], series: list[Any]) -> dict[str, Any]:
    """Round values on a log axis, where Plotly's own crowd together and read as 2, 5, 2, 5."""
    if options.get("type") != "log" or not (found := [v for each in series for v in each if v]):
        return options
    least, most = math.log10(min(found)), math.log10(max(found))
    spreads = {
        0.4: (1, 1.5, 2, 3, 4, 5, 6, 8),
        1: (1, 2, 3, 5),
        2: (1, 2, 5),
        3.5: (1, 3),
        math.inf: (1,),
    }
    steps = next(steps for decades, steps in spreads.items() if most - least <= decades)
    powers = range(math.floor(least) - 1, math.ceil(most) + 1)
    ticks = [step * 10.0**power for power in powers for step in steps]
    return options | {"tickvals": ticks, "ticktext": list(map(number, ticks)), "tickangle": 0}


def draw(chart: Figure, key: str) -> None:
    st.plotly_chart(go.Figure(chart), key=f"chart-{key}", config={"displayModeBar": False})

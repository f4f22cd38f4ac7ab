"""Predicted against measured."""

from collections.abc import Mapping
from itertools import cycle
from typing import Any

from infercalc import formatting as show
from infercalc.dashboard import labels
from infercalc.dashboard.charts.base import (
    BLUE,
    GREY,
    ORANGE,
    SERIES,
    SYMBOLS,
    Figure,
    axis,
    column,
    figure,
    hovering,
    line,
    plain,
    points,
)
from infercalc.dashboard.tables import Rows
from infercalc_calc.engines import engines

TITLES = {"mbu": "MBU, %", "tpot_ms": "TPOT, ms", "ttft_ms": "TTFT, ms", "output_tok_s": "tokens/s"}
MOST_PAIRS = 12
_BARS = 0.4  # of a run's height; its name has the rest, since a narrow page has no room beside it


def comparable(rows: Rows, metric: str) -> list[dict[str, Any]]:
    """The rows that have both figures, as `measured` and `predicted` in the axis's unit."""
    scale = 100 if metric == "mbu" else 1
    return [
        {**row, "measured": scale * row[metric], "predicted": scale * row[f"predicted_{metric}"]}
        for row in rows
        if row.get(metric) and row.get(f"predicted_{metric}")
    ]


def load_name(row: Mapping[str, Any]) -> str:
    if row["load"] == "open":
        return f"{show.number(row['rate'])} requests/s"
    names = {"static": f"batch {row['concurrency']}", "closed": f"{row['concurrency']} at once"}
    return names.get(row["load"], str(row["load"]))


def _setup(row: Mapping[str, Any]) -> str:
    device = labels.known_devices().get(row["hardware"], row["hardware"])
    return f"{labels.model_name(row['model'])} on {device}"


def _settings(row: Mapping[str, Any]) -> str:
    degrees = (f"{name.upper()} {row[name]}" for name in ("pp", "dp") if row[name] > 1)
    parts = (_engine(row["engine"]), row["weight_dtype"], f"TP {row['tp']}", *degrees)
    return ", ".join(part for part in parts if part)


def _load(row: Mapping[str, Any]) -> str:
    lengths = f"{show.count(row['input_tokens'])} in, {show.count(row['output_tokens'])} out"
    return f"{load_name(row)}, {lengths}"


def _engine(name: str) -> str:
    return engines()[name].title if name in engines() else name


def _label(row: Mapping[str, Any]) -> str:
    return (
        f"{_setup(row)}\n{_settings(row)}\n{_load(row)}\nRun {row['id']}\n"
        f"Measured {show.number(row['measured'])}, predicted {show.number(row['predicted'])}"
    )


def run_names(rows: Rows) -> list[str]:
    """Two lines for each. Runs that differ only in what those leave out also get their ids."""
    names = [f"{_setup(row)}\n{_settings(row)}; {_load(row)}" for row in rows]
    return [
        name.replace("\n", f" ({row['id']})\n", 1) if names.count(name) > 1 else name
        for name, row in zip(names, rows, strict=True)
    ]


def agreement(rows: Rows, metric: str) -> Figure:
    """A point for each of the `comparable` rows. On the diagonal the prediction was exact."""
    values = [*column(rows, "measured"), *column(rows, "predicted")]
    ends = [min(values), max(values)]
    traces = [line("Exact", ends, ends, GREY, "dash") | {"hoverinfo": "skip"}]
    names = dict.fromkeys([*engines(), *column(rows, "engine")])  # so each keeps its colour
    size = 6 if len(rows) > 100 else 10
    for engine, colour, symbol in zip(names, cycle(SERIES), cycle(SYMBOLS), strict=False):
        own = [row for row in rows if row["engine"] == engine]
        x, y = column(own, "measured"), column(own, "predicted")
        marks = points(plain(_engine(engine)), x, y, colour, symbol=symbol, size=size, opacity=0.75)
        traces.append(hovering(marks, map(_label, own)))
    x_axis, y_axis = (
        axis(f"{side} {TITLES[metric]}", log=metric != "mbu") for side in ("Measured", "Predicted")
    )
    return figure(traces, x_axis, y_axis, height=440)


def pairs(rows: Rows, metric: str) -> Figure:
    """For a few `comparable` rows: the measured bar beside the predicted one."""
    places = list(range(len(rows)))
    traces = [
        hovering(
            {"type": "bar", "orientation": "h", "name": side.capitalize(), "y": places},
            map(_label, rows),
        )
        | {"x": column(rows, side), "marker": {"color": colour}}
        for side, colour in (("measured", ORANGE), ("predicted", BLUE))
    ]
    above_bars = {"xref": "paper", "x": 0, "xanchor": "left", "yanchor": "bottom", "align": "left"}
    names = [
        {"text": plain(name).replace("\n", "<br>"), "y": place - _BARS / 2, "showarrow": False}
        | above_bars
        for place, name in enumerate(run_names(rows))
    ]
    y = {"visible": False, "range": [len(rows) - 1 + _BARS, _BARS / 2 - 1]}
    title = TITLES[metric]
    x = axis(title[0].upper() + title[1:])
    return figure(traces, x, y, height=110 + 76 * len(rows), bargap=1 - _BARS, annotations=names)

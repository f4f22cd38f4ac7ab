"""Predicted against measured."""

from collections.abc import Mapping
from itertools import cycle
from typing import Any

from infercalc import formatting as show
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


def _label(row: Mapping[str, Any]) -> str:
    return (
        f"{row['model']}\n{row['hardware']}, tp {row['tp']}, {row['engine']}\n"
        f"{load_name(row)}, {show.count(row['input_tokens'])} in, "
        f"{show.count(row['output_tokens'])} out\n"
        f"Measured {show.number(row['measured'])}, predicted {show.number(row['predicted'])}"
    )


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
        marks = points(plain(engine), x, y, colour, symbol=symbol, size=size, opacity=0.75)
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
    names = [f"{load_name(row)}, {show.count(row['input_tokens'])} in" for row in rows]
    y = {"tickvals": places, "ticktext": list(map(plain, names)), "autorange": "reversed"}
    title = TITLES[metric]
    return figure(traces, axis(title[0].upper() + title[1:]), y, height=130 + 44 * len(rows))

"""The figures of one replica."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from infercalc import formatting as show
from infercalc.dashboard.charts.base import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    PALE_BLUE,
    Figure,
    Trace,
    axis,
    band,
    column,
    figure,
    hovering,
    line,
    points,
)
from infercalc.dashboard.tables import Rows
from infercalc.words.estimate import plural
from infercalc_calc.step.roofline import roofline_seconds

Result = Mapping[str, Any]


def _figure(traces: list[Trace], x: dict[str, Any], y: dict[str, Any]) -> Figure:
    """Fixed margins, since Plotly draws a figure several times over to find its own."""
    fixed = {"automargin": False}
    margin = {"l": 80, "r": 15, "t": 45, "b": 55, "autoexpand": False}
    return figure(traces, x | fixed, y | fixed, margin=margin)


def _label(row: Result) -> str:
    return (
        f"{plural(row['concurrency'] or row['running'], 'user')}\n"
        f"{show.number(row['output_tok_s'])} tokens/s\n"
        f"TTFT {show.ms(row['ttft_ms'])}, TPOT {show.ms(row['tpot_ms'])}\n"
        f"{show.usd(row['usd_per_m_output_tokens'])} a million"
    )


def _here(result: Result, x: float, y: float) -> Trace:
    return hovering(points("This scenario", [x], [y], ORANGE, size=13), [_label(result)])


def throughput(curve: Rows, result: Result) -> Figure:
    users = column(curve, "concurrency")
    traces = [
        band(users, column(curve, "output_tok_s_low"), users, column(curve, "output_tok_s_high")),
        hovering(line("Predicted", users, column(curve, "output_tok_s"), BLUE), map(_label, curve)),
        line("Ceiling", users, column(curve, "ceiling_tok_s"), GREY, "dash"),
        _here(result, result["concurrency"] or max(result["running"], 1), result["output_tok_s"]),
    ]
    return _figure(traces, axis("Users at once", log=True), axis("Output tokens/s, all users"))


def latency(curve: Rows, result: Result) -> Figure:
    total = column(curve, "output_tok_s")
    traces = [
        band(total, column(curve, "tpot_ms_low"), total, column(curve, "tpot_ms_high")),
        hovering(line("Predicted", total, column(curve, "tpot_ms"), BLUE), map(_label, curve)),
        _here(result, result["output_tok_s"], result["tpot_ms"]),
    ]
    return _figure(traces, axis("Output tokens/s, all users"), axis("TPOT, ms"))


def fit_map(rows: Rows, result: Result) -> Figure:
    """`rows` have the most users at each `context`; all under that line fits."""
    held = [row for row in rows if row["max_concurrency"]]
    labels = (f"{plural(r['max_concurrency'], 'user')} at {r['context']:,} tokens" for r in held)
    edge = line("Fits", column(held, "context"), column(held, "max_concurrency"), BLUE)
    context = result["input_tokens"] + result["image_tokens"] + result["output_tokens"]
    users = result["concurrency"] or max(result["running"], 1)
    here = points("This scenario", [context], [users], ORANGE, size=13)
    traces = [
        hovering(edge, labels) | {"fill": "tozeroy", "fillcolor": PALE_BLUE},
        hovering(here, [f"{plural(users, 'user')} at {show.count(context)} tokens"]),
    ]
    most = max([users, *column(held, "max_concurrency")])
    y = axis("Users at once", log=True, range=np.log10([0.8, 2 * most]))
    return _figure(traces, axis("Tokens a request, input + output", log=True), y)


def roofline(result: Result) -> Figure:
    """Each phase stands at its FLOPs a byte, as high as it is predicted to compute."""
    step_ms = sum(value for name, value in result.items() if name.startswith("step_"))
    phases = {
        "decode": (step_ms, ORANGE, "circle"),
        "prefill": (result["prefill_ms"], GREEN, "diamond"),
    }
    ridge = result["ridge_flops_per_byte"]
    intensities = [ridge, *(result[f"{phase}_flops_per_byte"] for phase in phases)]
    corners = np.array([min(intensities) / 3, ridge, max(intensities) * 3])
    peaks = result["peak_bandwidth_gb_s"] * 1e9, result["peak_tflops"] * 1e12
    roof = corners / roofline_seconds(1, corners, *peaks) / 1e12
    about = (
        f"{show.number(result['peak_bandwidth_gb_s'])} GB/s",
        f"Ridge: {show.number(ridge)} FLOPs a byte",
        f"{show.number(result['peak_tflops'])} TFLOP/s",
    )
    traces = [hovering(line("Ceiling", corners, roof, GREY, "dash"), about)]
    for phase, (ms, colour, symbol) in phases.items():
        x, tflops = result[f"{phase}_flops_per_byte"], result[f"{phase}_flops"] / ms / 1e9
        label = (
            f"{show.number(x)} FLOPs a byte, under the {result[f'{phase}_limit']} ceiling\n"
            f"{show.number(tflops)} TFLOP/s predicted"
        )
        point = points(phase.capitalize(), [x], [tflops], colour, symbol=symbol, size=13)
        traces.append(hovering(point, [label]))
    return _figure(traces, axis("FLOPs a byte", log=True), axis("TFLOP/s", log=True))

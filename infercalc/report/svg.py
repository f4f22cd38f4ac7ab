"""Charts as positions on a canvas, which the page's template draws as SVG with no script."""

import math
from typing import NamedTuple

from infercalc import formatting as show
from infercalc.report.parts import Bars, Lines

WIDTH, HEIGHT = 680, 190
_LEFT, _RIGHT, _TOP, _BOTTOM = 56, 14, 10, 36
_BAR_LEFT, _BAR_RIGHT, _BAR_HEIGHT = 230, 84, 24
_LONGEST_LABEL = 36
_LONGEST_RANGE = 1.6  # times the longest bar; a range is cut there


class Tick(NamedTuple):
    at: float
    label: str


class LineChart(NamedTuple):
    box: tuple[float, float, float, float]  # left, top, right, bottom
    x_ticks: list[Tick]
    y_ticks: list[Tick]
    points: dict[str, str]  # of each series


class DrawnBar(NamedTuple):
    y: float
    label: str
    amount: str
    end: float
    span: tuple[float, float] | None
    is_cut: bool
    is_chosen: bool


class BarChart(NamedTuple):
    left: float
    height: float
    bars: list[DrawnBar]


def _round_step(least: float) -> float:
    """1, 2 or 5 times a power of ten."""
    power = 10.0 ** math.floor(math.log10(least))
    return next(each * power for each in (1, 2, 5, 10) if each * power >= least)


def line_chart(chart: Lines) -> LineChart:
    first, last = chart.xs[0], chart.xs[-1] + chart.steps
    values = [value for series in chart.series.values() for value in series]
    y_step = _round_step((max(values) or 1) / 4)
    if all(value == round(value) for value in values):
        y_step = max(y_step, 1)
    y_steps = math.floor(max(values) / y_step) + 1
    x_step = (
        (last - first) / (7 if last > 24 else 8)
        if chart.steps
        else _round_step((last - first) / 12)
    )
    x_step = max(x_step, 1) if first else x_step  # months are whole

    def x_at(x: float) -> float:
        return round(_LEFT + (WIDTH - _LEFT - _RIGHT) * (x - first) / (last - first), 1)

    def y_at(y: float) -> float:
        return round(HEIGHT - _BOTTOM - (HEIGHT - _TOP - _BOTTOM) * y / (y_steps * y_step), 1)

    widths, sign = (0, 1) if chart.steps else (0,), "$" * (chart.unit == "usd")
    xs = (k * x_step for k in range(math.ceil(first / x_step), math.floor(last / x_step) + 1))
    return LineChart(
        (_LEFT, _TOP, WIDTH - _RIGHT, HEIGHT - _BOTTOM),
        [Tick(x_at(x), show.number(x)) for x in xs],
        [Tick(y_at(k * y_step), sign + show.compact(k * y_step)) for k in range(y_steps + 1)],
        {
            name: " ".join(
                f"{x_at(x + width)},{y_at(y)}"
                for x, y in zip(chart.xs, series, strict=True)
                for width in widths
            )
            for name, series in chart.series.items()
        },
    )


def bar_chart(chart: Bars) -> BarChart:
    longest = max(bar.usd for bar in chart.bars)
    most = min(max(bar.high or bar.usd for bar in chart.bars), _LONGEST_RANGE * longest)

    def x_at(usd: float) -> float:
        return round(_BAR_LEFT + (WIDTH - _BAR_LEFT - _BAR_RIGHT) * min(usd / most, 1), 1)

    bars = [
        DrawnBar(
            y=(place + 0.5) * _BAR_HEIGHT,
            label=bar.label[: _LONGEST_LABEL - 1] + "…"
            if len(bar.label) > _LONGEST_LABEL
            else bar.label,
            amount=show.usd(bar.usd),
            end=x_at(bar.usd),
            span=(x_at(bar.low), x_at(bar.high)) if bar.low and bar.high else None,
            is_cut=(bar.high or 0) > most,
            is_chosen=bar.is_chosen,
        )
        for place, bar in enumerate(chart.bars)
    ]
    return BarChart(_BAR_LEFT, len(bars) * _BAR_HEIGHT, bars)

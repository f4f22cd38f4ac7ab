"""What a report is made of. The page and the workbook each show these in their own way."""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from infercalc import formatting as show

Unit = Literal["usd", "rate", "number", "percent"]  # a rate is in USD, with more decimals
FORMATS: dict[Unit, Callable[[float], str]] = {
    "usd": show.usd,
    "rate": show.usd,
    "number": show.number,
    "percent": show.percent,
}


class Figure(NamedTuple):
    value: float
    unit: Unit = "number"

    def __str__(self) -> str:
        return FORMATS[self.unit](self.value)


Cell = str | Figure


def usd(value: float | None, missing: str = show.NO_PRICE) -> Cell:
    return missing if value is None else Figure(value, "usd")


class Table(NamedTuple):
    """With no headings, each row is a label and its text."""

    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    note: str = ""


class Lines(NamedTuple):
    """A chart. With `steps`, each value holds until the next x."""

    title: str
    x_title: str
    xs: Sequence[float]
    series: dict[str, Sequence[float]]
    unit: Unit = "number"
    steps: bool = False


class Bar(NamedTuple):
    label: str
    usd: float
    low: float | None = None
    high: float | None = None
    is_chosen: bool = False


class Bars(NamedTuple):
    title: str
    bars: Sequence[Bar]

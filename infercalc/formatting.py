"""Numbers for people to read, the same in the terminal and on the page.

Each function takes None, NaN and infinity too, and shows them as missing.
"""

import math
import numbers
from typing import Any

MISSING = "-"
NO_PRICE = "no price"


def number(value: float | None, digits: int = 3) -> str:
    """At least `digits` significant digits, and every digit before the point: 0.0123, 12,345."""
    if value is None or not math.isfinite(value):
        return MISSING
    if value == 0:
        return "0"
    if not 1e-6 <= abs(value) < 1e18:
        return f"{value:.{digits}g}"
    decimals = max(0, digits - 1 - math.floor(math.log10(abs(value))))
    text = f"{value:,.{decimals}f}"
    return text.rstrip("0").rstrip(".") if decimals else text


def _with_unit(value: float | None, scale: float, unit: str) -> str:
    text = MISSING if value is None else number(value / scale)
    return text if text == MISSING else f"{text}{unit}"


def _scaled(value: float | None, units: dict[str, float]) -> str:
    """In the largest of the ascending `units` that leaves at least 1."""
    reached = [unit for unit, scale in units.items() if abs(value or 0) >= scale]
    unit = reached[-1] if reached else next(iter(units))
    return _with_unit(value, units[unit], unit)


def count(value: float | None) -> str:
    """A whole number with its thousands grouped: 131,072."""
    return MISSING if value is None or not math.isfinite(value) else f"{round(value):,}"


def compact(value: float | None) -> str:
    """A large count, such as of parameters: 8.03B."""
    return _scaled(value, {"": 1, "K": 1e3, "M": 1e6, "B": 1e9, "T": 1e12})


def gib(size_bytes: float | None) -> str:
    """Bytes in GiB, as drivers count memory."""
    return _with_unit(size_bytes, 2**30, " GiB")


def size(size_bytes: float | None) -> str:
    """Bytes in the binary unit that suits them: 128 KiB, 79.6 GiB."""
    return _scaled(size_bytes, {" B": 1, " KiB": 2**10, " MiB": 2**20, " GiB": 2**30})


def ms(milliseconds: float | None) -> str:
    """A time given in milliseconds: 12.3 ms, 4.5 s."""
    return _scaled(milliseconds, {" ms": 1, " s": 1e3})


def percent(fraction: float | None) -> str:
    """A fraction of 1: 61.2%."""
    return _with_unit(fraction, 0.01, "%")


def usd(dollars: float | None) -> str:
    """$0.0312, $2.50 or $12,345. An unknown price is "no price", never $0."""
    if dollars is None or not math.isfinite(dollars):
        return NO_PRICE
    amount = abs(dollars)
    text = f"{amount:,.0f}" if amount >= 1000 else f"{amount:.2f}"
    if 0 < amount < 1:
        text = max(text, number(amount), key=len)
    return f"-${text}" if dollars < 0 else f"${text}"


def cell(value: Any) -> str:
    """Any value of a result, as a table shows it."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if value is None:
        return MISSING
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return f"{value:,}"
    if isinstance(value, numbers.Real):
        return number(float(value))
    return "; ".join(map(cell, value)) if isinstance(value, list | tuple) else str(value)

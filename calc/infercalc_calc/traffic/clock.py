"""A log's times, in whatever spelling, as seconds."""

import re
from array import array

import numpy as np
from numpy.typing import NDArray

from infercalc_intake.dates import day_comes_first, parse_time
from infercalc_intake.errors import InputError
from infercalc_intake.numbers import is_number, parse_number, problem

DAY_S = 86_400
MAX_SPAN_DAYS = 1_000

_SPREADSHEET_DAYS = (43_000, 51_000)
_MINUTES_ALONE = re.compile(r"\d\d:\d\d[.,]\d")


def _as_number(cell: object) -> float | None:
    """None for text that is not a number. The usual cases come first, for speed."""
    if type(cell) is str:
        if len(cell) < 30 and cell.replace(".", "", 1).isdecimal():
            return float(cell)
        if ":" in cell or not is_number(cell):
            return None
    elif type(cell) is int and 0 <= cell < 10**30:
        return float(cell)
    return parse_number(cell, "time")


class Clock:
    """Collects one column of times. Dates are kept month first until the column shows its order."""

    def __init__(self) -> None:
        self._values = array("d")
        self._shifts = array("h")  # the days by which each row moves if the day comes first
        self._dates: dict[str, int] = {}  # the shift of each date as written
        self._numbers = 0

    @property
    def is_numeric(self) -> bool:
        return self._numbers > 0

    def add(self, cell: object) -> None:
        """Take a number, a date with a time of day, or either of those two alone."""
        if (value := _as_number(cell)) is not None:
            shift = 0
            self._numbers += 1
        else:
            value, shift = self._seconds_and_shift(str(cell))
        if 0 < self._numbers <= len(self._values):
            raise problem("time", cell, "is not like the times above it: numbers and dates mix.")
        self._values.append(value)
        self._shifts.append(shift)

    def _seconds_and_shift(self, cell: str) -> tuple[float, int]:
        if (time := parse_time(cell)) is None:
            if _MINUTES_ALONE.fullmatch(cell):
                cause = "A spreadsheet saved it so; format the column as yyyy-mm-dd hh:mm:ss.000."
                raise problem("time", cell, f"has lost its date and hour. {cause}")
            fix = "Write it as 2026-11-28 18:17:03.250, or in seconds."
            raise problem("time", cell, f"is not a time. {fix}")
        seconds = time.month_first.timestamp()
        if time.date is None and self._values:  # take the day nearest the row above
            return seconds + DAY_S * round((self._values[-1] - seconds) / DAY_S), self._shifts[-1]
        if not time.date:
            return seconds, 0
        if time.date not in self._dates:
            if len(self._dates) >= MAX_SPAN_DAYS:
                raise InputError(f"time: over the limit of {MAX_SPAN_DAYS:,} different dates.")
            self._dates[time.date] = (time.day_first - time.month_first).days
        return seconds, self._dates[time.date]

    def could_be_spreadsheet_days(self) -> bool:
        """Whether the numbers look like 45246.762, a spreadsheet's form of a recent date."""
        values, (low, high) = np.frombuffer(self._values), _SPREADSHEET_DAYS
        in_range = low < values.min() and values.max() < min(high, values.min() + 100)
        return bool(in_range and np.any(values % 1))

    def seconds(self, unit_s: float) -> NDArray[np.float64]:
        """Every time so far, in the file's order. `unit_s` applies to bare numbers."""
        values = np.frombuffer(self._values)
        if self.is_numeric:
            return np.asarray(values.clip(-1e30, 1e30) * unit_s)
        shifts, day_first = np.frombuffer(self._shifts, np.int16), day_comes_first(self._dates)
        if day_first is None and np.ptp(shifts) > 0:  # the order changes the time between rows
            fix = "could begin with the day or the month. Write dates as YYYY-MM-DD."
            raise problem("trace", max(self._dates, key=lambda date: abs(self._dates[date])), fix)
        return values + (shifts * float(DAY_S) if day_first else 0.0)

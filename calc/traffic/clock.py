"""A log's times, in whatever spelling, as seconds."""

import re
from array import array
from datetime import UTC, datetime

import numpy as np
from numpy.typing import NDArray

from intake.dates import day_comes_first, parse_time, year_first
from intake.errors import InputError
from intake.numbers import is_number, parse_number, problem

DAY_S = 86_400
MAX_SPAN_DAYS = 1_000

_EPOCH_UNITS = (1.0, 1e-3, 1e-6, 1e-9)
_SPREADSHEET_DAYS = (43_000, 51_000)
_TIME_OF_DAY = re.compile(
    r"(.*?)(?<!\d)([012]?\d):([0-5]\d)(?::([0-6]\d(?:[.,]\d+)?))?(?![\d.:])\s*(?:([AP])\.?M\.?)?(.*)",
    re.IGNORECASE,
)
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
    """Collects one column of times. A date is parsed once, however many rows share it."""

    def __init__(self) -> None:
        self._values = array("d")
        self._days = array("H")
        self._numbers = 0
        self._day_index: dict[tuple[str, str], int] = {}
        self._midnights = [(0.0, 0.0)]
        """Each date's start in Unix seconds, read month first and read day first."""

    @property
    def is_numeric(self) -> bool:
        return self._numbers > 0

    def add(self, cell: object) -> None:
        """Take a number, a date with a time of day, or either of those two alone."""
        day = 0
        if (number := _as_number(cell)) is not None:
            value = number
            self._numbers += 1
        else:
            cell = str(cell)
            try:
                moment = datetime.fromisoformat(cell)
                value = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
            except ValueError:
                day, value = self._split(cell)
        if 0 < self._numbers <= len(self._values):
            raise problem("time", cell, "is not like the times above it: numbers and dates mix.")
        self._values.append(value)
        self._days.append(day)

    def _split(self, cell: str) -> tuple[int, float]:
        if _MINUTES_ALONE.fullmatch(cell):
            cause = "A spreadsheet saved it so; format the column as yyyy-mm-dd hh:mm:ss.000."
            raise problem("time", cell, f"has lost its date and hour. {cause}")
        if not (match := _TIME_OF_DAY.fullmatch(cell[:100])):
            return self._day(cell, cell, ""), 0.0
        before, hours, minutes, seconds, half, after = match.groups("")
        hour = int(hours) % 12 + 12 * (half in "Pp") if half else int(hours)
        since_midnight = hour * 3600 + int(minutes) * 60 + float(seconds.replace(",", ".") or 0)
        if before or after:
            return self._day(cell, before, after), since_midnight
        if self._values and not self._days[-1]:  # no date: take the day nearest the row above
            since_midnight += DAY_S * round((self._values[-1] - since_midnight) / DAY_S)
        return 0, since_midnight

    def _day(self, cell: str, before: str, after: str) -> int:
        if (index := self._day_index.get((before, after))) is not None:
            return index
        if len(self._midnights) > MAX_SPAN_DAYS:
            raise InputError(f"time: over the limit of {MAX_SPAN_DAYS:,} different dates.")
        gap = "" if before.endswith((":", "T")) else " "
        texts = (f"{year_first(before, order)}{gap}00:00:00 {after}" for order in (False, True))
        try:
            month_first, day_first = (parse_time(text, "time").timestamp() for text in texts)
        except InputError:
            fix = "Write it as 2026-11-28 18:17:03.250, or in seconds."
            raise problem("time", cell, f"is not a time. {fix}") from None
        self._day_index[before, after] = len(self._midnights)
        self._midnights.append((month_first, day_first))
        return len(self._midnights) - 1

    def _midnight_s(self) -> NDArray[np.float64]:
        """The order of day and month matters only where it changes the time between rows."""
        month_first, day_first = np.array(self._midnights).T
        dates = [before for before, _ in self._day_index]
        order = day_comes_first(dates)
        shifts = (month_first - day_first)[np.unique(np.frombuffer(self._days, np.uint16))]
        if order is None and np.ptp(shifts) > 0:
            fix = "could begin with the day or the month. Write dates as YYYY-MM-DD."
            raise problem("trace", dates[int(np.argmax(abs(month_first - day_first))) - 1], fix)
        return np.asarray(day_first if order else month_first)

    def epoch_unit_s(self) -> float | None:
        """The unit that makes the numbers Unix times of this century, if any does."""
        typical = abs(self._values[len(self._values) // 2])
        return next((unit for unit in _EPOCH_UNITS if 1e9 <= typical * unit <= 4e9), None)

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
        return values + self._midnight_s()[np.frombuffer(self._days, np.uint16)]

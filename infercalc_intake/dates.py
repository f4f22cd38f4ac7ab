"""The parser of dates and times as people and programs write them. It never guesses a date."""

import re
from collections.abc import Iterable
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from typing import NamedTuple

from infercalc_intake.numbers import problem

_NUMERIC_DATE = re.compile(r"(\d{1,2})([/.-])(\d{1,2})\2(\d{4}|\d{2})(?!\d)", re.ASCII)
_TIME_OF_DAY = re.compile(
    r"(.*?)(?<!\d)([012]?\d):([0-5]\d)(?::([0-6]\d(?:[.,]\d+)?))?(?![\d.:])\s*(?:([AP])\.?M\.?)?(.*)",
    re.IGNORECASE,
)
_YEAR_FIRST = re.compile(r"\d{4}\D", re.ASCII)
_SPREADSHEET_DAY = re.compile(r"[3-6]\d{4}(\.0*)?", re.ASCII)
_UNIX_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_SPREADSHEET_EPOCH = date(1899, 12, 30)
_ZONE_HOURS = {"UTC": 0, "GMT": 0, "Z": 0, "CET": 1, "CEST": 2, "EST": -5, "EDT": -4, "PST": -8}
_ZONE_HOURS |= {"PDT": -7, "MST": -7, "MDT": -6, "JST": 9}


class Time(NamedTuple):
    """A moment read in both ways, which differ only for a date such as 01/02/2026."""

    month_first: datetime
    day_first: datetime
    date: str | None
    """As written. Empty in ISO 8601, and None for a time of day alone, which is put in 1970."""


def day_comes_first(cells: Iterable[str]) -> bool | None:
    """Whether dates such as 28/11/2026 among the cells begin with the day; None if none shows.

    Dates with points (03.04.2026) begin with the day wherever they are written.
    """
    for cell in cells:
        if match := _NUMERIC_DATE.match(cell):
            if int(match[3]) > 12:
                return False
            if int(match[1]) > 12 or match[2] == ".":
                return True
    return None


def year_first(cell: str, day_first: bool | None) -> str:
    """The cell with a leading numeric date in ISO order, if that order is known."""
    if not (match := _NUMERIC_DATE.match(cell)):
        return cell
    first, second, year = int(match[1]), int(match[3]), int(match[4])
    if (own := day_comes_first([cell])) is not None:
        day_first = own
    if day_first is None and first != second:
        return cell
    day, month = (first, second) if day_first else (second, first)
    return f"{year + 2000 if year < 100 else year}-{month:02}-{day:02}{cell[match.end() :]}"


def _zone_offset(name: str | None, offset: int | None) -> int | None:
    return offset if offset is not None or name is None else _ZONE_HOURS[name] * 3600


@lru_cache(maxsize=4096)
def _spelled_out(text: str, day_first: bool) -> datetime:
    """Any spelling. Reading it against two defaults shows whether it has a whole date."""
    from dateutil.parser import parse  # type: ignore[import-untyped, unused-ignore]

    text = year_first(text, day_first)
    text = re.sub(r"^\[?(\d+/[A-Za-z]{3}/\d{4}):([^\]]*)\]?$", r"\1 \2", text)  # web server logs
    one: datetime
    one, other = (
        parse(text, default=default, yearfirst=bool(_YEAR_FIRST.match(text)), tzinfos=_zone_offset)
        for default in (datetime(2000, 1, 1), datetime(2004, 3, 3))
    )
    if one != other:
        raise ValueError("part of the date is missing")
    return one.replace(tzinfo=UTC) if one.utcoffset() is None else one


def _in_parts(text: str) -> Time:
    """The time of day is read apart, so that a date that many rows share is parsed only once."""
    written, elapsed = text, timedelta()
    if match := _TIME_OF_DAY.fullmatch(text):
        written, hours, minutes, seconds, half, after = match.groups("")
        hour = int(hours) % 12 + 12 * (half in "Pp") if half else int(hours)
        second = float(seconds.replace(",", ".") or 0)
        elapsed = timedelta(seconds=hour * 3600 + int(minutes) * 60 + second)
        if not written and not after:
            return Time(_UNIX_EPOCH + elapsed, _UNIX_EPOCH + elapsed, None)
        text = f"{written}00:00:00 {after}"
    return Time(_spelled_out(text, False) + elapsed, _spelled_out(text, True) + elapsed, written)


def parse_time(text: str) -> Time | None:
    """A date, a time of day, or both; None for anything else. With no zone it is taken as UTC."""
    try:
        moment = datetime.fromisoformat(text)
        if moment.tzinfo is None:  # `combine` is three times as quick as `replace`
            moment = datetime.combine(moment, moment.time(), UTC)
        return Time(moment, moment, "")
    except ValueError:
        try:
            return _in_parts(text[:100])
        except (ValueError, ArithmeticError, LookupError):
            return None


def parse_date(text: object, field: str) -> date:
    """`2026-11-28`, `28.11.2026`, `11/28/2026`, `28 Nov 2026`, or a spreadsheet's day number.

    A month alone (`2026-11`) is its first day. A time of day is dropped.
    """
    if isinstance(text, date):
        return text.date() if isinstance(text, datetime) else text
    if not isinstance(text, str):
        raise problem(field, text, "is not a date. Write it as YYYY-MM-DD.")
    text = text.strip()
    if _SPREADSHEET_DAY.fullmatch(text):
        return _SPREADSHEET_EPOCH + timedelta(days=float(text))
    if re.fullmatch(r"\d{4}-(0[1-9]|1[0-2])", text):
        text += "-01"
    if (time := parse_time(text)) is None or time.date is None:
        raise problem(field, text, "is not a date. Write it as YYYY-MM-DD.")
    if time.month_first != time.day_first:
        raise problem(field, text, "could begin with the day or the month. Write it as YYYY-MM-DD.")
    return time.month_first.date()

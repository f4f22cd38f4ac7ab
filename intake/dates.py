"""Dates and times as people and programs write them. An ambiguous one is never guessed."""

import re
from collections.abc import Iterable
from datetime import UTC, date, datetime, timedelta

from intake.numbers import problem

_NUMERIC_DATE = re.compile(r"(\d{1,2})([/.-])(\d{1,2})\2(\d{4}|\d{2})(?!\d)", re.ASCII)
_YEAR_FIRST = re.compile(r"\d{4}\D", re.ASCII)
_SPREADSHEET_DAY = re.compile(r"[3-6]\d{4}(\.0*)?", re.ASCII)
_SPREADSHEET_EPOCH = date(1899, 12, 30)
_ZONE_HOURS = {"UTC": 0, "GMT": 0, "Z": 0, "CET": 1, "CEST": 2, "EST": -5, "EDT": -4, "PST": -8}
_ZONE_HOURS |= {"PDT": -7, "MST": -7, "MDT": -6, "JST": 9}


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


def _spelled_out(text: str) -> datetime:
    """Any other spelling. Reading it against two defaults shows whether it has a whole date."""
    from dateutil.parser import parse  # type: ignore[import-untyped, unused-ignore]

    text = re.sub(r"^\[?(\d+/[A-Za-z]{3}/\d{4}):([^\]]*)\]?$", r"\1 \2", text)  # web server logs
    one: datetime
    one, other = (
        parse(text, default=default, yearfirst=bool(_YEAR_FIRST.match(text)), tzinfos=_zone_offset)
        for default in (datetime(2000, 1, 1), datetime(2004, 3, 3))
    )
    if one != other:
        raise ValueError("part of the date is missing")
    return one


def parse_time(text: str, field: str) -> datetime:
    """A date, with or without a time of day. With no zone it is taken as UTC."""
    ordered = year_first(text.strip(), None)
    if _NUMERIC_DATE.match(ordered):
        raise problem(field, text, "could begin with the day or the month. Write it as YYYY-MM-DD.")
    try:
        try:
            moment = datetime.fromisoformat(ordered)
        except ValueError:
            moment = _spelled_out(ordered[:100])
        moment.utcoffset()
    except (ValueError, ArithmeticError, LookupError):
        raise problem(field, text, "is not a date. Write it as YYYY-MM-DD.") from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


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
    return parse_time(text, field).date()

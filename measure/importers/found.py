"""What an importer finds in a file, and the ways of reading it that importers share."""

import csv
import io
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from calc.workload import PERCENTILES
from intake.dates import parse_date
from intake.errors import InputError
from intake.numbers import decimal_mark, parse_number, with_decimal_point

LONG_QUEUE = 200
"""Requests sent at once that count as a saturated load."""

LIMIT_BINDS = 0.8
"""Mean requests in flight, as a share of the client's limit, that make the load a closed one."""


@dataclass
class Found:
    """One result: a measurement's fields, as far as the file gives them, and what to say of it."""

    fields: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    skipped: str | None = None  # why it cannot become a measurement
    own: bool = False  # it was in this project's own terms, so nothing in it is a guess

    def add(self, **fields: Any) -> None:
        self.fields.update({name: v for name, v in fields.items() if v not in (None, "")})

    def add_timing(self, metric: str, statistics: Mapping[str, float | None], to_ms: float) -> None:
        """`statistics` has the `mean`, `p50`, `p90`… Tools write zero for what they didn't see."""
        names = {"mean": f"{metric}_ms"} | {f"p{p}": f"{metric}_p{p}_ms" for p in PERCENTILES}
        self.add(**{name: v * to_ms for key, name in names.items() if (v := statistics.get(key))})

    def add_lengths(self, side: str, mean: float | None, deviation: float | None) -> None:
        cv = round(deviation / mean, 6) if mean and deviation is not None else None
        self.add(**{f"{side}_tokens": mean, f"{side}_cv": cv})

    def add_counts(self, completed: float | None, failed: float | None) -> None:
        if completed is not None and completed <= 0:
            self.skipped = "no request succeeded"
        elif completed:
            sent = completed + max(failed or 0, 0)
            self.add(requests=sent, error_rate=None if failed is None else failed / sent)

    def add_load(self, rate: float | None, limit: float | None) -> None:
        """The load of a client with this rate and limit on requests in flight. None is unbounded.

        The counts and timings must have been added.
        """
        sent = self.fields.get("requests")
        if rate and not (limit and self._in_flight() >= LIMIT_BINDS * limit):
            self.add(load="open", rate=rate)
        elif limit:
            self.add(load="closed", concurrency=min(limit, sent or limit))
        elif sent and sent < LONG_QUEUE:
            self.add(load="closed", concurrency=sent)
            self.notes.append("all requests were sent at once")
        else:
            self.add(load="saturated")
            self.fields.pop("ttft_ms", None)
            self.notes.append("mean TTFT left out, as it is the wait in a long queue")

    def add_date(self, text: Any) -> None:
        """The month, from `20250511-230243` or any time that can be read in only one way."""
        if day := re.match(r"(20\d\d)-?(0[1-9]|1[0-2])-?[0-3]\d", str(text), re.ASCII):
            self.add(date=f"{day[1]}-{day[2]}")
        elif text:
            try:
                self.add(date=f"{parse_date(str(text), 'date'):%Y-%m}")
            except InputError:
                self.notes.append("its date could not be read")

    def _in_flight(self) -> float:
        """Little's law."""
        get = self.fields.get
        decoding_ms = get("tpot_ms", 0) * (get("output_tokens", 1) - 1)
        latency_ms = get("latency_ms", get("ttft_ms", 0) + decoding_ms)
        return float(get("requests_s", 0) * latency_ms / 1e3)


def dig(value: Any, *path: str | int) -> Any:
    """What lies at this path of keys and indices, or None."""
    for step in path:
        if isinstance(value, dict):
            value = value.get(step)
        elif isinstance(value, list) and isinstance(step, int) and value:
            value = value[step]
        else:
            return None
    return value


def number(value: Any, *path: str | int) -> float | None:
    """The number at this path. Absent, empty and NaN are None; anything else is an error."""
    found = dig(value, *path)
    if found is None or str(found).strip().casefold() in ("", "nan", "n/a"):
        return None
    return parse_number(found, ".".join(map(str, path)))


def grid(text: str, marker: str) -> list[list[str]]:
    """A CSV that is more than one table, from the row that starts with `marker`; else nothing.

    Numbers get a decimal point, whichever mark the file has.
    """
    heading = rf"^[ \t,;|]*?\"?{re.escape(marker)}\"? *([,;\t|])"
    if not (start := re.search(heading, text[:5000], re.MULTILINE | re.IGNORECASE)):
        return []
    body = io.StringIO(text[start.start() :])
    try:
        read = csv.reader(body, delimiter=start[1], skipinitialspace=True)
        rows = [[cell.strip() for cell in row] for row in read if "".join(row).strip()]
    except csv.Error as error:
        raise InputError(f"{error}. Is a quote left open?") from None
    indent = next((index for index, cell in enumerate(rows[0]) if cell), 0)
    mark = decimal_mark(cell for row in rows for cell in row) or "."
    return [[with_decimal_point(cell, mark) for cell in row[indent:]] or [""] for row in rows]

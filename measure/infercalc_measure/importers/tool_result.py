"""What an importer finds in a file, and the ways of reading it that importers share."""

import csv
import io
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from infercalc_calc.traffic.workload import PERCENTILES
from infercalc_intake.dates import parse_date
from infercalc_intake.errors import InputError
from infercalc_intake.numbers import decimal_mark, parse_number, with_decimal_point
from infercalc_measure.loads import in_flight, is_burst, sent_at_once
from infercalc_measure.startup.logged import Startup

LIMIT_BINDS = 0.8
"""Mean requests in flight, as a share of the client's limit, that make the load a closed one."""

SHORT_RAMP = 0.1  # of the run
ONE_LOAD = "Run each load as a test of its own"


@dataclass
class ToolResult:
    """One result: a measurement's fields, as far as the file gives them, and what to say of it."""

    fields: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    skipped: str | None = None  # why it cannot become a measurement
    own: bool = False  # it was in this project's own terms, so nothing in it is a guess
    startup: Startup | None = None  # a start-up log has memory, and no speeds
    request_tokens: float | None = None  # a prompt and its answer, where only their sum is given
    replicas: int = 1  # servers that shared the load
    needs: dict[str, str] = field(default_factory=dict)  # fields that can't be assumed, and why

    # What the model and the device that are named for it must agree with.
    params: float | None = None
    gpu_layers: float | None = None
    cpu_only: str | None = None  # how that is known

    def add(self, **fields: Any) -> None:
        self.fields.update({name: v for name, v in fields.items() if v not in (None, "")})

    def add_timing(self, metric: str, statistics: Mapping[str, float | None], to_ms: float) -> None:
        """`statistics` has the `mean`, `p50`, `p90`… Tools write zero for what they didn't see."""
        names = {"mean": f"{metric}_ms"} | {f"p{p}": f"{metric}_p{p}_ms" for p in PERCENTILES}
        self.add(**{name: v * to_ms for key, name in names.items() if (v := statistics.get(key))})

    def add_lengths(self, side: str, mean: float | None, deviation: float | None) -> None:
        cv = round(deviation / mean, 6) if mean and deviation is not None else None
        self.add(**{f"{side}_tokens": mean, f"{side}_cv": cv})

    def add_counts(
        self, completed: float | None, failed: float | None, cut_off: float | None = None
    ) -> None:
        """Requests `cut_off` by the end of the test were sent too, and did not fail."""
        if completed is not None and completed <= 0:
            self.skipped = "no request succeeded"
        elif completed:
            ended = completed + max(failed or 0, 0)
            self.add(requests=ended + max(cut_off or 0, 0))
            self.add(error_rate=None if failed is None else failed / ended)

    def add_load(self, rate: float | None, limit: float | None, gamma_shape: float = 1) -> None:
        """The load of a client with this rate and limit on requests in flight. None is unbounded.

        The gaps between arrivals have `gamma_shape`: 1 is Poisson, and infinity evenly spaced.
        The counts and timings must have been added.
        """
        if rate and not (limit and in_flight(self.fields) >= LIMIT_BINDS * limit):
            self.add(load="open", rate=rate)
            if gamma_shape > 0 and gamma_shape != 1:
                self.add(arrival_cv=gamma_shape**-0.5)
            if is_burst(self.fields):
                self.fields = sent_at_once(self.fields)
                self.notes.append(f"at {rate:g} a second, its requests came as one burst")
        elif limit:
            self.add(load="closed", concurrency=min(limit, self.fields.get("requests") or limit))
        else:
            self.fields = sent_at_once(self.fields)

    def add_replay(self, limit: float | None) -> None:
        """The load of requests that were sent at a trace's own times."""
        if rate := self.fields.get("requests_s"):
            self.add_load(rate, limit)
            self.notes.append("arrivals replayed from a trace")

    def add_ramp(self, seconds: float | None) -> None:
        """A load that grew for this long has no one figure, unless that was a moment of the run."""
        if seconds and seconds > SHORT_RAMP * self.fields.get("duration_s", 0):
            self.skipped = "its load was ramped up, and the results span all of it. " + ONE_LOAD

    def add_date(self, text: Any) -> None:
        """The month, from `20250511-230243` or any time that can be read in only one way."""
        if day := re.match(r"(20\d\d)-?(0[1-9]|1[0-2])-?[0-3]\d", str(text), re.ASCII):
            self.add(date=f"{day[1]}-{day[2]}")
        elif text:
            try:
                self.add(date=f"{parse_date(str(text), 'date'):%Y-%m}")
            except InputError:
                self.notes.append("its date could not be read")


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

"""A log's rows gathered into compact columns, with the failed ones counted and left out."""

import re
from array import array
from collections.abc import Sequence

from calc.traffic.clock import Clock
from calc.traffic.prefixes import PrefixCounter
from intake.errors import InputError
from intake.numbers import parse_count, problem

MAX_REQUESTS = 30_000_000
MAX_TOKENS = 100_000_000
_MAX_MODELS = 20

_ABSENT = {"", "-", "-1", "na", "n/a", "#n/a", "nan", "nat", "null", "none"}
_FAILED = re.compile(r"[45]\d\d\b|error|fail|timeout|timed|cancel|abort|reject", re.IGNORECASE)
_FALSE = {"false", "no", "0"}


def _is_absent(cell: object) -> bool:
    text = str(cell).strip()
    return len(text) < 5 and text.lower() in _ABSENT


def _count(cell: object, field: str) -> int:
    """0 where the log has no figure."""
    if type(cell) is str and len(cell) < 12 and cell.isdecimal():
        return int(cell)
    if type(cell) is int and 0 <= cell < 10**12:
        return cell
    return 0 if _is_absent(cell) else parse_count(cell, field)


class Log:
    """`requests` and `ends` are filled only where a row is a bucket of several requests."""

    def __init__(self) -> None:
        self.format = "json"
        self.time_heading = ""
        self.times, self.ends = Clock(), Clock()
        self.inputs, self.outputs, self.requests = array("q"), array("q"), array("q")
        self.prefixes = PrefixCounter()
        self.models: set[str] = set()
        self.cached_tokens = self.dropped = self.bucket_ends = 0

    def add(self, row: Sequence[object]) -> None:
        """Take one row, in the order of `columns.COLUMNS`, with None for a column it lacks."""
        time, inputs, outputs, cached, requests, end, status, success, model, hash_ids = row
        input_tokens, output_tokens = (
            _count(inputs, "input_tokens"),
            _count(outputs, "output_tokens"),
        )
        count = 1 if requests is None else _count(requests, "requests")
        failed = (status is not None and _FAILED.match(str(status))) or (
            success is not None and str(success).lower() in _FALSE
        )
        if count and (failed or not input_tokens or not output_tokens or _is_absent(time)):
            self.dropped += count
            return
        if count and max(input_tokens, output_tokens) > MAX_TOKENS * count:
            limit = f"is over the limit of {MAX_TOKENS:,} tokens a request."
            raise problem("length", max(input_tokens, output_tokens), limit)
        if len(self.inputs) >= MAX_REQUESTS:
            raise InputError(f"over the limit of {MAX_REQUESTS:,} requests. Use a shorter period.")
        self.times.add(time.strip() if type(time) is str else time)
        self.inputs.append(input_tokens)
        self.outputs.append(output_tokens)
        if requests is not None:
            self._add_bucket(count, end)
        if cached is not None:
            self.cached_tokens += min(_count(cached, "cached_tokens"), input_tokens)
        if hash_ids is not None:
            self.prefixes.add(hash_ids, input_tokens)
        if model and len(self.models) < _MAX_MODELS:
            self.models.add(str(model).strip()[:60].lower())

    def _add_bucket(self, count: int, end: object) -> None:
        self.requests.append(count)
        if not _is_absent(end):
            self.ends.add(end)
            self.bucket_ends += 1

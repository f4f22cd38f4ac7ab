"""A log's rows gathered into compact columns."""

from array import array
from collections.abc import Sequence

from infercalc_calc.traffic.cached import Headings
from infercalc_calc.traffic.clock import Clock
from infercalc_calc.traffic.outcome import Outcome, outcome
from infercalc_calc.traffic.prefixes import PrefixTree
from infercalc_intake.errors import InputError
from infercalc_intake.numbers import parse_count, parse_tokens, problem

MAX_REQUESTS = 30_000_000
MAX_TOKENS = 100_000_000
MOST_UNREAD = 200_000  # rows at the start of a log, of which none is a request
MAX_MODELS = 10_000
UNKNOWN = -1  # a length that the log lacks

_ABSENT = {"", "-", "-1", "na", "n/a", "#n/a", "nan", "nat", "null", "none"}


def _is_absent(cell: object) -> bool:
    text = str(cell).strip()
    return len(text) < 5 and text.lower() in _ABSENT


def _tokens(cell: object, field: str) -> int:
    if type(cell) is str and len(cell) < 12 and cell.isdecimal():
        return int(cell)
    if type(cell) is int and 0 <= cell < 10**12:
        return cell
    return UNKNOWN if cell is None or _is_absent(cell) else parse_tokens(cell, field)


class Log:
    """`requests` and `ends` are filled only where a row is a bucket of several requests.

    A kind of row is a model's name with the headings of its token counts.
    """

    def __init__(self) -> None:
        self.format = "json"
        self.time_heading = ""
        self.times, self.ends = Clock(), Clock()
        self.inputs, self.outputs, self.requests = array("q"), array("q"), array("q")
        self.cache_reads, self.cache_writes = array("q"), array("q")
        self.kinds: dict[tuple[str, Headings], int] = {}
        self.kind = array("H")
        self.prefixes, self.seen_before = PrefixTree(), array("i")  # tokens of each prompt
        self.left_out = self.bucket_ends = self._unread = 0

    def add(self, row: Sequence[object], headings: Headings) -> None:
        """Take one row, in the order of `columns.COLUMNS`, with None for a column it lacks."""
        time, inputs, outputs, reads, writes, requests, end, status, success, model, hash_ids = row
        input_tokens = _tokens(inputs, "input_tokens")
        output_tokens = _tokens(outputs, "output_tokens")
        count = 1 if requests is None else _request_count(requests)
        fate = Outcome.SERVED
        if status is not None or success is not None:
            fate = outcome(str(status), str(success))
        if fate is Outcome.UNSERVED:  # any answer was cut short, and a prompt of 0 never read
            input_tokens, output_tokens = input_tokens or UNKNOWN, UNKNOWN
        generates = fate is Outcome.UNSERVED or (outputs is not None and output_tokens != 0)
        if _is_absent(time) or (count and (fate is Outcome.INVALID or not generates)):
            self.left_out += count
            self._unread += 1
            if self._unread > MOST_UNREAD and not self.inputs:
                raise InputError(
                    f"none of the first {MOST_UNREAD:,} rows is a request. Remove them."
                )
            return
        read = max(_tokens(reads, "cached_tokens"), 0)
        written = max(_tokens(writes, "cache_write_tokens"), 0)
        if count and (most := max(input_tokens, output_tokens, read, written)) > MAX_TOKENS * count:
            raise problem("length", most, f"is over the limit of {MAX_TOKENS:,} tokens a request.")
        if len(self.inputs) >= MAX_REQUESTS:
            raise InputError(f"over the limit of {MAX_REQUESTS:,} requests. Use a shorter period.")
        self.times.add(time.strip() if type(time) is str else time)
        self.inputs.append(input_tokens)
        self.outputs.append(output_tokens)
        has_prefix = hash_ids is not None and 0 < input_tokens <= MAX_TOKENS
        self.seen_before.append(
            self.prefixes.add(len(self.kind), hash_ids, input_tokens) if has_prefix else 0
        )
        self.cache_reads.append(read)
        self.cache_writes.append(written)
        self.kind.append(self._kind_of(model, headings))
        if requests is not None:
            self._add_bucket(count, end)

    @property
    def has_prefixes(self) -> bool:
        """Whether block ids must tell the hits. Those that a log states itself were measured."""
        return bool(self.prefixes) and not any(self.cache_reads)

    def _kind_of(self, model: object, headings: Headings) -> int:
        name = str(model).strip()[:200] if model else ""
        kind = self.kinds.setdefault((name, headings), len(self.kinds))
        if kind >= MAX_MODELS:
            raise InputError(f"model: over the limit of {MAX_MODELS:,} different names.")
        return kind

    def _add_bucket(self, count: int, end: object) -> None:
        self.requests.append(count)
        if not _is_absent(end):
            self.ends.add(end)
            self.bucket_ends += 1


def _request_count(cell: object) -> int:
    return 0 if _is_absent(cell) else parse_count(cell, "requests")

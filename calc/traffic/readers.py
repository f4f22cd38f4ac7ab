"""Tables and JSON logs, each turned into the rows that a `Log` takes."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import chain, islice
from operator import itemgetter
from typing import Any

from calc.traffic.arrivals import Requests, requests_of
from calc.traffic.columns import ALIASES, COLUMNS, REQUIRED, format_of
from calc.traffic.log import Log
from intake.errors import InputError
from intake.header import name_columns, spellings
from intake.numbers import with_decimal_point
from intake.table import decimal_marks, scan_table
from intake.text import (
    Progress,
    Source,
    looks_like_json,
    parse_json,
    read_json,
    read_json_lines,
    read_lines,
    rereadable,
)

MAX_BYTES = 2 * 2**30
_SAMPLE_ROWS = 5_000
_FIELD = "trace"

_WRAPPERS = ("response", "body", "usage", "prompt_tokens_details", "input_tokens_details")
_LISTS = ("data", "results", "result", "requests", "records")
_TEXTS = ("input", "prompt", "output", "completion")  # a length only where it is a number
_CACHE_APART = ("cache_read_input_tokens", "cache_creation_input_tokens")


def _read_table(source: Source, log: Log, progress: Progress | None) -> None:
    header, rows = scan_table(
        source, _FIELD, REQUIRED, ALIASES, max_bytes=MAX_BYTES, progress=progress
    )
    place = {name: index for index, name in enumerate(header.columns)}
    time, date = place["arrival"], place.get("date")
    log.format, log.time_heading = format_of(header.headings, False), header.headings[time]
    sample = list(islice(rows, _SAMPLE_ROWS))
    columns = [[cells[index] for _, cells in sample] for index in range(len(header.columns))]
    marks = decimal_marks(columns, header.delimiter)
    respell = [place[name] for name in COLUMNS[:5] if name in place and marks[place[name]] != "."]
    pick = itemgetter(*(place.get(name, -1) for name in COLUMNS))
    for line, cells in chain(sample, rows):
        for index in respell:
            cells[index] = with_decimal_point(cells[index], marks[index])
        if date is not None and ":" in cells[time].strip()[:3]:
            cells[time] = f"{cells[date].strip()} {cells[time].strip()}"
        try:
            log.add(pick([*cells, None]))
        except InputError as error:
            raise InputError(f"{_FIELD}, line {line}: {error}") from None


def _flattened(record: dict[str, Any]) -> dict[str, Any]:
    """A response with its usage at the top. The outer value of a repeated key stays."""
    for wrapper in _WRAPPERS:
        if type(inner := record.get(wrapper)) is dict:
            record = inner | record
    if not record.keys().isdisjoint(_TEXTS):
        record = {k: v for k, v in record.items() if k not in _TEXTS or type(v) in (int, float)}
    if _CACHE_APART[0] in record and "prompt_tokens" not in record:
        # Logs in Anthropic's style leave cached tokens out of input_tokens.
        parts = [record.get(key) or 0 for key in ("input_tokens", *_CACHE_APART)]
        if all(type(part) is int for part in parts):
            record = record | {"input_tokens": sum(parts), "cached_tokens": parts[1]}
    return record


def _records(value: Any) -> Iterator[dict[str, Any]]:
    """The requests or buckets in a JSON value: itself, or those of a list, a page or a bucket."""
    if type(value) is list:
        for item in value:
            yield from _records(item)
    elif type(value) is not dict:
        raise InputError(f"{_FIELD}: expected an object for each request, not {value!r:.40}.")
    elif items := [key for key in _LISTS if type(value.get(key)) is list and "usage" not in value]:
        period = {key: value[key] for key in ("start_time", "end_time") if key in value}
        idle = [{"num_model_requests": 0}] if period else []
        for record in _records(value[items[0]] or idle):
            yield period | record
    elif value.get("object") != "chat.completion.chunk" or value.get("usage"):
        yield _flattened(value)


@lru_cache(maxsize=1)
def _known_keys() -> dict[str, str]:
    return spellings(REQUIRED, ALIASES)


@lru_cache(maxsize=256)
def _layout(keys: tuple[str, ...]) -> tuple[str | None, ...]:
    """The key that holds each of `COLUMNS` in a record with these keys."""
    by_column = dict(zip(name_columns(keys, _known_keys()), keys, strict=True))
    return tuple(by_column.get(name) for name in COLUMNS)


def _json_values(source: Source, first_line: str, progress: Progress | None) -> Iterator[Any]:
    try:
        parse_json(first_line, _FIELD)
    except InputError:
        return iter([read_json(source, _FIELD)])
    return read_json_lines(source, _FIELD, max_bytes=MAX_BYTES, progress=progress)


def _read_json(source: Source, first_line: str, log: Log, progress: Progress | None) -> None:
    records = chain.from_iterable(map(_records, _json_values(source, first_line, progress)))
    keys: tuple[str, ...] = ()
    for number, record in enumerate(records, 1):
        keys = tuple(record)
        layout = _layout(keys)
        if not log.time_heading and all(layout[: len(REQUIRED)]):
            log.format, log.time_heading = format_of(keys, True), str(layout[0])
        try:
            log.add([None if key is None else record[key] for key in layout])
        except InputError as error:
            raise InputError(f"{_FIELD}, record {number}: {error}") from None
    if keys and not log.time_heading:
        missing = [name for name, key in zip(REQUIRED, _layout(keys), strict=False) if not key]
        found = ", ".join(repr(key[:30]) for key in keys[:12])
        raise InputError(f"{_FIELD}: no key for {', '.join(missing)}. The records have {found}.")


def read_requests(source: Source, progress: Progress | None) -> Requests:
    """Every request that the file records, in order of arrival."""
    source = rereadable(source, _FIELD)
    lines = (line.strip() for line in read_lines(source, _FIELD, max_bytes=MAX_BYTES))
    first_line = next(filter(None, lines), "")
    log = Log()
    if looks_like_json(first_line):
        _read_json(source, first_line, log, progress)
    else:
        _read_table(source, log, progress)
    return requests_of(log)

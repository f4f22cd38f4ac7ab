"""Tables and JSON logs, each turned into the rows that a `Log` takes."""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import chain, islice
from operator import itemgetter
from typing import Any

from infercalc_calc.traffic.arrivals import trace_of
from infercalc_calc.traffic.cached import Headings
from infercalc_calc.traffic.columns import ALIASES, COLUMNS, NUMERIC, REQUIRED, format_of
from infercalc_calc.traffic.log import MOST_UNREAD, Log
from infercalc_calc.traffic.named_fields import FIELD, NamedFields, at_path, leaves
from infercalc_calc.traffic.trace import Trace
from infercalc_intake.errors import InputError
from infercalc_intake.header import column_name, heading_key, name_columns, spellings
from infercalc_intake.numbers import groups_by_points, parse_number, with_decimal_point
from infercalc_intake.table import decimal_marks, scan_table
from infercalc_intake.text import (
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

_WRAPPERS = (
    "response",
    "body",
    "usage",
    "prompt_tokens_details",
    "input_tokens_details",
    "input",
    "output",
)
_LISTS = ("data", "results", "result", "requests", "records")
_TEXTS = ("input", "prompt", "output", "completion")  # a length only where it is a number


def _headings(by_column: Mapping[str, str], is_json: bool) -> Headings:
    cached = by_column.get("cached_tokens") or by_column.get("cache_write_tokens", "")
    return Headings(by_column.get("input_tokens", ""), cached, is_json)


def _read_table(source: Source, named: NamedFields, log: Log, progress: Progress | None) -> None:
    theirs = {column: column_name(each.path) for column, each in named.columns.items()}
    taken = set(map(heading_key, theirs.values()))
    aliases = {
        alias: column
        for alias, column in ALIASES.items()
        if column not in theirs and heading_key(alias) not in taken
    }
    required = [*(name for name in REQUIRED if name not in theirs), *theirs.values()]
    header, rows = scan_table(
        source, _FIELD, required, aliases, max_bytes=MAX_BYTES, progress=progress
    )
    place = {name: index for index, name in enumerate(header.columns)}
    place = {name: index for name, index in place.items() if name not in theirs.values()} | {
        column: place[name] for column, name in theirs.items()
    }
    by_column = {name: header.headings[index] for name, index in place.items()}
    by_column |= {column: each.heading for column, each in named.columns.items()}
    time, date = place["arrival"], place.get("date")
    log.format, log.time_heading = format_of(header.headings, False), by_column["arrival"]
    sample = list(islice(rows, _SAMPLE_ROWS))
    columns = [[cells[index] for _, cells in sample] for index in range(len(header.columns))]
    marks = decimal_marks(columns, header.delimiter)
    for index in (place[name] for name in NUMERIC[1:] if name in place):
        if marks[index] == "?" and groups_by_points(columns[index]):
            marks[index] = ","
    respell = [place[name] for name in NUMERIC if name in place and marks[place[name]] != "."]
    pick = itemgetter(*(place.get(name, -1) for name in COLUMNS))
    headings = _headings(by_column, is_json=False)
    for line, cells in chain(sample, rows):
        for index in respell:
            cells[index] = with_decimal_point(cells[index], marks[index])
        if date is not None and ":" in cells[time].strip()[:3]:
            cells[time] = f"{cells[date].strip()} {cells[time].strip()}"
        try:
            log.add(pick([*cells, None]), headings)
        except InputError as error:
            raise InputError(f"{_FIELD}, line {line}: {error}") from None


def _flattened(record: dict[str, Any]) -> dict[str, Any]:
    """A response with its usage at the top. The outer value of a repeated key stays."""
    for wrapper in _WRAPPERS:
        if type(inner := record.get(wrapper)) is dict:
            record = inner | record | _lengths_in(inner, record)
    if type(details := record.get("usage_details") or record.get("usageDetails")) is dict:
        record = record | _langfuse_usage(details)
    if not record.keys().isdisjoint(_TEXTS):
        record = {k: v for k, v in record.items() if k not in _TEXTS or _is_number(v)}
    return record


def _lengths_in(inner: dict[str, Any], outer: dict[str, Any]) -> dict[str, Any]:
    """`usage.input` is a length, and takes the place of an `input` that is the prompt itself."""
    return {
        k: inner[k] for k in _TEXTS if _is_number(inner.get(k)) and not _is_number(outer.get(k))
    }


def _is_number(value: Any) -> bool:
    return type(value) in (int, float)


def _langfuse_usage(details: dict[str, Any]) -> dict[str, Any]:
    """Langfuse counts each token once, under a key that has `input` or `output` in it."""
    counts = {
        key: parse_number(count, key[:60]) for key, count in details.items() if count is not None
    }
    words = {
        "prompt_tokens": "input",
        "output_tokens": "output",
        "cached_tokens": "cached|cache_read",
    }
    return {
        name: sum(found)
        for name, word in words.items()
        if (found := [count for key, count in counts.items() if re.search(word, key)])
    }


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
        yield value


@lru_cache(maxsize=1)
def _known_keys() -> dict[str, str]:
    return spellings(REQUIRED, ALIASES)


@lru_cache(maxsize=256)
def _layout(keys: tuple[str, ...]) -> tuple[tuple[str | None, ...], Headings]:
    """The key that holds each of `COLUMNS` in a record with these keys."""
    by_column = dict(zip(name_columns(keys, _known_keys()), keys, strict=True))
    return tuple(by_column.get(name) for name in COLUMNS), _headings(by_column, is_json=True)


def _json_values(source: Source, first_line: str, progress: Progress | None) -> Iterator[Any]:
    try:
        parse_json(first_line, _FIELD)
    except InputError:
        return iter([read_json(source, _FIELD)])
    return read_json_lines(source, _FIELD, max_bytes=MAX_BYTES, progress=progress)


def _cell(value: Any) -> Any:
    """A null is an empty cell, where None stands for a column that the record lacks."""
    return "" if value is None else value


def _read_json(values: Iterator[Any], named: NamedFields, log: Log) -> None:
    if named.records:
        values = (_named_records(value, named.records) for value in values)
    missing, first = list(REQUIRED), None
    unseen = dict(named.columns)
    for number, whole in enumerate(chain.from_iterable(map(_records, values)), 1):
        record, first = _flattened(whole), first or whole
        layout, headings = _layout(keys := tuple(record))
        row = [key and _cell(record[key]) for key in layout]
        if named.columns:
            by_column = dict(zip(COLUMNS, layout, strict=True))
            for column, (path, heading) in named.columns.items():
                row[COLUMNS.index(column)] = cell = at_path(whole, path)
                by_column[column] = heading
                if cell is not None:
                    unseen.pop(column, None)
            layout = tuple(by_column.values())
            headings = _headings({k: v for k, v in by_column.items() if v}, is_json=True)
        if not log.time_heading:
            missing = [name for name, key in zip(REQUIRED, layout, strict=False) if not key]
            if not missing:
                log.format, log.time_heading = format_of(keys, True), str(layout[0])
        try:
            log.add(row, headings)
        except InputError as error:
            raise InputError(f"{_FIELD}, record {number}: {error}") from None
        if number >= MOST_UNREAD and not log.inputs:
            break
    if first is None:
        return
    found = ", ".join(repr(path[:60]) for path in leaves(first)[:30] if path) or "nothing"
    for path, _ in unseen.values():
        raise InputError(f"{FIELD}: no record has {path[:80]!r}. The first has {found}.")
    if missing:
        raise InputError(
            f"{_FIELD}: no key for {', '.join(missing)}. The records have {found}. Name the right "
            "ones with trace_fields, as in time=meta.ts,input_tokens=usage.in."
        )


def _named_records(value: Any, path: str) -> Any:
    if not isinstance(records := at_path(value, path), list):
        raise InputError(f"{FIELD}: {path[:80]!r} is not a list of records in this file.")
    return records


def read_trace(
    source: Source, progress: Progress | None = None, fields: Mapping[str, str] | None = None
) -> Trace:
    """An Azure, BurstGPT, Mooncake or OpenAI-style log, or any table with a time and two lengths.

    The format is told by content. The file is streamed, and only a few numbers a request are kept.
    `fields` gives the log's own heading or path for any of our columns.
    """
    source, named = rereadable(source, _FIELD), NamedFields.of(fields)
    lines = (line.strip() for line in read_lines(source, _FIELD, max_bytes=MAX_BYTES))
    first_line = next(filter(None, lines), "")
    log = Log()
    if looks_like_json(first_line):
        _read_json(_json_values(source, first_line, progress), named, log)
    else:
        _read_table(source, named, log, progress)
    return trace_of(log)

"""A log's fields as the user names them: `time_ms=meta.ts,input_tokens=usage.in`."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from infercalc_calc.traffic.columns import ALIASES, COLUMNS, REQUIRED, stated_unit_s
from infercalc_intake.errors import InputError, unknown
from infercalc_intake.header import heading_key, spellings

FIELD = "trace_fields"
RECORDS = "records"
"""It names the list of requests, where a document holds that under a key of its own."""

_USUAL = ("time", "time_s", "time_ms", "prompt_tokens", "uncached_input_tokens", *COLUMNS[1:])


class Named(NamedTuple):
    """`heading` joins the user's name to the log's, as either may give a unit or a meaning."""

    path: str
    heading: str


class NamedFields(NamedTuple):
    columns: dict[str, Named]
    records: str | None = None

    @classmethod
    def of(cls, paths: Mapping[str, str] | None) -> "NamedFields":
        known, columns = spellings(REQUIRED, ALIASES), {}
        for name, path in (paths or {}).items():
            if name == RECORDS:
                continue
            if not (column := known.get(heading_key(name))):
                raise unknown(FIELD, name, (*_USUAL, RECORDS))
            if column in columns:
                raise InputError(f"{FIELD}: {name} is named twice, in two spellings. Keep one.")
            has_no_unit = column == "arrival" and stated_unit_s(name) is None
            columns[column] = Named(path, path if has_no_unit else f"{path} {name}")
        return cls(columns, (paths or {}).get(RECORDS))


def at_path(value: Any, path: str) -> Any:
    """What lies at a path such as `a.b.0.c`, or None.

    A key may itself have dots, and a value on the way may be JSON in a string.
    """
    if isinstance(value, str) and value.startswith(("{", "[")):
        try:
            value = json.loads(value)
        except (ValueError, RecursionError):
            return None
    if isinstance(value, list):
        index, _, rest = path.partition(".")
        if not (index.isdecimal() and len(index) < 9 and int(index) < len(value)):
            return None
        return at_path(value[int(index)], rest) if rest else value[int(index)]
    if not isinstance(value, dict):
        return None
    if path in value:
        return value[path]
    for dot in (at for at, mark in enumerate(path) if mark == "."):
        if (found := at_path(value.get(path[:dot]), path[dot + 1 :])) is not None:
            return found
    return None


def leaves(value: Any, path: str = "") -> list[str]:
    """The paths of a record's plain values, to show the user what can be named."""
    if not isinstance(value, dict):
        return [path]
    return [leaf for k, v in value.items() for leaf in leaves(v, f"{path}.{k}" if path else k)]

"""Results as CSV and JSON, for the command line and for downloads alike."""

import codecs
import csv
import io
import json
import math
import re
from collections.abc import Mapping, Sequence
from datetime import date
from pathlib import PurePath
from typing import Any

from infercalc_intake.table import FORMULA_START

LIST_SEPARATOR = " | "
_NEGATIVE_NUMBER = re.compile(r"-\d+(\.\d+)?([eE][+-]?\d+)?")
_PLAIN_PUNCTUATION = str.maketrans("×−–’", "x--'")


def plain(value: Any) -> Any:
    """The value in JSON's types alone. NaN and infinity become None."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    if isinstance(value, date):
        return value.isoformat()
    return str(value) if isinstance(value, PurePath) else value


def to_json(result: Any) -> str:
    """Strict JSON, in ASCII so that any terminal's encoding carries it."""
    return json.dumps(plain(result), indent=2, allow_nan=False)


def _text(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, list):
        return LIST_SEPARATOR.join(map(_text, value)).translate(_PLAIN_PUNCTUATION)
    return json.dumps(value) if isinstance(value, dict | bool) else str(value)


def csv_cell(value: Any) -> str:
    """A value as text that no spreadsheet runs as a formula."""
    text = _text(plain(value))
    runs = FORMULA_START.match(text) and not _NEGATIVE_NUMBER.fullmatch(text)
    return f"'{text}" if runs else text


def to_csv(rows: Sequence[Mapping[str, Any]]) -> bytes:
    """UTF-8 CSV with a column for every key of any row, in the order first seen.

    Excel needs a byte-order mark to read anything but ASCII, and simple readers take that mark
    for part of the first heading, so it is written only where it is needed.
    """
    columns = list(dict.fromkeys(key for row in rows for key in row))
    out = io.StringIO()
    writer = csv.writer(out)
    if columns:
        writer.writerow(map(csv_cell, columns))
    writer.writerows([csv_cell(row.get(key)) for key in columns] for row in rows)
    text = out.getvalue()
    return (b"" if text.isascii() else codecs.BOM_UTF8) + text.encode("utf-8", "replace")

"""A user's own devices and prices, as records read from CSV or JSON and not yet checked."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

from infercalc_hardware import skypilot
from infercalc_hardware.accelerator import Accelerator
from infercalc_hardware.offer import Offer
from infercalc_intake.errors import InputError, unknown
from infercalc_intake.header import name_columns, spellings
from infercalc_intake.names import aliases_of
from infercalc_intake.numbers import parse_count
from infercalc_intake.table import read_table
from infercalc_intake.text import Source, looks_like_json, parse_json, read_text

FORMAT_VERSION = 1
MAX_BYTES = 8 * 2**20
MAX_RECORDS = 10_000

_FIELDS = (*Accelerator.model_fields, *Offer.model_fields, "usd_per_device_hour")
_ALIASES = aliases_of(_FIELDS)
_SKYPILOT = {name: name for name in skypilot.COLUMNS}
_SPELLINGS = spellings((), _ALIASES)


@dataclass(frozen=True)
class Addition:
    """One record, and `where` it stands for messages. `origin` is its source if it names none."""

    fields: Mapping[str, Any]
    where: str
    origin: str


def from_records(records: Iterable[Any], field: str, origin: str) -> list[Addition]:
    """Records with the catalog's field names, in any letter case. Empty text is left out."""
    additions = []
    for number, record in enumerate(records, 1):
        where = f"{field}, record {number}"
        if not isinstance(record, Mapping):
            raise InputError(f"{where}: expected an object with a device's or a price's fields.")
        names = name_columns([str(key) for key in record], _SPELLINGS)
        fields = {k: v for k, v in zip(names, record.values(), strict=True) if v != ""}
        additions.append(Addition(fields, where, origin))
        _check_count(number, field)
    return additions


def _check_count(count: int, field: str) -> None:
    if count > MAX_RECORDS:
        raise InputError(f"{field}: over the limit of {MAX_RECORDS:,} devices and prices.")


def document_records(document: Any, field: str) -> list[Any]:
    """The records of a catalog document, of a list of records, or of one record."""
    if isinstance(document, list):
        return document
    sections = ("format_version", "accelerators", "prices")
    if not isinstance(document, dict) or not document.keys() & sections:
        return [document]
    version = document.get("format_version", FORMAT_VERSION)
    if parse_count(version, f"{field}: format_version") != FORMAT_VERSION:
        raise InputError(
            f"{field}: format_version is {str(version)[:20]}, and this infercalc reads "
            f"{FORMAT_VERSION}. Upgrade infercalc to use the file."
        )
    for key in document:
        if key not in sections:
            raise unknown(field, key, sections)
        if key != "format_version" and not isinstance(document[key], list):
            raise InputError(f"{field}: {key} must be a list.")
    return [*document.get("accelerators", []), *document.get("prices", [])]


def read_additions(
    source: Source | Iterable[Mapping[str, Any]],
    field: str,
    known: Sequence[Offer],
    provider: str | None = None,
    warn: Callable[[str], object] = lambda _: None,
) -> list[Addition]:
    """The records in a CSV or JSON file, told apart by content, or those given directly.

    A SkyPilot catalog is that of `provider`. It is checked against the `known` offers, and `warn`
    is told what was left out of it.
    """
    if not isinstance(source, Path | bytes):
        return from_records(source, field, "entered by the user")
    origin = f"the user's file {source.name}" if isinstance(source, Path) else "the user's file"
    text = read_text(source, field, max_bytes=MAX_BYTES)
    if looks_like_json(text):
        additions = from_records(document_records(parse_json(text, field), field), field, origin)
    else:
        table = read_table(text.encode(), field, aliases=_ALIASES | _SKYPILOT)
        if skypilot.is_catalog(table):
            listed = skypilot.prices(table, field, provider, known)
            for sentence in listed.left_out:
                warn(sentence)
            return _dated(listed.records, source, field)
        _check_count(len(table), field)
        additions = [Addition(row, f"{field}, line {row.line}", origin) for row in table]
    if not additions:
        raise InputError(f"{field}: the file has no devices and no prices.")
    return additions


def _dated(records: list[dict[str, Any]], source: Source, field: str) -> list[Addition]:
    """SkyPilot's catalog has no date, so its prices take that of the download."""
    if not records:
        raise InputError(f"{field}: this SkyPilot catalog has no price for a known device.")
    saved = date.today()
    if isinstance(source, Path):
        saved = min(date.fromtimestamp(source.expanduser().stat().st_mtime), saved)
    origin = "SkyPilot's catalog, as downloaded by the user"
    return from_records((record | {"as_of": saved} for record in records), field, origin)

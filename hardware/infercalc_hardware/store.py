"""The file in which a user's own devices and prices are kept between runs."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from infercalc_hardware.additions import FORMAT_VERSION, MAX_BYTES, MAX_RECORDS, document_records
from infercalc_hardware.offer import Offer
from infercalc_intake.errors import InputError
from infercalc_intake.home import home
from infercalc_intake.text import parse_json, read_text
from infercalc_intake.values import validated
from infercalc_intake.writing import write_atomically

LOCK_WAIT_S = 20


def _device_of(record: dict[str, Any]) -> str:
    return str(record.get("id", record.get("hardware")))


@dataclass
class Stored:
    """A device's record has only the fields that the user set, so the others follow updates."""

    accelerators: list[dict[str, Any]]
    prices: list[dict[str, Any]]

    def ids(self) -> list[str]:
        """The devices that the records are about."""
        return list(dict.fromkeys(map(_device_of, (*self.accelerators, *self.prices))))

    def update(self, newer: "Stored") -> None:
        """Lay newer records over these."""
        devices: dict[str, dict[str, Any]] = {}
        for record in (*self.accelerators, *newer.accelerators):
            devices.setdefault(record["id"], {}).update(record)
        offers = (validated(Offer, row, str(path())) for row in (*self.prices, *newer.prices))
        self.accelerators = list(devices.values())
        self.prices = list({o.key: o.model_dump(mode="json") for o in offers}.values())

    def remove(self, hardware_id: str) -> "Stored":
        """Take out a device's records, and return them."""
        removed = Stored([], [])
        for kept, gone in (self.accelerators, removed.accelerators), (self.prices, removed.prices):
            gone.extend(record for record in kept if _device_of(record) == hardware_id)
            kept[:] = [record for record in kept if _device_of(record) != hardware_id]
        return removed

    def remove_price(self, offer: Offer) -> bool:
        kept = [row for row in self.prices if validated(Offer, row, str(path())).key != offer.key]
        was_stored, self.prices = len(kept) < len(self.prices), kept
        return was_stored


def path() -> Path:
    return home() / "catalog.json"


def content() -> str | None:
    """The file's text, or None if nothing has been stored."""
    try:
        if not path().exists():
            return None
    except OSError as error:
        raise InputError(f"Cannot read {path()}: {error.strerror}.") from None
    return read_text(path(), str(path()), max_bytes=MAX_BYTES)


def parse(text: str, origin: Path) -> Stored:
    """The records in the file's text."""
    try:
        document = parse_json(text, str(origin))
    except InputError as error:
        raise InputError(
            f"{error} It holds your own devices and prices. Mend it, or move it away to go on "
            "without them."
        ) from None
    records = document_records(document, str(origin))
    if not all(isinstance(record, dict) for record in records):
        raise InputError(f"{origin}: this is not a catalog. Mend the file, or delete it.")
    return Stored([r for r in records if "id" in r], [r for r in records if "id" not in r])


def _write(stored: Stored) -> None:
    text = json.dumps({"format_version": FORMAT_VERSION} | asdict(stored), indent=2) + "\n"
    if len(stored.accelerators) + len(stored.prices) > MAX_RECORDS or len(text) > MAX_BYTES:
        limits = f"{MAX_RECORDS:,} records or {MAX_BYTES // 2**20} MiB"
        raise InputError(f"{path()} would be over its limit of {limits}. Remove some first.")
    write_atomically(path(), text)


@contextmanager
def editing() -> Iterator[Stored]:
    """The stored records, written back if the block ends well. Other writers wait their turn."""
    from filelock import FileLock, Timeout

    try:
        home().mkdir(parents=True, exist_ok=True)
        with FileLock(path().with_suffix(".lock"), timeout=LOCK_WAIT_S):
            text = content()
            stored = Stored([], []) if text is None else parse(text, path())
            yield stored
            _write(stored)
    except Timeout:
        raise InputError(f"Another program is writing {path()}. Try again.") from None
    except OSError as error:
        raise InputError(f"Cannot write {path()}: {error.strerror or error}.") from None

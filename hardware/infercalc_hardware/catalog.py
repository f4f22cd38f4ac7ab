"""Devices and their prices: the shipped data, with the user's own laid over it."""

import csv
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from pathlib import Path
from types import MappingProxyType
from typing import Any

from infercalc_hardware import store
from infercalc_hardware.accelerator import Accelerator
from infercalc_hardware.additions import Addition, from_records, read_additions
from infercalc_hardware.offer import Offer, price_kind_named
from infercalc_hardware.records import device_from, is_price, offer_from
from infercalc_intake.errors import InputError, unknown
from infercalc_intake.text import Source

DATA = Path(__file__).parent / "data"

Records = Iterable[Mapping[str, Any]]


def _key(name: str) -> str:
    """Names match whole, but for letter case and the marks between words."""
    return re.sub(r"[\W_]+", "", name.casefold())


@dataclass(frozen=True, eq=False)
class Catalog:
    """Never changed once made, so it can be shared. `prices` holds every kind of offer."""

    accelerators: Mapping[str, Accelerator]
    prices: tuple[Offer, ...]

    @cached_property
    def _ids_by_name(self) -> dict[str, list[str]]:
        """An id comes before a driver's name, that before a name, and that before an alias."""
        tiers: list[dict[str, list[str]]] = [{}, {}, {}, {}]
        for device in self.accelerators.values():
            plain = (device.name, *device.aliases)
            with_vendor = [f"{device.vendor} {name}" for name in (device.id, *plain)]
            names = (
                [*device.aliases, *with_vendor],
                [device.name],
                device.driver_names,
                [device.id],
            )
            for tier, spellings in zip(tiers, names, strict=True):
                for key in set(map(_key, spellings)):
                    tier.setdefault(key, []).append(device.id)
        return {key: ids for tier in tiers for key, ids in tier.items() if key}

    @cached_property
    def _prices_by_id(self) -> dict[str, list[Offer]]:
        by_id: dict[str, list[Offer]] = {}
        for offer in sorted(
            self.prices, key=lambda o: (round(o.usd_per_device_hour, 4), o.devices)
        ):
            by_id.setdefault(offer.hardware, []).append(offer)
        return by_id

    @cached_property
    def providers(self) -> tuple[str, ...]:
        return tuple(sorted({offer.provider for offer in self.prices}))

    def find(self, name: str) -> Accelerator:
        """The device with this id, name, driver name or alias. A part of a name never matches.

        Unified memory comes in several sizes: `m4-pro` has the largest, and `m4-pro-24gb` 24 GB.
        """
        name = str(name)
        ids = [name] if name in self.accelerators else self._ids_by_name.get(_key(name), [])
        if not ids:
            return self._in_another_size(name)
        if len(ids) > 1:
            raise InputError(f"hardware: {name!r} is ambiguous. Choose from: {', '.join(ids)}.")
        return self.accelerators[ids[0]]

    def _in_another_size(self, name: str) -> Accelerator:
        sized = re.fullmatch(r"(.{1,200}?)[\W_]+([1-9]\d{0,3}) ?gb\)?", name.strip(), re.IGNORECASE)
        ids = self._ids_by_name.get(_key(sized[1]), []) if sized else []
        if not sized or len(ids) != 1 or not (chip := self.accelerators[ids[0]]).unified_memory:
            raise unknown("hardware", name, self.accelerators)
        if int(sized[2]) > chip.memory_gb_nominal:
            raise InputError(f"hardware: {chip.name} has at most {chip.memory_gb_nominal:g} GB.")
        return chip.with_memory(int(sized[2]))

    @cached_property
    def spans(self) -> dict[tuple[str, str], tuple[float, float]]:
        """By device and kind of price, the lowest and the highest rate for one device."""
        found: dict[tuple[str, str], tuple[float, float]] = {}
        for offer in self.prices:
            key, rate = (offer.hardware, offer.kind), offer.usd_per_device_hour
            lowest, highest = found.get(key, (rate, rate))
            found[key] = min(lowest, rate), max(highest, rate)
        return found

    def all_offers(self, hardware_id: str) -> tuple[Offer, ...]:
        """A device's offers of every kind, cheapest per device first."""
        return tuple(self._prices_by_id.get(self.find(hardware_id).id, ()))

    def offers(
        self, hardware_id: str, provider: str | None = None, price_kind: str = "on-demand"
    ) -> tuple[Offer, ...]:
        """A device's offers of one kind, cheapest per device first. The first is its price.

        Community hosts come only when asked for: by their kind, or by naming a provider that
        has nothing else on demand. Where there are none, `no_price_reason` says why.
        """
        kind = price_kind_named(price_kind)
        offers = self.all_offers(hardware_id)
        if provider is not None:
            named = provider.strip().lower()
            if named not in self.providers:
                raise unknown("provider", provider, self.providers)
            offers = tuple(o for o in offers if o.provider in (named, f"{named}-community"))
            if kind == "on-demand" and all(offer.kind != kind for offer in offers):
                kind = "community"
        return tuple(offer for offer in offers if offer.kind == kind)

    def no_price_reason(
        self, hardware_id: str, provider: str | None = None, price_kind: str = "on-demand"
    ) -> str:
        """What to tell a user for whom `offers` found nothing, with the prices that do exist."""
        seller = f" at {provider}" if provider else ""
        missing = f"{hardware_id} has no {price_kind} price{seller} in the catalog."
        cheapest = {offer.kind: offer for offer in reversed(self.all_offers(hardware_id))}
        others = [
            f"{kind} from ${o.usd_per_device_hour:.2f} a device-hour ({o.provider}, {o.as_of})"
            for kind, o in cheapest.items()
        ]
        if not others:
            return f"{missing} Give usd_per_device_hour, or add a price."
        fix = "Choose one with price_kind and provider, or give usd_per_device_hour."
        return f"{missing} It has: {'; '.join(others)}. {fix}"

    def extended(self, source: Source | Records, field: str = "catalog") -> "Catalog":
        """A catalog with the devices and prices of a file or of records too. Nothing is stored."""
        return self._merged(read_additions(source, field, shipped_catalog().prices))[0]

    def _merged(self, additions: list[Addition]) -> tuple["Catalog", store.Stored]:
        """The new catalog, and what the additions changed, checked and fit for storing."""
        devices = dict(self.accelerators)
        ids = {_key(known): known for known in devices}
        changed = store.Stored([], [])
        for addition in additions:
            if not is_price(addition):
                given = str(addition.fields.get("id"))
                device, fields = device_from(addition, devices.get(ids.get(_key(given), given)))
                devices[device.id], ids[_key(device.id) or device.id] = device, device.id
                changed.accelerators.append(fields)
        find = Catalog(devices, ()).find
        added = [offer_from(addition, find) for addition in additions if is_price(addition)]
        changed.prices.extend(offer.model_dump(mode="json") for offer in added)
        prices = {offer.key: offer for offer in (*self.prices, *added)}
        return Catalog(MappingProxyType(devices), tuple(prices.values())), changed


def shipped_rows(name: str, folder: Path = DATA) -> list[dict[str, str]]:
    """The rows of one of the package's own data files, without their empty cells."""
    with (folder / name).open(encoding="utf-8", newline="") as file:
        return [{key: cell for key, cell in row.items() if cell} for row in csv.DictReader(file)]


@cache
def shipped_catalog() -> Catalog:
    """The catalog as installed, without the user's additions."""
    devices = map(Accelerator.model_validate, shipped_rows("accelerators.csv"))
    prices = map(Offer.model_validate, shipped_rows("prices.csv"))
    return Catalog(MappingProxyType({device.id: device for device in devices}), tuple(prices))


def _with_stored(stored: store.Stored) -> Catalog:
    records = [*stored.accelerators, *stored.prices]
    return shipped_catalog()._merged(from_records(records, str(store.path()), "stored"))[0]


@lru_cache(maxsize=4)
def _stored_catalog(path: Path, content: str | None) -> Catalog:
    return shipped_catalog() if content is None else _with_stored(store.parse(content, path))


def load_catalog(extra: Path | None = None) -> Catalog:
    """The shipped catalog, then the user's stored additions, then those in the file `extra`."""
    catalog = _stored_catalog(store.path(), store.content())
    return catalog if extra is None else catalog.extended(Path(extra))


def save_additions(
    source: Source | Records,
    field: str = "catalog",
    provider: str | None = None,
    warn: Callable[[str], object] = lambda _: None,
) -> store.Stored:
    """Check devices and prices and keep them for later runs: all, or on an error none."""
    additions = read_additions(source, field, shipped_catalog().prices, provider, warn)
    with store.editing() as stored:
        _, changed = _with_stored(stored)._merged(additions)
        stored.update(changed)
    return changed


def save_accelerator(accelerator: Accelerator) -> None:
    """Keep a device, in place of any with its id."""
    save_additions([accelerator.model_dump(mode="json")])


def remove_additions(hardware_id: str) -> store.Stored:
    """Forget what is stored about a device. A shipped one goes back to its shipped figures."""
    with store.editing() as stored:
        ids = {_key(known): known for known in stored.ids()}
        if _key(hardware_id) in ids:
            return stored.remove(ids[_key(hardware_id)])
        if not ids:
            raise InputError("remove: you have added no devices or prices. Shipped ones stay.")
        raise InputError(
            f"remove: nothing of yours is stored for {hardware_id[:80]!r}. "
            f"You have additions for: {', '.join(list(ids.values())[:20])}."
        )


def remove_price(offer: Offer) -> bool:
    """Forget one stored price, and say whether it was there. A shipped one that it hid is back."""
    with store.editing() as stored:
        return stored.remove_price(offer)

"""`infercalc.hardware`: the catalog, with prices."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from infercalc.words.prices import old_price_warning
from infercalc_hardware.accelerator import Accelerator
from infercalc_hardware.catalog import Catalog, load_catalog, remove_additions, save_additions
from infercalc_hardware.offer import Offer
from infercalc_intake.errors import InputError

Additions = str | PathLike[str] | bytes | Sequence[Mapping[str, Any]]
"""A file's path or content, or records with the fields of a device or a price."""


def _source(additions: Additions, field: str) -> Path | bytes | Sequence[Mapping[str, Any]]:
    if isinstance(additions, bytes | list | tuple):
        return additions
    if isinstance(additions, str | PathLike):
        return Path(additions)
    raise InputError(f"{field}: give a file's path, its bytes, or a list of records.")


def catalog_for(catalog: Additions | Catalog | None) -> Catalog:
    """The catalog that a `catalog` argument means."""
    if isinstance(catalog, Catalog):
        return catalog
    return (
        load_catalog() if catalog is None else load_catalog().extended(_source(catalog, "catalog"))
    )


def _offer_row(offer: Offer) -> dict[str, Any]:
    return offer.model_dump(mode="json") | {"usd_per_device_hour": offer.usd_per_device_hour}


def _price(offers: Sequence[Offer]) -> dict[str, Any]:
    """The cheapest offer and the dearest one's price, or None in each field."""
    cheapest = _offer_row(offers[0]) if offers else {}
    return {
        "usd_per_device_hour": cheapest.get("usd_per_device_hour"),
        "usd_per_device_hour_max": offers[-1].usd_per_device_hour if offers else None,
        "provider": cheapest.get("provider"),
        "instance": cheapest.get("instance"),
        "price_kind": cheapest.get("kind"),
        "region": cheapest.get("region"),
        "term_months": cheapest.get("term_months"),
        "upfront": cheapest.get("upfront"),
        "price_as_of": cheapest.get("as_of"),
        "price_source": cheapest.get("source"),
    }


def _device_row(
    catalog: Catalog, device: Accelerator, provider: str | None, price_kind: str
) -> dict[str, Any]:
    offers = catalog.offers(device.id, provider, price_kind)
    kinds = {offer.kind for offer in catalog.all_offers(device.id)}
    warnings = [] if offers else [catalog.no_price_reason(device.id, provider, price_kind)]
    if offers and (age := old_price_warning(offers[0].provider, offers[0].as_of)):
        warnings.append(age)
    if not device.memory_mib_reported:
        warnings.append(f"The usable memory of {device.id} is {device.memory_basis}.")
    return (
        device.model_dump(mode="json")
        | {"memory_bytes": round(device.memory_bytes), "memory_basis": device.memory_basis}
        | _price(offers)
        | {"price_kinds": sorted(kinds), "warnings": warnings}
    )


def hardware(
    id: str | None = None,
    catalog: Additions | Catalog | None = None,
    *,
    provider: str | None = None,
    price_kind: str = "on-demand",
    add: Additions | None = None,
    remove: str | None = None,
) -> Any:
    """A list of every device with its price, or for an `id` that device with all its `offers`.

    The price is the cheapest offer of `price_kind`, at `provider` if one is named; where there
    is none it is None. `catalog` adds devices and prices for this call alone. `add` stores them
    and `remove` forgets those stored for a device; both return a list of the devices affected.
    `add` also takes a SkyPilot `vms.csv`, whose cloud is `provider` if the file does not show it.
    """
    if sum(choice is not None for choice in (id, add, remove)) > 1:
        raise InputError("Give one of id, add and remove at a time.")
    shown, left_out = None, list[str]()
    if add is not None:
        shown = save_additions(_source(add, "add"), "add", provider, left_out.append).ids()
    elif remove is not None:
        shown = remove_additions(str(remove)).ids()
    known = catalog_for(catalog)
    if id is not None:
        device = known.find(id)
        offers = [_offer_row(offer) for offer in known.all_offers(device.id)]
        return _device_row(known, device, provider, price_kind) | {"offers": offers}
    devices = [d for d in known.accelerators.values() if shown is None or d.id in shown]
    rows = [_device_row(known, device, provider, price_kind) for device in devices]
    for row in rows[:1]:
        row["warnings"] += left_out
    return rows

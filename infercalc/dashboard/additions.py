"""The visitor's own devices and prices: adding, keeping and removing them."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import date
from functools import partial
from typing import Any

import streamlit as st

from infercalc import formatting as form
from infercalc.dashboard import inputs, link, state, tables, text, uploads
from infercalc.dashboard.visitor import Choice, visitor
from infercalc.dashboard.workspace import Upload
from infercalc.export import to_json
from infercalc.words.estimate import plural
from infercalc_calc.estimate.deploy import Context
from infercalc_hardware.additions import FORMAT_VERSION
from infercalc_hardware.catalog import Catalog, remove_additions, save_additions, shipped_catalog
from infercalc_hardware.offer import PRICE_KINDS, Offer
from infercalc_intake.errors import InputError

_DEVICE = {
    "id": "Id",
    "name": "Name",
    "vendor": "Vendor",
    "memory_gb_nominal": "Memory, GB",
    "bandwidth_gb_s": "Bandwidth, GB/s",
    "bf16_tflops": "BF16 TFLOP/s, dense",
    "fp8_tflops": "FP8 TFLOP/s, dense",
    "tdp_w": "Power, W",
    "link": "Link (NVLink, PCIe...)",
    "link_gb_s_per_direction": "Link GB/s, one way",
    "devices_per_node": "Devices a node",
    "network_gb_s_per_device": "Network GB/s a device",
}
_PRICE = {
    "provider": "Seller",
    "usd_per_device_hour": "USD a device-hour",
    "devices": "Devices an instance",
    "kind": f"Kind ({', '.join(PRICE_KINDS[:2])}...)",
}
_FIELDS_A_ROW = 4
_NAMES_SHOWN = 5


def show(context: Context) -> None:
    trusted = visitor().trusted
    with st.expander("Add your own device or price"):
        device, price, file = st.tabs(["Device", "Price", "From a file"])
        with device:
            text.note(
                "A new device needs an id, memory, bandwidth and BF16. With an id that exists, "
                "only the figures that you give change."
            )
            _form("device", _DEVICE, _add_device)
        with price:
            text.note(f"A price for {state.scenario()['hardware']}, dated today.")
            _form("price", _PRICE, _add_price)
        with file:
            meaning = "CSV or JSON, with the catalog's column names."
            inputs.upload("Devices and prices", "catalog", _add, meaning)
    if added := uploads.named_by("catalog"):
        text.heading("Your additions")
        for upload in added:
            with st.container(horizontal=True, vertical_alignment="center"):
                text.note(upload.name)
                inputs.button("Forget it", partial(_forget, upload), upload.digest)
        with st.container(horizontal=True):
            content = to_json(_differences(context.catalog, uploads.base_catalog()))
            tables.save(content, uploads.CATALOG_FILE, "Download them")
            if trusted:
                inputs.button("Keep them on this machine", _keep)
    if trusted:
        _stored(uploads.base_catalog())


def _form(name: str, labels: Mapping[str, str], add: Callable[[dict[str, Any]], None]) -> None:
    def submitted() -> None:
        typed = {field: st.session_state[f"new-{name}-{field}"].strip() for field in labels}
        add({field: value for field, value in typed.items() if value})

    with st.form(f"form-{name}", border=False), st.container(key=f"fields-{name}"):
        for place, (field, label) in enumerate(labels.items()):
            if place % _FIELDS_A_ROW == 0:
                columns = st.columns(_FIELDS_A_ROW)
            columns[place % _FIELDS_A_ROW].text_input(label, key=f"new-{name}-{field}")
        st.form_submit_button(f"Add the {name}", on_click=inputs.guarded(submitted))


def _with_addition(name: str, source: bytes | list[dict[str, Any]]) -> dict[str, Any]:
    """The change to the link that lays these records over the catalog."""
    content = source if isinstance(source, bytes) else to_json(source).encode()
    upload = visitor().workspace.add("catalog", name, content, lambda _: source)
    others = [each for each in uploads.named_by("catalog") if each.digest != upload.digest]
    return {"catalog": [each.reference for each in (*others, upload)]}


def _add(name: str, source: bytes | list[dict[str, Any]], **choices: str) -> None:
    before = uploads.catalog()
    after = before.extended(source)
    if words := _what_changed(before, after):
        state.update_undoably(_with_addition(name, source) | choices, words)
    else:
        visitor().tell("The catalog has these figures already.")


def _what_changed(before: Catalog, after: Catalog) -> str:
    new = _differences(after, before)
    sentences = []
    for device in new["accelerators"][:_NAMES_SHOWN]:
        if (old := before.accelerators.get(device["id"])) is None:
            sentences.append(f"Added the device {device['name']}.")
        elif figures := [
            f"{name} from {form.cell(value)} to {form.cell(device[name])}"
            for name, value in old.model_dump(mode="json", exclude={"source"}).items()
            if device[name] != value
        ]:
            sentences.append(f"Changed the catalog's {old.name}: {'; '.join(figures)}.")
    if (more := len(new["accelerators"]) - _NAMES_SHOWN) > 0:
        sentences.append(f"Added or changed {plural(more, 'more device')}.")
    if new["prices"]:
        sentences.append(
            f"Added {plural(len(new['prices']), 'price')}. A page takes the cheapest offer of its "
            "Kind of price, or that of its Provider."
        )
    return " ".join(sentences)


def _add_device(record: dict[str, Any]) -> None:
    if "id" not in record:
        raise InputError("id: give the device a short name, such as my-gpu.")
    catalog, known = uploads.catalog(), None
    with suppress(InputError):
        known = catalog.find(record["id"])
    if known and known.id != record["id"]:
        raise InputError(
            f"id: {record['id']!r} is a name of the catalog's {known.name}. Give your device "
            f"another id, or give {known.id!r} to change that one's figures."
        )
    device = catalog.extended([record]).find(record["id"])
    _add(f"device {device.id}", [record], hardware=device.id)


def _add_price(record: dict[str, Any]) -> None:
    """Where the pages would go on with another offer, say so, and offer to use this one."""
    before = uploads.catalog()
    device = before.find(state.scenario()["hardware"])
    records = [record | {"hardware": device.id, "as_of": date.today().isoformat()}]
    offer = Catalog(before.accelerators, ()).extended(records).prices[0]
    price = f"{offer.provider} {offer.kind} at {form.usd(offer.usd_per_device_hour)}"
    after = before.extended(records)
    changes = _with_addition(f"price of {device.id}: {price}", records)
    if _is_chosen(after, offer, state.scenario()):
        state.update_undoably(changes, f"Added. {device.name} is now priced by {price}.")
        return
    state.update(changes)
    choice = {"provider": offer.provider, "price_kind": offer.kind, "usd_per_device_hour": None}
    if _is_chosen(after, offer, link.changed({}, choice)[0]):
        changes = choice | {"plan.provider": offer.provider}
        words = f"Every page now takes {offer.kind} prices from {offer.provider} only."
    else:
        changes = {"usd_per_device_hour": offer.usd_per_device_hour}
        words = (
            f"Size and Compare now take {form.usd(offer.usd_per_device_hour)} as your own price."
        )
    visitor().tell(
        f"Added {price}, but it is not in use: a page takes the cheapest offer of its Kind of "
        "price and its Provider.",
        "info",
        Choice("Use this price", partial(state.update_undoably, changes, words)),
    )


def _is_chosen(catalog: Catalog, offer: Offer, values: Mapping[str, str]) -> bool:
    kind = values.get("price_kind", PRICE_KINDS[0])
    offers = catalog.offers(offer.hardware, values.get("provider"), kind)
    return offers[:1] == (offer,) and "usd_per_device_hour" not in values


def _differences(catalog: Catalog, base: Catalog) -> dict[str, Any]:
    """The catalog file that turns `base` into `catalog`."""
    devices = [d for d in catalog.accelerators.values() if d != base.accelerators.get(d.id)]
    known = set(base.prices)
    return {
        "format_version": FORMAT_VERSION,
        "accelerators": [device.model_dump(mode="json") for device in devices],
        "prices": [each.model_dump(mode="json") for each in catalog.prices if each not in known],
    }


def unknown_choices(catalog: Catalog) -> dict[str, Any]:
    """The changes that take out of the link the devices and sellers that a catalog lacks."""

    def has(name: str, entry: str) -> bool:
        if name.endswith("provider"):
            return entry.lower() in catalog.providers
        with suppress(InputError):
            return bool(catalog.find(entry))
        return False

    changes = {}
    for name in ("hardware", "with_hardware", "plan.hardware", "provider", "plan.provider"):
        if (kept := [e for e in state.listed(name) if has(name, e)]) != state.listed(name):
            changes[name] = kept or link.OPENING.get(name)
    return changes


def _keeping(additions: list[Upload]) -> dict[str, Any]:
    """The changes that leave these additions, less any price of a device that has gone."""
    catalog, orphans = uploads.extend(uploads.base_catalog(), additions)
    kept = [each.reference for each in additions if each not in orphans]
    return {"catalog": kept} | unknown_choices(catalog)


def _forget(upload: Upload) -> None:
    added = uploads.named_by("catalog")
    changes = _keeping([each for each in added if each.digest != upload.digest])
    gone = "; ".join(each.name for each in added if each.reference not in changes["catalog"])
    state.update_undoably(changes, f"Forgot {gone}.")


def _keep() -> None:
    if added := uploads.named_by("catalog"):
        for upload in added:
            save_additions(upload.value)
        state.update({"catalog": None})
        visitor().tell("Stored. The command line and later visits will use them too.")


def _stored_ids(catalog: Catalog) -> dict[str, str]:
    """The devices that have stored figures or prices, and which in words."""
    own = _differences(catalog, shipped_catalog())
    devices, prices = [d["id"] for d in own["accelerators"]], [p["hardware"] for p in own["prices"]]
    return {
        id: " and ".join(
            ["the figures"] * (id in devices) + [plural(prices.count(id), "price")] * (id in prices)
        )
        + f" of {id}"
        for id in dict.fromkeys((*devices, *prices))
    }


def _stored(catalog: Catalog) -> None:
    if stored := _stored_ids(catalog):
        text.heading("Stored on this machine")
    for id, what in stored.items():
        with st.container(horizontal=True, vertical_alignment="center"):
            text.note(what[0].upper() + what[1:])
            inputs.button("Remove from the store", partial(_remove, id), id)


def _remove(hardware_id: str) -> None:
    if what := _stored_ids(uploads.base_catalog()).get(hardware_id):
        gone = remove_additions(hardware_id)
        restore = partial(save_additions, [*gone.accelerators, *gone.prices])
        state.removed(what, restore, _keeping(uploads.named_by("catalog")))

"""The visitor's own devices and prices: the forms that add them."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import date
from functools import partial
from typing import Any

import streamlit as st

from infercalc import formatting as form
from infercalc.dashboard import inputs, labels, link, state, text, uploads
from infercalc.dashboard.own_catalog import differences, price_in_words
from infercalc.dashboard.visitor import Choice, visitor
from infercalc.export import to_json
from infercalc.words.estimate import plural
from infercalc_hardware.catalog import Catalog
from infercalc_hardware.offer import PRICE_KINDS, Offer
from infercalc_intake.errors import InputError

_FIELDS_A_ROW = 4
_NAMES_SHOWN = 5
_PLACE_IN_A_FILE = re.compile(r"^catalog, \w+ 1: ")
_USUAL_NODE = 8
_USUAL_LINK = {"link": "PCIe 4", "link_gb_s_per_direction": 32}


def show() -> None:
    with st.expander("Add your own device or price"):
        device, price, file = st.tabs(["Device", "Price", "From a file"])
        with device:
            text.note(
                "A new device needs an id, memory, bandwidth and BF16. Unless you say otherwise, "
                f"{_USUAL_NODE} share a node, over PCIe 4. With an id that exists, only "
                "the figures that you give change."
            )
            _form("device", labels.DEVICE, _add_device)
        with price:
            chosen = state.scenario()["hardware"]
            text.note(
                f"A price for {labels.known_devices().get(chosen, chosen)}, dated today. It needs "
                "a seller and an amount."
            )
            _form("price", labels.PRICE, _add_price)
        with file:
            meaning = "CSV or JSON, with the catalog's column names."
            inputs.upload("Devices and prices", "catalog", _add, meaning)


def _form(name: str, titles: Mapping[str, str], add: Callable[[dict[str, Any]], None]) -> None:
    def submitted() -> None:
        typed = {field: st.session_state[f"new-{name}-{field}"].strip() for field in titles}
        try:
            add({field: value for field, value in typed.items() if value})
        except InputError as error:  # a form is one record, so its place in a file says nothing
            raise InputError(_PLACE_IN_A_FILE.sub("", str(error))) from None

    with st.form(f"form-{name}", border=False), st.container(key=f"fields-{name}"):
        for place, (field, label) in enumerate(titles.items()):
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
    new = differences(after, before)
    sentences = []
    for device in new["accelerators"][:_NAMES_SHOWN]:
        if (old := before.accelerators.get(device["id"])) is None:
            sentences.append(f"Added the device {device['name']}, {_node(device)}.")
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


def _node(device: Mapping[str, Any]) -> str:
    if device["devices_per_node"] == 1:
        return "alone in its node: to spread a model over several, give devices_per_node"
    over = "" if device["link"] == "none" else f" over {device['link']}"
    return f"{device['devices_per_node']} to a node{over}"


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
    records = [record if known else _in_a_usual_node(record)]
    device = catalog.extended(records).find(record["id"])
    _add(f"device {device.name}", records, hardware=device.id)


def _in_a_usual_node(record: dict[str, Any]) -> dict[str, Any]:
    """The catalog's own default is a lone device, for which no page would try a second."""
    has_link = record.keys() & _USUAL_LINK.keys() or record.get("devices_per_node") == "1"
    return {"devices_per_node": _USUAL_NODE} | ({} if has_link else _USUAL_LINK) | record


def _add_price(record: dict[str, Any]) -> None:
    """Where the pages would go on with another offer, say so, and offer to use this one."""
    before = uploads.catalog()
    device = before.find(state.scenario()["hardware"])
    records = [record | {"hardware": device.id, "as_of": date.today().isoformat()}]
    offer = Catalog(before.accelerators, ()).extended(records).prices[0]
    price = price_in_words(offer)
    after = before.extended(records)
    changes = _with_addition(f"price of {device.name}: {price}", records)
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

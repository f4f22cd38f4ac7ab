"""Forms for the visitor's own devices and prices."""

from collections.abc import Callable, Mapping
from datetime import date
from typing import Any

import streamlit as st

from calc.prepared import Context
from hardware.additions import FORMAT_VERSION
from hardware.catalog import Catalog, shipped_catalog
from hardware.offer import PRICE_KINDS
from infercalc.api.hardware import hardware
from infercalc.dashboard import inputs, state, tables, text
from infercalc.dashboard.visitor import CATALOG_FILE, visitor
from infercalc.export import to_json
from intake.errors import InputError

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


def show(context: Context) -> None:
    guest = visitor()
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
            inputs.upload("Devices and prices", "catalog", lambda _, data: _add(data), meaning)
    if guest.additions:
        with st.container(horizontal=True, vertical_alignment="center"):
            text.note("Your additions last until this page is reloaded.")
            content = to_json(_differences(context.catalog, guest.base_catalog()))
            tables.save(content, CATALOG_FILE, "Download them")
            if guest.trusted:
                inputs.button("Keep them on this machine", _keep)
            inputs.button("Forget them", guest.forget_additions)
    if guest.trusted:
        _stored(guest.base_catalog())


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


def _add(source: bytes | list[dict[str, Any]]) -> None:
    guest = visitor()
    guest.catalog().extended(source)
    guest.additions.append(source)
    guest.tell("Added. Every page now uses it.")


def _add_device(record: dict[str, Any]) -> None:
    if "id" not in record:
        raise InputError("id: give the device a short name, such as my-gpu.")
    _add([record])
    state.update({"hardware": visitor().catalog().find(record["id"]).id})


def _add_price(record: dict[str, Any]) -> None:
    _add([record | {"hardware": state.scenario()["hardware"], "as_of": date.today().isoformat()}])


def _differences(catalog: Catalog, base: Catalog) -> dict[str, Any]:
    """The catalog file that turns `base` into `catalog`."""
    devices = [d for d in catalog.accelerators.values() if d != base.accelerators.get(d.id)]
    known = set(base.prices)
    return {
        "format_version": FORMAT_VERSION,
        "accelerators": [device.model_dump(mode="json") for device in devices],
        "prices": [each.model_dump(mode="json") for each in catalog.prices if each not in known],
    }


def _keep() -> None:
    guest = visitor()
    for addition in guest.additions:
        hardware(add=addition)
    guest.forget_additions()
    guest.tell("Stored. The command line and later sessions will use them too.")


def _stored(catalog: Catalog) -> None:
    own = _differences(catalog, shipped_catalog())
    ids = [*(d["id"] for d in own["accelerators"]), *(p["hardware"] for p in own["prices"])]
    if ids:
        with st.container(horizontal=True, vertical_alignment="bottom"):
            chosen = st.selectbox("Stored additions", dict.fromkeys(ids), on_change=state.touch)
            inputs.button("Remove from the store", lambda: hardware(remove=chosen))

"""`infercalc hardware`: the catalog, with prices."""

from pathlib import Path
from typing import Annotated, Any

import typer

from infercalc import formatting
from infercalc.api.hardware import hardware
from infercalc.cli.output import CsvFlag, JsonFlag, emit, note, print_fields, print_table, say, warn
from infercalc.words.prices import dated, terms
from infercalc_hardware.skypilot import LEFT_OUT

_DEVICE_COLUMNS = {
    "id": "id",
    "memory": "GiB",
    "bandwidth_gb_s": "GB/s",
    "wide_tflops": "16-bit TFLOP/s",
    "price": "$/hour",
    "provider": "provider",
    "price_as_of": "as of",
}
_OFFER_COLUMNS = {
    "provider": "provider",
    "instance": "instance",
    "devices": "devices",
    "region": "region",
    "kind": "kind",
    "price": "device $/hour",
    "as_of": "as of",
}
_RATES = {
    "fp32_tflops": "FP32",
    "fp16_tflops": "FP16",
    "bf16_tflops": "BF16",
    "fp8_tflops": "FP8",
    "int8_tops": "INT8",
    "fp4_tflops": "FP4",
}


def _listed(device: dict[str, Any]) -> dict[str, Any]:
    price, highest = device["usd_per_device_hour"], device["usd_per_device_hour_max"]
    mark = "*" if price is None and device["price_kinds"] else ""
    mark = "†" if device["price_kind"] == "community" else mark
    assumed = "" if device["memory_mib_reported"] else "~"
    span = f"-{formatting.usd(highest)[1:]}" if highest != price else ""
    return device | {
        "memory": assumed + formatting.gib(device["memory_bytes"]).removesuffix(" GiB"),
        "wide_tflops": max(device["bf16_tflops"] or 0, device["fp16_tflops"] or 0) or None,
        "price": formatting.usd(price) + span,
        "price_as_of": device["price_as_of"] and dated(device["price_as_of"]),
        "provider": (device["provider"] or "") + mark or None,
    }


def _show_catalog(devices: list[dict[str, Any]], price_kind: str) -> None:
    rows = [_listed(device) for device in devices]
    print_table(rows, _DEVICE_COLUMNS)
    say(f"\nPrices are {price_kind}, for one device, from the provider shown to the dearest.")
    marks = {
        "~": "assumed: no figure from the driver is known.",
        "*": "has other prices: see `infercalc hardware ID`.",
        "†": "may be a community host.",
    }
    for mark, meaning in marks.items():
        if any(mark in f"{row['memory']}{row['provider']}" for row in rows):
            say(f"{mark} {meaning}")


def _price_line(device: dict[str, Any]) -> str:
    price, highest = device["usd_per_device_hour"], device["usd_per_device_hour_max"]
    if price is None:
        return formatting.NO_PRICE
    span = f"; others up to {formatting.usd(highest)}" if highest != price else ""
    offer = f"{device['provider']}, {device['price_kind']}, {dated(device['price_as_of'])}"
    return f"{formatting.usd(price)} a device-hour ({offer}){span}"


def _offered(offer: dict[str, Any]) -> dict[str, Any]:
    return offer | {
        "kind": terms(offer["kind"], offer["term_months"], offer["upfront"]),
        "price": formatting.usd(offer["usd_per_device_hour"]),
        "as_of": dated(offer["as_of"]),
    }


def _show_device(device: dict[str, Any]) -> None:
    def figure(key: str, unit: str) -> str | None:
        return device[key] and f"{formatting.number(device[key], 4)} {unit}"

    rates = [figure(key, name) for key, name in _RATES.items() if device[key]]
    link = figure("link_gb_s_per_direction", f"GB/s each way, {device['link']}")
    fields = {
        "Device": f"{device['name']} ({device['id']})",
        "Maker": ", ".join(filter(None, (device["vendor"], device["architecture"]))),
        "Memory": f"{formatting.gib(device['memory_bytes'])} ({device['memory_basis']})",
        "Bandwidth": figure("bandwidth_gb_s", f"GB/s ({device['peaks']})"),
        "Dense TFLOP/s": rates,
        "Link": link and f"{link}, among {device['devices_per_node']} devices",
        "Network": figure("network_gb_s_per_device", "GB/s a device"),
        "Power": figure("tdp_w", "W"),
        "Also called": device["driver_names"] + device["aliases"],
        "Source": device["source"],
        "Price": _price_line(device),
    }
    print_fields((label, value) for label, value in fields.items() if value)
    if offers := device["offers"]:
        say()
        print_table(list(map(_offered, offers)), _OFFER_COLUMNS)
        say(f"\nPrices from: {'; '.join(dict.fromkeys(offer['source'] for offer in offers))}")
    for warning in device["warnings"]:
        warn(warning)


def _file(flag: str, help: str) -> Any:
    return typer.Option(flag, metavar="FILE", help=help)


def command(
    id: Annotated[
        str | None, typer.Argument(help="A device's id, name or driver name; else all are listed.")
    ] = None,
    provider: Annotated[
        str | None,
        typer.Option(help="Price at this provider only. With --add, whose SkyPilot file it is."),
    ] = None,
    price_kind: Annotated[
        str, typer.Option(help="on-demand, spot, reserved, capacity-block, community or estimate.")
    ] = "on-demand",
    catalog: Annotated[
        Path | None, _file("--catalog", "Devices and prices (CSV or JSON), for this run only.")
    ] = None,
    add: Annotated[
        Path | None, _file("--add", "Devices and prices (CSV, JSON or SkyPilot's vms.csv) to keep.")
    ] = None,
    remove: Annotated[
        str | None, typer.Option(metavar="ID", help="Forget what you added for this device.")
    ] = None,
    as_json: JsonFlag = False,
    csv: CsvFlag = None,
) -> None:
    """List accelerators with their prices, or add your own."""
    result = hardware(id, catalog, provider=provider, price_kind=price_kind, add=add, remove=remove)
    if add is not None:
        note(f"Stored what {add} holds. Undo it with --remove ID.")
        for sentence in result[0]["warnings"] if result else ():
            if sentence.startswith(LEFT_OUT):
                warn(sentence)
    if remove is not None:
        note(f"Removed your additions for {remove}.")

    def show() -> None:
        if isinstance(result, dict):
            _show_device(result)
        elif result:
            _show_catalog(result, price_kind)

    emit(result, as_json=as_json, csv=csv, show=show)

"""Catalog: devices and prices with their sources, and the visitor's own."""

from collections.abc import Mapping
from typing import Any

import streamlit as st

from infercalc import formatting as form
from infercalc.api.estimate import estimate_in
from infercalc.api.hardware import hardware
from infercalc.dashboard import (
    additions,
    inputs,
    link,
    own_catalog,
    replica,
    state,
    tables,
    text,
    uploads,
)
from infercalc.dashboard.charts.base import draw
from infercalc.dashboard.charts.catalog import value_map
from infercalc.words.prices import dated, terms
from infercalc_calc.estimate.deploy import Context
from infercalc_hardware.api_prices import all_api_offers
from infercalc_hardware.offer import ANY_REGION, PRICE_KINDS
from infercalc_intake.errors import InputError

NAMES = ()

_TERMS = {"term_months": "Term, months", "upfront": "Upfront", "region": "Region"}
_DEVICES = {
    "name": "Name",
    "vendor": "Vendor",
    "usd_per_device_hour": "USD a device-hour",
    "provider": "Provider",
    **_TERMS,
    "memory_gb_nominal": "Memory, GB",
    "bandwidth_gb_s": "Bandwidth, GB/s",
    "fp16_tflops": "FP16 TFLOP/s",
    "fp8_tflops": "FP8 TFLOP/s",
    "link": "Link",
    "devices_per_node": "Devices a node",
    "tdp_w": "Power, W",
    "price_as_of": "Price date",
    "id": "Id, for commands",
    "price_source": "Source of the price",
    "source": "Source of the figures",
}
_OFFERS = {
    "provider": "Provider",
    "usd_per_device_hour": "USD a device-hour",
    "kind": "Kind",
    **_TERMS,
    "instance": "Instance",
    "devices": "Devices",
    "usd_per_instance_hour": "USD an instance-hour",
    "as_of": "Date",
    "source": "Source",
}
_API = {
    "model": "Model",
    "provider": "Provider",
    "usd_per_m_input": "USD a million input",
    "usd_per_m_cached_input": "USD a million cached input",
    "usd_per_m_output": "USD a million output",
    "as_of": "Date",
    "source": "Source",
}


def sidebar(context: Context) -> None:
    meaning = "The scenario's accelerator, whose figures and offers are shown first."
    inputs.choice("hardware", replica.device_titles(context), meaning=meaning)
    inputs.choice("provider", context.catalog.providers, "Cheapest")
    inputs.choice("price_kind", PRICE_KINDS[1:], PRICE_KINDS[0])


def show(context: Context) -> None:
    prices = state.pick(("provider", "price_kind"))
    with text.reporting():
        _device(context, hardware(state.scenario()["hardware"], context.catalog, **prices))
    additions.show()
    own_catalog.show(context.catalog)
    try:
        devices = hardware(None, context.catalog, **prices)
    except InputError:  # the message about the provider or the kind of price stands above
        prices, devices = {}, hardware(None, context.catalog)
    priced = [device for device in devices if device["usd_per_device_hour"]]
    text.heading(
        f"All {len(devices)} devices",
        f"{len(priced)} have {_kind(prices)}. Peaks are dense, and memory is nominal.",
    )
    tables.table(devices, _DEVICES, "hardware")
    if priced:
        text.heading("Bandwidth for the money", "Decoding is mostly bound by memory bandwidth.")
        draw(value_map(priced, state.scenario()["hardware"]), "value")
    with st.expander("What hosted APIs charge"):
        tables.table([offer.model_dump(mode="json") for offer in all_api_offers()], _API, "apis")
    catalog = {name: file for name, file in uploads.flags().items() if name == "catalog"}
    text.command(["hardware"], prices | catalog)


def _kind(prices: Mapping[str, str]) -> str:
    seller = f" at {prices['provider']}" if "provider" in prices else ""
    return f"a price{seller} that is {prices.get('price_kind', PRICE_KINDS[0])}"


def _device(context: Context, device: Mapping[str, Any]) -> None:
    cost = "The catalog has no price for it: add one below."
    if kinds := ", ".join(device["price_kinds"]):
        cost = f"It has no offer with this Provider and Kind of price. Its kinds are: {kinds}."
    if device["usd_per_device_hour"]:
        kind = terms(device["price_kind"], device["term_months"], device["upfront"])
        place = f" in {device['region']}" * (device["region"] != ANY_REGION)
        cost = (
            f"It costs from {form.usd(device['usd_per_device_hour'])} a device-hour "
            f"({device['provider']} {kind}{place}, {dated(device['price_as_of'])})."
        )
    tflops = device["bf16_tflops"] or device["fp16_tflops"]
    compute = (
        f"{form.number(tflops or device['fp32_tflops'])} TFLOP/s at {16 if tflops else 32} bits"
    )
    seen = _seen_by_an_engine(context, device["id"])
    text.answer(
        f"{device['name']} has {form.gib(seen)} of memory for an engine, at "
        f"{form.number(device['bandwidth_gb_s'])} GB/s, and {compute}. {cost}",
        "info",
    )
    memory = f"Its memory is {device['memory_basis']}"
    if seen < device["memory_bytes"]:
        memory = (
            f"The driver reports {form.gib(device['memory_bytes'])}, and reserves a little of it"
        )
    text.note(f"{memory}. Sources: {device['source']}.")
    if device["offers"]:
        text.heading(
            "Its offers",
            "Of every kind, cheapest first. A prepayment is spread over its term. The other pages "
            "rent whole instances, so for few devices they may take a dearer rate.",
        )
        tables.table(device["offers"], _OFFERS, "offers")


def _seen_by_an_engine(context: Context, device_id: str) -> int:
    """The figure that Size shows, which is the same for every model."""
    seen: int = estimate_in(context, {"model": link.OPENING["model"], "hardware": device_id})[
        "device_bytes"
    ]
    return seen

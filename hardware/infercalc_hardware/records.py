"""Turning a user's record into a device or an offer, with what it leaves out filled in."""

import math
import re
from collections.abc import Callable, Mapping
from typing import Any

from infercalc_hardware.accelerator import UNKNOWN_VENDOR, Accelerator
from infercalc_hardware.additions import Addition
from infercalc_hardware.offer import Offer
from infercalc_intake.errors import InputError
from infercalc_intake.names import REMARKS
from infercalc_intake.numbers import parse_count, parse_number
from infercalc_intake.values import validated

_PRICES = ("usd_per_instance_hour", "usd_per_device_hour")
_COMMUNITY = re.compile("community|cheapest tier", re.IGNORECASE)
_REPORTED_SHARES = (0.5, 1.1)
_FLOPS_PER_BYTE = (0.7, 3000)  # real chips lie between about 1 and 1,000
_LONGEST_MEMORY_READ_S = 15
_SLOWEST_NVLINK_GB_S = 10


def _given(addition: Addition) -> dict[str, Any]:
    """Any unknown field but a remark is left in, to be refused: it may be a typo."""
    passed_over = set(REMARKS) - {"id", "source"}
    return {name: value for name, value in addition.fields.items() if name not in passed_over}


def is_price(addition: Addition) -> bool:
    """A price names its `hardware`, and a device has an `id`."""
    if "id" not in addition.fields and "hardware" not in addition.fields:
        raise InputError(f"{addition.where}: a device needs `id`, and a price needs `hardware`.")
    return "id" not in addition.fields


def _check_consistent(device: Accelerator, where: str) -> None:
    """Refuse figures that contradict each other, as a slip in units makes them."""
    low, high = _REPORTED_SHARES
    reported, nominal = device.memory_mib_reported, device.memory_gb_nominal
    if reported and device.peaks != "probed" and not low <= reported / 1024 / nominal <= high:
        raise InputError(
            f"{where}: memory_mib_reported is {reported:g} MiB, which is not about the "
            f"{nominal:g} GB of memory_gb_nominal. Check their units."
        )
    if device.link_gb_s_per_direction and device.fabric == "none":
        raise InputError(f"{where}: link_gb_s_per_direction needs a link, such as NVLink or PCIe.")


def unit_slip(device: Accelerator) -> str | None:
    """Which of a datasheet's rates no real device could have beside the others, and the fix."""
    if device.peaks == "probed":
        return None
    bandwidth, tflops = device.bandwidth_gb_s, device.flops("bf16") / 1e12
    lowest, highest = _FLOPS_PER_BYTE
    ridge = device.flops("bf16") / device.bandwidth
    if ridge > highest or device.memory_gb_nominal / bandwidth > _LONGEST_MEMORY_READ_S:
        return (
            f"bandwidth_gb_s is {bandwidth:g}, far too little for {tflops:g} TFLOP/s and "
            f"{device.memory_gb_nominal:g} GB. If it is in TB/s, write {bandwidth * 1e3:g}; "
            "otherwise check the units of the other two."
        )
    if ridge < lowest:
        return (
            f"{tflops:g} TFLOP/s is far too little for a bandwidth_gb_s of {bandwidth:g}. If the "
            f"rate is in PFLOP/s, write {tflops * 1e3:g}; otherwise check the bandwidth's unit."
        )
    link = device.link_gb_s_per_direction
    if link and device.fabric == "switch" and link < _SLOWEST_NVLINK_GB_S:
        return f"link_gb_s_per_direction is {link:g}. If that is in TB/s, write {link * 1e3:g}."
    return None


def device_from(addition: Addition, base: Accelerator | None) -> tuple[Accelerator, dict[str, Any]]:
    """The device, and the fields that the record set. The others stay as in `base`."""
    given = _given(addition)
    if "memory_basis" in given:
        raise InputError(
            f"{addition.where}: this is a listing, with derived columns. To use it as a catalog, "
            "delete the columns from memory_bytes on."
        )
    if misplaced := [name for name in given if name in (*_PRICES, "provider")]:
        raise InputError(
            f"{addition.where}: {misplaced[0]} belongs to a price. Give the price a row of its "
            "own, with `hardware` in place of `id`."
        )
    if base is None:
        given = {"name": given["id"], "vendor": UNKNOWN_VENDOR, "source": addition.origin} | {
            name: value for name, value in given.items() if value is not None
        }
        device = validated(Accelerator, given, addition.where)
    else:
        changed = ", ".join(name for name in given if name != "id")
        given = {"source": f"{changed}: {addition.origin}; else {base.source}"[:1000]} | given
        given["id"] = base.id
        device = validated(Accelerator, base.model_dump() | given, addition.where)
        resized = device.memory_gb_nominal != base.memory_gb_nominal
        if resized and "memory_mib_reported" not in given:
            given["memory_mib_reported"] = None  # it described the memory that was replaced
            device = device.model_copy(update={"memory_mib_reported": None})
    _check_consistent(device, addition.where)
    # What is stored must still load, or no command could run.
    if addition.origin != "stored" and (slip := unit_slip(device)):
        raise InputError(f"{addition.where}: {slip}")
    return device, device.model_dump(mode="json", include=set(given))


def _instance_price(given: Mapping[str, Any], devices: int) -> float:
    """The instance's price from the price of one device. If both are given they must agree."""
    per_device = parse_number(given["usd_per_device_hour"], "usd_per_device_hour")
    if per_device <= 0:
        raise InputError(f"usd_per_device_hour: {per_device:g} should be greater than 0.")
    stated = parse_number(given.get(_PRICES[0], per_device * devices), _PRICES[0])
    if not math.isclose(stated, per_device * devices, rel_tol=0.01):
        raise InputError(f"{_PRICES[0]} is not {_PRICES[1]} times devices. Give one of the two.")
    return stated


def offer_from(addition: Addition, find: Callable[[str], Accelerator]) -> Offer:
    """The offer, for the device that `find` knows by the record's `hardware`."""
    given = {name: value for name, value in _given(addition).items() if value is not None}
    try:
        given["hardware"] = find(given.get("hardware", "")).id
        devices = parse_count(given.get("devices", 1), "devices")
        if "usd_per_device_hour" in given:
            given["usd_per_instance_hour"] = _instance_price(given, devices)
            del given["usd_per_device_hour"]
            given.setdefault("per_device", not given.keys() & {"devices", "instance"})
    except InputError as error:
        raise InputError(f"{addition.where}: {error}") from None
    if _COMMUNITY.search(f"{given.get('provider')} {given.get('instance')}"):
        given["kind"] = "community"
    defaults = {"instance": f"{devices}x {given['hardware']}", "source": addition.origin}
    return validated(Offer, defaults | given, addition.where)

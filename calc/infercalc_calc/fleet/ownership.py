"""What owned devices cost by the hour, and the energy that a fleet draws."""

import math

from infercalc_calc.estimate.price import HOURS_PER_MONTH
from infercalc_calc.inputs.plan import PlanInputs
from infercalc_hardware.accelerator import Accelerator

IDLE_SHARE, BUSY_SHARE = 0.15, 0.8
"""Assumed draw, as a share of the rated power, with no request running and with any."""


def rated_kw(question: PlanInputs, device: Accelerator) -> float | None:
    """One device's rated power at the meter. The host's share counts only if `power_w` has it."""
    watts = question.power_w or device.tdp_w
    return watts and watts * question.pue / 1e3


def owned_usd_per_hour(question: PlanInputs, device: Accelerator) -> float | None:
    """Straight-line depreciation, and electricity at the rated power around the clock."""
    power = rated_kw(question, device)
    if power is None or question.purchase_usd_per_device is None:
        return None
    hours = question.lifetime_years * 12 * HOURS_PER_MONTH
    return question.purchase_usd_per_device / hours + power * question.usd_per_kwh


def devices_per_server(question: PlanInputs, device: Accelerator, replica_devices: int) -> int:
    """Devices with a fabric of their own come as a whole node. A server of cards holds a replica's.

    Devices that the user says they have are bought already, in whatever number.
    """
    if question.devices_per_server:
        return question.devices_per_server
    if question.is_reverse and question.devices:
        return 1
    has_cards = device.fabric in ("pcie", "none")
    return min(replica_devices, device.devices_per_node) if has_cards else device.devices_per_node


def drawn_share(running: float) -> float:
    """Mean draw ÷ rated power. With a Poisson number running, none is for a share e^−mean."""
    return BUSY_SHARE - (BUSY_SHARE - IDLE_SHARE) * math.exp(-running)

"""What owned devices cost by the hour, and the energy that a fleet draws."""

import math

from calc.cost import HOURS_PER_MONTH
from calc.plan.question import Question
from hardware.accelerator import Accelerator

IDLE_SHARE, BUSY_SHARE = 0.15, 0.8
"""Assumed draw, as a share of the rated power, with no request running and with any."""


def rated_kw(question: Question, device: Accelerator) -> float | None:
    """One device's rated power at the meter. The host's share counts only if `power_w` has it."""
    watts = question.power_w or device.tdp_w
    return watts and watts * question.pue / 1e3


def owned_usd_per_hour(question: Question, device: Accelerator) -> float | None:
    """Straight-line depreciation, and electricity at the rated power around the clock."""
    power = rated_kw(question, device)
    if power is None or question.purchase_usd_per_device is None:
        return None
    hours = question.lifetime_years * 12 * HOURS_PER_MONTH
    return question.purchase_usd_per_device / hours + power * question.usd_per_kwh


def drawn_share(running: float) -> float:
    """Mean draw ÷ rated power. With a Poisson number running, none is for a share e^−mean."""
    return BUSY_SHARE - (BUSY_SHARE - IDLE_SHARE) * math.exp(-running)

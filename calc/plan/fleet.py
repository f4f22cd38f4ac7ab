"""From what one replica holds to whole replicas, whole instances and their hourly bill."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from calc.cost import HOURS_PER_MONTH, Price, can_host
from calc.plan.ownership import owned_usd_per_hour
from calc.plan.question import Question
from hardware.accelerator import Accelerator
from hardware.catalog import Catalog

_ROUNDING = 1e-9  # 300 × 1.1 ÷ 15 is 22 replicas, though in floats it is a little more


class Fleet(NamedTuple):
    replicas: int  # spares included
    replica_devices: int
    price: Price

    @property
    def instance_devices(self) -> int:
        return self.price.offer.devices if self.price.offer else 1

    @property
    def devices(self) -> int:
        return self.replicas * self.replica_devices

    @property
    def instances(self) -> int:
        """A replica shares an instance with whole replicas only, or has whole instances."""
        if together := self.instance_devices // self.replica_devices:
            return -(-self.replicas // together)
        return self.replicas * -(-self.replica_devices // self.instance_devices)

    @property
    def devices_billed(self) -> int:
        return self.instances * self.instance_devices

    @property
    def usd_per_hour(self) -> float:
        """Infinite where there is no price, so that such a fleet sorts last."""
        return round(self.devices_billed * (self.price.usd_per_device_hour or math.inf), 9)


def prices(question: Question, catalog: Catalog, device: Accelerator, devices: int) -> list[Price]:
    """Every way to pay for replicas of this size. With none, one unknown price."""
    if question.purchase_usd_per_device:
        return [Price(owned_usd_per_hour(question, device))]
    kept = 1 - question.discount
    if question.usd_per_device_hour:
        return [Price(question.usd_per_device_hour * kept)]
    offers = [
        offer
        for provider in question.provider or [None]
        for offer in catalog.offers(device.id, provider, question.price_kind)
        if can_host(offer, device, devices)
    ]
    found = []
    for offer in offers:
        rates = [each.usd_per_device_hour for each in catalog.offers(device.id, None, offer.kind)]
        found.append(Price(offer.usd_per_device_hour * kept, offer, (min(rates), max(rates))))
    return found or [Price(None)]


def replicas_needed(question: Question, peak: float, holds: float) -> int:
    """Enough to carry the peak and its headroom with every spare out of service."""
    working = math.ceil(peak * (1 + question.headroom) / holds * (1 - _ROUNDING))
    return working + question.spare_replicas


def cheapest_fleet(replicas: int, replica_devices: int, ways: Sequence[Price]) -> Fleet:
    fleets = (Fleet(replicas, replica_devices, price) for price in ways)
    return min(fleets, key=lambda fleet: (fleet.usd_per_hour, fleet.devices_billed))


def largest_fleet(question: Question, replica_devices: int, ways: Sequence[Price]) -> Fleet:
    """The most replicas within the devices and the budget. Without a price no budget binds."""
    most = (question.devices or math.inf) / replica_devices
    if budget := question.budget_usd_per_month:
        most = min(most, max(_affordable(budget, replica_devices, price) for price in ways))
    return cheapest_fleet(math.floor(most), replica_devices, ways)


def _affordable(usd_per_month: float, replica_devices: int, price: Price) -> int:
    """Replicas, in lots: the instances of one replica, or the replicas of one instance."""
    one = Fleet(1, replica_devices, price)
    lots = math.floor(usd_per_month / (one.usd_per_hour * HOURS_PER_MONTH) * (1 + _ROUNDING))
    return lots * (one.devices_billed // replica_devices)


def within_limits(question: Question, fleet: Fleet) -> bool:
    """Whether it keeps to the user's devices and, where it has a price, to the budget."""
    monthly = fleet.usd_per_hour * HOURS_PER_MONTH if fleet.price.usd_per_device_hour else 0
    budget = (question.budget_usd_per_month or math.inf) * (1 + 2 * _ROUNDING)
    return fleet.devices <= (question.devices or math.inf) and monthly <= budget

"""What replicas cost by the hour, and so by the token."""

import math
from typing import NamedTuple

from infercalc_calc.arrays import Real
from infercalc_calc.inputs.estimate import ReplicaInputs
from infercalc_hardware.accelerator import Accelerator
from infercalc_hardware.catalog import Catalog
from infercalc_hardware.offer import COMMITTED_KINDS, Offer

HOURS_PER_MONTH = 730
SECONDS_PER_HOUR = 3600
SECONDS_PER_MONTH = HOURS_PER_MONTH * SECONDS_PER_HOUR


class Price(NamedTuple):
    """The rate for one device and where it came from. An unknown rate is None, never 0."""

    usd_per_device_hour: float | None
    offer: Offer | None = None  # absent where the user gave the rate
    span: tuple[float, float] | None = None  # of every provider's rate of the same kind
    instance_devices: int = 1  # sold only together: an instance, or a server that is bought
    is_owned: bool = False

    @property
    def usd_per_instance_hour(self) -> float:
        return self.instance_devices * (self.usd_per_device_hour or math.inf)

    @property
    def is_committed(self) -> bool:
        """Whether it is paid for every hour, used or not."""
        return self.is_owned or bool(self.offer and self.offer.kind in COMMITTED_KINDS)


class Fleet(NamedTuple):
    replicas: int  # spares included
    replica_devices: int
    price: Price
    spares: int = 0  # the replicas that may be out of service
    spread: int = 1  # the hosts or zones among which the replicas are shared evenly
    hours_per_month: float = HOURS_PER_MONTH  # that are paid for

    @property
    def working(self) -> int:
        return self.replicas - self.spares

    @property
    def devices(self) -> int:
        return self.replicas * self.replica_devices

    @property
    def instances(self) -> int:
        """A replica shares an instance with whole replicas only, or has whole instances."""
        if together := self.price.instance_devices // self.replica_devices:
            each, fuller = divmod(self.replicas, self.spread)
            return fuller * (each // together + 1) + (self.spread - fuller) * -(-each // together)
        return self.replicas * -(-self.replica_devices // self.price.instance_devices)

    @property
    def devices_billed(self) -> int:
        return self.instances * self.price.instance_devices

    @property
    def usd_per_hour(self) -> float:
        """Infinite where there is no price, so that such a fleet sorts last."""
        return round(self.devices_billed * (self.price.usd_per_device_hour or math.inf), 9)

    @property
    def usd_per_month(self) -> float:
        return self.usd_per_hour * self.hours_per_month

    def filled(self) -> "Fleet":
        """With as many replicas as the same instances hold."""
        together = self.price.instance_devices // self.replica_devices
        return self._replace(replicas=self.instances * together) if together else self


def can_host(offer: Offer, accelerator: Accelerator, devices: int) -> bool:
    """Whether a replica of this size can run on such instances.

    It must fit in one instance, or take whole nodes. A rate per device buys any count.
    """
    return offer.per_device or offer.devices >= min(devices, accelerator.devices_per_node)


def listed_price(offer: Offer, catalog: Catalog, discount: float = 0) -> Price:
    rate = offer.usd_per_device_hour * (1 - discount)
    return Price(rate, offer, catalog.spans[offer.hardware, offer.kind], offer.devices)


def price(setup: ReplicaInputs, catalog: Catalog, devices: int) -> Price:
    """The user's own rate, or else the offer that rents one replica for the least.

    A result's own `provider` and rate, given back as inputs, find its offer again.
    """
    accelerator = catalog.find(setup.hardware)
    offers = catalog.offers(accelerator.id, setup.provider, setup.price_kind)
    if own := setup.usd_per_device_hour:
        same = (each for each in offers if math.isclose(each.usd_per_device_hour, own))
        offers = tuple(same) if setup.provider else ()
    if not offers:
        return Price(own)
    hosts = [each for each in offers if can_host(each, accelerator, devices)] or offers
    fleets = (Fleet(1, devices, listed_price(each, catalog)) for each in hosts)
    return min(fleets, key=lambda fleet: fleet.usd_per_hour).price


def usd_per_million(usd_per_hour: Real, per_second: Real) -> Real:
    """The whole bill ÷ what it bought, for a million of them."""
    return usd_per_hour / (per_second * SECONDS_PER_HOUR) * 1e6

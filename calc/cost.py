"""What a replica costs by the hour, and so by the token."""

from typing import NamedTuple

from calc.arrays import Real
from calc.scenario import Setup
from hardware.accelerator import Accelerator
from hardware.catalog import Catalog
from hardware.offer import Offer

HOURS_PER_MONTH = 730
SECONDS_PER_HOUR = 3600


class Price(NamedTuple):
    """The rate for one device and where it came from. An unknown rate is None, never 0."""

    usd_per_device_hour: float | None
    offer: Offer | None = None  # absent where the user gave the rate
    span: tuple[float, float] | None = None  # of every provider's rate of the same kind


def can_host(offer: Offer, accelerator: Accelerator, devices: int) -> bool:
    """Whether a replica of this size can run on such instances.

    It must fit in one instance, or take whole nodes. A rate per device buys any count.
    """
    return offer.per_device or offer.devices >= min(devices, accelerator.devices_per_node)


def price(setup: Setup, catalog: Catalog, devices: int) -> Price:
    """The user's own rate, or else the cheapest offer that can host the replica."""
    accelerator = catalog.find(setup.hardware)
    offers = catalog.offers(accelerator.id, setup.provider, setup.price_kind)
    if setup.usd_per_device_hour:
        return Price(setup.usd_per_device_hour)
    if not offers:
        return Price(None)
    offer = next((each for each in offers if can_host(each, accelerator, devices)), offers[0])
    rates = [each.usd_per_device_hour for each in catalog.offers(accelerator.id, None, offer.kind)]
    return Price(offer.usd_per_device_hour, offer, (min(rates), max(rates)))


def usd_per_million(usd_per_hour: Real, per_second: Real) -> Real:
    """The whole bill ÷ what it bought, for a million of them."""
    return usd_per_hour / (per_second * SECONDS_PER_HOUR) * 1e6

"""The ways to pay for a replica that a question allows."""

from infercalc_calc.estimate.price import Price, can_host, listed_price
from infercalc_calc.fleet.ownership import devices_per_server, owned_usd_per_hour
from infercalc_calc.inputs.plan import PlanInputs
from infercalc_hardware.accelerator import Accelerator
from infercalc_hardware.catalog import Catalog
from infercalc_hardware.offer import Offer, price_kind_named
from infercalc_intake.errors import InputError, unknown


def check_offers(question: PlanInputs, catalog: Catalog) -> None:
    if price_kind_named(question.price_kind) == "estimate":
        raise InputError(
            "price_kind: an estimate is nobody's offer, so no plan rests on one. Give its rate as "
            "usd_per_device_hour if you have been quoted the same."
        )
    regions = {offer.region.casefold() for offer in catalog.prices}
    for name in question.region:
        if name.casefold() not in regions:
            raise unknown("region", name, sorted(regions))


def prices(
    question: PlanInputs, catalog: Catalog, device: Accelerator, devices: int
) -> list[Price]:
    """The cheapest instance of each size that can host such replicas; or one unknown price."""
    if question.purchase_usd_per_device:
        together = devices_per_server(question, device, devices)
        if together < min(devices, device.devices_per_node) and question.devices_per_server:
            return [Price(None)]
        rate = owned_usd_per_hour(question, device)
        return [Price(rate, instance_devices=together, is_owned=True)]
    if question.usd_per_device_hour:
        return [Price(question.usd_per_device_hour * (1 - question.discount))]
    regions = {name.casefold() for name in question.region}
    offers = [
        offer
        for provider in question.provider or [None]
        for offer in catalog.offers(device.id, provider, question.price_kind)
        if can_host(offer, device, devices) and (not regions or offer.region.casefold() in regions)
    ]
    cheapest: dict[int, Offer] = {}
    for offer in sorted(_for_the_term(question, offers), key=lambda x: x.usd_per_instance_hour):
        cheapest.setdefault(offer.devices, offer)
    listed = [listed_price(offer, catalog, question.discount) for offer in cheapest.values()]
    return listed or [Price(None)]


def _for_the_term(question: PlanInputs, offers: list[Offer]) -> list[Offer]:
    """Of commitments, those for the user's term; else those that fit in the months, if any do."""
    if question.term_months:
        return [each for each in offers if each.term_months in (None, question.term_months)]
    if not (question.months and offers):
        return offers
    longest = max(question.months, min(each.term_months or 0 for each in offers))
    return [each for each in offers if (each.term_months or 0) <= longest]


def commitments(question: PlanInputs, catalog: Catalog, price: Price) -> list[Price]:
    """The reservations of the same instance that a mix may hold.

    None outlasts the months of the budget, unless the user named its term. Where no months are
    given the service goes on, and only the shortest term is taken.
    """
    reserved = _same_instance(catalog, price, "reserved")
    if question.term_months:
        reserved = _for_the_term(question, reserved)
    else:
        shortest = min((each.term_months for each in reserved if each.term_months), default=0)
        reserved = [x for x in reserved if (x.term_months or 0) <= (question.months or shortest)]
    return [listed_price(offer, catalog, question.discount) for offer in reserved]


def by_the_hour(question: PlanInputs, catalog: Catalog, price: Price) -> Price | None:
    """What the same instance costs when it can be given back at any time, if it can."""
    if not price.is_committed:
        return price
    on_demand = _same_instance(catalog, price, "on-demand")
    return listed_price(on_demand[0], catalog, question.discount) if on_demand else None


def _same_instance(catalog: Catalog, price: Price, kind: str) -> list[Offer]:
    if not (own := price.offer):
        return []
    offers = catalog.all_offers(own.hardware)
    return [each for each in offers if each.kind == kind and each.is_same_instance(own)]

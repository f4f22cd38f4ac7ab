"""A plan's budget in sentences: its bills, its commitments, its failures and its payback."""

from collections.abc import Mapping
from typing import Any

from infercalc import formatting as show
from infercalc.words.estimate import plural
from infercalc.words.prices import dated, offer_name, old_price_warning, terms
from infercalc_calc.budget.bills import Bill, Bills
from infercalc_calc.budget.budget import Budget
from infercalc_calc.estimate.price import Price
from infercalc_calc.fleet.placement import on_fullest_host
from infercalc_calc.fleet.sizing import within_limits
from infercalc_calc.inputs.budget import Loss

Row = Mapping[str, Any]

BILL_TITLES = ("Fixed fleet", "Autoscaled", "Best mix")


def price_name(price: Price) -> str:
    """`aws p5.48xlarge in us-east-1, reserved for 12 months`."""
    if not (offer := price.offer):
        owned = f"Your own server of {plural(price.instance_devices, 'device')}"
        return owned if price.is_owned else "One device at your own rate"
    return f"{offer_name(offer)}, {terms(offer.kind, offer.term_months, offer.upfront)}"


def budget_warnings(budget: Budget, row: Row) -> list[str]:
    """On the age of each price that the fixed fleet or the API's bill rests on."""
    offers = (fleet.price.offer for fleet in budget.pool.fleets)
    dates = {(offer.provider, offer.as_of.isoformat()): None for offer in offers if offer}
    if row.get("api_as_of"):
        dates[f"{row['api_provider']}'s API", row["api_as_of"]] = None
    return list(filter(None, (old_price_warning(*each) for each in dates)))


def sentences(budget: Budget) -> dict[str, str]:
    """What there is to say beyond the figures, by its heading."""
    found = {"Failures": _failures(budget), "Growth": _growth(budget), "Buying": _buying(budget)}
    if bills := budget.bills:
        found["Commitment"] = _commitments(bills.fixed)
        found["Best mix"] = _mix(bills)
    return {title: text for title, text in found.items() if text}


def _failures(budget: Budget) -> str | None:
    question, fleet = budget.question, budget.pool.fleets[0]
    needed = f"{fleet.working:,} of the {fleet.replicas:,} replicas are needed"
    if question.survive is Loss.REPLICA:
        return f"It survives the loss of a replica: {needed}."
    if question.survive:
        places = plural(min(fleet.spread, fleet.replicas), question.survive.value)
        return f"It survives the loss of a {question.survive}: {needed}, spread over {places}."
    if (lost := on_fullest_host(fleet)) > fleet.spares > 0:
        return (
            f"The spares cover failed replicas, but the loss of a host takes {lost} of "
            f"{fleet.replicas:,} and leaves too few. Give survive host to cover that too."
        )
    return None


def _growth(budget: Budget) -> str | None:
    question, fleets = budget.question, budget.pool.fleets
    if not question.growth_per_month:
        return None
    text = (
        f"At {show.percent(question.growth_per_month)} a month, the fleet goes from "
        f"{fleets[0].devices:,} to {plural(fleets[-1].devices, 'device')} in month {len(fleets)}."
    )
    if relaid := budget.pool.relaid_from:
        text += f" In month {relaid + 1} another layout is cheaper, so plan again before then."
    if len(sellers := {x.price.offer.provider: None for x in fleets if x.price.offer}) > 1:
        text += (
            f" Each month rents where its size is cheapest ({', '.join(sellers)}); name a provider "
            "to stay with one."
        )
    over = (month for month, x in enumerate(fleets, 1) if not within_limits(question, x))
    return text + (f" It passes your limit in month {month}." if (month := next(over, 0)) else "")


def _commitments(bill: Bill) -> str | None:
    """Of rented instances, with what they cost over their whole terms."""
    if not (bill.commitments and (offer := (first := bill.commitments[0]).price.offer)):
        return None
    if not offer.term_months:
        return f"{first.instances:,} of {price_name(first.price)}, paid for every hour."
    later = sum(each.instances for each in bill.commitments[1:])
    start = f" from month {first.month + 1}" * (first.month > 0)
    return (
        f"{first.instances:,} of {price_name(first.price)} ({dated(offer.as_of)}){start}"
        + f", and {later:,} more or anew in later months" * bool(later)
        + f". That commits {show.usd(sum(each.usd for each in bill.commitments))}, used or not."
    )


def _mix(bills: Bills) -> str | None:
    if bills.best_mix.commitments == bills.fixed.commitments:
        return None
    if not (committed := _commitments(bills.best_mix)):
        return "Commit to nothing, and rent by the hour."
    has_more = any(not line.price.is_committed for line in bills.best_mix.lines)
    return f"Commit to {committed}" + " Rent the rest by the hour." * has_more


def _buying(budget: Budget) -> str | None:
    if not (purchase := budget.purchase):
        return None
    question, fleets = budget.question, budget.pool.fleets
    servers = plural(fleets[0].instances, "server")
    text = (
        f"{servers} of {plural(fleets[0].price.instance_devices, 'device')}: "
        f"{show.usd(purchase.usd)} to buy, and {show.usd(purchase.electricity_usd_per_month)} a "
        "month in electricity."
    )
    if fleets[-1].instances > fleets[0].instances:
        more = fleets[-1].devices_billed - fleets[0].devices_billed
        usd = more * (question.purchase_usd_per_device or 0)
        text += f" Growth takes another {show.usd(usd)} by month {len(fleets)}."
    if not (purchase.rent and purchase.rent.offer):
        return f"{text} No rental price is listed to compare with."
    offer = purchase.rent.offer
    rent = (
        f"Renting costs {show.usd(purchase.rent_usd_per_month)} a month ({offer.provider} "
        f"{offer.kind}, {dated(offer.as_of)})"
    )
    if (months := purchase.payback_months) is None:
        return f"{text} {rent}, so buying never pays back."
    late = ", which is past its lifetime" * (months > 12 * question.lifetime_years)
    return f"{text} {rent}, so the purchase pays back in {show.number(months)} months{late}."

"""Three ways to pay for a plan's pools: a fixed fleet, autoscaling, and a mix with a commitment."""

import math
from collections.abc import Iterable, Sequence
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from infercalc_calc.arrays import take
from infercalc_calc.budget.pools import Pool
from infercalc_calc.budget.usage import Usage, paid, serving
from infercalc_calc.estimate.price import HOURS_PER_MONTH, Fleet, Price, can_host
from infercalc_calc.fleet.offers import by_the_hour, commitments
from infercalc_calc.inputs.plan import PlanInputs
from infercalc_hardware.catalog import Catalog


class Charge(StrEnum):
    FLEET = "the whole fleet"
    SERVING = "serving"
    SCALING = "starting and stopping"
    COMMITTED = "committed"
    BEYOND = "beyond the commitment"


class Line(NamedTuple):
    month: int  # from 0
    charge: Charge
    price: Price
    instances: float  # the mean, where their number changes
    hours: float = HOURS_PER_MONTH

    @property
    def usd(self) -> float:
        return round(self.instances * self.price.usd_per_instance_hour, 9) * self.hours


class Commitment(NamedTuple):
    month: int  # in which it is signed
    price: Price
    instances: int
    months: int

    @property
    def usd(self) -> float:
        return self.instances * self.price.usd_per_instance_hour * HOURS_PER_MONTH * self.months


class Bill(NamedTuple):
    lines: list[Line]
    commitments: list[Commitment]

    @property
    def usd_total(self) -> float:
        return math.fsum(line.usd for line in self.lines)

    def usd_in(self, month: int) -> float:
        return math.fsum(line.usd for line in self.lines if line.month == month)


class Bills(NamedTuple):
    fixed: Bill
    autoscaled: Bill
    best_mix: Bill


def bills(question: PlanInputs, catalog: Catalog, pool: Pool) -> Bills:
    fixed = fixed_bill(question, pool.fleets)
    saves_nothing = pool.hours_per_run or pool.fleets[0].price.is_committed
    scaled = fixed if saves_nothing else _autoscaled(question, pool)
    mixes = (scaled, *_mixes(question, catalog, pool))
    return Bills(fixed, scaled, min(mixes, key=lambda bill: round(bill.usd_total, 6)))


def fixed_bill(question: PlanInputs, fleets: Sequence[Fleet]) -> Bill:
    """What is reserved or bought stays on the bill for its term, though the traffic falls."""
    bill = Bill([], [])
    for month, fleet in enumerate(fleets):
        instances, price = fleet.instances, fleet.price
        if price.is_committed:
            held = sum(x.instances for x in bill.commitments if month < x.month + x.months)
            if instances > held:
                term = _term(question, price) or 1
                bill.commitments.append(Commitment(month, price, instances - held, term))
            instances = max(instances, held)
        bill.lines.append(Line(month, Charge.FLEET, price, instances, fleet.hours_per_month))
    return bill


def _term(question: PlanInputs, price: Price) -> int | None:
    return price.offer.term_months if price.offer else round(12 * question.lifetime_years)


def _autoscaled(question: PlanInputs, pool: Pool) -> Bill:
    prices = [fleet.price for fleet in pool.fleets]
    needed = serving(question, pool, prices)
    served = needed.instance_hours()
    scaling = paid(question, pool, needed).instance_hours() - served
    lines = [
        Line(month, charge, price, float(hours[month]) / HOURS_PER_MONTH)
        for month, price in enumerate(prices)
        for charge, hours in ((Charge.SERVING, served), (Charge.SCALING, scaling))
    ]
    return Bill([_whole(line) for line in lines if line.instances > 1e-9], [])


def _whole(line: Line) -> Line:
    """Without the rounding errors of a sum over the hours."""
    return line._replace(instances=round(line.instances, 9))


def _mixes(question: PlanInputs, catalog: Catalog, pool: Pool) -> Iterable[Bill]:
    """For each type of instance that the pool uses, and each of its reservations."""
    device, widest = pool.deployment.accelerator, max(x.replica_devices for x in pool.fleets)
    for own in dict.fromkeys(fleet.price for fleet in pool.fleets):
        hourly = by_the_hour(question, catalog, own)
        reserved = [*[own] * own.is_committed, *commitments(question, catalog, own)]
        if hourly and reserved and own.offer and can_host(own.offer, device, widest):
            usage = paid(question, pool, serving(question, pool, [hourly] * len(pool.fleets)))
            yield from (_mix(question, usage, hourly, each) for each in reserved)


def _mix(question: PlanInputs, usage: Usage, hourly: Price, reserved: Price) -> Bill:
    """One commitment for each term. The months that are left after the last whole one have none."""
    months = len(usage.instances)
    term = _term(question, reserved) or months
    committed, signed = np.zeros(months, np.intp), []
    for start in range(0, max(months - term, 0) + 1, term):
        during = slice(start, start + term)
        cost_ratio = reserved.usd_per_instance_hour / hourly.usd_per_instance_hour
        if count := _worth_committing(take(usage, during), cost_ratio):
            committed[during] = count
            signed.append(Commitment(start, reserved, count, term))
    beyond = usage.instance_hours(committed) / HOURS_PER_MONTH
    lines = [
        Line(month, charge, price, float(instances[month]))
        for month in range(months)
        for charge, price, instances in (
            (Charge.COMMITTED, reserved, committed),
            (Charge.BEYOND, hourly, beyond),
        )
    ]
    return Bill([_whole(line) for line in lines if line.instances > 1e-9], signed)


def _worth_committing(usage: Usage, cost_ratio: float) -> int:
    """The newsvendor's rule: commit to each instance that runs over `cost_ratio` of the time."""
    order = np.argsort(-usage.instances, axis=None)
    hours_with_as_many = np.cumsum(usage.hours.ravel()[order])
    pays = hours_with_as_many > cost_ratio * HOURS_PER_MONTH * len(usage.instances) * (1 + 1e-9)
    return int(usage.instances.ravel()[order][pays].max(initial=0))

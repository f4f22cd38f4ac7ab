"""From what one replica holds to whole replicas, whole instances and their hourly bill."""

import math
from bisect import bisect_left
from collections.abc import Iterable, Sequence

from infercalc_calc.estimate.price import HOURS_PER_MONTH, Fleet, Price
from infercalc_calc.fleet.placement import keeping, placed
from infercalc_calc.inputs.plan import PlanInputs
from infercalc_intake.errors import InputError

ROUNDING = 1e-9  # 300 × 1.1 ÷ 15 is 22 replicas, though in floats it is a little more
_MOST_REPLICAS = 2**62


def working_needed(question: PlanInputs, peak: float, holds: float) -> int:
    """Enough replicas to carry the peak and its headroom."""
    return math.ceil(peak * (1 + question.headroom) / holds * (1 - ROUNDING))


def cheapest(fleets: Iterable[Fleet]) -> Fleet:
    return min(fleets, key=lambda x: (x.usd_per_month, x.devices_billed, -x.working))


def cheapest_fleet(
    question: PlanInputs, working: int, replica_devices: int, ways: Sequence[Price]
) -> Fleet:
    return cheapest(keeping(question, working, replica_devices, price) for price in ways)


def given_fleet(
    question: PlanInputs, replica_devices: int, ways: Sequence[Price], working: int = 1
) -> Fleet:
    """The user's number of replicas, on the cheapest instances that keep so many `working`."""
    fleets = [placed(question, question.replicas or 0, replica_devices, price) for price in ways]
    if (most := max(each.working for each in fleets)) < 1:
        raise InputError(
            f"replicas: none of {question.replicas} would be left working after the loss of a "
            f"{question.survive}. Give more."
        )
    return cheapest(each for each in fleets if each.working >= min(working, most))


def largest_fleet(question: PlanInputs, replica_devices: int, ways: Sequence[Price]) -> Fleet:
    """The most working replicas within the devices and the budget, or else the smallest fleet."""
    fleets = [_largest(question, replica_devices, price) for price in ways]
    if (most := max(each.working for each in fleets)) < 1:
        return cheapest_fleet(question, 1, replica_devices, ways)
    return cheapest(each for each in fleets if each.working == most)


def _largest(question: PlanInputs, replica_devices: int, price: Price) -> Fleet:
    most = (question.devices or math.inf) / replica_devices
    if budget := question.budget_usd_per_month:
        most = min(most, _affordable(budget, replica_devices, price))
    fleet = placed(question, math.floor(min(most, _MOST_REPLICAS)), replica_devices, price)
    if within_limits(question, fleet):
        return fleet

    def is_too_large(replicas: int) -> bool:  # spread out, they leave instances part empty
        return not within_limits(question, placed(question, replicas, replica_devices, price))

    fitting = bisect_left(range(1, fleet.replicas), True, key=is_too_large)
    return placed(question, fitting, replica_devices, price)


def _affordable(usd_per_month: float, replica_devices: int, price: Price) -> int:
    """Replicas, in lots: the instances of one replica, or the replicas of one instance."""
    one = Fleet(1, replica_devices, price)
    lots = math.floor(usd_per_month / (one.usd_per_hour * HOURS_PER_MONTH) * (1 + ROUNDING))
    return lots * (one.devices_billed // replica_devices)


def within_limits(question: PlanInputs, fleet: Fleet) -> bool:
    """Whether it keeps to the user's devices and, where it has a price, to the budget."""
    monthly = fleet.usd_per_month if fleet.price.usd_per_device_hour else 0
    budget = (question.budget_usd_per_month or math.inf) * (1 + 2 * ROUNDING)
    return fleet.devices <= (question.devices or math.inf) and monthly <= budget

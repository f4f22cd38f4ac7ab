"""The inputs that move a plan's bill the most, found by planning again with each one changed."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from infercalc_calc.budget.bills import fixed_bill
from infercalc_calc.budget.pools import Periods
from infercalc_calc.estimate.deploy import Context
from infercalc_calc.fleet.demand import TARGETS, Demand, demand_of
from infercalc_calc.fleet.job import search_job
from infercalc_calc.fleet.search import search
from infercalc_calc.inputs.plan import PlanInputs
from infercalc_intake.errors import InputError

STEP = 0.25  # each input is tried this share lower, and higher
SHOWN = 3
PRICE = "usd_per_device_hour"


class Effect(NamedTuple):
    """The cost ÷ the plan's own, with an input lower and higher. Infinite where no plan is left."""

    name: str
    value: float
    if_lower: float
    if_higher: float

    @property
    def swing(self) -> float:
        """A change that leaves no plan counts as doubling the cost."""
        ends = [2 if math.isinf(each) else each for each in (self.if_lower, 1, self.if_higher)]
        return round(max(ends) - min(ends), 9)


def largest_effects(
    question: PlanInputs, context: Context, same: dict[str, Any], usd_per_device_hour: float
) -> list[Effect]:
    """By the formulas, with the inputs in `same` fixed. Limits do not bind, and a given fleet is
    sized anew. Where the traffic is the answer, the cost is that of a request.
    """
    freed = (
        {}
        if question.is_reverse
        else dict.fromkeys(("replicas", "devices", "budget_usd_per_month"))
    )
    question = question.model_copy(update=same | freed)
    demand = demand_of(question, context.find_model(question.model))
    effects = [Effect(PRICE, usd_per_device_hour, 1 - STEP, 1 + STEP)]
    if math.isfinite(own := _cost(question, context)):
        for name, value in _inputs(question, demand):
            changed = (_changed(question, demand, name, value, by) for by in (1 - STEP, 1 + STEP))
            effects.append(Effect(name, value, *(_cost(each, context) / own for each in changed)))
    return sorted(effects, key=lambda each: -each.swing)[:SHOWN]


def _inputs(question: PlanInputs, demand: Demand) -> Iterator[tuple[str, float]]:
    own = [
        "rate",
        "users",
        "requests",
        "replica_rate",
        "growth_per_month",
        "headroom",
        "deadline_h",
    ]
    shape = ["think_s"] * bool(question.users)
    if not question.replica_rate:  # a measured rate holds for its own requests only
        shape += ["input_tokens", "output_tokens", "prefix_share", *TARGETS]
    for holder, names in ((question, own), (demand, shape)):
        for name in names:
            if value := getattr(question, name) or getattr(holder, name):
                yield name, value


def _changed(
    question: PlanInputs, demand: Demand, name: str, value: float, by: float
) -> PlanInputs:
    changes: dict[str, Any] = {name: value * by}
    if name in ("users", "requests"):
        changes[name] = max(round(value * by), 1)
    elif name == "prefix_share":
        changes[name] = min(value * by, 0.99, 1 - demand.miss_share)
    elif name == "growth_per_month":
        changes[name] = max(value * by, -0.9)
    elif name.endswith("_tokens"):
        peak = getattr(question, f"peak_{name}")
        changes[f"peak_{name}"] = peak and peak * by
    return question.model_copy(update=changes)


def _cost(question: PlanInputs, context: Context) -> float:
    try:
        demand = demand_of(question, context.find_model(question.model))
        found = (search_job if question.requests else search)(question, demand, context)
    except InputError:  # such as a request that no longer fits
        return math.inf
    if not (found.plans and (best := found.plans[0]).is_priced):
        return math.inf
    total = fixed_bill(question, Periods(found, [best]).fleets(best)).usd_total
    return total / best.average_rate if question.is_reverse else total

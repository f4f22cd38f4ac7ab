"""The answer at both ends of the predicted range: a slower replica and a faster one."""

import math
from typing import Any

import numpy as np

from calc.cost import HOURS_PER_MONTH, usd_per_million
from calc.plan import capacity
from calc.plan.search import Option, Search, cases_of, fleet_for, holdings


def range_columns(search: Search, options: list[Option]) -> list[dict[str, Any]]:
    """`_high` costs are the pessimistic end. They are infinite where it misses the targets."""
    case = capacity.at_range_ends(cases_of(search.candidates, options))
    if search.question.replica_rate:
        rates = np.full(2 * len(options), search.question.replica_rate)
    else:
        rates = capacity.capacities(case, search.demand)
    holds = holdings(case, search.demand, rates)
    ends = np.array([rates, holds]).T.reshape(2, -1, 2).tolist()
    return [
        _end(search, option, "high", *slow) | _end(search, option, "low", *fast)
        for option, slow, fast in zip(options, *ends, strict=True)
    ]


def _end(search: Search, option: Option, end: str, rate: float, holds: float) -> dict[str, Any]:
    """With traffic given the fleet changes; with devices or a budget given the traffic does."""
    question, demand = search.question, search.demand
    replicas = devices = hourly = per_million = math.inf
    average = option.average_rate * (rate / option.capacity if question.is_reverse else 1)
    if holds:
        fleet = fleet_for(question, demand, search.context, option.setup, holds)
        replicas, devices, hourly = fleet.replicas, fleet.devices, fleet.usd_per_hour
        per_million = float(usd_per_million(hourly, average * demand.output_tokens))
    opposite = "low" if end == "high" else "high"
    return {
        f"replicas_{end}": replicas,
        f"devices_{end}": devices,
        f"usd_per_hour_{end}": hourly,
        f"usd_per_month_{end}": hourly * HOURS_PER_MONTH,
        f"usd_per_m_output_tokens_{end}": per_million,
        f"capacity_rate_{opposite}": rate,
        f"fleet_rate_{opposite}": average,
    }

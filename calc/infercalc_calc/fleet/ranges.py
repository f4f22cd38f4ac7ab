"""The answer at both ends of the predicted range: a slower replica and a faster one."""

import math
from typing import Any

import numpy as np

from infercalc_calc.arrays import Array, Real
from infercalc_calc.estimate.price import HOURS_PER_MONTH, Fleet, usd_per_million
from infercalc_calc.fleet.capacity import Replicas
from infercalc_calc.fleet.job import job_fleet
from infercalc_calc.fleet.search import Option, Search


def range_columns(search: Search, options: list[Option]) -> list[dict[str, Any]]:
    """`_high` costs are the pessimistic end. They are infinite where it misses the targets."""
    rows = [each.row for each in options] * 3
    predictor = search.predictors(rows)
    factor = np.asarray(predictor.ranges.tpot)[: len(options)]
    factor = factor**0 if search.question.replica_rate else factor  # a measured rate has no range
    if search.question.requests:
        return [_of_job(search, *each) for each in zip(options, factor.tolist(), strict=True)]
    replicas = Replicas(
        predictor.station.slower(np.concatenate([factor, factor**0, 1 / factor])), search.demand
    )
    own = np.array([each.capacity for each in options])
    if search.question.replica_rate:
        rates = np.tile(own, 3)
    else:
        by_formula = replicas.capacities(search.sharing(replicas, rows)).reshape(3, -1)
        rates = _around(own, by_formula, factor).ravel()
    holds = search.holdings(replicas, rows, rates)
    slow_ends, _, fast_ends = np.array([rates, holds]).T.reshape(3, -1, 2).tolist()
    return [
        _end(search, option, "high", *slow) | _end(search, option, "low", *fast)
        for option, slow, fast in zip(options, slow_ends, fast_ends, strict=True)
    ]


def _around(own: Array, by_formula: Array, factor: Real) -> Array:
    """The formulas' slow, middle and fast capacity, scaled to that which a replay settled."""
    slow, middle, fast = by_formula
    scale = np.divide(own, middle, out=np.zeros_like(own), where=middle > 0)
    fastest = np.where(middle > 0, fast * scale, np.maximum(own * factor, fast))
    return np.array([np.minimum(slow * scale, own), own, np.maximum(fastest, own)])


def _of_job(search: Search, option: Option, factor: float) -> dict[str, Any]:
    question, setup, columns = search.question, option.setup, dict[str, Any]()
    assert option.pace and question.requests
    for end, slower in (("high", factor), ("low", 1 / factor)):
        pace, ways = (
            option.pace.slower(slower),
            search.prices(setup),
        )
        fleet = job_fleet(question, question.requests, pace, setup.devices, ways)
        columns |= _columns(search, end, fleet, pace.rate, option.average_rate)
    return columns


def _end(search: Search, option: Option, end: str, rate: float, holds: float) -> dict[str, Any]:
    """With traffic given the fleet changes; with a fleet or its limits given the traffic does."""
    average = option.average_rate * (rate / option.capacity if search.question.is_reverse else 1)
    fleet = search.fleet_for(option.setup, holds) if holds else None
    return _columns(search, end, fleet, rate, average)


def _columns(
    search: Search, end: str, fleet: Fleet | None, rate: float, average: float
) -> dict[str, Any]:
    replicas = devices = hourly = monthly = per_million = math.inf
    if fleet:
        replicas, devices = fleet.replicas, fleet.devices
        hourly, monthly = fleet.usd_per_hour, fleet.usd_per_month
        tokens_s = average * search.demand.output_tokens
        per_million = float(usd_per_million(monthly / HOURS_PER_MONTH, tokens_s))
    opposite = "low" if end == "high" else "high"
    return {
        f"replicas_{end}": replicas,
        f"devices_{end}": devices,
        f"usd_per_hour_{end}": hourly,
        f"usd_per_month_{end}": monthly,
        f"usd_per_m_output_tokens_{end}": per_million,
        f"capacity_rate_{opposite}": rate,
        f"fleet_rate_{opposite}": average,
    }

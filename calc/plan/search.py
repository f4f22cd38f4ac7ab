"""The search: each layout's best batch limits, its fleet, and the ranking of them all."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from calc.arrays import Array, take
from calc.plan import capacity
from calc.plan.candidates import Candidates, candidates
from calc.plan.demand import Demand
from calc.plan.fleet import (
    Fleet,
    cheapest_fleet,
    largest_fleet,
    prices,
    replicas_needed,
    within_limits,
)
from calc.plan.question import Question
from calc.predict import Case
from calc.prepared import Context
from calc.scenario import Setup


@dataclass(frozen=True)
class Option:
    """One setup with the fleet that answers the question. Rates are requests a second."""

    setup: Setup
    row: int  # among the candidates
    capacity: float  # of one replica, within the targets
    fleet: Fleet
    rate: float  # on one working replica, at the peak
    average_rate: float  # of the whole fleet
    latency: float = math.nan  # seconds at the percentile, at the peak
    is_frontier: bool = False

    @property
    def is_priced(self) -> bool:
        return self.fleet.price.usd_per_device_hour is not None


@dataclass(frozen=True)
class Search:
    question: Question
    demand: Demand
    context: Context
    candidates: Candidates
    options: list[Option]  # the best of each layout that meets the targets, ranked
    over_limit: list[Option]  # those that take too many devices or too much money


def search(question: Question, demand: Demand, context: Context) -> Search:
    found = candidates(question, demand, context)
    options = _options(question, demand, context, found) if found.setups else []
    kept = [each for each in options if within_limits(question, each.fleet)]
    over = [each for each in options if not within_limits(question, each.fleet)]
    return Search(question, demand, context, found, _with_frontier(question, kept), over)


def cases_of(found: Candidates, options: Iterable[Option]) -> Case:
    return take(found.cases(), np.array([each.row for each in options], np.intp))


def holdings(case: Case, demand: Demand, rates: Array) -> Array:
    """What a replica at each rate carries, in the unit of the demand: users, or the rate itself."""
    if not demand.users:
        return rates
    users = capacity.users_held(case, demand, np.maximum(rates, capacity.LEAST_RATE))
    return np.where(np.isfinite(users), users, rates * (demand.think_s or 1e-3)) * (rates > 0)


def fleet_for(
    question: Question, demand: Demand, context: Context, setup: Setup, holds: float
) -> Fleet:
    """The cheapest fleet for the demand; with no demand, the largest within the limits."""
    devices = setup.tp * setup.pp * setup.dp
    ways = prices(question, context.catalog, context.catalog.find(setup.hardware), devices)
    if amount := demand.users or demand.rate:
        replicas = replicas_needed(question, amount * demand.peak_to_average, holds)
        return cheapest_fleet(replicas, devices, ways)
    largest = largest_fleet(question, devices, ways)
    return cheapest_fleet(max(largest.replicas, question.spare_replicas + 1), devices, ways)


def _options(
    question: Question, demand: Demand, context: Context, found: Candidates
) -> list[Option]:
    cases = found.cases()
    if question.replica_rate:
        rates = np.full(len(found.which), question.replica_rate)
    else:
        rates = capacity.capacities(cases, demand)
    holds = holdings(cases, demand, rates)
    options = []
    for row in _best_rows(found, holds)[: 1 if question.replica_rate else None]:
        setup = found.setup(row)
        fleet = fleet_for(question, demand, context, setup, holds[row])
        options.append(Option(setup, row, float(rates[row]), fleet, 0, 0))
    if not options:
        return []
    case = take(cases, np.array([each.row for each in options]))
    peak, average = _rates(question, demand, case, options)
    found_tails = capacity.tails_at(case, demand, peak)
    meets = (capacity.overshoot(found_tails, demand.targets) <= 1).all(axis=0)
    meets &= np.isfinite(found_tails[0])
    loaded = [
        replace(option, rate=peak[i].item(), average_rate=average[i].item(), latency=latency)
        for i, (option, latency) in enumerate(zip(options, found_tails[2].tolist(), strict=True))
        if meets[i] or question.replica_rate
    ]
    return sorted(loaded, key=lambda option: _rank(question, found, option))


def _best_rows(found: Candidates, holds: Array) -> list[int]:
    """For each setup the limits that hold the most, since no others can make a smaller fleet."""
    which = np.array(found.which)
    order = np.lexsort((-holds, which))
    best = order[np.unique(which[order], return_index=True)[1]]
    return list(best[holds[best] > 0].tolist())


def _rates(
    question: Question, demand: Demand, case: Case, options: list[Option]
) -> tuple[Array, Array]:
    """One working replica's rate at the peak, and the whole fleet's average rate."""
    working = np.array([each.fleet.replicas - question.spare_replicas for each in options])
    most = np.array([each.capacity for each in options])
    if demand.users:
        users = demand.users / working
        peak = capacity.rates_of_users(case, demand, users * demand.peak_to_average, most)
        if demand.peak_to_average == 1:
            return peak, peak * working
        return peak, capacity.rates_of_users(case, demand, users, most) * working
    if demand.rate:
        peak = np.maximum(demand.rate * demand.peak_to_average / working, capacity.LEAST_RATE)
        return np.minimum(peak, most), np.full(len(options), demand.rate)
    peak = np.maximum(most / (1 + question.headroom), capacity.LEAST_RATE)
    return peak, peak * working / demand.peak_to_average


def _worth(question: Question, option: Option) -> tuple[float, ...]:
    """Less is better: the bill, and before it in a reverse question the traffic."""
    return -option.average_rate * question.is_reverse, option.fleet.usd_per_hour


def _rank(question: Question, found: Candidates, option: Option) -> tuple[float, ...]:
    """Among equals: a measured vendor, fewer devices, then the quicker answer."""
    is_unmeasured = found.setups[found.which[option.row]].basis == "unmeasured"
    return *_worth(question, option), is_unmeasured, option.fleet.devices, option.latency


def _with_frontier(question: Question, ranked: list[Option]) -> list[Option]:
    """Mark each priced option that no other beats in both worth and tail latency."""
    quickest, frontier = math.inf, set()
    for option in sorted(ranked, key=lambda each: (_worth(question, each), each.latency)):
        if option.is_priced and option.latency < quickest:
            quickest = option.latency
            frontier.add(option.row)
    return [replace(each, is_frontier=each.row in frontier) for each in ranked]


def shortlist(options: list[Option]) -> list[Option]:
    """The first of each device and precision."""
    best: dict[tuple[str | None, ...], Option] = {}
    for option in options:
        setup = option.setup
        best.setdefault((setup.hardware, setup.weight_dtype, setup.kv_dtype), option)
    return list(best.values())

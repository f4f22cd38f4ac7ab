"""The search: each layout's best batch limits, its fleet, and the ranking of them all."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from infercalc_calc.arrays import Array, Real, take
from infercalc_calc.estimate.deploy import Context
from infercalc_calc.estimate.predict import Predictor
from infercalc_calc.estimate.price import Fleet, Price
from infercalc_calc.fleet.candidates import Candidates, candidates
from infercalc_calc.fleet.capacity import LEAST_RATE, Replicas
from infercalc_calc.fleet.ceiling import check_replica_rate
from infercalc_calc.fleet.demand import Demand
from infercalc_calc.fleet.offers import check_offers, prices
from infercalc_calc.fleet.pace import Pace
from infercalc_calc.fleet.pools import pooled_setups
from infercalc_calc.fleet.sizing import (
    cheapest_fleet,
    given_fleet,
    largest_fleet,
    within_limits,
    working_needed,
)
from infercalc_calc.inputs.estimate import ReplicaInputs
from infercalc_calc.inputs.plan import PlanInputs
from infercalc_calc.serving.replay.requests import Replayed


class Option(NamedTuple):
    """One setup with the fleet that answers the question. Rates are requests a second."""

    setup: ReplicaInputs
    row: int  # among the candidates
    capacity: float  # of one replica, within the targets
    fleet: Fleet
    rate: float = 0  # on one working replica, at the peak
    average_rate: float = 0  # of the whole fleet
    latency: float = math.nan  # seconds at the percentile, at the peak
    meets_targets: bool = True  # only a fleet that the user gave may miss them
    is_frontier: bool = False
    replayed: Replayed | None = None  # the fleet's requests at the peak
    pace: Pace | None = None  # of one replica through a job

    @property
    def is_priced(self) -> bool:
        return self.fleet.price.usd_per_device_hour is not None


@dataclass(frozen=True)
class Search:
    """A question with its candidates, and the options that have been found for it."""

    question: PlanInputs
    demand: Demand
    context: Context
    candidates: Candidates
    options: Sequence[Option] = ()  # the best of each layout that meets the targets, ranked
    over_limit: Sequence[Option] = ()  # those that take too many devices or too much money

    @cached_property
    def needs_price(self) -> bool:
        """Devices that the user has already need none, to say what they carry."""
        question = self.question
        is_fixed = question.is_reverse or question.replicas
        return bool(question.budget_usd_per_month or not is_fixed)

    @property
    def has_a_price(self) -> bool:
        return any(
            self.prices(each.setup)[0].usd_per_device_hour for each in self.candidates.setups
        )

    @property
    def plans(self) -> list[Option]:
        return [each for each in self.options if each.is_priced or not self.needs_price]

    def predictors(self, rows: Iterable[int]) -> Predictor:
        return take(self.candidates.predictors, np.array(list(rows), np.intp))

    def replicas(self, rows: Iterable[int]) -> Replicas:
        return Replicas(self.predictors(rows).station, self.demand)

    def working(self, option: Option) -> int:
        return option.fleet.working

    def prices(self, setup: ReplicaInputs) -> list[Price]:
        catalog = self.context.catalog
        return prices(self.question, catalog, catalog.find(setup.hardware), setup.devices)

    def fleet(self, setup: ReplicaInputs, working: int) -> Fleet:
        """The cheapest fleet with so many working replicas, and its spares."""
        return cheapest_fleet(self.question, working, setup.devices, self.prices(setup))

    def fixed_fleet(self, setup: ReplicaInputs, working: int = 1) -> Fleet:
        """The fleet that the user gave, or else the largest within their limits."""
        if self.question.replicas:
            return given_fleet(self.question, setup.devices, self.prices(setup), working)
        return largest_fleet(self.question, setup.devices, self.prices(setup))

    def fleet_for(self, setup: ReplicaInputs, holds: float) -> Fleet:
        """The fleet that answers the question, if each replica `holds` so much of the demand."""
        question, demand = self.question, self.demand
        if question.is_reverse or not holds:
            return self.fixed_fleet(setup)
        peak = (demand.users or demand.rate or 0) * demand.peak_to_average
        sized = self.fixed_fleet if question.replicas else self.fleet
        return sized(setup, working_needed(question, peak, holds))

    def sharing(self, replicas: Replicas, rows: Sequence[int]) -> Callable[[Array], Real]:
        """For these candidates, the working replicas of the fleet if each takes a given rate."""
        question, found = self.question, self.candidates
        if not (question.is_reverse or question.replicas):
            carried = replicas.least_fleet_rates() * (1 + question.headroom)
            return lambda rates: carried / np.maximum(rates, LEAST_RATE)
        which = [found.which[row] for row in rows]
        sizes = {each: self.fixed_fleet(found.setups[each].setup).working for each in set(which)}
        return lambda _: np.array([sizes[each] for each in which])

    def holdings(self, replicas: Replicas, rows: Sequence[int], rates: Array) -> Array:
        """What a replica at each rate carries, in the demand's unit: users, or the rate itself."""
        if not self.demand.users:
            return rates
        users = replicas.users_held(
            np.maximum(rates, LEAST_RATE), self.sharing(replicas, rows)(rates)
        )
        return np.where(np.isfinite(users), users, rates * (self.demand.think_s or 1e-3)) * (
            rates > 0
        )

    def ranked(self, options: Iterable[Option]) -> "Search":
        ordered = sorted(options, key=self.rank)
        kept = [each for each in ordered if within_limits(self.question, each.fleet)]
        over = [each for each in ordered if not within_limits(self.question, each.fleet)]
        return replace(self, options=self._with_frontier(kept), over_limit=over)

    def worth(self, option: Option) -> tuple[float, ...]:
        """Less is better: the bill, and before it in a reverse question the traffic."""
        return -option.average_rate * self.question.is_reverse, option.fleet.usd_per_month

    def rank(self, option: Option) -> tuple[float, ...]:
        """Among equals: a measured vendor, fewer devices, then the quicker answer."""
        is_unmeasured = self.candidates.priced(option.row).basis == "unmeasured"
        return *self.worth(option), is_unmeasured, option.fleet.devices, option.latency

    def _with_frontier(self, ranked: list[Option]) -> list[Option]:
        """Mark each priced option that no other beats in both worth and tail latency."""
        quickest, frontier = math.inf, set()
        for option in sorted(ranked, key=lambda each: (self.worth(each), each.latency)):
            if option.is_priced and option.latency < quickest:
                quickest = option.latency
                frontier.add(option.row)
        return [each._replace(is_frontier=each.row in frontier) for each in ranked]


def unsearched(question: PlanInputs, demand: Demand, context: Context) -> Search:
    check_offers(question, context.catalog)
    return Search(question, demand, context, candidates(question, demand, context))


def search(question: PlanInputs, demand: Demand, context: Context) -> Search:
    """By the formulas alone."""
    found = unsearched(question, demand, context)
    if not found.candidates.setups or (demand.refuses_too_many and not question.replicas):
        return found
    if question.pools == "any":
        pooled = pooled_setups(question, demand, context, found.candidates)
        found = replace(found, candidates=found.candidates.with_setups(pooled))
    if question.replica_rate:
        check_replica_rate(
            found.predictors([0]), demand, question.replica_rate, found.candidates.setup(0)
        )
    return found.ranked(screened(found))


def screened(search: Search, slack: float = 1) -> list[Option]:
    """The best option of each setup that comes within `slack` times the targets."""
    question, found = search.question, search.candidates
    rows = range(len(found.which))
    replicas = search.replicas(rows)
    if question.replica_rate:
        rates = np.full(len(rows), question.replica_rate)
    else:
        rates = replicas.capacities(search.sharing(replicas, rows), slack) * (
            not search.demand.refuses_too_many
        )
    holds = search.holdings(replicas, rows, rates)
    best = _best_rows(found, holds)
    if question.replicas and not (best or question.is_reverse):
        best = [int(replicas.overshoot(LEAST_RATE, 1).max(axis=0).argmin())]
    setups = [found.setup(row) for row in best]
    options = [
        Option(setup, row, float(rates[row]), search.fleet_for(setup, holds[row]))
        for setup, row in zip(setups, best, strict=True)
    ]
    if question.replicas and not question.is_reverse:
        options = [_judged(search, options[0], holds[options[0].row])]
    elif not question.replica_rate:
        options = _not_only_when_idle(search, options)
    return loaded(search, options)


def _best_rows(found: Candidates, holds: Array) -> list[int]:
    """For each setup the limits that hold the most, since no others can make a smaller fleet."""
    which = np.array(found.which)
    order = np.lexsort((-holds, which))
    best = order[np.unique(which[order], return_index=True)[1]]
    return list(best[holds[best] > 0].tolist())


def _judged(search: Search, option: Option, holds: float) -> Option:
    demand = search.demand
    peak = (demand.users or demand.rate or 0) * demand.peak_to_average
    meets = holds > 0 and working_needed(search.question, peak, holds) <= option.fleet.working
    return option._replace(meets_targets=bool(meets))


def _not_only_when_idle(search: Search, options: list[Option]) -> list[Option]:
    if not options:
        return []
    rates = np.array([each.capacity for each in options])
    is_idle = search.replicas(each.row for each in options).meet_only_when_idle(rates)
    pairs = zip(options, is_idle, strict=True)
    return [each for each, idle in pairs if not idle or search.working(each) == 1]


def loaded(search: Search, options: Sequence[Option]) -> list[Option]:
    """Each option with its share of the traffic."""
    if not options:
        return []
    replicas, demand = search.replicas(each.row for each in options), search.demand
    working = np.array([search.working(each) for each in options])
    if demand.users:
        peak = replicas.rates_of_users(demand.users * demand.peak_to_average / working, working)
        average = working * replicas.rates_of_users(demand.users / working, working)
    elif demand.rate:
        peak, average = (
            demand.rate * demand.peak_to_average / working,
            np.full(len(options), demand.rate),
        )
    else:
        peak = np.array([each.capacity for each in options]) / (1 + search.question.headroom)
        average = peak * working / demand.peak_to_average
    peak = np.maximum(peak, LEAST_RATE)
    figures = zip(
        options,
        peak.tolist(),
        average.tolist(),
        replicas.tails(peak, working)[2].tolist(),
        strict=True,
    )
    return [
        option._replace(rate=rate, average_rate=average_rate, latency=latency)
        for option, rate, average_rate, latency in figures
    ]


def shortlist(options: Iterable[Option]) -> list[Option]:
    """The first of each device and precision, in one pool and in two."""
    best: dict[tuple[object, ...], Option] = {}
    for option in options:
        best.setdefault(kind_of(option), option)
    return list(best.values())


def kind_of(option: Option) -> tuple[object, ...]:
    setup = option.setup
    return setup.hardware, setup.weight_dtype, setup.kv_dtype, bool(setup.prefill_workers)

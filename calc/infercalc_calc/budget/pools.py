"""A plan is pools over periods: like replicas, and how many of them each month and hour needs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from infercalc_calc.arrays import Array, Index
from infercalc_calc.budget.need import Need, hourly_levels, needs
from infercalc_calc.engines.deployment import Deployment
from infercalc_calc.estimate.deploy import PricedDeployment, deploy
from infercalc_calc.estimate.price import Fleet, Price
from infercalc_calc.fleet.capacity import LEAST_RATE
from infercalc_calc.fleet.job import hours_per_run, job_fleet
from infercalc_calc.fleet.pace import cold_start_s
from infercalc_calc.fleet.search import Option, Search, kind_of, shortlist
from infercalc_calc.fleet.sizing import cheapest_fleet
from infercalc_calc.inputs.kinds import Routing


@dataclass(frozen=True, eq=False)
class Pool:
    """A replica may be a whole system of prefill and decode workers, which grows as one."""

    replica: PricedDeployment  # of the first month
    fleets: Sequence[Fleet]  # the fixed fleet of each month
    working: Index  # the replicas needed, by month and by hour of the day or the week
    cold_start_s: float
    routing: Routing
    in_flight: float = 0  # the requests in a replica at which another is needed
    hours_per_run: Sequence[float] = ()  # of a job, in each month
    relaid_from: int | None = None  # the first month, from 0, that has another layout

    @property
    def deployment(self) -> Deployment:
        return self.replica.deployment


class Periods:
    """Lays out some options of a search over its months and hours.

    A service that is rented by the hour is planned anew for each month, on the same device and in
    the same precision. A job, and what is reserved or bought, keep their replica and their price.
    """

    def __init__(self, search: Search, options: Sequence[Option]) -> None:
        self._search, self._levels = search, hourly_levels(search)
        self._rivals = _rivals(search, options)
        self._needs: dict[int, Need] = {}
        self._in_flight = dict.fromkeys(self._rivals, 0.0)
        if options and not search.question.requests:
            sized = {each.row: each for rivals in self._rivals.values() for each in rivals}
            self._needs = dict(zip(sized, needs(search, list(sized.values())), strict=True))
            in_flight = _in_flight(search, options).tolist()
            self._in_flight = dict(zip(self._rivals, in_flight, strict=True))

    def pool(self, option: Option) -> Pool:
        question, months = self._search.question, self.months(option)
        replica, fleets = deploy(option.setup, self._search.context), [x.fleet for x in months]
        working, hours = np.array([[each.working] for each in fleets]), []
        if option.pace:
            runs = ((question.requests or 0) * grown for grown in question.growth)
            hours = [hours_per_run(*run, option.pace) for run in zip(runs, fleets, strict=True)]
        else:
            pairs = zip(months, self._levels, strict=True)
            working = np.minimum([self._needs[x.row].working(day) for x, day in pairs], working)
        return Pool(
            replica,
            fleets,
            working,
            cold_start_s(question, replica.deployment),
            self._search.demand.routing,
            self._in_flight[option.row],
            hours,
            relaid_from=next((n for n, each in enumerate(months) if each.row != option.row), None),
        )

    def fleets(self, option: Option, slower: float = 1) -> list[Fleet]:
        return [each.fleet for each in self.months(option, slower)]

    def months(self, option: Option, slower: float = 1) -> list[Option]:
        """Each month's setup and fixed fleet, were every replica so many times `slower`."""
        if not self._search.question.growth_per_month:
            return [option] * len(self._levels)
        sized = [self._sized(each, slower) for each in self._rivals[option.row]]
        later = list(zip(*sized, strict=True))[1:]
        first = option if slower == 1 else sized[0][0]
        return [first, *(min(month, key=lambda x: x.fleet.usd_per_month) for month in later)]

    def _sized(self, option: Option, slower: float) -> list[Option]:
        question, own = self._search.question, option.fleet
        devices = own.replica_devices
        ways = [own.price] if _stays(option) else self._search.prices(option.setup)
        if option.pace:
            runs = ((question.requests or 0) * grown for grown in question.growth)
            pace = option.pace.slower(slower)
            late = own._replace(price=Price(None))  # which has no finite bill
            fleets = [job_fleet(question, run, pace, devices, ways) or late for run in runs]
        else:
            peaks = self._needs[option.row].slower(slower).working(self._levels.max(axis=1))
            fleets = [cheapest_fleet(question, count, devices, ways) for count in peaks.tolist()]
        return [option._replace(fleet=each) for each in fleets]


def _stays(option: Option) -> bool:
    return bool(option.pace or option.fleet.price.is_committed or not option.is_priced)


def _rivals(search: Search, options: Sequence[Option]) -> dict[int, list[Option]]:
    """By row, each option and then those that may replace it in a later month.

    Only the best of a device and precision has any, and they were sized in the same way as it.
    """
    rivals = {each.row: [each] for each in options}
    if search.question.growth_per_month:
        best = {kind_of(each): each for each in shortlist(search.plans) if not _stays(each)}
        for other in search.plans:
            own = best.get(kind_of(other))
            if own and own.row in rivals and own.row != other.row:
                rivals[own.row] += [other] * ((own.replayed is None) == (other.replayed is None))
    return rivals


def _in_flight(search: Search, options: Sequence[Option]) -> Array:
    """With the spares in service, and the working replicas just able to take the headroom."""
    sizes = np.array([each.fleet.replicas for each in options])
    carried = np.array([each.capacity * each.fleet.working for each in options])
    rates = np.maximum(carried / sizes / (1 + search.question.headroom), LEAST_RATE)
    return search.replicas(each.row for each in options).in_flight(rates, sizes)

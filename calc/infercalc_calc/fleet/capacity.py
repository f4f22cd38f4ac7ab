"""What replicas hold within the targets, in requests a second or in users. Arrays of rows."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from infercalc_calc.arrays import Array, Real
from infercalc_calc.fleet.demand import TARGETS, Demand
from infercalc_calc.fleet.hits import Hits, hits_at
from infercalc_calc.serving.cycle import pool_slots, slots
from infercalc_calc.serving.open import CAUTION, MAX_UTILISATION, OpenLoop, Tails
from infercalc_calc.serving.pools import open_loop
from infercalc_calc.serving.station import Station
from infercalc_calc.step.roofline import latency
from infercalc_calc.traffic.sessions import Sessions

LEAST_RATE = 1e-6
ROOM = 1.15  # of a target over an idle replica's tail, so that it can carry some load
_NEARLY_IDLE = 0.1  # of the rate that overloads a replica
_JUST_PAST = 1.04
_SATURATED = 0.997  # of the usable rate: the search for the highest stops just short of it
_FULL = 0.6  # of the slots in use on average, past which they are often all taken
_HALVINGS = 14
_CACHED_HALVINGS = 10
_HIT_ROUNDS = 2


class Replicas:
    """Some stations, each under the requests of a demand's peak.

    A rate is one replica's. `working` is the number of replicas that share the traffic with it,
    itself included: the more there are, the more evenly a router spaces its requests.
    Where prompts reuse earlier ones, the cache hits depend on both.
    """

    def __init__(self, station: Station, demand: Demand) -> None:
        self._station, self._demand = station, demand
        self._loop = open_loop(station, demand.workload())

    @property
    def usable_rates(self) -> Array:
        """The most that a replica may take, whatever the targets, if it gets every cache hit."""
        return np.asarray(MAX_UTILISATION * np.asarray(self._loop.capacity))

    def usable_at(self, rates: Real, working: Real) -> Array:
        """The same, with the hits that it gets at these rates."""
        return np.asarray(MAX_UTILISATION * np.asarray(self._at(rates, working).capacity))

    def hits(self, rates: Real, working: Real) -> Hits:
        """Misses keep more requests running, which leave less room, so the two are iterated."""
        station, demand = self._station, self._demand
        if demand.reuse is None:
            return Hits(demand.prefix_share, demand.miss_share)
        beside = partial(hits_at, station, demand, demand.reuse, rates, working)
        if not isinstance(demand.reuse.source, Sessions):
            return beside(None)
        cv = demand.replica_cv(working)
        hits = beside(self._loop.means(rates, cv))
        for _ in range(_HIT_ROUNDS):
            hits = beside(self._with(hits).means(rates, cv))
        return hits

    def _with(self, hits: Hits) -> OpenLoop:
        return open_loop(*hits.applied(self._station, self._demand.workload()))

    def _at(self, rates: Real, working: Real) -> OpenLoop:
        return self._with(self.hits(rates, working)) if self._demand.reuse else self._loop

    def capacities(self, working: Callable[[Array], Real], slack: float = 1) -> Array:
        """The highest rate within `slack` times the targets; 0 where an idle replica misses them.

        `working` gives the size of the fleet at a rate, so that the two are solved together.
        """
        demand = self._demand
        targets = Tails(*(slack * each for each in demand.targets))
        if demand.reuse:
            return self._highest_with_hits(targets, working)
        found = self._loop.highest_rate(
            targets, demand.served_percentile, lambda rates: demand.replica_cv(working(rates))
        )
        return np.where(np.asarray(found) >= LEAST_RATE, found, 0)

    def _highest_with_hits(self, targets: Tails, working: Callable[[Array], Real]) -> Array:
        """Each rate is tried with its own hits."""
        demand, most = self._demand, self.usable_rates
        reached = np.zeros_like(most)
        for halving in range(1, _CACHED_HALVINGS + 1):
            trial = reached + 2.0**-halving
            sharing = working(rates := most * trial**2)
            loop, cv = self._at(rates / CAUTION, sharing), demand.replica_cv(sharing)
            tails = loop.tails([demand.served_percentile], rates / CAUTION, cv)[0]
            meets = np.all([np.less_equal(*pair) for pair in zip(tails, targets, strict=True)], 0)
            reached = np.where(meets & (rates <= MAX_UTILISATION * loop.capacity), trial, reached)
        return np.where(most * reached**2 >= LEAST_RATE, most * reached**2, 0)

    def tails(self, rates: Real, working: Real) -> Array:
        """Seconds at the percentile: a row for each of TTFT, TPOT and latency."""
        percentile, cv = self._demand.served_percentile, self._demand.replica_cv(working)
        return np.array(self._at(rates, working).tails([percentile], rates, cv)[0])

    def overshoot(self, rates: Real, working: Real) -> Array:
        """Each of those tails ÷ its target; 0 where it has none."""
        allowed = np.array(self._demand.targets)[:, None]
        return np.asarray(np.where(np.isinf(allowed), 0, self.tails(rates, working)) / allowed)

    def running(self, rates: Real, working: Real) -> Array:
        cv = self._demand.replica_cv(working)
        return np.asarray(self._at(rates, working).means(rates, cv).running)

    def in_flight(self, rates: Real, working: Real) -> Array:
        """The mean of requests that run or wait, by Little's law. In overload, those that run."""
        mean = self._loop.means(rates, self._demand.replica_cv(working))
        held = rates * latency(mean.ttft, mean.tpot, self._demand.peak_output_tokens)
        return np.where(np.isfinite(held), held, mean.running)

    def meet_only_when_idle(self, rates: Array) -> NDArray[np.bool_]:
        """Whether an idle replica barely meets a target, so that at these rates it must stay idle.

        Such a fleet is as large as an error in the last percent makes it.
        """
        barely = self.overshoot(LEAST_RATE, 1).max(axis=0) * ROOM > 1
        return np.asarray(barely & (rates < _NEARLY_IDLE * np.asarray(self._loop.capacity)))

    def users_held(self, rates: Real, working: Real) -> Array:
        """Little's law: users = rate × (think time + mean latency)."""
        demand = self._demand
        mean = self._at(rates, working).means(rates, demand.replica_cv(working))
        cycle = (demand.think_s or 0) + latency(mean.ttft, mean.tpot, demand.peak_output_tokens)
        return np.asarray(rates * cycle)

    def rates_of_users(self, users: Real, working: Real) -> Array:
        """The rate that so many users send to a replica: `users_held` inverted."""
        most = np.asarray(self._loop.capacity)
        low, high = np.log(np.minimum(LEAST_RATE, most)), np.log(most)
        for _ in range(_HALVINGS):
            middle = (low + high) / 2
            too_few = self.users_held(np.exp(middle), working) < users
            low, high = np.where(too_few, middle, low), np.where(too_few, high, middle)
        return np.asarray(np.exp(low))

    def least_fleet_rates(self) -> Real:
        """The whole fleet's rate at the peak. Users send the fewest when every batch is full."""
        demand = self._demand
        if not demand.users:
            return (demand.rate or 0) * demand.peak_to_average
        cycle = (demand.think_s or 0) + self._loop.slowest_latency
        return demand.users * demand.peak_to_average / cycle

    def binding_constraints(self, rates: Array, working: Real) -> list[str]:
        """What stops each at its highest rate: a target, or else what bounds its throughput."""
        station, load = self._station, self._demand.workload()
        usable = self.usable_at(rates, working)
        past = self.overshoot(np.minimum(rates * _JUST_PAST, usable), working)
        pool_binds = pool_slots(station, load) < station.scheduler.max_sequences
        limit = np.where(pool_binds, "kv_memory", "max_num_seqs")
        is_full = (
            self.running(rates, working) >= _FULL * slots(station, load) * station.decode_workers
        )
        limit = np.where(is_full, limit, "throughput")
        by_target = (rates < _SATURATED * usable) & past.any(axis=0)
        return list(np.where(by_target, np.array(TARGETS)[past.argmax(axis=0)], limit).tolist())

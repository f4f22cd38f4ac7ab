"""One option of a search under replay: whether its fleet passes, and the smallest that does."""

import math
from bisect import bisect_left
from collections.abc import Callable
from functools import cache, partial

import numpy as np

from infercalc_calc.arrays import Array, take
from infercalc_calc.fleet.capacity import LEAST_RATE
from infercalc_calc.fleet.replay import replay_cached, replay_fleet
from infercalc_calc.fleet.search import Option, Search, loaded
from infercalc_calc.fleet.sizing import within_limits
from infercalc_calc.serving.replay.requests import Replayed
from infercalc_calc.traffic.trace import Trace

PRECISION = 0.02  # of a fleet's size, or of its rate
EMPTIEST = 0.02  # of its usable rate, below which more replicas are taken not to help


def least_passing(
    passes: Callable[[int], bool], guess: int, low: int, high: int, within: float = 0
) -> int | None:
    """The least of `low` to `high` that passes, if all above it do; `within` a share, if given."""
    failed, passed, trial = low - 1, high + 1, min(max(guess, low), high)
    stride = max(round(0.1 * trial), 1)
    while passed - failed > max(within * failed, 1):
        failed, passed = (failed, trial) if passes(trial) else (trial, passed)
        if passed > high:
            trial = min(failed + stride, high)
        elif failed < low:
            trial = max(passed - stride, low)
        else:
            trial = (failed + passed) // 2
        stride *= 3
    return passed if passed <= high else None


class Referee:
    """A fleet passes if it meets the targets at the peak and its headroom.

    A `row` is a candidate, `working` its replicas in service, and a `rate` that of one of them.
    """

    def __init__(self, search: Search, busy: Trace | None) -> None:
        self._search, self._margin = search, 1 + search.question.headroom
        images = search.candidates.setups[0].deployment.images.tokens
        self._busy = busy and busy.with_longer_prompts(round(images))
        self._replay = cache(self._replay_anew)
        self._replicas = cache(lambda row: search.replicas([row]))
        self._rate = cache(self._rate_anew)
        self.requests = 0  # replayed so far

    def judged(self, option: Option) -> Option:
        """A fleet that is given. A measured `replica_rate` counts for more than its replay."""
        if self._search.question.replica_rate:
            return self._replayed(option)
        row, working = option.row, self._search.working(option)
        if not self._carries(row, working):
            other = self._other_limits(row, working, self._rate(row, working))
            row = other if self._carries(other, working) else row
        meets, rate = self._carries(row, working), self._rate(row, working)
        capacity = (
            max(option.capacity, rate) if meets else min(option.capacity, rate / (1 + PRECISION))
        )
        return self._replayed(self._option(row, working, capacity)._replace(meets_targets=meets))

    def settled(self, guess: Option, rival: Option | None) -> Option | None:
        """None where no fleet passes, or none that is cheaper than the `rival`'s."""
        is_reverse = self._search.question.is_reverse
        found = self._most_traffic(guess) if is_reverse else self._fewest_replicas(guess, rival)
        return found and self._replayed(found)

    def _fewest_replicas(self, guess: Option, rival: Option | None) -> Option | None:
        def fewest(row: int, start: int, most: int) -> int | None:
            return least_passing(partial(self._carries, row), start, 1, most, PRECISION)

        row, most = guess.row, self._most_replicas(guess, rival)
        working = fewest(row, self._search.working(guess), most)
        if too_few := working - 1 if working else most:
            other = self._other_limits(row, too_few, self._rate(row, too_few))
            if other != row and (fewer := fewest(other, too_few, too_few)):
                row, working = other, fewer
        if not working:
            return None
        too_much = self._rate(row, working - 1) if working > 1 else math.inf
        capacity = max(min(guess.capacity, too_much / (1 + PRECISION)), self._rate(row, working))
        return self._option(row, working, capacity)

    def _most_replicas(self, guess: Option, rival: Option | None) -> int:
        search, replicas = self._search, self._replicas(guess.row)
        saturated = np.max(replicas.least_fleet_rates() * self._margin / replicas.usable_rates)
        most = max(math.ceil(saturated / EMPTIEST), 8)
        if not (rival and guess.is_priced and within_limits(search.question, rival.fleet)):
            return most

        def bill(working: int) -> float:
            return search.fleet(guess.setup, working).usd_per_hour

        return bisect_left(range(1, most + 1), rival.fleet.usd_per_hour, key=bill)

    def _most_traffic(self, guess: Option) -> Option | None:
        """Rates fall from the usable one in steps of `PRECISION`."""
        working, usable = (
            self._search.working(guess),
            float(self._replicas(guess.row).usable_rates[0]),
        )
        rates = usable * np.exp(-np.arange(0, -math.log(EMPTIEST), PRECISION))

        def highest(row: int, start: int, last: int) -> int | None:
            return least_passing(
                lambda step: self._holds(row, working, rates[step]), start, 0, last
            )

        row, last = guess.row, len(rates) - 1
        step = highest(row, int(np.argmin(abs(rates - guess.capacity))), last)
        if (too_high := last if step is None else step - 1) >= 0:
            other = self._other_limits(row, working, rates[too_high])
            if other != row and (higher := highest(other, too_high, too_high)) is not None:
                row, step = other, higher
        return None if step is None else self._option(row, working, float(rates[step]))

    def _other_limits(self, row: int, working: int, rate: float) -> int:
        """For limits that fail: a smaller step if TPOT is what fails, and else the largest ones."""
        found, limits = self._search.candidates, self._search.candidates.limits
        rows = np.flatnonzero(np.array(found.which) == found.which[row]).tolist()
        if self._overshoot(row, working, rate).argmax() == 1:
            step = limits[row].max_num_batched_tokens
            rows = [each for each in rows if limits[each].max_num_batched_tokens < step]
        return int(rows[-1]) if rows else row

    def _option(self, row: int, working: int, capacity: float) -> Option:
        search, setup = self._search, self._search.candidates.setup(row)
        is_given = search.question.is_reverse or search.question.replicas
        fleet = (search.fixed_fleet if is_given else search.fleet)(setup, working)
        return loaded(search, [Option(setup, row, capacity, fleet)])[0]

    def _replayed(self, option: Option) -> Option:
        """With its requests at the peak; or with the headroom too, if by chance only those pass."""
        row, working = option.row, self._search.working(option)
        with_headroom = (
            option.capacity if self._search.question.is_reverse else self._rate(row, working)
        )
        is_unlucky = not self._holds(row, working, option.rate) and self._holds(
            row, working, with_headroom
        )
        replayed = self._replay(row, working, with_headroom if is_unlucky else option.rate)
        latency = replayed.tails(self._search.demand.served_percentile).latency
        return option._replace(replayed=replayed, latency=float(latency))

    def _rate_anew(self, row: int, working: int) -> float:
        """At the peak and its headroom."""
        demand = self._search.demand
        share = (demand.users or demand.rate or 0) * demand.peak_to_average * self._margin / working
        rate = self._replicas(row).rates_of_users(share, working)[0] if demand.users else share
        return max(float(rate), LEAST_RATE)

    def _carries(self, row: int, working: int) -> bool:
        return self._holds(row, working, self._rate(row, working))

    def _holds(self, row: int, working: int, rate: float) -> bool:
        return bool(self._overshoot(row, working, rate).max() <= 1)

    def _overshoot(self, row: int, working: int, rate: float) -> Array:
        """TTFT, TPOT and latency ÷ their targets. Overload is the formulas' to tell."""
        if rate > self._replicas(row).usable_at(rate, working)[0]:
            return np.full(3, np.inf)
        demand = self._search.demand
        tails = self._replay(row, working, rate).tails(demand.served_percentile)
        return np.asarray(np.array(tails) / np.array(demand.targets))

    def _replay_anew(self, row: int, working: int, rate: float) -> Replayed:
        search, demand = self._search, self._search.demand
        station = take(search.candidates.predictors.station, row)
        load = demand.workload(rate)
        if demand.reuse:
            hits = take(self._replicas(row).hits(rate, working), 0)
            load = hits.applied(station, load)[1]
            replayed = replay_cached(station, load, working, demand, demand.reuse, self._busy)
        else:
            replayed = replay_fleet(station, load, working, demand.routing, self._busy)
        self.requests += len(replayed.ttft)
        return replayed

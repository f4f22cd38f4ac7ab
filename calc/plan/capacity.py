"""What replicas hold within the targets, in requests a second or in users. Arrays of rows."""

import numpy as np

from calc.arrays import Array, Real, stack, take
from calc.coefficients import slower
from calc.plan.demand import TARGETS, Demand
from calc.predict import Case
from calc.queueing import MAX_UTILISATION, Tails, capacity, highest_rate, open_loop, tails
from calc.roofline import latency
from calc.serving import admitted
from calc.workload import Workload

LEAST_RATE = 1e-6
_JUST_PAST = 1.01
_SATURATED = 0.997  # of the usable rate: the search for the highest stops just short of it
_FULL = 0.6  # of the slots in use on average, past which they are often all taken
_HALVINGS = 14


def loads(demand: Demand, rates: Real, case: Case) -> Workload:
    """The peak's requests, at a rate for each row of `case`."""
    rows = np.zeros(np.size(case.usd_per_hour), np.intp)
    return take(stack([demand.workload()]), rows)._replace(rate=rates + np.zeros(len(rows)))


def capacities(case: Case, demand: Demand) -> Array:
    """The highest rate within the targets; 0 where even an idle replica misses them."""
    load = loads(demand, 0.0, case)
    found = highest_rate(case.replica, case.coefficients, load, demand.targets, demand.percentile)
    return np.where(np.asarray(found) >= LEAST_RATE, found, 0)


def at_range_ends(case: Case) -> Case:
    """Each row at the slow end of its range, and then each at the fast end."""
    rows = np.arange(np.size(case.usd_per_hour))
    factor = np.asarray(case.ranges.throughput)
    both = take(case, np.tile(rows, 2))
    return both._replace(coefficients=slower(both.coefficients, np.append(factor, 1 / factor)))


def tails_at(case: Case, demand: Demand, rates: Real) -> Array:
    """Seconds at the percentile: a row for each of TTFT, TPOT and latency."""
    load = loads(demand, rates, case)
    return np.array(tails(case.replica, case.coefficients, load, [demand.percentile])[0])


def overshoot(found: Array, targets: Tails) -> Array:
    """Each tail ÷ its target; 0 where it has none."""
    allowed = np.array(targets)[:, None]
    return np.asarray(np.where(np.isinf(allowed), 0, found) / allowed)


def users_held(case: Case, demand: Demand, rates: Array) -> Array:
    """Little's law: users = rate × (think time + mean latency)."""
    mean = open_loop(case.replica, case.coefficients, loads(demand, rates, case))
    cycle = (demand.think_s or 0) + latency(mean.ttft, mean.tpot, demand.peak_output_tokens)
    return np.asarray(rates * cycle)


def rates_of_users(case: Case, demand: Demand, users: Array, most: Array) -> Array:
    """The rate, up to `most`, that so many users send to a replica: `users_held` inverted."""
    low, high = np.log(np.minimum(LEAST_RATE, most)), np.log(most)
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        too_few = users_held(case, demand, np.exp(middle)) < users
        low, high = np.where(too_few, middle, low), np.where(too_few, high, middle)
    return np.asarray(np.exp(high))


def binding_constraints(case: Case, demand: Demand, rates: Array) -> list[str]:
    """What stops each replica at its highest rate: a target, or else what bounds its throughput."""
    replica, c, load = case.replica, case.coefficients, loads(demand, rates, case)
    usable = MAX_UTILISATION * np.asarray(capacity(replica, c, load))
    past = tails_at(case, demand, np.minimum(rates * _JUST_PAST, usable))
    target = np.array(TARGETS)[overshoot(past, demand.targets).argmax(axis=0)]
    slots = admitted(replica, c, load.input_tokens, load.output_tokens)
    limit = np.where(slots < replica.scheduler.max_sequences, "kv_memory", "max_num_seqs")
    limit = np.where(open_loop(replica, c, load).running >= _FULL * slots, limit, "throughput")
    return list(np.where(rates < _SATURATED * usable, target, limit).tolist())

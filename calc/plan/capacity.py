"""What replicas hold within the targets, in requests a second or in users. Arrays of rows."""

import numpy as np

from calc.arrays import Array, Real, stack, take
from calc.coefficients import slower
from calc.plan.demand import Demand
from calc.predict import Case
from calc.queueing import Tails, highest_rate, open_loop, tails
from calc.roofline import latency
from calc.serving import admitted
from calc.workload import Workload

LEAST_RATE = 1e-6
_PAST_CAPACITY = 1.03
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
    return np.where(np.isinf(allowed), 0, found) / allowed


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


def binding_constraints(case: Case, demand: Demand, capacity: Array) -> list[str]:
    """What gives way first past the capacity: a target, or else what bounds the throughput."""
    past = tails_at(case, demand, capacity * _PAST_CAPACITY)
    at_capacity = overshoot(tails_at(case, demand, capacity), demand.targets)
    replica, load = case.replica, loads(demand, capacity * _PAST_CAPACITY, case)
    slots = admitted(replica, case.coefficients, load.input_tokens, load.output_tokens)
    is_full = open_loop(replica, case.coefficients, load).running >= 0.9 * slots
    full = np.where(slots < replica.scheduler.max_sequences, "kv_memory", "max_num_seqs")
    target = np.array(["ttft_ms", "tpot_ms", "latency_ms"])[at_capacity.argmax(axis=0)]
    by_target = np.isfinite(past[0]) | (at_capacity.max(axis=0) > 0.9)
    by_target &= at_capacity.max(axis=0) > 0
    return list(np.where(by_target, target, np.where(is_full, full, "throughput")).tolist())

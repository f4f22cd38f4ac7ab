"""The instances that an autoscaled pool pays for, and for how many hours."""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from infercalc_calc.arrays import Array, Index
from infercalc_calc.budget.pools import Pool
from infercalc_calc.estimate.price import HOURS_PER_MONTH, SECONDS_PER_HOUR, Price
from infercalc_calc.fleet.placement import keeping
from infercalc_calc.inputs.plan import PlanInputs


class Usage(NamedTuple):
    """Stretches of time, with a row for each month. Hours that are left out have no instance."""

    instances: Index
    hours: Array  # of a month, that each stretch adds up to

    def instance_hours(self, beyond: int | Index = 0) -> Array:
        """For each month, leaving out the first so many instances."""
        above = np.maximum(self.instances - np.reshape(beyond, (-1, 1)), 0)
        return np.asarray((above * self.hours).sum(axis=1))


def serving(question: PlanInputs, pool: Pool, prices: list[Price]) -> Usage:
    """What each hour needs, on the instances that each month's price is for."""
    if pool.hours_per_run:
        hours = question.runs_per_month * np.array(pool.hours_per_run)[:, None]
        return Usage(np.array([[each.instances] for each in pool.fleets]), hours)
    instances = np.empty_like(pool.working)
    lots = [
        (fleet.replica_devices, price) for fleet, price in zip(pool.fleets, prices, strict=True)
    ]
    for devices, price in set(lots):
        months = np.array([each == (devices, price) for each in lots])
        counts, places = np.unique(pool.working[months], return_inverse=True)
        hosts = [keeping(question, count, devices, price).instances for count in counts.tolist()]
        instances[months] = np.array(hosts)[places]
    return Usage(instances, np.full(instances.shape, HOURS_PER_MONTH / instances.shape[1]))


def with_delays(hourly: Usage, cold_start_s: float, scale_down_s: float) -> Usage:
    """An instance is paid for from a cold start before it is needed until a delay after.

    So it stays through a lull that is shorter than the two together. The hours go round in a loop.
    """
    before, after = cold_start_s / SECONDS_PER_HOUR, scale_down_s / SECONDS_PER_HOUR
    counts, hours = [], []
    for start, end in pairwise(sorted({0, after % 1, -before % 1, 1})):
        moment = (start + end) / 2
        within_reach = range(math.floor(moment - after), math.floor(moment + before) + 1)
        counts.append(np.max([np.roll(hourly.instances, -k, axis=1) for k in within_reach], axis=0))
        hours.append(hourly.hours * (end - start))
    return Usage(np.hstack(counts), np.hstack(hours))


def paid(question: PlanInputs, pool: Pool, needed: Usage) -> Usage:
    """A job's hours include its start already, and its machines go as it ends."""
    if pool.hours_per_run or needed.instances.shape[1] == 1:
        return needed
    return with_delays(needed, pool.cold_start_s, question.scale_down_s)

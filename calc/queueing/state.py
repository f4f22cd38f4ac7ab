"""A lane at one rate: the company that a request keeps, and what it waits for."""

from typing import NamedTuple

import numpy as np

from calc.arrays import Array, Real
from calc.queueing.lane import Lane, Pace
from calc.queueing.lengths import LONG
from calc.queueing.mixture import normal_tail
from calc.queueing.waits import Wait, all_busy, companions, single_server


class State(NamedTuple):
    rate: Real  # of the prompts that can get in a request's way
    pace: Pace
    prefill: Array  # a request's own, at the edges of the strata of prompts
    prompt_cv2: Real
    peakedness: Real  # variance ÷ mean of the requests present, were they not to slow each other
    gain: Real
    unhindered: Wait  # before a request's own prefill: for the step in progress,
    queued: Wait  # or for other prompts too,
    blocked: Wait  # and first for room in the batch
    followers: Real  # later arrivals that are prefilled in the same step
    extra: Real  # arrivals during a request's life, beyond the rate's

    @property
    def prefill_wait(self) -> Real:
        return self.unhindered.chance * self.unhindered.mean + self.queued.chance * self.queued.mean


def state(lane: Lane, rate: Array) -> State:
    """`rate` is the lane's, and below its capacity."""
    load = rate / lane.capacity
    others = 1 - 1 / lane.slots  # a request cannot meet itself (Schweitzer's approximation)
    extra = companions(rate * _pace(lane, rate, 0.0).cycle, lane.arrival_cv2)
    overlap = 2 * normal_tail(np.sqrt(np.log1p(lane.output_cv**2) / 2))  # of two requests' lives
    peakedness = np.maximum(1 + 2 * overlap * extra, 0.1)
    burst = (peakedness - 1) / (1 + np.maximum(peakedness - 1, 0) / lane.slots)
    pace = _pace(lane, rate, burst * (1 - load))

    prefill = lane.prefill + lane.chunks * pace.crowding
    means, variances = LONG.between(prefill)
    prompt_variance = LONG.mean(variances + (means - LONG.mean(means)) ** 2)
    queue = _behind_prompts(lane, rate * others, pace, prompt_variance)
    backlog = queue.mean
    busy = -np.expm1(1 - pace.company)
    stepping = pace.decode / 2

    def followers(wait: Real) -> Real:
        """A step takes every prompt that has come by its start, as far as the chunk allows."""
        expected = rate * others * wait
        come = np.maximum(expected + companions(expected, lane.arrival_cv2), 0)
        fit = np.maximum(lane.prompts_per_chunk - 1, lane.prompts_per_chunk / 2)
        return -fit * np.expm1(-come / fit)

    few, many = followers(busy * stepping), followers(stepping + backlog / (1 + queue.chance))
    short = busy * stepping + few * pace.joining + 1e-12
    short_variance = busy * (4 / 3 - busy) * stepping**2 + few * pace.joining**2
    long = stepping + backlog + many * pace.joining
    long_variance = stepping**2 / 3 + queue.cv2 * (long - stepping) ** 2
    prompt_cv2 = prompt_variance / pace.prompt**2
    gain = 1 / (1 - np.minimum(rate * others * pace.joining, 1 - 1e-7))
    in_steps = gain**2 * (np.maximum(1 + 2 * extra, 0.05) + (1 - 1 / gain) ** 2 * prompt_cv2)
    peakedness = 1 + overlap * (in_steps - 1)
    return State(
        rate=rate * others,
        pace=pace,
        prefill=prefill,
        prompt_cv2=prompt_cv2,
        peakedness=peakedness,
        gain=gain,
        unhindered=Wait(1 - queue.chance, short, short_variance / short**2),
        queued=Wait(queue.chance, long, long_variance / long**2),
        blocked=_blocked(lane, rate, pace, peakedness / gain, prompt_variance),
        followers=few + queue.chance * (many - few),
        extra=extra * others,
    )


def _pace(lane: Lane, rate: Array, burst: Real) -> Pace:
    """Where company = 1 + the others, who by Little's law number rate × cycle."""
    paces = lane.paces
    others = np.maximum(rate * paces.cycle + burst, 0) * (1 - 1 / lane.slots)
    surplus = paces.company - 1 - others
    above = np.maximum(np.argmax(surplus >= 0, axis=0), 1)
    rows = np.arange(len(rate))
    high, low = above * len(rate) + rows, (above - 1) * len(rate) + rows
    short, over = surplus.take(low), surplus.take(high)
    share = np.clip(-short / np.maximum(over - short, 1e-300), 0, 1)
    return Pace(*(x.take(low) * (1 - share) + x.take(high) * share for x in paces))


def _behind_prompts(lane: Lane, rate: Real, pace: Pace, variance: Real) -> Wait:
    """Prompts are served in order. A step's fixed cost is paid once however many have queued."""
    fixed = lane.mixes * pace.decode + pace.setup * (lane.prompts_per_chunk > 1)
    service = pace.joining + fixed / lane.prompts_per_chunk
    load = np.minimum(rate * service, 1 - 1e-7)
    queue = single_server(load, service, variance / service**2, lane.arrival_cv2)
    setting_up = np.clip(rate * (pace.prompt - pace.joining) / (1 - load), 0, 1)
    extra = np.maximum(companions(rate * pace.setup, lane.arrival_cv2), 0)
    chance = 1 - (1 - queue.chance) * (1 - setting_up) / (1 + extra) + 1e-15
    share = queue.chance / chance
    backlog, setup = share * queue.mean, pace.setup / 2 * (1 + load)
    spread = backlog**2 * ((1 + queue.cv2) / share - 1) + setup**2 / 3
    mean = backlog + setup + 1e-12
    most = 4 * (service + pace.setup) * np.maximum(lane.slots - 1, 1e-9) * (1 + variance / (service + pace.setup)**2)
    return Wait(chance, mean * most / np.hypot(mean, most), spread / mean**2)


def _blocked(lane: Lane, rate: Array, pace: Pace, peakedness: Real, prompt_variance: Real) -> Wait:
    """While the lane is full, it is one server that lets a request in for each that ends.

    A short wait among many requests sees their ends as random, whatever their lengths.
    """
    load, full = rate / lane.capacity, Pace(*(x[-1] for x in lane.paces))
    slowing = (full.cycle - pace.cycle) / np.maximum(lane.slots - pace.company, 1e-9)
    lumps = 1 + lane.size_cv2
    chance = all_busy(lane.slots, load, rate * slowing, 1 + (peakedness * lumps - 1))
    decoding = (lane.gaps + 1) * full.decode * lane.output_cv
    work_cv2 = (decoding**2 + lane.slots**2 * prompt_variance) / full.cycle**2
    random = (1 - 1 / lane.slots) * (1 - chance)
    cv2 = work_cv2 + random * (1 - work_cv2) + lane.size_cv2 * (1 - 1 / lane.slots)
    wait = single_server(load, 1 / lane.capacity, cv2, lane.arrival_cv2)
    return Wait(chance + (wait.chance - chance) / lane.slots**2, wait.mean, wait.cv2)

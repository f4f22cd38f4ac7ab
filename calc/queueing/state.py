"""A lane at one rate: the company that a request keeps, and what it waits for."""

from typing import NamedTuple

import numpy as np

from calc.arrays import Array, Real
from calc.queueing.lane import Lane
from calc.queueing.lengths import LONG
from calc.queueing.mixture import Part, normal_tail, pooled
from calc.queueing.pace import Pace, pace_at, share_met
from calc.queueing.waits import Wait, all_busy, companions, single_server

_ALMOST = 1 - 1e-7  # the highest utilisation that a formula is given


class State(NamedTuple):
    meeting: Real  # prompts a second that can get in a request's way
    extra: Real  # arrivals during its life, beyond the rate's
    pace: Pace
    prefill: Array  # its own, at the edges of the strata of prompts
    prompt_cv2: Real  # of what a prompt costs the others
    marginal: Real  # what one more arrival costs them
    gain: Real  # the prompts that one brings about in all, as its prefill lets more arrive
    dispersion: Real  # variance ÷ mean of the arrivals in a number of steps
    peakedness: Real  # and of the requests present, were decodes not to slow each other
    unhindered: Part  # the wait before its own prefill: for the step in progress,
    queued: Part  # or for other prompts too
    followers: Real  # later arrivals that are prefilled in its step
    blocked: Part  # and, before either, the wait for room in the batch


def state(lane: Lane, rate: Array) -> State:
    """`rate` is the lane's own, and below its capacity."""
    calm = pace_at(lane.paces, rate, 0.0)
    running = rate * calm.cycle
    others, extra = share_met(running, lane.slots), companions(running, lane.arrival_cv2)
    overlap = 2 * normal_tail(np.sqrt(np.log1p(lane.output_cv**2) / 2))  # E[min of two] ÷ E[one]
    burst, meeting = np.maximum(2 * overlap * extra, -0.9), rate * others
    # A prompt holds everyone still, so those who arrive during it stay in step with its request.
    more = burst + overlap * meeting * calm.prompt
    admitted = more / (1 + np.maximum(more, 0) / lane.slots) * (1 - rate / lane.capacity)
    pace = pace_at(lane.paces, rate, admitted)

    prefill = lane.prefill + lane.chunks * pace.crowding
    variance = LONG.moments(prefill)[1] / lane.groups
    prompt_cv2 = variance / pace.prompt**2
    shared = np.maximum(pace.prompt - pace.joining, 0)
    marginal = pace.joining + shared * np.minimum(shared / (pace.setup + 1e-100), 1)
    gain = 1 / (1 - np.minimum(meeting * marginal, _ALMOST))
    gain = 1 + (gain - 1) / (1 + 2 * (gain - 1) / lane.slots)  # few slots cut a chain short
    dispersion = gain**2 * (np.maximum(1 + 2 * extra, 0.05) + (1 - 1 / gain) ** 2 * prompt_cv2)
    peakedness = 1 + overlap * (dispersion - 1)
    return State(
        meeting,
        extra * others,
        pace,
        prefill,
        prompt_cv2,
        marginal,
        gain,
        dispersion,
        peakedness,
        *_before_prefill(lane, meeting, pace, variance),
        _blocked(lane, rate, pace, np.maximum(peakedness / gain, 0.1), burst, variance),
    )


def before_prefill(now: State) -> Part:
    return pooled(now.unhindered, now.queued)


def _before_prefill(lane: Lane, rate: Real, pace: Pace, variance: Real) -> tuple[Part, Part, Real]:
    """A step takes every prompt that has come by its start, as far as the chunk allows. So a
    first token waits for some later arrivals too.
    """

    def followers(wait: Real) -> Real:
        come = np.maximum(rate * wait + companions(rate * wait, lane.arrival_cv2), 0)
        fit = np.maximum(lane.prompts_per_chunk - 1, lane.prompts_per_chunk / 2)
        return -fit * np.expm1(-come / fit)

    queue = _behind_prompts(lane, rate, pace, variance)
    busy, half_step = -np.expm1(1 - pace.company), pace.decode / 2
    few, many = followers(busy * half_step), followers(half_step + queue.mean / (1 + queue.chance))
    short = busy * half_step + few * pace.joining
    long = queue.mean + many * pace.joining
    return (
        Part(1 - queue.chance, 0.0, short, busy * half_step**2 / 3 + few * pace.joining**2),
        Part(queue.chance, 0.0, half_step + long, half_step**2 / 3 + queue.cv2 * long**2),
        few + queue.chance * (many - few),
    )


def _behind_prompts(lane: Lane, rate: Real, pace: Pace, variance: Real) -> Wait:
    """Prompts are served in order. A step's fixed cost is paid once however many have queued."""
    fixed = lane.mixes * pace.decode + pace.setup * np.minimum(lane.prompts_per_chunk, 1)
    service = np.minimum(pace.joining + fixed / lane.prompts_per_chunk, 1 / lane.capacity)
    load = np.minimum(rate * service, _ALMOST)
    queue = single_server(load, service, variance / service**2, lane.arrival_cv2)
    setting_up = np.clip(rate * (pace.prompt - pace.joining) / (1 - load), 0, 1)
    extra = np.maximum(companions(rate * pace.setup, lane.arrival_cv2), 0)
    chance = np.maximum(1 - (1 - queue.chance) * (1 - setting_up) / (1 + extra), queue.chance)
    share = queue.chance / chance
    backlog, setup = share * queue.mean, pace.setup / 2 * (1 + load)
    mean = backlog + setup + 1e-12
    cv2 = (backlog**2 * ((1 + queue.cv2) / share - 1) + setup**2 / 3) / mean**2
    whole = service + pace.setup  # the queue is no longer than the lane has slots
    most = 4 * (whole + variance / whole) * np.maximum(lane.slots - 1, 1e-9)
    return Wait(chance, mean * most / np.hypot(mean, most), cv2)


def _blocked(
    lane: Lane, rate: Array, pace: Pace, peakedness: Real, burst: Real, prompt_variance: Real
) -> Part:
    """While the lane is full, it is one server that lets a request in for each that ends.

    A short wait among many requests sees their ends as random, whatever their lengths.
    """
    load, cycle, decode = rate / lane.capacity, lane.paces.cycle[-1], lane.paces.decode[-1]
    slowing = (cycle - pace.cycle) / np.maximum(lane.slots - pace.company, 1e-9)
    chance = all_busy(lane.slots, load, rate * slowing, peakedness * (1 + lane.size_cv2), burst)
    decoding = (lane.gaps + 1) * decode * lane.output_cv
    work_cv2 = (decoding**2 + lane.slots**2 * prompt_variance) / cycle**2
    others = 1 - 1 / lane.slots
    cv2 = work_cv2 + others * ((1 - chance) * (1 - work_cv2) + lane.size_cv2)
    wait = single_server(load, 1 / lane.capacity, cv2, lane.arrival_cv2)
    chance = chance + (wait.chance - chance) * np.maximum(2 - lane.slots, 0)  # exact for one slot
    return Part(chance, 0.0, wait.mean, wait.cv2 * wait.mean**2)

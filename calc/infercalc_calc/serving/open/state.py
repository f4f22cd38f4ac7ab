"""One microbatch at one rate: its batch, its waits and its mean times, in seconds."""

from typing import NamedTuple

import numpy as np

from infercalc_calc.arrays import Array, Real
from infercalc_calc.serving.open import waits
from infercalc_calc.serving.open.curve import SIZES, Curve, Point
from infercalc_calc.serving.open.waits import Backlog, Wait
from infercalc_calc.serving.station import Station
from infercalc_calc.traffic.workload import Workload


class State(NamedTuple):
    point: Point  # at the batch that a request meets
    peakedness: Real
    delay: Real  # of every request: the front end, the step in progress and the scheduler's lag
    for_prompts: Wait  # behind the prompts ahead
    for_slot: Wait
    backlog: Backlog

    @property
    def ttft(self) -> Real:
        """A request that waits for a prompt in progress waits for no decode step as well."""
        point, for_prompts = self.point, self.for_prompts
        spared = for_prompts.chance * np.minimum(point.decode_step, point.own_prefill) / 2
        waited = for_prompts.mean - spared + self.for_slot.mean + self.backlog.mean
        return np.asarray(self.delay + point.own_prefill + waited)


def state_at(station: Station, workload: Workload, curve: Curve) -> State:
    """`workload` is that of one microbatch."""
    rate, requests, arrival_cv2 = workload.rate, workload.requests, workload.arrival_cv**2
    peakedness = waits.peakedness(arrival_cv2, workload.output_cv)
    for_slot = slot_wait(workload, curve, peakedness)
    others = overlapping(rate, curve.points.cycle, requests)
    point = curve.points.at(_balance(curve, batch_met(others, peakedness, for_slot.chance)))
    for_prompts = prompt_wait(station, workload, curve, point)
    busy = -np.expm1(-overlapping(rate, point.cycle, requests))
    lag = busy * (point.decode_step / 2 + station.scheduling_lag(point.decode_step))
    slots = curve.points.batch[-1]
    return State(
        point=point,
        peakedness=peakedness,
        delay=station.front_end_seconds(workload.input_tokens) + lag,
        for_prompts=for_prompts,
        for_slot=for_slot,
        backlog=waits.backlog(rate, curve.capacity, slots, curve.fixed_share, requests),
    )


def overlapping(rate: Real, seconds: Real, requests: Real) -> Real:
    """The other requests that are in service with one, on average over its `seconds`.

    In an endless run that is Little's law. A finite one starts empty and drains, so it has fewer,
    and never more than all the others.
    """
    share = rate * seconds / requests  # of the time for which requests arrive
    brief = rate * seconds * (1 - np.minimum(share, 1) / 3)
    lasting = np.minimum(requests, 1e12) * (1 - 1 / (3 * np.maximum(share, 1)))
    return np.where(share <= 1, brief, lasting) * (1 - 1 / requests)


def batch_met(others: Real, peakedness: Real, chance_of_waiting: Real) -> Real:
    """The batch that a request meets: itself, the others, and more if they come in bursts.

    One that waited for a slot takes another's place, and so adds none to the batch.
    """
    beyond_mean = peakedness * (1 - chance_of_waiting) - 1
    return np.maximum(1 + others + beyond_mean * np.minimum(others, 1), 1)


def _balance(curve: Curve, met: Real) -> Array:
    """The first place on the curve whose batch is that which its own cycle brings about."""
    excess = np.maximum(met, 1) - curve.points.batch
    balanced = excess <= 0
    above = np.maximum(np.where(balanced.any(axis=0), balanced.argmax(axis=0), SIZES - 1), 1)
    rows = np.arange(excess.shape[1])
    before, after = excess[above - 1, rows], np.minimum(excess[above, rows], 0)
    return np.asarray(above - 1 + np.clip(before / np.maximum(before - after, 1e-300), 0, 1))


def slot_wait(workload: Workload, curve: Curve, peakedness: Real) -> Wait:
    """For room in the batch, which frees up at the capacity's rate."""
    slots, cycle = curve.points.batch[-1], curve.saturated_cycle
    load = overlapping(workload.rate, cycle, workload.requests) / slots
    swings = peakedness + curve.room_cv2 * (1 - 1 / slots)
    chance = waits.chance_all_slots_taken(slots, load, curve.fixed_share, swings)
    chance = chance * curve.has_slots * np.maximum(1 - slots / workload.requests, 0)
    service_cv2 = workload.output_cv**2
    load = waits.equivalent_load(load, workload.arrival_cv**2, service_cv2)
    return Wait(chance, waits.wait_if_busy(cycle / slots, service_cv2, load, workload.requests))


def prompt_wait(station: Station, workload: Workload, curve: Curve, point: Point) -> Wait:
    """For the prompts ahead. Those in progress take their own time, and a queue fills chunks.

    Data-parallel groups take prompts side by side, so most wait only for the step in progress.
    """
    rate, arrival_cv2 = np.minimum(workload.rate, curve.capacity), workload.arrival_cv**2
    prompt_cv2 = (curve.prompt_deviation / point.own_prefill) ** 2
    arrivals = rate * point.own_prefill
    in_prefill = np.maximum(arrivals / point.prompts_per_step, -np.expm1(-arrivals))
    queued_s = point.full_chunk * workload.new_tokens / station.scheduler.chunk_tokens
    queue_load = np.minimum(rate * queued_s, np.minimum(in_prefill, rate / curve.capacity))
    load = waits.equivalent_load(queue_load, arrival_cv2, prompt_cv2)
    prompts_cv2 = prompt_cv2 * point.prompts_per_step
    for_queue = waits.wait_if_busy(point.own_prefill, prompts_cv2, load, workload.requests)
    steps = np.maximum(workload.new_tokens / station.prompt_tokens_per_step(1), 1)
    for_step = point.own_prefill / steps / 2
    return Wait(
        chance=waits.equivalent_load(in_prefill, arrival_cv2, prompt_cv2),
        seconds=for_step + (for_queue - for_step) / station.groups,
    )

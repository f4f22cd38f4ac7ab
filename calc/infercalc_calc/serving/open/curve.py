"""What one microbatch does at each size, whatever the rate. Times are in seconds."""

from typing import NamedTuple

import numpy as np

from infercalc_calc.arrays import Array, Real
from infercalc_calc.memory.shards import sequence_bytes
from infercalc_calc.serving.cycle import (
    Cycle,
    decode_context,
    most_fed,
    pool_slots,
    prompt_position,
    request_cycle,
    slots,
)
from infercalc_calc.serving.station import Station
from infercalc_calc.traffic.lengths import length_biased
from infercalc_calc.traffic.workload import Workload

SIZES = 12


class Point(NamedTuple):
    """The figures at one batch size. In a curve each has a first axis of sizes."""

    batch: Array
    cycle: Array
    tpot: Array
    decode_step: Array
    own_prefill: Array  # the steps that hold a request's prompt
    prompts_per_step: Array
    full_chunk: Array  # a step that holds a whole chunk of prompts

    def at(self, place: Array) -> "Point":
        """Between the sizes of a curve, at a place from 0 to `SIZES` − 1 for each row."""
        below, rows = np.minimum(place.astype(np.intp), SIZES - 2), np.arange(len(place))
        up = place - below
        return Point(*(x[below, rows] * (1 - up) + x[below + 1, rows] * up for x in self))


class Curve(NamedTuple):
    points: Point  # from one request to the most that run, under Poisson arrivals
    if_even: Point  # the same where arrivals are evenly spaced
    saturated_cycle: Array  # with a queue waiting, so that prompts fill the slots as they free up
    microbatches: Real
    has_slots: Real  # 1 where the pool or the sequence limit ends the curve, and not the chunk size
    room_cv2: Real  # of the room that requests take, where the pool ends it
    idle_prefill: Array
    prompt_deviation: Array  # the standard deviation of that time

    @property
    def capacity(self) -> Array:
        """The requests a second that overload one microbatch."""
        return np.asarray(self.points.batch[-1] / self.saturated_cycle)

    @property
    def fixed_share(self) -> Array:
        """The share of a full batch's cycle that the tangent there leaves in an empty one."""
        batch, cycle = self.points.batch, self.points.cycle
        slope = (cycle[-1] - cycle[-2]) / np.maximum(batch[-1] - batch[-2], 1e-9)
        return np.asarray(np.clip(1 - slope * batch[-1] / cycle[-1], 0, 1))

    def spaced(self, arrival_cv: Real) -> "Curve":
        """The curve for gaps of this spread. The more even they are, the fewer prompts share."""
        if self.if_even is self.points:
            return self
        chance = np.minimum(np.square(arrival_cv), 1)
        pairs = zip(self.if_even, self.points, strict=True)
        return self._replace(points=Point(*(even + chance * (x - even) for even, x in pairs)))


def batch_curve(station: Station, workload: Workload, rows: int) -> Curve:
    admitted, fed = slots(station, workload), most_fed(station, workload)
    microbatches = np.minimum(station.scheduler.microbatches, np.floor(admitted))
    most = np.maximum(np.minimum(admitted, fed) / microbatches, 1) + np.zeros(rows)
    batch = most ** (np.linspace(0, 1, SIZES)[:, None] ** 0.7)  # denser toward the top
    inputs, new_tokens = workload.input_tokens + np.zeros(rows), workload.new_tokens
    idle = station.prefill_seconds(inputs, new_tokens)
    longer = new_tokens * workload.new_tokens_cv
    deviation = station.prefill_seconds(inputs + longer, new_tokens + longer) - idle
    pool_binds = pool_slots(station, workload) < station.scheduler.max_sequences
    points, if_even = _points(station, workload, batch)
    refilled = request_cycle(
        station,
        workload,
        most,
        np.maximum(most / workload.output_tokens, 1),
        most * microbatches - 1,
    )
    return Curve(
        points=points,
        if_even=if_even,
        saturated_cycle=np.minimum(points.cycle[-1], refilled.seconds),
        microbatches=microbatches,
        has_slots=np.where(admitted < fed, 1.0, 0.0),
        room_cv2=np.where(pool_binds, _room_cv(station, workload) ** 2, 0.0),
        idle_prefill=np.asarray(idle),
        prompt_deviation=np.asarray(deviation),
    )


def prompts_sharing_a_step(arrivals_per_step: Real) -> Real:
    """The mean of a Poisson number of arrivals, given that there is at least one."""
    arrivals = np.maximum(arrivals_per_step, 1e-9)
    return arrivals / -np.expm1(-arrivals)


def arrivals_per_prompt_step(
    station: Station, workload: Workload, batch: Real, lone: Cycle
) -> Real:
    """The requests that arrive during a step with prompts, at the rate that gives this batch.

    Where prompts pause decoding, it goes on only after a step in which none arrived. So y arrivals
    a step solve y·e^y = x, and y is Lambert's W, here by Winitzki's approximation (2003).
    """
    decoding_s = np.maximum(workload.output_tokens - 1, 1) * lone.decode_step
    log = np.log1p((batch - 1) * lone.prompt_step / decoding_s)
    pausing = log * (1 - np.log1p(log) / (2 + log))
    mixing = np.maximum(lone.prompt_step / lone.seconds, 1 / workload.output_tokens) * (batch - 1)
    return np.where(station.scheduler.mixes_prefill, mixing, pausing)


def mean_tpot(station: Station, workload: Workload, batch: Real, cycle: Cycle) -> Real:
    """A decode step, and the others' prompts. If they share steps, a token takes one at most."""
    gaps, step = workload.output_tokens - 1, cycle.decode_step
    paused = (batch - 1) * cycle.prompt_cost / np.maximum(gaps, 1) * (gaps > 0)
    slowest = np.where(station.scheduler.mixes_prefill, np.maximum(cycle.prompt_step, step), np.inf)
    return np.minimum(step + paused, slowest) * cycle.seconds / cycle.device


def _points(station: Station, workload: Workload, batch: Array) -> tuple[Point, Point]:
    """Under Poisson arrivals, and under even ones.

    Where prompts pause decoding, one that arrives evenly finds the last one done, and so pays for a
    step of its own. Where they do not, steps never stop, and prompts share them either way.
    """
    others = (batch - 1) * station.scheduler.microbatches
    lone = request_cycle(station, workload, batch, 1.0, others)
    prompts = prompts_sharing_a_step(arrivals_per_prompt_step(station, workload, batch, lone))
    cycle = request_cycle(station, workload, batch, prompts, others)
    chunk = station.scheduler.chunk_tokens
    full_chunk = station.prompt_step_seconds(
        batch - 1,
        decode_context(workload),
        chunk,
        prompt_position(workload),
        np.minimum(chunk / workload.new_tokens, batch),
        np.maximum(chunk / workload.new_tokens, station.groups),
    )
    points = _rising(station, workload, batch, cycle, full_chunk)
    if np.all(mixes := station.scheduler.mixes_prefill):
        return points, points
    alone = zip(points, _rising(station, workload, batch, lone, full_chunk), strict=True)
    return points, Point(*(np.where(mixes, *pair) for pair in alone))


def _rising(
    station: Station, workload: Workload, batch: Array, cycle: Cycle, full_chunk: Real
) -> Point:
    """No figure falls as the batch grows, though prompts that share a step each cost less."""
    figures = Point(
        batch=batch,
        cycle=np.asarray(cycle.seconds),
        tpot=np.asarray(mean_tpot(station, workload, batch, cycle)),
        decode_step=np.asarray(cycle.decode_step),
        own_prefill=np.maximum(cycle.steps_per_prompt, cycle.own_steps) * cycle.prompt_step,
        prompts_per_step=np.maximum(cycle.own_steps / cycle.steps_per_prompt, 1),
        full_chunk=np.asarray(full_chunk),
    )
    return Point(*(np.maximum.accumulate(np.broadcast_to(x, batch.shape)) for x in figures))


def _room_cv(station: Station, workload: Workload) -> Real:
    inputs, outputs = (
        workload.input_tokens,
        length_biased(workload.output_tokens, workload.output_cv),
    )
    usual = station.reserved_tokens(inputs, outputs)
    more = np.hypot(inputs * workload.input_cv, (usual - inputs) * workload.output_cv)
    sizes = [np.maximum(sequence_bytes(station.footprint, usual + x), 1) for x in (0, more)]
    return sizes[1] / sizes[0] - 1

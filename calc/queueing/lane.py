"""What the step model says of one batch of a replica, whatever the rate.

A replica has one such lane, or one for each stage of a pipeline; they take turns at the requests.
"""

from typing import NamedTuple

import numpy as np

from calc.arrays import Array, Real
from calc.coefficients import Coefficients
from calc.queueing.lengths import LONG, length_biased, lengths_at
from calc.queueing.pace import Pace, paces, prompt_position, share_met
from calc.replica import Replica
from calc.serving import Service, admitted, closed_loop, uncached_tokens
from calc.shard import sequence_bytes
from calc.step import step
from calc.work import Batch
from calc.workload import Load, Workload


class Lane(NamedTuple):
    """Times are in seconds, and rates in requests a second."""

    lanes: Real
    slots: Array  # requests admitted at most
    size_cv2: Real  # of the room that they take, as far as room is what limits them
    paces: Pace  # from one request to `slots`, down the first axis
    saturated: Service  # of the whole replica
    capacity: Array
    sure_capacity: Array  # without counting on requests that move in lockstep
    slowest_rate: Array  # past which a full lane bunches its prompts, and tokens come no slower
    front_end: Array  # at the edges of the strata of prompts, as are the next two
    prefill: Array  # with the lane to itself
    chunks: Array
    chunk_step: Real  # a step that holds a full chunk, and nothing else
    prompts_per_chunk: Real
    mixes: Real
    groups: Real  # data-parallel
    gaps: Real  # between a request's tokens
    output_cv: Real
    arrival_cv2: Real


def lane(replica: Replica, c: Coefficients, workload: Workload, rows: int) -> Lane:
    lanes, slots, size_cv2 = _slots(replica, c, workload)
    slots, chunk = slots + np.zeros(rows), replica.scheduler.chunk_tokens
    limits = replica.scheduler._replace(max_sequences=slots * lanes, lanes=lanes)
    endless = workload._replace(load=Load.SATURATED)
    saturated = closed_loop(replica._replace(scheduler=limits), c, endless)
    table, sure_capacity = paces(replica, c, workload, lanes, slots, saturated)
    inputs = lengths_at(LONG.edges, workload.input_tokens + np.zeros(rows), workload.input_cv)
    new = uncached_tokens(workload._replace(input_tokens=inputs))
    chunks, per_chunk = np.maximum(new / chunk, 1), chunk / uncached_tokens(workload)
    alone = Batch(0.0, 0.0, new / chunks, inputs - new / 2, 1 / chunks)
    full_chunk = Batch(0.0, 0.0, chunk, prompt_position(workload), per_chunk)
    return Lane(
        lanes=lanes,
        slots=slots,
        size_cv2=size_cv2,
        paces=table,
        saturated=saturated,
        capacity=slots / table.cycle[-1],
        sure_capacity=sure_capacity,
        slowest_rate=_slowest_rate(table, slots),
        front_end=c.request_s + inputs * c.prompt_token_s,
        prefill=chunks * step(replica, c, alone).seconds,
        chunks=chunks,
        chunk_step=step(replica, c, full_chunk).seconds,
        prompts_per_chunk=per_chunk,
        mixes=replica.scheduler.mixes_prefill,
        groups=replica.shape.dp,
        gaps=workload.output_tokens - 1,
        output_cv=workload.output_cv,
        arrival_cv2=workload.arrival_cv**2 / lanes,
    )


def _slots(replica: Replica, c: Coefficients, workload: Workload) -> tuple[Real, Real, Real]:
    """The lanes, the whole requests that each admits, and the spread of their sizes.

    Long outputs stay longest, so they weigh most in the pool. Room that is too small for the next
    request is wasted: a fraction of one if all are alike, and (1 + cv²) ÷ 2 of one if they vary.
    """
    scheduler, inputs, outputs = replica.scheduler, workload.input_tokens, workload.output_tokens
    reserve = length_biased(c.reserve, workload.output_cv)
    unlimited = replica._replace(scheduler=scheduler._replace(max_sequences=np.inf))
    held = admitted(unlimited, c._replace(reserve=reserve), inputs, outputs)
    lanes = np.floor(np.minimum(scheduler.lanes, np.minimum(held, scheduler.max_sequences)))
    held, tokens = held / lanes, inputs + reserve * outputs
    deviation = np.hypot(inputs * workload.input_cv, reserve * outputs * workload.output_cv)
    usual, large = (sequence_bytes(replica.footprint, tokens + more) for more in (0, deviation))
    cv2 = ((large - usual) / np.maximum(usual, 1)) ** 2
    alike = np.exp(-20 * cv2 * held)  # how sharply their total falls on whole numbers
    waste = alike * (held % 1) + (1 - alike) * np.minimum((1 + cv2) / 2, held / 2)
    slots = np.maximum(np.minimum(held - waste, scheduler.max_sequences // lanes), 1)
    return lanes, slots, cv2 * (slots / np.maximum(held - waste, 1)) ** 2


def _slowest_rate(table: Pace, slots: Array) -> Array:
    others = table.company - 1
    meeting = others / table.cycle
    slowest = (table.decode / np.maximum(1 - meeting * table.prompt, 1e-6)).argmax(axis=0)
    share = np.maximum(share_met(others + others / np.maximum(slots - 1, 1e-9), slots), 1e-9)
    rate = (meeting / share)[slowest, np.arange(len(slots))]
    return np.where((slowest > 0) & (slowest < len(meeting) - 1), rate, np.inf)

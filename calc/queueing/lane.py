"""What the step model says of one batch of a replica, whatever the rate.

A replica has one such lane, or one for each stage of a pipeline; they take turns at the requests.
"""

from typing import NamedTuple

import numpy as np

from calc.arrays import Array, Real, sharp_knee
from calc.coefficients import Coefficients
from calc.queueing.lengths import LONG, length_biased, lengths_at
from calc.queueing.waits import companions
from calc.replica import Replica
from calc.roofline import mean_context
from calc.serving import admitted, closed_loop, uncached_tokens
from calc.shard import sequence_bytes
from calc.step import step, token_seconds
from calc.work import Batch
from calc.workload import Load, Workload

_NODES = np.linspace(0, 1, 11)[:, None]  # of the logarithm of the batch, from 1 to the most


class Pace(NamedTuple):
    """Seconds, with `company` requests admitted."""

    company: Array
    cycle: Array  # a request's time from admission to its last token
    plain: Array  # a decode step
    decode: Array  # the same, held back by streaming
    prompt: Array  # what one prompt adds to everyone else's time
    joining: Array  # what it adds to a step that holds a prompt already
    setup: Array  # what the first prompt of a step adds besides
    crowding: Array  # what the decodes add to each step of a prompt
    slope: Array  # what one more request adds to a decode step


class Lane(NamedTuple):
    lanes: Real
    slots: Real  # requests admitted at most
    size_cv2: Real  # of the room that they take, as far as room is what limits them
    capacity: Real  # requests a second
    paces: Pace  # from one request to `slots`, down the first axis
    mixes: Real
    prompts_per_chunk: Real
    front_end: Array  # at the edges of the strata of prompts, as are the next two
    prefill: Array  # with the lane to itself
    chunks: Array
    gaps: Real  # between a request's tokens
    output_cv: Real
    arrival_cv2: Real


def lane(replica: Replica, c: Coefficients, workload: Workload, rows: int) -> Lane:
    lanes, slots, size_cv2 = _slots(replica, c, workload)
    slots = slots + np.zeros(rows)
    arrival_cv2 = workload.arrival_cv**2 / lanes
    paces = _paces(replica, c, workload, lanes, slots, arrival_cv2)
    inputs = lengths_at(LONG.edges, workload.input_tokens + np.zeros(rows), workload.input_cv)
    new = uncached_tokens(workload._replace(input_tokens=inputs))
    chunks = np.maximum(new / replica.scheduler.chunk_tokens, 1)
    alone = Batch(0.0, 0.0, new / chunks, inputs - new / 2, 1 / chunks)
    per_chunk = replica.scheduler.chunk_tokens / uncached_tokens(workload)
    return Lane(
        lanes=lanes,
        slots=slots,
        size_cv2=size_cv2,
        capacity=slots / paces.cycle[-1],
        paces=paces,
        mixes=replica.scheduler.mixes_prefill,
        prompts_per_chunk=per_chunk,
        front_end=c.request_s + inputs * c.prompt_token_s,
        prefill=chunks * step(replica, c, alone).seconds,
        chunks=chunks,
        gaps=workload.output_tokens - 1,
        output_cv=workload.output_cv,
        arrival_cv2=arrival_cv2,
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
    alike = np.exp(-20 * cv2 * held)
    waste = alike * (held % 1) + (1 - alike) * np.minimum((1 + cv2) / 2, held / 2)
    slots = np.maximum(np.minimum(held - waste, scheduler.max_sequences // lanes), 1)
    return lanes, slots, cv2 * (slots / np.maximum(held - waste, 1)) ** 2


def _paces(
    replica: Replica, c: Coefficients, workload: Workload, lanes: Real, slots: Array, cv2: Real
) -> Pace:
    """As in a closed loop, cycle = gaps × decode step + company × cost of a prompt.

    Prompts that share a step share its fixed cost, so that cost is found for one prompt and for
    several. Requests of one length stay in their bunches once the lane is full, so there the
    cycle is the closed loop's own.
    """
    mixes, chunk = replica.scheduler.mixes_prefill, replica.scheduler.chunk_tokens
    inputs, outputs, new = workload.input_tokens, workload.output_tokens, uncached_tokens(workload)
    limits = replica.scheduler._replace(max_sequences=slots * lanes, lanes=lanes)
    full = closed_loop(replica._replace(scheduler=limits), c, workload._replace(load=Load.SATURATED))
    company = slots**_NODES
    batch = np.minimum(company, np.where(mixes, full.running / lanes, np.inf))
    context = mean_context(inputs, length_biased(outputs, workload.output_cv))
    position = length_biased(inputs - new / 2, workload.input_cv)
    plain = token_seconds(replica, c, batch, context)

    def added(riders: Real, tokens: Real) -> Real:
        return step(replica, c, Batch(riders, context, tokens, position, tokens / new)).seconds

    one, several = np.minimum(new, chunk), np.minimum(np.maximum(batch / outputs, 3) * new, chunk)
    with_one, with_several = added(batch * mixes, one), added(batch * mixes, several)
    lone = np.maximum(with_one - mixes * plain, 1e-3 * with_one) * new / one
    slope = (with_several - with_one) * new / np.maximum(several - one, 1e-9)
    joining = np.where(several > 1.01 * one, np.maximum(slope, 1e-3 * lone), lone)

    own_steps = mixes * new / one
    room = 1 - (company - 1) / np.maximum(slots - 1, 1e-9)
    flow = np.maximum((company - 1) / outputs, 1e-9)
    after_one = flow * (plain + lone) / (plain + flow * lone)
    z = np.log1p(flow * np.maximum(lone / plain, 1))
    chained = z * (1 - np.log1p(z) / (2 + z))
    per_step = np.where(mixes, np.maximum(flow, after_one), np.where(_NODES < 1, chained, flow))
    bunch = per_step / -np.expm1(-per_step) + (_NODES < 1) * companions(per_step, cv2)
    prompt = joining + (lone - joining) / np.clip(bunch, 1, chunk / one)
    busy = np.maximum(
        (outputs - 1 + own_steps) * plain + company * prompt,
        company * (prompt + mixes * plain * new / chunk),
    )
    cycle = sharp_knee(busy, company * lanes * outputs * c.stream_s)
    decode = plain + (cycle - busy) / outputs * batch / company

    alike = np.exp(-10 * (workload.output_cv**2 + workload.input_cv**2))
    saturated = slots * lanes * outputs / full.throughput
    last = cycle[-1] + alike * (saturated - cycle[-1])
    shift = np.minimum(last - cycle[-1], 0) * (1 - room) ** 2
    cycle = np.maximum(cycle + shift, company / slots * last)
    prompt = np.maximum(prompt + shift / company, prompt / 4)
    crowding = with_one - with_one[0]
    rise = np.gradient(decode, axis=0) / np.maximum(np.gradient(company, axis=0), 1e-9)
    return Pace(company, cycle, plain, decode, prompt, np.minimum(joining, prompt), np.maximum(lone - joining, 0), crowding, np.maximum(rise, 0))

"""From step times to what clients see, under a static batch, a closed loop or saturation.

Under continuous batching the device is always busy, so n running requests each take

    cycle = (output − 1) × decode step + n × cost of one prompt

Schedulers differ only in how much of that lands before the first token. TTFT, TPOT and
throughput therefore agree with Little's law by construction.
"""

from typing import NamedTuple

import numpy as np

from calc.arrays import Real, sharp_knee
from calc.coefficients import Coefficients
from calc.replica import Replica
from calc.roofline import mean_context
from calc.shard import sequences_held
from calc.step import step, token_seconds
from calc.work import Batch
from calc.workload import Load, Workload

FEW_SEQUENCES = 20  # below this only whole ones count; above it, staying smooth helps the fit


class Service(NamedTuple):
    """Means, in seconds."""

    ttft: Real
    tpot: Real
    throughput: Real  # output tokens a second
    running: Real  # sequences on the replica at once
    decode_step: Real  # with no prompt in it


def usable_pool(replica: Replica, tokens: Real) -> Real:
    """The pool to predict with. Where it cannot hold one request, flags must be pushed."""
    starts = sequences_held(replica.footprint, replica.pool_bytes, tokens) >= 1
    return np.where(starts, replica.pool_bytes, replica.tight_pool_bytes)


def admitted(replica: Replica, c: Coefficients, input_tokens: Real, output_tokens: Real) -> Real:
    """The most requests that run at once, by the pool and by the sequence limit."""
    pool = usable_pool(replica, input_tokens + output_tokens)
    reserved = input_tokens + c.reserve * output_tokens
    held = sequences_held(replica.footprint, pool, reserved)
    held = np.where(held < FEW_SEQUENCES, np.floor(held), held) * replica.shape.dp
    return np.maximum(np.minimum(held, replica.scheduler.max_sequences), 1)


def uncached_tokens(workload: Workload) -> Real:
    """The tokens of a prompt that must be computed. The last one always is."""
    return np.maximum(workload.input_tokens * (1 - workload.prefix_share), 1)


def static_batch(replica: Replica, c: Coefficients, workload: Workload) -> Service:
    """One batch, prefilled and then decoded together; in waves if it does not fit at once.

    TTFT is the time until every request has its first token.
    """
    size, input_tokens = workload.concurrency, workload.input_tokens
    output_tokens, new_tokens = workload.output_tokens, uncached_tokens(workload)
    waves = np.ceil(size / admitted(replica, c, input_tokens, output_tokens) - 1e-9)
    running = size / waves
    lanes = np.minimum(replica.scheduler.lanes, running)
    tokens = running / lanes * new_tokens
    chunks = np.maximum(tokens / replica.scheduler.chunk_tokens, 1)
    chunk = Batch(
        0.0, 0.0, tokens / chunks, input_tokens - new_tokens / 2, running / lanes / chunks
    )
    prefill = chunks * step(replica, c, chunk).seconds
    context = mean_context(input_tokens, output_tokens)
    decode = token_seconds(replica, c, running / lanes, context)
    generation = (output_tokens - 1) * decode
    total = waves * (prefill + generation)
    return Service(total - generation, decode, size * output_tokens / total, running, decode)


def closed_loop(replica: Replica, c: Coefficients, workload: Workload) -> Service:
    """`concurrency` requests always in flight, with chunked prefill; those not admitted queue.

    Saturation is the same with endless clients; TTFT then leaves out their endless queue.
    """
    scheduler = replica.scheduler
    clients = np.where(workload.load == Load.SATURATED, np.inf, workload.concurrency)
    input_tokens, output_tokens = workload.input_tokens, workload.output_tokens
    new_tokens = uncached_tokens(workload)
    # Prompts enter no faster than one chunk a step, which bounds the requests that run.
    fed = scheduler.lanes * (1 + output_tokens * scheduler.chunk_tokens / new_tokens)
    limit = admitted(replica, c, input_tokens, output_tokens)
    running = np.minimum(clients, np.minimum(limit, fed))
    batch = np.maximum(running / scheduler.lanes, 1)
    context = mean_context(input_tokens, output_tokens)
    plain = step(replica, c, Batch(batch, context)).seconds
    decode = token_seconds(replica, c, batch, context, plain)

    # Requests that began together end together, so prompts come in bunches.
    bunch = 1 + c.bunching * (batch - 1) / (batch + c.bunching)
    in_step = np.minimum(c.lockstep * (batch - 1), scheduler.chunk_tokens / new_tokens)
    prompts = np.minimum(np.maximum(bunch + in_step, batch / output_tokens), batch)
    tokens = np.minimum(prompts * new_tokens, scheduler.chunk_tokens)
    riders = np.maximum(batch - prompts, 0) * scheduler.mixes_prefill
    position = input_tokens - new_tokens / 2
    mixed = step(replica, c, Batch(riders, context, tokens, position, tokens / new_tokens)).seconds
    steps_per_prompt = new_tokens / tokens
    prompt_cost = steps_per_prompt * (mixed - plain * riders / batch)

    gaps = output_tokens - 1
    front_end = c.request_s + input_tokens * c.prompt_token_s
    busy = gaps * decode + batch * prompt_cost
    cycle = sharp_knee(busy, running * output_tokens * c.stream_s)
    own_prefill = np.maximum(steps_per_prompt * bunch, 1) * mixed
    others = (batch - 1) * prompt_cost
    waiting = (
        (c.step_wait * mixed + c.decode_wait * plain) * (1 - 1 / batch)
        + c.herd * others
        + c.backlog * (cycle - busy)
    )
    first = np.minimum(own_prefill + waiting, cycle - gaps * decode)
    tpot = np.where(gaps > 0, (cycle - first) / np.maximum(gaps, 1e-9), decode)
    queue = np.where(np.isinf(clients), 0, clients / running - 1) * cycle
    latency = cycle + np.maximum(queue, front_end)
    in_flight = np.where(np.isinf(clients), running * latency / cycle, clients)
    return Service(
        latency - gaps * tpot, tpot, in_flight * output_tokens / latency, running, decode
    )

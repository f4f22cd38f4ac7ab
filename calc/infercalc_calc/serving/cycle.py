"""What the closed and the open loop share: how many requests run, and how long each takes.

Under continuous batching, a request that is one of n running takes

    cycle = (output − 1) × decode step + n × cost of one prompt

since it waits through its own prompt and those of the requests that replace the others.
"""

from typing import NamedTuple

import numpy as np

from infercalc_calc.arrays import Real
from infercalc_calc.serving.station import Station
from infercalc_calc.traffic.lengths import cv_when_cut, length_biased
from infercalc_calc.traffic.workload import Workload


class Service(NamedTuple):
    """What a solver gives: means, in seconds."""

    ttft: Real
    tpot: Real
    throughput: Real  # output tokens a second
    running: Real  # requests on the replica at once
    decode_step: Real  # with no prompt in it
    overloaded: Real = 0.0  # 1 where requests arrive faster than they are served


class Cycle(NamedTuple):
    """One request's time in a microbatch, in seconds."""

    plain_step: Real  # a decode step without speculation
    decode_step: Real  # the time of a token when no prompt interrupts
    prompt_step: Real  # a step that holds prompts
    steps_per_prompt: Real  # under 1 where prompts share a step
    own_steps: Real  # the fewest that one prompt spans
    prompt_cost: Real  # what one prompt adds to every running request's time
    device: Real  # the cycle on the device
    seconds: Real  # and with the front end's streaming


def within_context(station: Station, workload: Workload) -> Workload:
    """The workload with the spread that is left when no request can pass the station's limit."""
    inputs, outputs = workload.input_tokens, workload.output_tokens
    longest = station.scheduler.max_tokens
    return workload._replace(
        input_cv=cv_when_cut(inputs, workload.input_cv, longest),
        output_cv=cv_when_cut(outputs, workload.output_cv, longest - inputs),
    )


def pool_slots(station: Station, workload: Workload) -> Real:
    """The requests that the KV pool holds at once. Long answers stay longest, so weigh most."""
    outputs = length_biased(workload.output_tokens, workload.output_cv)
    reserved = station.reserved_tokens(workload.input_tokens, outputs)
    return station.requests_held(workload.input_tokens + workload.output_tokens, reserved)


def slots(station: Station, workload: Workload) -> Real:
    """The most requests that are admitted at once, by the pool and by the sequence limit."""
    return np.minimum(pool_slots(station, workload), station.scheduler.max_sequences)


def most_fed(station: Station, workload: Workload) -> Real:
    """The most requests that can be running when prompts enter no faster than a chunk a step."""
    prompts_per_step = station.scheduler.chunk_tokens / workload.new_tokens
    return station.scheduler.microbatches * (
        station.groups + workload.output_tokens * prompts_per_step
    )


def decode_context(workload: Workload) -> Real:
    """Tokens in the cache of a running request, on average over the steps."""
    return workload.input_tokens + length_biased(workload.output_tokens, workload.output_cv) / 2


def prompt_position(workload: Workload) -> Real:
    """The mean position of a computed prompt token. Long prompts have the most of them."""
    hit_position = 1 - workload.new_share_of_hit / 2
    missed = workload.miss_share * workload.input_tokens / workload.new_tokens
    share = hit_position + np.minimum(missed, 1) * (0.5 - hit_position)
    return share * length_biased(workload.input_tokens, workload.input_cv)


def request_cycle(
    station: Station, workload: Workload, batch: Real, prompts: Real, others: Real
) -> Cycle:
    """The cycle in a microbatch of `batch` requests, whose prompts come `prompts` to a step.

    `others` run anywhere on the station. Only while there are none does a pipeline have stages to
    spare for a prompt's chunks, unless its stages take turns anyway.
    """
    context, new_tokens, scheduler = (
        decode_context(workload),
        workload.new_tokens,
        station.scheduler,
    )
    plain = station.decode_step_seconds(batch, context)
    decode = station.token_seconds(batch, context, plain)
    own_steps = np.maximum(new_tokens / station.prompt_tokens_per_step(1), 1)
    in_progress = np.minimum(
        batch * own_steps / (own_steps + workload.output_tokens - 1), station.groups
    )
    prompts = np.minimum(np.maximum(prompts, in_progress), batch)
    tokens = np.minimum(prompts * new_tokens, station.prompt_tokens_per_step(prompts))
    decoding = np.maximum(batch - prompts, 0)
    prompt_step = station.prompt_step_seconds(
        decoding, context, tokens, prompt_position(workload), tokens / new_tokens, prompts
    )
    idle_stages = (scheduler.stages - 1) * np.exp(-others * (scheduler.microbatches > 1))
    prompt_step = prompt_step * station.pipelined_share(new_tokens, own_steps, 1 + idle_stages)
    decoding_done = plain * scheduler.mixes_prefill * decoding / batch
    cost = new_tokens / tokens * np.maximum(prompt_step - decoding_done, 0) * scheduler.prefills
    device = (workload.output_tokens - 1) * decode + batch * cost + plain * (1 - scheduler.prefills)
    seconds = station.with_streaming(device, batch * workload.output_tokens)
    return Cycle(plain, decode, prompt_step, new_tokens / tokens, own_steps, cost, device, seconds)

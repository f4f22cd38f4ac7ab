"""Users who each send their next request when the last one ends. Times are in seconds.

The device never rests, so the cycle gives the throughput. Schedulers differ only in how much of it
comes before the first token. Saturation is the same with endless users.
"""

import numpy as np

from infercalc_calc.arrays import Real
from infercalc_calc.profile.coefficients import Coefficients
from infercalc_calc.serving.cycle import (
    Cycle,
    Service,
    most_fed,
    request_cycle,
    slots,
    within_context,
)
from infercalc_calc.serving.station import Station
from infercalc_calc.traffic.lengths import longest_among
from infercalc_calc.traffic.workload import Load, Workload


def closed_loop(station: Station, workload: Workload) -> Service:
    """Users past the limits wait to be admitted. Under saturation TTFT leaves that wait out."""
    workload, c = within_context(station, workload), station.coefficients
    is_endless = workload.load == Load.SATURATED
    limit = np.minimum(slots(station, workload), most_fed(station, workload))
    users = np.minimum(np.where(is_endless, limit, workload.concurrency), workload.requests)
    running, waves = np.minimum(users, limit), workload.requests / users
    full = np.maximum(running / station.scheduler.microbatches, 1)
    batch = batch_with_drain(full, workload.requests / running, workload.output_cv)
    prompts = prompts_per_step(station, workload, batch)
    cycle = request_cycle(station, workload, batch, prompts, others=running - 1)

    gaps = workload.output_tokens - 1
    first = staggered_first_token(station, cycle, batch)
    if np.any(np.isfinite(waves)):
        wave = wave_first_token(station, workload, batch, running / full)
        drift = workload.output_cv * gaps * cycle.decode_step / wave
        first = first + share_in_step(c, waves, drift) * np.maximum(wave - first, 0)
    first = np.where(
        gaps > 0, np.minimum(first, cycle.seconds - gaps * cycle.decode_step), cycle.seconds
    )
    tpot = np.where(gaps > 0, (cycle.seconds - first) / np.maximum(gaps, 1e-9), cycle.decode_step)

    waiting = (users / running - 1) * cycle.seconds
    front_end = station.front_end_seconds(workload.input_tokens)
    ttft = first + np.maximum(waiting * (1 - 0.5 / waves), front_end)
    period = cycle.seconds + np.where(is_endless, 0, np.maximum(waiting, front_end))
    period = period + drain_seconds(workload, cycle, running) / waves
    return Service(ttft, tpot, users * workload.output_tokens / period, running, cycle.decode_step)


def bunch_size(c: Coefficients, batch: Real) -> Real:
    """Requests that began together end together, so their users' next prompts come in bunches."""
    return 1 + c.bunching * (batch - 1) / (batch + c.bunching)


def prompts_per_step(station: Station, workload: Workload, batch: Real) -> Real:
    """A bunch and the users in lockstep with it; or all whose answers end in a step, if more."""
    c, per_chunk = station.coefficients, station.scheduler.chunk_tokens / workload.new_tokens
    together = bunch_size(c, batch) + np.minimum(c.lockstep * (batch - 1), per_chunk)
    return np.maximum(together, batch / workload.output_tokens)


def staggered_first_token(station: Station, cycle: Cycle, batch: Real) -> Real:
    """From admission to the first token, once the users have spread out."""
    c = station.coefficients
    own_prefill = (
        np.maximum(cycle.steps_per_prompt * bunch_size(c, batch), cycle.own_steps)
        * cycle.prompt_step
    )
    step_in_progress = c.step_wait * cycle.prompt_step + station.scheduling_lag(cycle.plain_step)
    prompts_ahead = c.prompts_ahead * (batch - 1) * cycle.prompt_cost
    slow_front_end = c.backlog * (batch - 1) * c.stream_s
    return own_prefill + step_in_progress * (1 - 1 / batch) + prompts_ahead + slow_front_end


def wave_first_token(station: Station, workload: Workload, batch: Real, microbatches: Real) -> Real:
    """The same when all send at once: on average half of the prompts, and the rest of a chunk."""
    per_chunk = np.clip(station.scheduler.chunk_tokens / workload.new_tokens, 1, batch)
    ahead = (batch + per_chunk) / 2
    return station.prefill_seconds(workload.input_tokens, workload.new_tokens, ahead, microbatches)


def share_in_step(c: Coefficients, waves: Real, drift: Real) -> Real:
    """The share of a run's requests that arrive in a wave.

    The first wave does. Each later one keeps a part of the last one's users in step, unless their
    answers' lengths make them `drift` apart by more than a wave takes.
    """
    kept = c.stay_in_step / (1 + drift)
    return (1 - kept**waves) / (1 - kept) / waves


def batch_with_drain(batch: Real, waves: Real, output_cv: Real) -> Real:
    """The mean batch that a request meets. Where lengths vary, the last wave meets half of it."""
    return batch - (batch - 1) * np.minimum(output_cv, 1) / (2 * waves)


def drain_seconds(workload: Workload, cycle: Cycle, running: Real) -> Real:
    """How long the longest answer of the last wave outlasts a usual one."""
    longer = longest_among(running, workload.output_cv) - 1
    return longer * (workload.output_tokens - 1) * cycle.decode_step

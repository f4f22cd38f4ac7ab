"""TTFT, TPOT and latency over the requests of a lane: their means, and their distributions."""

import numpy as np

from calc.arrays import Array, Real
from calc.queueing.lane import Lane
from calc.queueing.lengths import LONG, SHORT, length_biased, lengths_at
from calc.queueing.mixture import Mixture, Part
from calc.queueing.state import State


def mean_ttft(lane: Lane, state: State) -> Real:
    own = LONG.mean(LONG.between(lane.front_end + state.prefill)[0])
    return own + state.prefill_wait + state.blocked.chance * state.blocked.mean


def mean_tpot(lane: Lane, state: State) -> Real:
    """Of a request of the mean length, so that the means obey Little's law."""
    gaps = np.maximum(lane.gaps, 1)
    tpot = state.pace.decode + _interruptions(lane, state, gaps) * state.pace.prompt / gaps
    return np.where(lane.gaps > 0, np.minimum(tpot, _slowest_step(lane, state)), state.pace.decode)


def ttft(lane: Lane, state: State) -> Mixture:
    """By the prompt's length, and by what it waits for."""
    at_edges = lane.front_end + state.prefill
    own, own_variance = LONG.between(at_edges)
    return Mixture(
        [
            Part(LONG.weights * wait.weight, at_edges[:-1], own + wait.mean, own_variance + wait.variance)
            for wait in _waits(state)
        ]
    )


def tpot(lane: Lane, state: State) -> Mixture:
    """By the output's length, and by whether any prompt interrupts it."""
    gaps = np.maximum(lengths_at(SHORT.centres, lane.gaps + 1, lane.output_cv) - 1, 1)
    parts = [
        Part(SHORT.weights * part.weight, part.floor, part.mean, part.variance)
        for part in _per_token(lane, state, gaps)
    ]
    return Mixture(parts, np.where(lane.gaps > 0, _slowest_step(lane, state), state.pace.decode))


def latency(lane: Lane, state: State) -> Mixture:
    """By the output's length, and by whether the request waits for room."""
    at_edges = lengths_at(LONG.edges, lane.gaps + 1 + 0 * state.rate, lane.output_cv) - 1
    gaps, gaps_variance = LONG.between(at_edges)
    token = _pooled(*_per_token(lane, state, np.maximum(gaps, 1)))
    pace = np.minimum(token.mean, _slowest_step(lane, state))
    own, own_variance = LONG.between(lane.front_end + state.prefill)
    first = LONG.mean(own)
    variance = LONG.mean(own_variance + (own - first) ** 2)
    variance = variance + gaps**2 * token.variance * (pace / token.mean) ** 2 + gaps_variance * pace**2
    floor = lane.front_end[0] + lane.prefill[0] + at_edges[:-1] * token.floor
    unhindered, queued, blocked = _waits(state)
    return Mixture(
        [
            Part(LONG.weights * wait.weight, floor, first + gaps * pace + wait.mean, variance + wait.variance)
            for wait in (_pooled(unhindered, queued), blocked)
        ]
    )


def _waits(state: State) -> tuple[Part, Part, Part]:
    """Before a request's own prefill: a step, other prompts, or room in the batch and then either."""
    unhindered, queued, blocked = (
        Part(wait.chance, 0.0, wait.mean, wait.cv2 * wait.mean**2)
        for wait in (state.unhindered, state.queued, state.blocked)
    )
    either, free = _pooled(unhindered, queued), 1 - blocked.weight
    return (
        unhindered._replace(weight=free * unhindered.weight),
        queued._replace(weight=free * queued.weight),
        Part(blocked.weight, 0.0, blocked.mean + either.mean, blocked.variance + either.variance),
    )


def _pooled(first: Part, second: Part) -> Part:
    weight = first.weight + second.weight
    share, step = second.weight / np.maximum(weight, 1e-300), second.mean - first.mean
    variance = (1 - share) * (first.variance + share * step * step) + share * second.variance
    return Part(weight, first.floor, first.mean + share * step, variance)


def _slowest_step(lane: Lane, state: State) -> Real:
    """Where decodes ride with the prompts, no token takes longer than a full chunk."""
    chunk = np.maximum(lane.prompts_per_chunk, 1) - 1
    full = state.pace.prompt * np.minimum(lane.prompts_per_chunk, 1) + chunk * state.pace.joining
    return np.where(lane.mixes, state.pace.decode + full * 1.05, np.inf)


def _interruptions(lane: Lane, state: State, gaps: Real) -> Real:
    """Prompts prefilled during `gaps` tokens: all that came since the request did, and that did
    not share its first step. Each lengthens the time in which more can come.
    """
    pace = state.pace
    before = state.prefill_wait + LONG.mean(LONG.between(state.prefill)[0])
    window = before + (gaps - lane.mixes) * pace.decode
    come = np.maximum(state.rate * window + state.extra - state.followers, 0)
    hits = come / (1 - np.minimum(state.rate * pace.prompt, 1 - 1e-7) * (1 - lane.mixes / gaps))
    most = (lane.slots - 1) * gaps / np.maximum(lane.gaps, 1) + np.maximum(lane.slots - pace.company, 0)
    return np.minimum(hits, most)


def _per_token(lane: Lane, state: State, gaps: Array) -> tuple[Part, Part]:
    """The mean time between tokens over `gaps` of them, with no prompt among them and with some.

    It varies with the prompts that land in the request's life, and with the batch, whose swings
    average out over a long life. A burst of arrivals raises both. Each delay lets more requests
    in, which `gain` and `feedback` count.
    """
    pace, floor = state.pace, lane.paces.decode[0]
    others, outputs = pace.company - 1, lane.gaps + 1
    gain, slope = state.gain, pace.slope
    feedback = np.minimum(state.rate * outputs * slope * gain, 0.98)
    dispersion = np.maximum(1 + 2 * state.extra, 0.05)
    swing = others * state.peakedness / (1 - feedback)
    most = np.maximum(others * (lane.slots - pace.company), 0)
    swing = swing * most / np.maximum(np.hypot(swing, most), 1e-300)
    memory = length_biased(outputs, lane.output_cv) / 2 / (1 - feedback)
    lives = gaps / memory
    averaged = swing / np.sqrt(1 + lives / 2 + lives * lives / 4)

    hits = _interruptions(lane, state, gaps)
    delay = hits * pace.prompt / gaps
    free = np.maximum(lane.slots - pace.company, 0)
    turnover = (lane.slots - 1) * gaps / outputs * np.minimum(lane.output_cv**2, 1)
    bound = hits * free * 0.5 + turnover + 1e-300
    counts = hits * gain**2 * (dispersion + (1 - 1 / gain) ** 2 * state.prompt_cv2) + 1e-300
    limited = bound / np.hypot(counts, bound)
    gain = 1 + (gain - 1) * limited
    from_batch = (gain * slope) ** 2 * averaged
    from_count = (pace.joining / gaps) ** 2 * counts * limited + (pace.prompt**2 - pace.joining**2) * hits / gaps**2 * limited
    from_size = (pace.prompt / gaps) ** 2 * hits * state.prompt_cv2 * (2 * gain - 1)
    overlap = np.sqrt(lives / (lives + 3) * from_batch * from_count)
    variance = from_batch + from_count + from_size + 2 * overlap
    some = -np.expm1(-hits / gain / np.maximum(1 + state.extra * limited, 1)) + 1e-12
    calm = slope**2 * averaged
    hit_variance = np.maximum((variance - calm + delay**2) / some - (delay / some) ** 2, 0) + calm
    return (
        Part(1 - some, floor, pace.decode, calm),
        Part(some, floor, pace.decode + delay / some, hit_variance),
    )

"""The mean time between one request's tokens, given how many it has."""

import numpy as np

from calc.arrays import Array, Real
from calc.queueing.lane import Lane
from calc.queueing.lengths import LONG, length_biased
from calc.queueing.mixture import Part
from calc.queueing.state import State, before_prefill

_SPAN = 3.0  # standard deviations that the range of a bounded count holds, at least
_REACH = 2.0  # standard deviations that a request's worst luck is taken to reach


def slowest_token(lane: Lane, now: State) -> Real:
    """Where decodes ride with the prompts, no token takes longer than a step with a full chunk."""
    return np.where(lane.mixes, now.pace.decode + lane.chunk_step, np.inf)


def interruptions(lane: Lane, now: State, gaps: Real) -> Real:
    """Prompts prefilled during `gaps` tokens: all that came since the request did, and did not
    share its first step. Each lengthens the time in which more can come.
    """
    before = before_prefill(now).mean + LONG.moments(now.prefill)[0]
    window = before + (gaps - lane.mixes) * now.pace.decode
    come = np.maximum(now.meeting * window + now.extra - now.followers, 0)
    hits = come / (1 - _prefilling(now) * (1 - lane.mixes / gaps))
    return np.minimum(hits, (lane.slots - 1) * np.maximum(gaps / np.maximum(lane.gaps, 1), 1))


def per_token(lane: Lane, now: State, gaps: Array) -> tuple[Part, Part]:
    """Over `gaps` tokens, with no prompt among them and with some.

    It varies with the batch, with the number of prompts and with their sizes. A burst of arrivals
    raises the first two together. The slots bound the number of prompts, which varies no more
    than a geometric count does.
    """
    pace, hits = now.pace, interruptions(lane, now, gaps)
    calm, lives = _from_batch(lane, now, gaps)
    from_batch = calm * now.gain**2
    from_count = _from_count(lane, now, hits) / gaps**2
    from_sizes = (pace.prompt / gaps) ** 2 * hits * now.prompt_cv2 * (2 * now.gain - 1)
    together = 2 * np.sqrt(lives / (lives + 3) * from_batch * from_count)
    variance = from_batch + from_count + from_sizes + together

    most, dearest = _most_interruptions(lane, gaps), lane.paces.prompt.max(axis=0) / gaps
    some = -np.expm1(-hits / now.gain / np.maximum(1 + now.extra, 1))
    some = np.maximum(some, hits / np.maximum(most, 1)) + 1e-12
    delay = hits * pace.prompt / gaps / some
    when_hit = calm + np.maximum((variance - calm) / some - (1 - some) * delay**2, 0)
    when_hit = np.minimum(when_hit, from_batch + from_sizes / some + (most * dearest / _SPAN) ** 2)
    when_hit = np.minimum(when_hit, from_batch + delay**2 * np.maximum(now.prompt_cv2, 1))
    floor, fullest = lane.paces.decode.min(axis=0), lane.paces.decode.max(axis=0)
    worst = fullest + (most + _REACH * np.sqrt(most * now.prompt_cv2)) * dearest
    worst = np.minimum(worst, slowest_token(lane, now))
    return (
        Part(1 - some, floor, pace.decode, calm, fullest),
        Part(some, floor, pace.decode + delay, when_hit, worst),
    )


def _prefilling(now: State) -> Real:
    """The share of a request's time that goes to the prompts of others."""
    return np.minimum(now.meeting * now.pace.prompt, 1 - 1e-7)


def _from_batch(lane: Lane, now: State, gaps: Array) -> tuple[Real, Real]:
    """The variance of the decode step, averaged over `gaps`; and how many swings those span.

    A larger batch slows the steps, which keeps it large: that feedback widens and lengthens the
    swings.
    """
    outputs, pace = lane.gaps + 1, now.pace
    damping = np.maximum(1 - now.meeting * outputs * pace.slope * now.gain, 0.02)
    swing = (pace.company - 1) * now.peakedness / damping
    swing = np.minimum(swing, ((lane.slots - 1) / _SPAN) ** 2)
    lives = gaps * 2 * damping / length_biased(outputs, lane.output_cv)
    return pace.slope**2 * swing / np.sqrt(1 + lives / 2 + lives * lives / 4), lives


def _from_count(lane: Lane, now: State, hits: Real) -> Real:
    """The variance of the time lost to prompts that comes of their number, and of the steps that
    they fall in. Where decoding pauses, those steps come in runs of geometric length.
    """
    pace, share = now.pace, np.minimum(_prefilling(now), 0.99)
    single = np.maximum(pace.prompt**2 - now.marginal**2, 0)
    runs = 2 * pace.prompt * pace.setup_share * pace.setup * share / (1 - share)
    return hits * (now.marginal**2 * now.dispersion + np.where(lane.mixes, single, runs))


def _most_interruptions(lane: Lane, gaps: Array) -> Real:
    """Every other slot takes a prompt once in a mean life, and oftener if lengths vary."""
    lives, others = gaps / np.maximum(lane.gaps, 1), lane.slots - 1
    luck = np.sqrt(others * lives * np.minimum(lane.output_cv**2, 1))
    return others * np.maximum(lives, 1) + _REACH * luck

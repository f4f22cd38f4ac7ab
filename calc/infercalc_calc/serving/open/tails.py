"""Percentiles over the requests, in seconds. `share` is the percentile as a fraction."""

from typing import NamedTuple

import numpy as np

from infercalc_calc.arrays import Real
from infercalc_calc.serving.open.curve import Curve, Point
from infercalc_calc.serving.open.state import State
from infercalc_calc.serving.station import Station
from infercalc_calc.traffic.lengths import length_at, normal_quantile
from infercalc_calc.traffic.workload import Workload

AVERAGED_OVER_LIFE = 2 / 3  # of the batch's variance, which changes about once in a request's life


class Tails(NamedTuple):
    """Seconds at one percentile of the requests; infinite where the replica is overloaded."""

    ttft: Real
    tpot: Real
    latency: Real


class Percentile(NamedTuple):
    """One percentile, with what follows from it whatever the rate."""

    share: Real
    deviations: Real  # of a normal variable
    front_end: Real  # beyond that of a mean prompt
    idle_prefill: Real
    chunks: Real  # ÷ those of a mean prompt
    gaps: Real  # between the tokens of an answer


def percentile_of(station: Station, workload: Workload, share: Real) -> Percentile:
    """The prompt at the percentile is a long one that hits the cache, or one that misses it."""
    longest, chunk = station.scheduler.max_tokens, station.prompt_tokens_per_step(1)
    beyond, misses = 1 - share, np.maximum(workload.miss_share, 1e-12)

    def prompt(share_beyond: Real) -> Real:
        tokens = length_at(workload.input_tokens, workload.input_cv, -normal_quantile(share_beyond))
        return np.clip(tokens, 1, np.maximum(longest, workload.input_tokens))

    hit, missed = prompt(np.maximum(beyond - misses, beyond / 2)), prompt(beyond / misses)
    hit_new = np.maximum(hit * workload.new_share_of_hit, 1)
    is_miss = (misses > beyond) & (missed > hit_new)
    inputs, new_tokens = np.where(is_miss, missed, hit), np.where(is_miss, missed, hit_new)
    deviations = normal_quantile(share)
    outputs = length_at(workload.output_tokens, workload.output_cv, deviations)
    return Percentile(
        share=share,
        deviations=deviations,
        front_end=station.front_end_seconds(inputs)
        - station.front_end_seconds(workload.input_tokens),
        idle_prefill=station.prefill_seconds(inputs, new_tokens),
        chunks=np.maximum(new_tokens / chunk, 1) / np.maximum(workload.new_tokens / chunk, 1),
        gaps=np.clip(outputs, 1, np.maximum(longest, workload.output_tokens)) - 1,
    )


def quantile_of_sum(*parts: tuple[Real, Real]) -> Real:
    """The quantile of a sum of independent times, from each one's mean and quantile.

    What each exceeds its mean by adds in quadrature. That is exact for normal times, and where one
    part outweighs the others.
    """
    usual = sum(np.minimum(mean, quantile) for mean, quantile in parts)
    excess = sum(np.maximum(quantile - mean, 0) ** 2 for mean, quantile in parts)
    total: Real = usual + np.sqrt(excess)
    return total


def gamma_quantile(mean: Real, variance: Real, deviations: Real) -> Real:
    """Wilson and Hilferty's approximation (1931), held where more variance would lower it."""
    ninth = variance / (9 * np.maximum(mean, 1e-12) ** 2)
    ninth = np.minimum(ninth, np.maximum(deviations**2 / 4, 0.2))
    return np.asarray(mean * np.maximum(1 - ninth + deviations * np.sqrt(ninth), 0) ** 3)


def ttft_quantile(curve: Curve, state: State, at: Percentile) -> Real:
    """A wait for a slot is rare and long, so it sets the tail by itself once it is likely."""
    own = state.point.own_prefill
    slowed = (own - curve.points.own_prefill[0]) * at.chunks
    prefill = (curve.idle_prefill + own - curve.points.own_prefill[0], at.idle_prefill + slowed)
    prompts = (state.for_prompts.mean, state.for_prompts.quantile(at.share))
    queued = state.for_slot.quantile(at.share) + state.backlog.quantile(at.share)
    return state.delay + at.front_end + quantile_of_sum(prefill, prompts) + queued


def prompt_noise(workload: Workload, curve: Curve, point: Point) -> Real:
    """The variance of TPOT from the number and the sizes of the prompts that land in an answer.

    Each makes the answer last longer, so that more land, as in the busy period of a queue (Takács,
    1962). It averages out over a long answer, so short answers make the tail.
    """
    paused = point.tpot - point.decode_step
    each = paused / np.maximum(point.batch - 1, 1e-9)
    size_cv = curve.prompt_deviation / np.maximum(workload.output_tokens - 1, 1) / (each + 1e-12)
    spread = workload.arrival_cv**2 + np.minimum(size_cv, workload.new_tokens_cv) ** 2
    knock_on = point.tpot / point.decode_step
    return np.asarray(paused * each * spread * knock_on**2 * (1 + workload.output_cv**2))


def batch_noise(curve: Curve, state: State) -> Real:
    """The variance of TPOT from the swings of the batch, which slower steps feed in turn."""
    point, idle = state.point, curve.points
    others = np.maximum(point.batch - 1, 1e-9)
    slope = (point.decode_step - idle.decode_step[0]) / others * point.tpot / point.decode_step
    swing = others * state.peakedness * point.cycle / idle.cycle[0]
    return np.asarray(AVERAGED_OVER_LIFE * swing * slope * slope)


def tpot_quantile(
    station: Station, workload: Workload, curve: Curve, state: State, at: Percentile
) -> Real:
    """No token is quicker than on an idle station, nor much slower than in a full batch.

    Where prompts share steps with decoding, none is slower than a step with a full chunk either.
    """
    point, idle = state.point, curve.points.tpot[0]
    full = Point(*(figure[-1] for figure in curve.points))
    deviation = np.sqrt(prompt_noise(workload, curve, point)) + np.sqrt(batch_noise(curve, state))
    spread = idle + gamma_quantile(point.tpot - idle, deviation**2, at.deviations)
    when_full = full.tpot + at.deviations * np.sqrt(prompt_noise(workload, curve, full))
    slowest_step = np.where(station.scheduler.mixes_prefill, full.full_chunk, np.inf)
    return np.asarray(
        np.minimum(spread, np.minimum(when_full, np.maximum(slowest_step, full.tpot)))
    )


def tails_at(
    station: Station, workload: Workload, curve: Curve, state: State, at: Percentile
) -> Tails:
    ttft = ttft_quantile(curve, state, at)
    tpot = tpot_quantile(station, workload, curve, state, at)
    gaps, mean_tpot = workload.output_tokens - 1, state.point.tpot
    answer = (gaps * mean_tpot, at.gaps * mean_tpot)
    pace = (0.0, np.minimum(gaps, at.gaps) * np.maximum(tpot - mean_tpot, 0))
    return Tails(ttft, tpot, np.maximum(quantile_of_sum((state.ttft, ttft), answer, pace), ttft))

"""The requests of a replay, and the times that they got."""

from typing import NamedTuple

import numpy as np

from infercalc_calc.arrays import Array, Real
from infercalc_calc.serving.open.tails import Tails
from infercalc_calc.traffic.lengths import normal_quantile
from infercalc_calc.traffic.workload import Workload
from infercalc_intake.errors import InputError

MAX_REQUESTS = 1_000_000
WARM_UP = 0.1  # the least share of the requests that meet a fleet still filling


class Requests(NamedTuple):
    """In order of arrival. A scalar serves every request."""

    arrival_s: Array
    input_tokens: Array
    output_tokens: Array
    cached_tokens: Array
    load_s: Real = 0.0  # to fetch those of them that only the host's memory holds
    home: Real = -1  # the replica of its earlier turns, where that is known


class Replayed(NamedTuple):
    """Each request's times, in seconds. With one output token, TPOT is NaN."""

    arrival_s: Array
    ttft: Array
    tpot: Array
    latency: Array
    input_tokens: Array
    cached_tokens: Array

    @property
    def hit_rate(self) -> float:
        return float(self.cached_tokens.sum() / max(self.input_tokens.sum(), 1))

    def steady(self) -> "Replayed":
        """Without the requests that met a fleet that was filling or draining.

        That is three median latencies at the start and one at the end, and at most a third at each.
        """
        count, arrival = len(self.arrival_s), self.arrival_s
        typical = np.median(self.latency)
        first = np.searchsorted(arrival, arrival[0] + 3 * typical)
        last = np.searchsorted(arrival, arrival[-1] - typical)
        start = int(np.clip(first, WARM_UP * count, count // 3))
        return Replayed(*(each[start : max(int(last), count - count // 3)] for each in self))

    def tails(self, percentile: float) -> Tails:
        """TPOT is 0 if no request has a second token."""
        known = (each[~np.isnan(each)] for each in (self.ttft, self.tpot, self.latency))
        return Tails(*(float(np.percentile(x, percentile)) if len(x) else 0.0 for x in known))


def draw_requests(
    workload: Workload, count: int, longest: float = np.inf, seed: int = 0
) -> Requests:
    """Gamma gaps and log-normal lengths, cut at `longest` tokens a request.

    Lengths are one from each of `count` equally likely strata, shuffled, and the gaps are scaled to
    the exact rate, so that a short run has the load that was asked for.
    """
    check_count(count)
    random = np.random.default_rng(seed)
    normal = normal_quantile((np.arange(count) + 0.5) / count)

    def lengths(mean: Real, cv: Real, most: Real) -> Array:
        shares = np.exp(np.sqrt(np.log1p(cv**2)) * random.permutation(normal))
        tokens = np.floor(mean * shares / shares.mean() + random.random(count))
        return np.asarray(np.maximum(np.minimum(tokens, most), 1))

    inputs = lengths(
        workload.input_tokens, workload.input_cv, max(longest - 1, workload.input_tokens)
    )
    outputs = lengths(workload.output_tokens, workload.output_cv, longest - inputs)
    gaps = random.gamma(1 / np.maximum(workload.arrival_cv, 1e-6) ** 2, size=count) + 1e-300
    cached = draw_cached(workload, inputs, random)
    return Requests(
        np.cumsum(gaps) / gaps.mean() / max(workload.rate, 1e-12), inputs, outputs, cached
    )


def draw_cached(workload: Workload, inputs: Array, random: np.random.Generator) -> Array:
    """The tokens of each prompt that the cache holds. Each request hits or misses on its own."""
    hits = random.random(len(inputs)) >= workload.miss_share
    return np.asarray(hits * inputs * (1 - workload.new_share_of_hit))


def check_count(count: int) -> None:
    if not 1 <= count <= MAX_REQUESTS:
        raise InputError(f"replay: give from 1 to {MAX_REQUESTS:,} requests, not {count:,}.")

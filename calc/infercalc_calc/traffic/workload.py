"""The load that one replica meets."""

import math
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from infercalc_calc.arrays import Array, Real

PERCENTILES = (50, 90, 95, 99)


class Load(IntEnum):
    STATIC = 0  # one batch, prefilled and then decoded together
    CLOSED = 1  # `concurrency` clients, each sending its next request when the last one ends
    SATURATED = 2  # an endless queue
    OPEN = 3  # requests that arrive at `rate`, whatever the replica does


class Workload(NamedTuple):
    """Lengths are means. A `cv` is a standard deviation ÷ its mean; lengths are log-normal."""

    load: Real
    concurrency: Real
    rate: Real  # requests a second
    input_tokens: Real
    output_tokens: Real
    input_cv: Real = 0.0
    output_cv: Real = 0.0
    arrival_cv: Real = 1.0  # of the gaps between arrivals: 1 is Poisson, more is bursty
    prefix_share: Real = 0.0  # of prompt tokens that the prefix cache already holds
    miss_share: Real = 0.0  # of requests that find none of their prompt there
    requests: Real = math.inf  # in a run that starts empty and drains

    @property
    def new_tokens(self) -> Real:
        """The tokens of a mean prompt that must be computed. The last one always is."""
        return np.maximum(self.input_tokens * (1 - self.prefix_share), 1)

    @property
    def new_share_of_hit(self) -> Real:
        """The share of its prompt that a request which hits the cache still computes."""
        return np.maximum(1 - self.prefix_share / np.maximum(1 - self.miss_share, 1e-9), 0)

    @property
    def new_tokens_cv(self) -> Real:
        """Their spread, from the prompts' lengths and from hits and misses."""
        misses, of_hit = self.miss_share, self.new_share_of_hit
        mean = np.maximum(misses + (1 - misses) * of_hit, 1e-9)
        square = (misses + (1 - misses) * of_hit**2) * (1 + self.input_cv**2)
        return np.asarray(np.sqrt(np.maximum(square / mean**2 - 1, 0)))


def too_long_share(workload: Workload, max_model_len: Real) -> Array:
    """The share of requests that an engine refuses, taking their whole length as log-normal too.

    A `max_model_len` of 0 is no limit. Lengths vary only under a rate.
    """
    mean = workload.input_tokens + workload.output_tokens
    deviation = np.hypot(
        workload.input_tokens * workload.input_cv, workload.output_tokens * workload.output_cv
    )
    mean, cv, limit = np.broadcast_arrays(
        mean, deviation / mean * (workload.load == Load.OPEN), max_model_len
    )
    share = np.array((mean > limit) & (limit > 0), float)
    varies = (cv > 0) & (limit > 0)
    variance = np.log1p(cv[varies] ** 2)
    z = (np.log(limit[varies] / mean[varies]) + variance / 2) / np.sqrt(variance)
    share[varies] = [math.erfc(each / math.sqrt(2)) / 2 for each in z]
    return share

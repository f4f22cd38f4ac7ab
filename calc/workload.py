"""The load that one replica meets."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from calc.arrays import Real

PERCENTILES = (50, 90, 95, 99)
_Z_99 = 2.326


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


def long_request(workload: Workload) -> Real:
    """The 99th percentile of a request's whole length, taken as log-normal too."""
    mean = workload.input_tokens + workload.output_tokens
    prompts, answers = (
        workload.input_tokens * workload.input_cv,
        workload.output_tokens * workload.output_cv,
    )
    variance = np.log1p((prompts * prompts + answers * answers) / (mean * mean))
    length: Real = mean * np.exp(_Z_99 * np.sqrt(variance) - variance / 2)
    return length

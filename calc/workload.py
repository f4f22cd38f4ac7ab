"""The load that one replica meets."""

from enum import IntEnum
from typing import NamedTuple

from calc.arrays import Real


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

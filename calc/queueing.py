"""Requests that arrive at random: means and tails at a rate."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from calc.arrays import Real
from calc.coefficients import Coefficients
from calc.replica import Replica
from calc.serving import Service, closed_loop
from calc.workload import Load, Workload


class Tails(NamedTuple):
    """Seconds at one percentile of the requests; infinite where the replica is overloaded."""

    ttft: Real
    tpot: Real
    latency: Real


def open_loop(replica: Replica, c: Coefficients, workload: Workload) -> Service:
    """Means at `workload.rate`. Overloaded, TTFT is infinite and the rest are saturation's."""
    running = 1.0
    for _ in range(50):
        service = closed_loop(replica, c, workload._replace(load=Load.CLOSED, concurrency=running))
        latency = service.ttft + service.tpot * (workload.output_tokens - 1)
        running = np.clip(workload.rate * latency, 1, 1e6)
    return service._replace(throughput=workload.rate * workload.output_tokens)


def tails(
    replica: Replica, c: Coefficients, workload: Workload, percentiles: Sequence[Real]
) -> list[Tails]:
    mean = open_loop(replica, c, workload)
    latency = mean.ttft + mean.tpot * (workload.output_tokens - 1)
    return [Tails(mean.ttft, mean.tpot, latency) for _ in percentiles]


def highest_rate(
    replica: Replica, c: Coefficients, workload: Workload, targets: Tails, percentile: Real
) -> Real:
    """The most requests a second that one replica holds within the targets."""
    low, high = 0.0, 1.0
    for _ in range(8):
        middle = (low + high) / 2
        most = closed_loop(replica, c, workload._replace(load=Load.SATURATED)).running
        users = np.maximum(middle * most, 1)
        mean = closed_loop(replica, c, workload._replace(load=Load.CLOSED, concurrency=users))
        latency = mean.ttft + mean.tpot * (workload.output_tokens - 1)
        meets = (mean.ttft <= targets.ttft) & (mean.tpot <= targets.tpot)
        meets &= latency <= targets.latency
        low, high = np.where(meets, middle, low), np.where(meets, high, middle)
    return 0.8 * low * most / latency

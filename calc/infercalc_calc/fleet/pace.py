"""How long a replica takes to start, and then to work through a pile of requests."""

import math
from bisect import bisect_left
from typing import NamedTuple

from infercalc_calc.engines.deployment import GIB, Deployment
from infercalc_calc.estimate.price import SECONDS_PER_HOUR
from infercalc_calc.inputs.plan import PlanInputs
from infercalc_calc.memory.shards import weight_bytes_per_device

# One reported start of vLLM 0.25 on AKS, in 873 s (kaito-project/kaito, issue 2325, 2026-09-07).
START_S = 811.0  # for the node, the image, the process, compiling and warming up
WEIGHT_BYTES_PER_S = 51.75 * GIB / 62  # downloaded and loaded
LONGEST_ANSWER_CV = 0.25  # between batches of hundreds, where lengths are log-normal


def cold_start_s(question: PlanInputs, deployment: Deployment) -> float:
    """From asking for a machine to its replica's first request."""
    if question.cold_start_s is not None:
        return question.cold_start_s
    weights = weight_bytes_per_device(deployment) * deployment.layout.devices
    return START_S + weights / WEIGHT_BYTES_PER_S


class Pace(NamedTuple):
    start_s: float
    rate: float  # requests a second, while more are waiting
    drain_s: float  # for the longest answer of the last batch
    request_cv: float  # of the work that a request takes
    replayed_requests: int = 0  # where a replay has corrected the formulas

    def slower(self, factor: float) -> "Pace":
        return self._replace(rate=self.rate / factor, drain_s=self.drain_s * factor)

    def serving_s(self, requests: float, replicas: int = 1) -> float:
        """Requests are dealt out evenly beforehand, and the unluckiest replica ends the run.

        The largest of n normal values is about 1.1 √(ln n) deviations up.
        """
        each = requests / replicas
        of_the_pile = self.request_cv * math.sqrt(each) / self.rate
        of_the_last = LONGEST_ANSWER_CV * min(self.request_cv, 1) * self.drain_s
        unlucky = math.sqrt(1.2 * math.log(replicas)) * math.hypot(of_the_pile, of_the_last)
        return each / self.rate + self.drain_s + unlucky

    def hours(self, requests: float, replicas: int = 1, headroom: float = 0) -> float:
        serving = self.serving_s(requests, replicas) * (1 + headroom)
        return (self.start_s + serving) / SECONDS_PER_HOUR

    def most_requests(self, hours: float, headroom: float) -> float:
        """Of one replica alone. Negative where even one request would be late."""
        serving = (hours * SECONDS_PER_HOUR - self.start_s) / (1 + headroom)
        return (serving - self.drain_s) * self.rate

    def replicas_for(self, requests: float, hours: float, headroom: float) -> int | None:
        """The fewest that end in time, if any number does."""
        if (each := self.most_requests(hours, headroom)) < 1:
            return None
        failed, passed = 0, math.ceil(requests / each * (1 - 1e-9))
        while not self.is_in_time(requests, passed, hours, headroom):
            if passed >= requests:
                return None
            failed, passed = passed, math.ceil(1.2 * passed)
        between = range(failed + 1 if failed else passed, passed + 1)
        place = bisect_left(
            between, True, key=lambda n: self.is_in_time(requests, n, hours, headroom)
        )
        return between[place]

    def is_in_time(self, requests: float, replicas: int, hours: float, headroom: float) -> bool:
        return self.hours(requests, replicas, headroom) <= hours * (1 + 1e-8)

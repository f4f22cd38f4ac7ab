"""TTFT, TPOT and latency over the requests of a lane: their means, and their distributions."""

from functools import cached_property

import numpy as np

from calc.arrays import Array, Real
from calc.queueing.lane import Lane
from calc.queueing.lengths import LONG, SHORT, lengths_at
from calc.queueing.mixture import Mixture, Part, pooled
from calc.queueing.state import State, before_prefill, state
from calc.queueing.tokens import interruptions, per_token, slowest_token


class Times:
    """At one rate: the lane's own, and below its capacity."""

    def __init__(self, lane: Lane, rate: Array) -> None:
        self.lane, self.rate, self.now = lane, rate, state(lane, rate)
        self.own = lane.front_end + self.now.prefill

    def mean_ttft(self) -> Real:
        return LONG.moments(self.own)[0] + pooled(*self._admitted_or_blocked).mean

    def mean_tpot(self) -> Real:
        """Of a request of the mean length, so that the means obey Little's law."""
        lane, now, gaps = self.lane, self.now, np.maximum(self.lane.gaps, 1)
        delay = interruptions(lane, now, gaps) * now.pace.prompt / gaps * (lane.gaps > 0)
        return np.minimum(now.pace.decode + delay, slowest_token(lane, now))

    def ttft(self) -> Mixture:
        """By the prompt's length, and by what it waits for."""
        admitted, blocked = self._admitted_or_blocked
        waits = [
            x._replace(weight=x.weight * admitted.weight)
            for x in (self.now.unhindered, self.now.queued)
        ]
        own = Part(LONG.weights, self.own[:-1], *LONG.between(self.own))
        return Mixture([own.plus(wait) for wait in (*waits, blocked)])

    def tpot(self) -> Mixture:
        """By the output's length, and by whether any prompt interrupts it."""
        lane = self.lane
        gaps = np.maximum(lengths_at(SHORT.centres, lane.gaps + 1, lane.output_cv) - 1, 1)
        parts = per_token(lane, self._slowest, gaps)
        return Mixture([part._replace(weight=SHORT.weights * part.weight) for part in parts])

    def latency(self) -> Mixture:
        """By the output's length, and by whether the request waits for room."""
        lane = self.lane
        at_edges = lengths_at(LONG.edges, lane.gaps + 1, lane.output_cv) - 1
        gaps, gaps_variance = LONG.between(at_edges)
        token = pooled(*per_token(lane, self._slowest, np.maximum(gaps, 1)))
        pace = np.minimum(token.mean, slowest_token(lane, self._slowest))
        variance = token.variance * (gaps * pace / token.mean) ** 2 + gaps_variance * pace**2
        decoding = Part(LONG.weights, at_edges[:-1] * token.floor, gaps * pace, variance)
        first = Part(1.0, lane.front_end[0] + lane.prefill[0], *LONG.moments(self.own))
        return Mixture([decoding.plus(first.plus(wait)) for wait in self._admitted_or_blocked])

    @cached_property
    def _admitted_or_blocked(self) -> tuple[Part, Part]:
        wait, blocked = before_prefill(self.now), self.now.blocked
        return wait._replace(weight=1 - blocked.weight), blocked.plus(wait)

    @cached_property
    def _slowest(self) -> State:
        """Traffic that varies passes through every lower rate, so the slowest of them counts."""
        if np.all(self.rate <= self.lane.slowest_rate):
            return self.now
        return state(self.lane, np.minimum(self.rate, self.lane.slowest_rate))

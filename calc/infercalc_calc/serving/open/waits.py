"""The waits of requests that arrive at random. Times are in seconds, and `cv2` is a cv squared."""

from typing import NamedTuple

import numpy as np

from infercalc_calc.arrays import Real

_STATES = 24  # of the queue below its limit that Erlang's sum visits
_DEPTH = 6  # standard deviations below the limit, past which a state adds nothing


class Wait(NamedTuple):
    """A wait that a share `chance` of the requests have, and that is exponential for those."""

    chance: Real
    seconds: Real

    @property
    def mean(self) -> Real:
        return self.chance * self.seconds

    def quantile(self, share: Real) -> Real:
        return self.seconds * np.log(np.maximum(self.chance / (1 - share), 1))


def equivalent_load(load: Real, arrival_cv2: Real, service_cv2: Real) -> Real:
    """The load at which Poisson arrivals would find a server busy as often as these do.

    The exponent makes the wait agree with Kingman's formula (1961) as the load nears 1.
    """
    return np.minimum(load, 1) ** ((1 + service_cv2) / np.maximum(arrival_cv2 + service_cv2, 0.02))


def wait_if_busy(service_s: Real, service_cv2: Real, load: Real, requests: Real) -> Real:
    """Pollaczek and Khinchine's wait: the rest of the work in progress, and the queue behind it.

    In a run of so many `requests`, chance can build a queue of only about their square root.
    """
    idle_share = np.maximum(1 - load, np.maximum(requests**-0.5, 1e-9))
    return service_s * (1 + service_cv2) / 2 / idle_share


def peakedness(arrival_cv2: Real, output_cv: Real) -> Real:
    """The variance ÷ the mean of the requests in service, were none to slow another.

    It is 1 under Poisson arrivals. Varied lengths blur the arrivals' own pattern (Eckberg, 1983).
    """
    return 1 + (arrival_cv2 - 1) / (1 + output_cv)


def chance_all_slots_taken(slots: Real, load: Real, fixed_share: Real, peakedness: Real) -> Real:
    """Erlang's C formula, for servers that slow each other, with Hayward's scaling for bursts.

    `fixed_share` of a full batch's cycle remains in an empty one. At 1 the servers are independent,
    and at 0 they share one processor.
    """
    load, peakedness = np.clip(load, 1e-12, 1), np.maximum(peakedness, 0.05)
    deviation = np.sqrt(slots * peakedness / np.maximum(fixed_share, 1e-3))
    stride = np.maximum(np.minimum(slots, _DEPTH * deviation) / _STATES, 1)
    below = np.arange(_STATES)[:, None] * stride
    fullness = np.maximum(slots - below - (stride - 1) / 2, 1e-9) / slots
    speed = fullness / (fixed_share + (1 - fixed_share) * fullness)  # ÷ that of a full batch
    odds = np.cumsum(stride * np.log(speed / load), axis=0) / peakedness
    states_left = np.clip(slots - below, 0, stride)
    emptier = (states_left * np.exp(np.minimum(odds, 50))).sum(axis=0)
    chance: Real = 1 / (1 + (1 - load ** (1 / peakedness)) * emptier)
    return chance


class Backlog(NamedTuple):
    """The queue of a finite run that is overloaded: each request waits longer than the last."""

    growth: Real  # seconds more than the request before
    onset: Real  # requests that arrive before it forms
    requests: Real

    @property
    def mean(self) -> Real:
        queued = np.maximum(self.requests - self.onset, 0)
        return self.growth * queued * queued / (2 * self.requests)

    def quantile(self, share: Real) -> Real:
        return self.growth * np.maximum(share * self.requests - self.onset, 0)


def backlog(rate: Real, capacity: Real, slots: Real, fixed_share: Real, requests: Real) -> Backlog:
    """The fluid limit of a queue. Slots that slow each other fill later: some empty meanwhile."""
    excess = np.maximum(rate - capacity, 1e-12 * capacity)
    onset = slots * (1 + (1 - fixed_share) * capacity / excess)
    growth = np.where(np.isfinite(requests), np.maximum(1 / capacity - 1 / rate, 0), 0)
    return Backlog(growth, onset, np.minimum(requests, 1e12))

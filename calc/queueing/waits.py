"""Queueing theory, with nothing of inference in it. `cv2` is a variance ÷ its mean squared."""

from typing import NamedTuple

import numpy as np

from calc.arrays import Real
from calc.queueing.mixture import normal_tail


class Wait(NamedTuple):
    """The chance of waiting, and the wait of those who do."""

    chance: Real
    mean: Real
    cv2: Real


def companions(expected: Real, arrival_cv2: Real) -> Real:
    """Arrivals that follow one within a window, beyond the `expected` of a Poisson stream.

    This is the renewal function of gamma gaps over a window of exponential length. It is 0 for
    Poisson arrivals, and tends to (cv² − 1) ÷ 2 over a long window.
    """
    expected, arrival_cv2 = np.clip(expected, 1e-9, 1e5), np.maximum(arrival_cv2, 1e-6)
    exponent = np.log1p(arrival_cv2 / expected) / arrival_cv2
    return 1 / np.expm1(np.minimum(exponent, 50)) - expected


def single_server(load: Real, service: Real, service_cv2: Real, arrival_cv2: Real) -> Wait:
    """First come, first served at utilisation `load`.

    The mean is Pollaczek and Khinchine's for Poisson arrivals, and near that of GI/M/1 for
    exponential service. The spread is Takács's, with the third moment of a gamma service time.
    """
    load = np.clip(load, 1e-12, 1 - 1e-9)
    extra: Real = 0.0
    for _ in range(3):
        extra = np.maximum(companions(load * (1 + extra) / (1 - load), arrival_cv2), -0.999 * load)
    chance = (load + extra) / (1 + extra)
    ahead = np.maximum(load * (1 + service_cv2) / 2 + extra, (load + extra) * service_cv2 / 2)
    cv2 = 2 * chance - 1 + 4 / 3 * (1 - chance) * (1 + 2 * service_cv2) / (1 + service_cv2)
    return Wait(chance, service * ahead / (1 - load) / chance, cv2)


def all_busy(servers: Real, load: Real, feedback: Real, peakedness: Real, company: Real) -> Real:
    """The chance that an arrival finds every server taken: Erlang's C, for servers that slow down.

    `load` is the utilisation with all of them busy. Each one in use lengthens every service by
    `feedback` ÷ the arrival rate, which makes the number in use negative binomial rather than
    Poisson. `peakedness` widens that distribution, and an arrival sees the `company` of its own
    burst besides. Smooth traffic acts like more and smaller servers (Hayward).
    """
    load = np.clip(load, 1e-12, 1 - 1e-9)
    feedback = np.clip(feedback, 1e-4 * load, load)
    smooth, wide = np.minimum(peakedness, 1), np.maximum(peakedness, 1)
    n, q = servers / smooth, 1 - (1 - feedback) / wide
    offered = servers * load - (servers - 1) * feedback + np.maximum(company, 0)
    r = offered / peakedness / q
    log_ways = _log_gamma(n + r) - _log_gamma(r) - _log_gamma(n + 1)
    full = np.exp(log_ways + n * np.log(q) + r * np.log1p(-q)) * wide / (1 - load)
    root = np.cbrt(r * q / (1 - q) / n)  # Camp and Paulson's approximation of the distribution
    z = (root * (1 - 1 / (9 * r)) - 1 + 1 / (9 * n)) / np.sqrt(root * root / (9 * r) + 1 / (9 * n))
    chance: Real = full / (full + normal_tail(z) + 1e-300)
    return chance


def _log_gamma(x: Real) -> Real:
    """Stirling's series, one step up, to within 0.002."""
    up = x + 1
    return (x + 0.5) * np.log(up) - up + 0.9189385 + 1 / (12 * up) - np.log(x)

"""A time as a mixture of cases, each a floor plus a gamma variable of known mean and variance."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from calc.arrays import Array, Real

RESOLUTION = 0.004  # a percentile is found to within this share of itself
_HALVINGS = 12
_WIDEST = 5.0  # variance ÷ mean², past which the cube root of a gamma is far from normal


class Part(NamedTuple):
    """A case: its chance, and the mean and variance of its time, which lies within two bounds."""

    weight: Real
    floor: Real
    mean: Real
    variance: Real
    ceiling: Real = np.inf

    def plus(self, other: "Part") -> "Part":
        """Both of two independent cases, one time after the other."""
        sums = (mine + theirs for mine, theirs in zip(self[1:], other[1:], strict=True))
        return Part(self.weight * other.weight, *sums)


def pooled(first: Part, second: Part) -> Part:
    """One case for two that share a floor, and whose chances add up to 1."""
    share, step = second.weight, second.mean - first.mean
    variance = (1 - share) * (first.variance + share * step * step) + share * second.variance
    return Part(1.0, first.floor, first.mean + share * step, variance)


def normal_tail(z: Any) -> Any:
    """P(Z > z), to within 0.0002 (Page, 1977)."""
    return 0.5 - 0.5 * np.tanh(z * (0.7978846 + 0.0356774 * z * z))


class Mixture:
    """The cube root of a gamma variable is nearly normal (Wilson and Hilferty, 1931).

    Cases run down the first axis. Single precision is ample, and quick.
    """

    def __init__(self, parts: Sequence[Part]) -> None:
        columns = zip(*(np.broadcast_arrays(*part) for part in parts), strict=True)
        with np.errstate(over="ignore"):  # an infinite variance is cut to the widest
            weight, floor, mean, variance, ceiling = (
                np.concatenate(x, dtype=np.float32) for x in columns
            )
        self.weight, self.floor, self.ceiling = weight, floor, ceiling - floor
        self.excess = np.maximum(mean - floor, 1e-4 * mean)
        spread = np.clip(variance / self.excess / self.excess, 1e-6, _WIDEST) / 9
        self.centre, self.deviation = 1 - spread, np.sqrt(spread)

    def beyond(self, seconds: NDArray[Any]) -> NDArray[Any]:
        """The share of requests that take longer than `seconds`."""
        over = np.minimum(seconds, 1e15).astype(np.float32)[..., None, :] - self.floor
        z = (np.cbrt(over / self.excess) - self.centre) / self.deviation
        shares = np.maximum(normal_tail(np.minimum(z, 9)), over < 0)
        return np.asarray((self.weight * shares * (over < self.ceiling)).sum(axis=-2))

    def exceeded_by(self, share: Array) -> Array:
        """The time that `share` of the requests exceed. Each row of `share` is one question."""
        far = self.floor + self.excess * (self.centre + 4 * self.deviation) ** 3
        least = self.floor.min(axis=0).astype(float)
        width = np.log(far.max(axis=0) / least)
        low, at_low, at_high = np.zeros_like(share), np.ones_like(share), np.zeros_like(share)
        for _ in range(_HALVINGS):
            width = width / 2
            found = self.beyond(least * np.exp(low + width))
            further = found > share
            low = low + further * width
            at_low, at_high = np.where(further, found, at_low), np.where(further, at_high, found)
        seconds: Array = least * np.exp(low + width * (at_low - share) / (at_low - at_high))
        return seconds

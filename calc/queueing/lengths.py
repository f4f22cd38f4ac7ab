"""Log-normal lengths, cut into strata. Strata run down the first axis, and rows along the last."""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from calc.arrays import Array, Real


class Strata(NamedTuple):
    """Slices of a standard normal; the outermost also stand for all that lies beyond them."""

    edges: Array
    weights: Array
    centres: Array  # the mean within each

    def between(self, at_edges: Array) -> tuple[Array, Array]:
        """Mean and variance in each stratum of a quantity that is known at the edges."""
        width = np.diff(at_edges, axis=0)
        share = (self.centres - self.edges[:-1]) / np.diff(self.edges, axis=0)
        return at_edges[:-1] + share * width, width * width / 13

    def moments(self, at_edges: Array) -> tuple[Array, Array]:
        """Its mean and variance over all of them."""
        means, variances = self.between(at_edges)
        mean = (self.weights * means).sum(axis=0)
        return mean, (self.weights * (variances + (means - mean) ** 2)).sum(axis=0)


def _strata(*edges: float) -> Strata:
    normal, inner = NormalDist(), edges[1:-1]
    weights = np.diff([0, *map(normal.cdf, inner), 1])
    centres = -np.diff([0, *map(normal.pdf, inner), 0]) / weights
    return Strata(*(np.array(each)[:, None] for each in (edges, weights, centres)))


# Fine where a metric has its tail: TTFT and latency in long requests, TPOT in short ones.
LONG = _strata(-2.4, -0.8, -0.2, 0.3, 0.8, 1.2, 1.55, 1.9, 2.3, 2.8, 3.6)
SHORT = _strata(-3.5, -2.2, -1.4, -0.6, 0.4, 2.5)


def lengths_at(z: Array, mean: Real, cv: Real) -> Array:
    """The lengths `z` standard deviations up the logarithm's distribution; at least 1."""
    sigma = np.sqrt(np.log1p(cv * cv))
    tokens: Array = np.maximum(mean * np.exp(sigma * (z - sigma / 2)), 1)
    return tokens


def length_biased(mean: Real, cv: Real) -> Real:
    """The mean length as a token sees it, E[L²] ÷ E[L]: long requests hold more of the tokens."""
    return mean * (1 + cv * cv)

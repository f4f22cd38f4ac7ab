"""Log-normal lengths, given by their mean and their cv: the standard deviation ÷ the mean."""

from statistics import NormalDist

import numpy as np

from infercalc_calc.arrays import Array, Real


def normal_quantile(share: Real) -> Array:
    """The standard normal value that `share` of all values lie below."""
    shares, places = np.unique(np.clip(share, 1e-9, 1 - 1e-9), return_inverse=True)
    values = np.array([NormalDist().inv_cdf(each) for each in shares])
    return np.asarray(values[places].reshape(np.shape(share)))


def normal_share(value: Real) -> Real:
    """The standard normal distribution function, to within 0.0002 (Page, 1977)."""
    return np.asarray((1 + np.tanh(0.7978845608 * value * (1 + 0.044715 * value * value))) / 2)


def length_at(mean: Real, cv: Real, deviations: Real) -> Real:
    """The length that lies so many standard deviations above the median, on a log scale."""
    variance = np.log1p(cv * cv)
    return mean * np.exp(deviations * np.sqrt(variance) - variance / 2)


def cv_when_cut(mean: Real, cv: Real, longest: Real) -> Real:
    """The spread that is left when no length can pass `longest`."""
    if not np.any(cv):
        return cv
    variance = np.log1p(np.maximum(cv, 1e-6) ** 2)
    limit, deviation = np.clip(longest / mean, 1, 1e9), np.sqrt(variance)
    edge = np.log(limit) / deviation + deviation / 2
    cut = 1 - normal_share(edge)
    first = normal_share(edge - deviation) + limit * cut
    second = np.exp(variance) * normal_share(edge - 2 * deviation) + limit * limit * cut
    return np.asarray(np.minimum(np.sqrt(np.maximum(second / (first * first) - 1, 0)), cv))


def length_biased(mean: Real, cv: Real) -> Real:
    """The mean length of a request that is met at a random moment: long ones stay longest."""
    return mean * (1 + cv * cv)


def longest_among(count: Real, cv: Real) -> Real:
    """The longest of `count` lengths ÷ their mean. It is about 1.1 √(ln count) deviations up."""
    return np.maximum(length_at(1.0, cv, np.sqrt(1.2 * np.log(np.maximum(count, 1)))), 1)

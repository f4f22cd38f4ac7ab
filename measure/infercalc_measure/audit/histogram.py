"""What a Prometheus histogram gained over some time."""

import math
from typing import NamedTuple

import numpy as np


class Histogram(NamedTuple):
    samples: float
    total: float
    buckets: dict[float, float]  # the samples at or below each bound, in rising order

    @property
    def mean(self) -> float:
        return self.total / self.samples

    def without_zeros(self, zeros: float) -> "Histogram | None":
        buckets = {bound: max(below - zeros, 0) for bound, below in self.buckets.items()}
        left = self.samples - zeros
        return Histogram(left, self.total, buckets) if left > 0 else None

    def bounds(self, percentile: float) -> tuple[float, float]:
        """The ends of the bucket that holds this percentile: all that is known of it."""
        low = 0.0
        for bound, below in self.buckets.items():
            if below >= self.samples * percentile / 100:
                return low, bound
            low = bound if math.isfinite(bound) else low
        return low, math.inf

    def quantile(self, percentile: float) -> float | None:
        """Interpolated within its bucket, as by Prometheus. None past the last bound."""
        low, high = self.bounds(percentile)
        if math.isinf(high):
            return None
        before = self.buckets.get(low, 0) if low < high else 0
        share = (self.samples * percentile / 100 - before) / (self.buckets[high] - before)
        return low + share * (high - low)

    @property
    def cv(self) -> float | None:
        """The standard deviation ÷ the mean, with each sample in the middle of its bucket."""
        highs = np.array(list(self.buckets))
        counts = np.maximum(np.diff([0, *self.buckets.values()]), 0)
        if len(highs) < 2 or not counts.any():
            return None
        lows = np.append(0, highs[:-1])
        middles = (lows + np.where(np.isinf(highs), 2 * lows, highs)) / 2
        mean = np.average(middles, weights=counts)
        deviation = np.sqrt(np.average((middles - mean) ** 2, weights=counts))
        return float(deviation / mean) if mean else None

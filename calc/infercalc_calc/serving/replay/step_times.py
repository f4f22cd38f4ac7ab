"""A station's step times, worked out once on a grid so that a replay reads them quickly."""

import math
from bisect import bisect_right
from collections.abc import Callable

import numpy as np

from infercalc_calc.arrays import Array, Real
from infercalc_calc.serving.station import Station


class Table:
    """A function of two numbers, read by linear interpolation."""

    def __init__(self, function: Callable[[Array, Array], Real], xs: Array, ys: Array) -> None:
        values = np.broadcast_to(function(xs[:, None], ys[None, :]), (len(xs), len(ys)))
        self._values: list[list[float]] = values.tolist()
        self._xs: list[float] = xs.tolist()
        self._ys: list[float] = ys.tolist()

    def __call__(self, x: float, y: float) -> float:
        xs, ys = self._xs, self._ys
        i, j = bisect_right(xs, x, 1, len(xs) - 1), bisect_right(ys, y, 1, len(ys) - 1)
        across, up = (x - xs[i - 1]) / (xs[i] - xs[i - 1]), (y - ys[j - 1]) / (ys[j] - ys[j - 1])
        left, right = self._values[i - 1], self._values[i]
        low = left[j - 1] + across * (right[j - 1] - left[j - 1])
        return low + up * (left[j] + across * (right[j] - left[j]) - low)


class StepTimes:
    """Seconds of one microbatch's steps, for requests of these lengths."""

    def __init__(self, station: Station, inputs: Array, new: Array, outputs: Array) -> None:
        scheduler = station.scheduler
        batches = np.unique(np.round(_axis(1, max(float(scheduler.max_sequences), 2), 1.3)))
        contexts = _axis(inputs.min(), (inputs + outputs).max(), 1.5)
        tokens = _axis(1, float(scheduler.chunk_tokens), 1.3)
        context = float(np.average(inputs + outputs / 2, weights=outputs))
        position = float(np.average(inputs - new / 2, weights=new))

        def decode(batch: Array, context: Array) -> Real:
            return station.with_streaming(station.token_seconds(batch, context), batch)

        def prompts(batch: Real, context: Real, tokens: Real, position: Real) -> Real:
            count = np.minimum(tokens / new.mean(), scheduler.max_sequences)
            parts = np.maximum(count, tokens / station.prompt_tokens_per_step(1))
            seconds = station.prompt_step_seconds(batch, context, tokens, position, count, parts)
            return station.with_streaming(seconds, batch * scheduler.mixes_prefill + count)

        self.decode = Table(decode, batches, contexts)
        self._usual = Table(
            lambda n, t: prompts(n, context, t, position), np.append(0, batches), tokens
        )
        self._cache = Table(
            lambda n, x: (
                prompts(n, x, new.mean(), position) - prompts(n, context, new.mean(), position)
            ),
            np.append(0, batches),
            contexts,
        )
        self._attention = Table(
            lambda t, x: prompts(0.0, 0.0, t, x) - prompts(0.0, 0.0, t, position),
            tokens,
            _axis(0.5, inputs.max(), 2),
        )

    def with_prompts(self, batch: int, context: float, tokens: float, position: float) -> float:
        """The time at the usual context and position, corrected for each of the two."""
        seconds = self._usual(batch, tokens) + self._attention(tokens, position)
        return seconds + self._cache(batch, context) if batch else seconds


def _axis(low: float, high: float, ratio: float) -> Array:
    high = max(high, low * ratio)
    return np.geomspace(low, high, math.ceil(math.log(high / low, ratio)) + 1)

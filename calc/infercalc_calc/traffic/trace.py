"""A recorded stream of requests, and the part of it that a fleet must be sized for."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from infercalc_calc.traffic.model_names import same_model
from infercalc_calc.traffic.peak import USUAL_WINDOW_S, busiest_window, peak_window_s
from infercalc_calc.traffic.prefixes import Paths
from infercalc_intake.errors import InputError
from infercalc_intake.numbers import parse_number, problem

_PAUSE_GAPS = 1_000  # median gaps
WARM_UP_REQUESTS = 20_000
NEXT_TO_NONE = 0.1  # of a prompt: a system prompt alone is no hit
_BY_REQUEST = ("input_tokens", "output_tokens", "cached_tokens", "unserved", "model_index")


def _positive(value: float, field: str) -> float:
    if (number := parse_number(value, field)) <= 0:
        raise problem(field, value, "should be greater than 0.")
    return number


@dataclass(frozen=True, eq=False)
class Trace:
    """Requests in order of arrival, the first at 0 s.

    `window_s` is the time observed, where more is known of it than the first and last arrival.
    """

    arrival_s: NDArray[np.float64]
    input_tokens: NDArray[np.int64]
    output_tokens: NDArray[np.int64]
    cached_tokens: NDArray[np.int64] | None = None
    unserved: NDArray[np.bool_] | None = None  # these have the lengths of served requests
    model_index: NDArray[np.uint16] | None = None  # in `models`
    models: tuple[str, ...] = ()
    format: str = "csv"
    window_s: float | None = None
    bucket_s: float | None = None  # where the log had only totals, for periods this long
    left_out: int = 0  # rows that were no demand, or had a stray time
    paths: Paths | None = None  # with these, `cached_tokens` are those of an unlimited cache
    before: "Trace | None" = None  # the requests that filled the caches for a busy period

    def __len__(self) -> int:
        return len(self.arrival_s)

    @property
    def duration_s(self) -> float:
        """The time that the requests stand for: n arrivals span only n − 1 gaps, so one more."""
        return self.window_s or float(self.arrival_s[-1]) * len(self) / (len(self) - 1)

    @property
    def mean_rate(self) -> float:
        """Requests a second."""
        return len(self) / self.duration_s

    @property
    def prefix_share(self) -> float:
        """The share of input tokens that a prefix cache served, or could have."""
        cached = 0 if self.cached_tokens is None else self.cached_tokens.sum(dtype=float)
        return float(cached / self.input_tokens.sum(dtype=float))

    @property
    def miss_share(self) -> float:
        """The share of requests with next to none of their prompt cached."""
        cached = 0 if self.cached_tokens is None else self.cached_tokens
        return float(np.mean(cached < NEXT_TO_NONE * self.input_tokens))

    @property
    def paused_s(self) -> float:
        """The time in long silences: nights with no traffic, or holes in the log."""
        gaps = np.diff(self.arrival_s)
        return float(gaps[gaps > max(USUAL_WINDOW_S, _PAUSE_GAPS * np.median(gaps))].sum())

    @property
    def arrival_cv(self) -> float:
        """Burstiness: the gaps' standard deviation over their mean; 1 if random, 0 if paced.

        A daily cycle raises it too, so take it from the busy period.
        """
        gaps = np.diff(self.arrival_s)
        if len(gaps) < 2:
            return 1.0
        if not gaps.any():
            return math.sqrt(len(gaps))  # all at once, and then one gap to the window's end
        return float(gaps.std() / gaps.mean())

    def rescaled(self, rate: float) -> "Trace":
        """The same requests, played faster or slower to a mean of `rate` a second."""
        stretch = self.mean_rate / _positive(rate, "rate")
        window_s = self.window_s and self.window_s * stretch
        return replace(self, arrival_s=self.arrival_s * stretch, window_s=window_s)

    def with_longer_prompts(self, tokens: int) -> "Trace":
        return replace(self, input_tokens=self.input_tokens + tokens)

    def first(self, count: int) -> "Trace":
        return (
            self
            if len(self) <= count
            else self._part(slice(count), float(self.arrival_s[count]) or 1e-6)
        )

    def busy_period(self, window_s: float | None = None) -> "Trace":
        """The window with the most requests. Its default length is that of `peak_window_s`."""
        if window_s is None:
            window_s = peak_window_s(self.arrival_s, self.duration_s - self.paused_s)
        if (window_s := _positive(window_s, "window_s")) >= self.duration_s:
            return self
        busy = busiest_window(self.arrival_s, window_s)
        if (busy.stop - busy.start) / window_s <= self.mean_rate:
            return self
        return replace(self._part(busy, window_s), before=self._before(busy.start))

    def of_model(self, model: str) -> "Trace":
        """The requests for this model, over the same time. If none names it, all count."""
        own = [index for index, name in enumerate(self.models) if same_model(name, model)]
        if self.model_index is None or len(own) in (0, len(self.models)):
            return self
        if len(rows := np.flatnonzero(np.isin(self.model_index, own))) < 2:
            raise InputError(f"trace: a rate needs two requests, and {model} has {len(rows)}.")
        return self._part(rows, self.duration_s)

    def _before(self, place: int) -> "Trace | None":
        if self.paths is None or not place:
            return None
        first = max(place - WARM_UP_REQUESTS, 0)
        span_s = float(self.arrival_s[place] - self.arrival_s[first])
        return self._part(slice(first, place), span_s or 1e-6)

    def _part(self, rows: slice | NDArray[np.intp], window_s: float) -> "Trace":
        columns = {name: getattr(self, name) for name in _BY_REQUEST}
        kept = {name: column[rows] for name, column in columns.items() if column is not None}
        kept["paths"] = self.paths and self.paths.of(np.arange(len(self))[rows])
        arrivals = self.arrival_s[rows]
        return replace(self, arrival_s=arrivals - arrivals[0], window_s=window_s, **kept)

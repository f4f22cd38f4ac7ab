"""A recorded stream of requests, and the part of it that a fleet must be sized for."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from calc.traffic.peak import busiest_window, peak_window_s
from calc.traffic.readers import read_requests
from intake.numbers import parse_number, problem
from intake.text import Progress, Source


def _positive(value: float, field: str) -> float:
    if (number := parse_number(value, field)) <= 0:
        raise problem(field, value, "should be greater than 0.")
    return number


@dataclass(frozen=True, eq=False)
class Trace:
    """Requests in order of arrival, the first at 0 s.

    `prefix_share` is the share of input tokens that a prefix cache could serve. `window_s` is
    the time observed, where more is known of it than the first and last arrival.
    """

    arrival_s: NDArray[np.float64]
    input_tokens: NDArray[np.int64]
    output_tokens: NDArray[np.int64]
    prefix_share: float = 0.0
    format: str = "csv"
    warnings: tuple[str, ...] = ()
    window_s: float | None = None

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

    def busy_period(self, window_s: float | None = None) -> "Trace":
        """The window with the most requests. Its default length is that of `peak_window_s`."""
        if window_s is None:
            window_s = peak_window_s(self.arrival_s, self.duration_s)
        if (window_s := _positive(window_s, "window_s")) >= self.duration_s:
            return self
        busy = busiest_window(self.arrival_s, window_s)
        if (busy.stop - busy.start) / window_s <= self.mean_rate:
            return self
        return replace(
            self,
            arrival_s=self.arrival_s[busy] - self.arrival_s[busy.start],
            input_tokens=self.input_tokens[busy],
            output_tokens=self.output_tokens[busy],
            window_s=window_s,
        )


def read_trace(source: Source, progress: Progress | None = None) -> Trace:
    """An Azure, BurstGPT, Mooncake or OpenAI-style log, or any table with a time and two lengths.

    The format is told by content. The file is streamed, and only three numbers a request are kept.
    """
    found = read_requests(source, progress)
    return Trace(
        arrival_s=found.times - found.times[0],
        input_tokens=found.inputs,
        output_tokens=found.outputs,
        prefix_share=found.prefix_share,
        format=found.format,
        warnings=tuple(found.warnings),
        window_s=found.window_s,
    )

"""The busiest window of a trace, and how long a window tells a real peak from chance."""

import math

import numpy as np
from numpy.typing import NDArray

USUAL_WINDOW_S = 300.0
SHORTEST_WINDOW_S = 30.0
TOLERATED_NOISE = 0.05


def busiest_window(arrival_s: NDArray[np.float64], window_s: float) -> slice:
    """The requests of the first half-open window of this length that holds the most."""
    # The margin keeps rounding from letting paced arrivals in at both ends.
    ends = np.searchsorted(arrival_s, arrival_s + window_s * (1 - 1e-9))
    first = int(np.argmax(ends - np.arange(len(ends))))
    return slice(first, max(int(ends[first]), first + 1))


def _chance_excess(expected: float, windows: float) -> float:
    """How far the fullest of so many windows can pass its expected count by chance alone.

    The largest of k normal values is about sqrt(2 ln k) deviations high. One more allows for a
    window that slides, and the last term for the Poisson distribution's longer tail.
    """
    deviations = math.sqrt(2 * math.log(windows)) + 1
    return deviations * math.sqrt(expected) + deviations**2 / 6


def peak_window_s(arrival_s: NDArray[np.float64], duration_s: float) -> float:
    """Five minutes, or a tenth of a shorter trace, doubled while chance explains its peak.

    The fullest of many windows of steady random traffic is above the true rate, and queueing
    already allows for that. So the window grows until such noise is within 5%, or until a longer
    one would flatten a peak that chance cannot explain (Lepski's rule for a bandwidth).
    """
    window = min(max(duration_s / 10, SHORTEST_WINDOW_S), USUAL_WINDOW_S, duration_s)
    counts: dict[float, int] = {}
    while True:
        busy = busiest_window(arrival_s, window)
        count = busy.stop - busy.start
        rate = count / window
        if any(n - rate * w > _chance_excess(rate * w, duration_s / w) for w, n in counts.items()):
            return max(counts)
        noise = _chance_excess(count, duration_s / window) / count
        if window >= duration_s or noise <= TOLERATED_NOISE:
            return window
        counts[window] = count
        window = min(2 * window, duration_s)

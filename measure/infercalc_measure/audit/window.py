"""The metrics of some servers over some time: what the counters gained, and the gauges' levels."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

from infercalc_intake.errors import InputError
from infercalc_measure.audit.histogram import Histogram
from infercalc_measure.audit.scrapes import START_TIME

Labels = frozenset[tuple[str, str]]
MOST_DISTURBED = 0.1
"""The share of the servers that may start or stop within an interval that still counts."""

_COUNTER = re.compile(r"_(total|sum|count|bucket)$")


class Scrape(NamedTuple):
    """One server at one moment. Names have no engine's prefix."""

    time_s: float | None
    values: dict[str, dict[Labels, float]]

    def counters(self) -> dict[tuple[str, Labels], float]:
        return {
            (name, labels): value
            for name, series in self.values.items()
            if _COUNTER.search(name)
            for labels, value in series.items()
        }

    @property
    def started(self) -> float | None:
        return max(self.values.get(START_TIME, {}).values(), default=None)

    def has_fallen_since(self, earlier: "Scrape") -> bool:
        now = self.counters()
        return any(now.get(key, value) < value for key, value in earlier.counters().items())

    def has_restarted_since(self, earlier: "Scrape") -> bool:
        """A restart zeroes all of a server's counters, though some may have caught up again."""
        moved = self.started and earlier.started and abs(self.started - earlier.started) > 2
        return bool(moved) or self.has_fallen_since(earlier)

    def follows(self, earlier: "Scrape") -> bool:
        """Whether the same counters went on counting. Under new labels they would seem to leap."""
        has_all = earlier.counters().keys() <= self.counters().keys()
        return has_all and not self.has_restarted_since(earlier)


Server = tuple[object, ...]
"""The place of its source, and the labels that tell it from the others there."""

Snapshot = dict[Server, Scrape]
"""Each server's scrape at about the same moment."""

Interval = list[tuple[Scrape, Scrape]]
"""The scrapes at both ends of it, for each server."""


class Window:
    """Where a method takes several names, it reads the first that the servers have."""

    def __init__(self, intervals: Sequence[Interval], disturbed: int = 0) -> None:
        self.intervals = intervals
        self.disturbed = disturbed  # intervals that were left out

    @classmethod
    def over(cls, snapshots: Sequence[Snapshot]) -> "Window":
        """The intervals in which the servers kept running.

        With none, it is what the last scrapes counted since their servers started, at a time that
        is not known.
        """
        intervals, disturbed = [], 0
        for before, after in pairwise(snapshots):
            whole = [
                (before[server], scrape)
                for server, scrape in after.items()
                if server in before and scrape.follows(before[server])
            ]
            if len(whole) >= (1 - MOST_DISTURBED) * len(before.keys() | after.keys()):
                intervals.append(whole)
            else:
                disturbed += 1
        window = cls(intervals, disturbed)
        if window.duration_s:
            return window
        return cls([[(Scrape(None, {}), each) for each in snapshots[-1].values()]], disturbed)

    @cached_property
    def duration_s(self) -> float | None:
        seconds = 0.0
        for interval in self.intervals:
            spans = [b.time_s - a.time_s for a, b in interval if a.time_s is not None and b.time_s]
            seconds += fmean(spans or [0])
        return seconds if seconds > 0 else None

    @property
    def servers(self) -> float:
        return fmean(map(len, self.intervals))

    @property
    def last(self) -> Scrape:
        return self.intervals[-1][-1][1]

    def count(self, *names: str, **labels: str) -> float | None:
        """What a counter gained, over all the series that have these labels."""
        gains = next(filter(None, map(self._gains, names)), None)
        if gains is None:
            return None
        return sum(gain for series, gain in gains.items() if series >= set(labels.items()))

    def histogram(self, *names: str) -> Histogram | None:
        for name in names:
            if samples := self.count(f"{name}_count"):
                buckets: dict[float, float] = defaultdict(float)
                for labels, gain in self._gains(f"{name}_bucket").items():
                    buckets[_bound(labels)] += gain
                total = self.count(f"{name}_sum")
                if total is None:
                    raise InputError(f"sources: {name} has a _count and no _sum. Is it cut short?")
                return Histogram(samples, total, dict(sorted(buckets.items())))
        return None

    def levels(self, *names: str, **labels: str) -> list[float]:
        """A gauge at each moment, added up over the servers and their ranks."""
        return [sum(values) for values in self._moments(names, labels)]

    def typical(self, *names: str) -> float | None:
        """A gauge's mean over time, the servers and their ranks."""
        means = [fmean(values) for values in self._moments(names, {})]
        return fmean(means) if means else None

    def _moments(self, names: Sequence[str], labels: dict[str, str]) -> list[list[float]]:
        name = next((name for name in names if name in self.last.values), "")
        moments = [[before for before, _ in self.intervals[0]]]
        moments += [[after for _, after in interval] for interval in self.intervals]
        values = [
            [
                value
                for scrape in scrapes
                for series, value in scrape.values.get(name, {}).items()
                if series >= set(labels.items())
            ]
            for scrapes in moments
        ]
        return list(filter(None, values))

    def _gains(self, name: str) -> dict[Labels, float]:
        """A series that appears within an interval began at zero."""
        gains: dict[Labels, float] = defaultdict(float)
        for interval in self.intervals:
            for before, after in interval:
                earlier = before.values.get(name, {})
                for labels, value in after.values.get(name, {}).items():
                    gains[labels] += value - earlier.get(labels, 0)
        return gains


def _bound(labels: Labels) -> float:
    try:
        return float(dict(labels)["le"])
    except (KeyError, ValueError):
        raise InputError("sources: a histogram's bucket has no number in its label le.") from None

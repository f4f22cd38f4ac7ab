"""Servers' activity as rates and means, and as one replica's measurement."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

from infercalc_measure.audit.activity import Activity, Dialect, ratio
from infercalc_measure.audit.settings import RequestHints
from infercalc_measure.audit.window import Window

BUSY_S = 300
MOST_CACHED = 0.99
LONG_QUEUE = 0.2  # of the running requests, and at least one for each replica
GROWING_QUEUE = 0.05  # of the requests served, and at least as many as are running
MANY_REJECTED = 0.01


@dataclass(frozen=True)
class Traffic:
    """Rates are those of all the replicas together. A figure that is not known is None."""

    activity: Activity
    duration_s: float | None
    replicas: float  # the mean over time
    counts_requests: bool  # or else they follow from the user's hints

    @classmethod
    def of(cls, window: Window, dialect: Dialect, hints: RequestHints, dp: int) -> "Traffic":
        """A replica has `dp` of its server's data-parallel ranks."""
        activity = dialect.read(window)
        if not (counts_requests := activity.requests is not None):
            activity = _with_requests(activity, hints, window.duration_s)
        replicas = window.servers * max(activity.ranks / dp, 1)
        return cls(activity, window.duration_s, replicas, counts_requests)

    @property
    def rate(self) -> float | None:
        return ratio(self.activity.requests, self.duration_s)

    @property
    def running(self) -> float:
        return fmean(self.activity.running)

    @property
    def waiting(self) -> float:
        return fmean(self.activity.waiting or [0])

    @property
    def queue_growth(self) -> float:
        waiting = self.activity.waiting or [0]
        return max(waiting[-1] - waiting[0], 0)

    @property
    def offered_rate(self) -> float | None:
        """With the requests that were turned away, or that lengthened the queue."""
        unserved = ratio(self.activity.rejected + self.queue_growth, self.duration_s) or 0
        return None if self.rate is None else self.rate + unserved

    @property
    def has_backlog(self) -> bool:
        """Whether more came than the replicas could take.

        A gauge can catch a passing burst, so where requests' own waits are known, they decide
        unless the queue was never short.
        """
        did, waiting = self.activity, self.waiting
        if did.queue_time and self.duration_s:
            waiting = max(did.queue_time.total / self.duration_s, min(did.waiting or [0]))
        served = did.requests or 0
        return (
            waiting >= max(self.replicas, LONG_QUEUE * self.running)
            or self.queue_growth > max(GROWING_QUEUE * served, self.running, self.replicas)
            or did.rejected > MANY_REJECTED * served
        )

    def lengths(self) -> dict[str, float]:
        """The mean lengths, their spreads and the cached share, under the names of inputs."""
        did, found = self.activity, {}
        for side, lengths, tokens in (
            ("input", did.input_lengths, did.prompt_tokens),
            ("output", did.output_lengths, did.output_tokens),
        ):
            mean = lengths.mean if lengths else ratio(tokens, did.requests)
            found[f"{side}_tokens"] = max(mean, 1) if mean else None
            found[f"{side}_cv"] = lengths.cv if lengths else None
        found["prefix_share"] = did.prefix_share and min(did.prefix_share, MOST_CACHED)
        return {name: value for name, value in found.items() if value is not None}

    def hints(self) -> RequestHints:
        """What counts the requests in a part of this traffic as they were counted in all of it."""
        return RequestHints(**RequestHints.among(self.lengths()))

    def times(self) -> dict[str, float]:
        did, found = self.activity, dict[str, float | None]()
        for metric, times in (("ttft", did.ttft), ("tpot", did.tpot), ("latency", did.latency)):
            if times:
                found |= {f"{metric}_ms": times.mean, f"{metric}_p95_ms": times.quantile(95)}
        return {name: 1e3 * seconds for name, seconds in found.items() if seconds}

    @property
    def is_complete(self) -> bool:
        """Whether the load is known well enough to be predicted."""
        return bool(self.rate) and {"input_tokens", "output_tokens"} <= self.lengths().keys()

    @property
    def batch(self) -> float:
        """The requests that one replica works on at once, by Little's law."""
        did = self.activity
        if not (did.tpot and self.duration_s):
            return self.running / self.replicas
        seconds = did.tpot.mean * did.output_tokens
        if did.latency and did.queue_time:
            seconds = max(seconds, did.latency.total - did.queue_time.total)
        return seconds / self.duration_s / self.replicas

    def one_replica(self) -> dict[str, Any]:
        """A measurement's load and results.

        Behind a long queue a replica works as under a closed loop of its batch, and TTFT tells
        only how long the queue was.
        """
        did, lengths = self.activity, self.lengths()
        replica_s = (self.duration_s or 0) * self.replicas
        means = {name: ms for name, ms in self.times().items() if "_p95" not in name}
        fields: Mapping[str, Any] = {
            "cached_share": lengths.pop("prefix_share", None),
            **lengths,
            "stat": "mean",
            "duration_s": self.duration_s,
            "output_tok_s": ratio(did.output_tokens, replica_s) or None,
            "requests_s": ratio(did.requests, replica_s),
            "error_rate": did.failed and min(ratio(did.failed, did.requests) or 0, 1),
        }
        if self.has_backlog:
            users = max(round(self.batch), 1)
            return {
                **fields,
                "load": "closed",
                "concurrency": users,
                "tpot_ms": means.get("tpot_ms"),
            }
        return {**fields, **means, "load": "open", "rate": fields["requests_s"]}


def _with_requests(did: Activity, hints: RequestHints, duration_s: float | None) -> Activity:
    """The count that follows from the user's hint.

    The first token of each request came from its prefill, and took none of the decoding time.
    """
    requests = (
        ratio(did.output_tokens, hints.output_tokens)
        or (hints.rate and duration_s and hints.rate * duration_s)
        or ratio(did.prompt_tokens, hints.input_tokens)
    )
    if not requests:
        return did
    if did.prefix_share is None and hints.input_tokens:  # only computed tokens were counted
        prompts = max(requests * hints.input_tokens, did.prompt_tokens)
        did = replace(did, prompt_tokens=prompts, prefix_share=1 - did.prompt_tokens / prompts)
    return replace(did, requests=requests, tpot=did.tpot and did.tpot.without_zeros(requests))


def busiest(window: Window, dialect: Dialect) -> Window:
    """The stretch of about five minutes with the most work, or all of a short window."""
    count = len(window.intervals)
    width = max(round(count * BUSY_S / (window.duration_s or BUSY_S)), 1)
    if 2 * width > count:
        return window

    def work(part: Window) -> float:
        """Output tokens a second, raised by the share of requests that had to wait."""
        did = dialect.read(part)
        queued = sum(did.waiting) / max(sum(did.running), 1)
        return (ratio(did.output_tokens, part.duration_s) or 0) * (1 + queued)

    parts = (Window(window.intervals[at : at + width]) for at in range(count - width + 1))
    return max(parts, key=work)

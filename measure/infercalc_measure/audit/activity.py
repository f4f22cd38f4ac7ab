"""What servers did over a window, in the same terms for every engine."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from infercalc_measure.audit.histogram import Histogram
from infercalc_measure.audit.window import Window


@dataclass
class Activity:
    """Counts are totals over all the servers, and times are in seconds. None is not exposed."""

    prompt_tokens: float  # cached ones included
    output_tokens: float
    running: list[float]  # at each moment
    waiting: list[float]
    requests: float | None = None  # that ended, failed ones included
    failed: float | None = None
    rejected: float = 0  # by a limit on the queue
    preemptions: float | None = None
    prefix_share: float | None = None
    input_lengths: Histogram | None = None
    output_lengths: Histogram | None = None
    ttft: Histogram | None = None
    tpot: Histogram | None = None
    latency: Histogram | None = None
    queue_time: Histogram | None = None
    kv_usage: float | None = None
    kv_tokens: float | None = None  # one rank's pool
    ranks: int = 1  # data-parallel ones in each server
    setup: dict[str, Any] = field(default_factory=dict)  # a measurement's fields


class Dialect(NamedTuple):
    """How one engine names its metrics."""

    engine: str
    prefix: str
    running: str  # the gauge of running requests, which every release has
    names: str  # a pattern for the other names that `read` uses
    read: Callable[[Window], Activity]
    copies: tuple[str, ...] = ()  # labels of ranks that describe the same requests

    @property
    def pattern(self) -> str:
        """Some collectors turn the colon into an underscore."""
        return f"{self.prefix}[:_](?:{self.running}|{self.names})"


def histograms(*names: str) -> str:
    """A pattern for the series of these histograms."""
    return f"(?:{'|'.join(names)})_(?:sum|count|bucket)"


def ratio(part: float | None, whole: float | None) -> float | None:
    return part / whole if part is not None and whole else None


def speculation(window: Window) -> dict[str, float]:
    """From the three counters that vLLM and llama.cpp share."""
    if not (drafts := window.count("spec_decode_num_drafts_total")):
        return {}
    return {
        "draft_tokens": (window.count("spec_decode_num_draft_tokens_total") or 0) / drafts,
        "accept_length": 1 + (window.count("spec_decode_num_accepted_tokens_total") or 0) / drafts,
    }

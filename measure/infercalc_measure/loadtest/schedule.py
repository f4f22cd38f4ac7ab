"""What a load test sends, and when."""

import math
from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, model_validator

from infercalc_calc.inputs.kinds import Name, Pairs
from infercalc_calc.traffic.trace import Trace
from infercalc_intake.declarations import Inputs
from infercalc_intake.values import Count, NonNegative, Positive, PositiveCount
from infercalc_measure.lists import Listed

MAX_REQUESTS = 100_000
MAX_DURATION_S = 3600
DEFAULT_DURATION_S = 60
MOST_ARRIVAL_CV = 10  # that a scenario takes
LENGTH_SIGMAS = 3  # drawn lengths are cut off here, so that a rare one overflows no context

_Length = Annotated[PositiveCount, Field(le=2**21)]
_Variation = Annotated[NonNegative, Field(le=5)]
_Seconds = Annotated[Positive, Field(le=MAX_DURATION_S)]


class Loads(Inputs):
    """The levels of load, and the bounds on each."""

    concurrency: Annotated[tuple[Annotated[PositiveCount, Field(le=4096)], ...], Listed] = ()
    """Users: each waits for their answer. A level for each number."""
    rate: Annotated[tuple[Annotated[Positive, Field(ge=0.001, le=10_000)], ...], Listed] = ()
    """Requests/s: they arrive at random. A level for each rate; with a trace, its new mean."""
    input_tokens: _Length = 256
    """Mean length: in tokens."""
    output_tokens: _Length = 64
    input_cv: _Variation = 0
    """Spread: the standard deviation ÷ the mean of the lengths."""
    output_cv: _Variation = 0
    requests: Annotated[PositiveCount, Field(le=MAX_REQUESTS)] | None = None
    """Requests: the most to send at each level."""
    duration_s: _Seconds | None = None
    """Duration: the longest to send at each level. Default: 60, unless requests is given."""
    timeout_s: _Seconds = 120
    """Timeout: the longest wait for one whole answer."""
    trace_fields: Pairs[Name] | None = None
    """Trace's fields: where a log keeps what is not found by itself, as in a plan."""
    seed: Count = 0
    """Seed: that of the arrivals and the lengths."""
    ttft_ms: Positive | None = None
    """Target: a request within all its targets counts toward goodput."""
    tpot_ms: Positive | None = None
    latency_ms: Positive | None = None

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if self.concurrency and self.rate:
            raise ValueError("give --concurrency or --rate, not both.")
        if self.requests and self.requests < max(self.concurrency, default=0):
            raise ValueError(f"requests: {max(self.concurrency)} users need at least as many.")
        return self

    @property
    def targets(self) -> dict[str, float]:
        """The limits that count toward goodput, in seconds."""
        given = {"ttft": self.ttft_ms, "tpot": self.tpot_ms, "latency": self.latency_ms}
        return {name: limit / 1e3 for name, limit in given.items() if limit}

    @property
    def longest_s(self) -> float:
        """How long requests may go on being sent."""
        return self.duration_s or (MAX_DURATION_S if self.requests else DEFAULT_DURATION_S)


@dataclass(frozen=True, slots=True)
class Request:
    input_tokens: int
    output_tokens: int
    due_s: float = 0.0  # from the start, under an open load
    seed: int = 0  # of the prompt's words


@dataclass(frozen=True)
class Level:
    """One load: `concurrency` users who each wait for their answer, or arrivals at `rate`."""

    requests: list[Request]
    duration_s: float
    concurrency: int | None = None
    rate: float | None = None
    arrival_cv: float | None = None  # absent: Poisson

    def load_fields(self) -> dict[str, Any]:
        if self.concurrency:
            return {"load": "closed", "concurrency": self.concurrency}
        spread = {} if self.arrival_cv is None else {"arrival_cv": self.arrival_cv}
        return {"load": "open", "rate": self.rate, **spread}

    def __str__(self) -> str:
        return f"{self.concurrency} user(s)" if self.concurrency else f"{self.rate:.3g} requests/s"


def closed_level(load: Loads, concurrency: int) -> Level:
    due = np.zeros(load.requests or MAX_REQUESTS)
    return Level(_drawn(load, due), load.longest_s, concurrency=concurrency)


def poisson_level(load: Loads, rate: float) -> Level:
    """Given their number, Poisson arrivals are uniform over the period, and so they are drawn.

    The test then offers exactly `rate`, where summed random gaps would miss it by 1/√n.
    """
    count = max(1, min(load.requests or MAX_REQUESTS, round(rate * load.longest_s)))
    period = min(count / rate, load.longest_s)
    due = np.sort(np.random.default_rng([load.seed, 0]).uniform(0, period, count))
    return Level(_drawn(load, due - due[0]), period, rate=count / period)


def trace_level(load: Loads, trace: Trace) -> Level:
    """The trace's first requests, as many as the bounds allow, at their own times and lengths."""
    in_time = int(np.searchsorted(trace.arrival_s, load.longest_s))
    count = min(in_time, load.requests or MAX_REQUESTS)
    end = trace.arrival_s[count] if count < len(trace) else trace.duration_s
    period = min(float(end), load.longest_s) or load.longest_s
    lengths = (np.maximum(side[:count], 1) for side in (trace.input_tokens, trace.output_tokens))
    due = trace.arrival_s[:count]
    gaps = np.diff(due, append=max(period, due[-1]))
    arrival_cv = min(float(gaps.std() / gaps.mean()), MOST_ARRIVAL_CV) if gaps.any() else None
    return Level(_requests(load, *lengths, due), period, rate=count / period, arrival_cv=arrival_cv)


def _drawn(load: Loads, due: Any) -> list[Request]:
    inputs = _lengths(load.input_tokens, load.input_cv, len(due), [load.seed, 1])
    outputs = _lengths(load.output_tokens, load.output_cv, len(due), [load.seed, 2])
    return _requests(load, inputs, outputs, due)


def _requests(load: Loads, *columns: Any) -> list[Request]:
    rows = zip(*(column.tolist() for column in columns), strict=True)
    first_seed = load.seed * MAX_REQUESTS
    return [Request(i, o, due, first_seed + n) for n, (i, o, due) in enumerate(rows)]


def _lengths(mean: int, cv: float, count: int, seed: list[int]) -> Any:
    """Log-normal, with this mean and this ratio of standard deviation to mean."""
    sigma = math.sqrt(math.log1p(cv**2))
    normal = np.random.default_rng(seed).standard_normal(count).clip(-LENGTH_SIGMAS, LENGTH_SIGMAS)
    return np.maximum(1, np.rint(mean * np.exp(sigma * normal - sigma**2 / 2))).astype(int)

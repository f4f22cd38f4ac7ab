"""The traffic that a fleet must carry and the targets that it must meet, defaults filled in."""

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

from calc.model.model import Model
from calc.plan.question import Question
from calc.queueing import Tails
from calc.scenario import DEFAULT_INPUT_TOKENS, DEFAULT_OUTPUT_TOKENS, MAX_TOKENS
from calc.workload import Load, Workload
from intake.errors import InputError, unknown

TARGETS = ("ttft_ms", "tpot_ms", "latency_ms")
LONG_REQUEST = 0.999  # the quantile of each length that max_model_len leaves room for
LENGTH_STEP = 1024
DEFAULT_THINK_S = 20.0

DEFAULTS = {
    "input_tokens": DEFAULT_INPUT_TOKENS,
    "output_tokens": DEFAULT_OUTPUT_TOKENS,
    "input_cv": 0.3,
    "output_cv": 0.3,
    "arrival_cv": 1.0,
    "prefix_share": 0.0,
    "peak_to_average": 1.0,
}

_FIELDS = ("input_tokens", "output_tokens", "input_cv", "output_cv", "ttft_ms", "tpot_ms")
USE_CASES: dict[str, dict[str, float]] = {
    name: dict(zip(_FIELDS, values, strict=False))
    for name, values in {
        "chat": (1000, 250, 0.9, 0.7, 1000, 50),
        "retrieval": (6000, 300, 0.4, 0.6, 2500, 50),
        "code": (2000, 30, 0.9, 1.5, 1000, 40),
        "reasoning": (1000, 4000, 0.8, 0.8, 2000, 35),
        "batch": (2000, 500, 0.5, 0.5),
    }.items()
}
"""Round figures to start from. Chat and code follow Azure's traces (Patel et al., 2024)."""


@dataclass(frozen=True)
class Demand:
    """`rate` and `users` are the whole fleet's averages; both are None in a reverse question."""

    rate: float | None
    users: int | None
    think_s: float | None  # None where nobody asked about users
    input_tokens: float
    output_tokens: float
    peak_input_tokens: float
    peak_output_tokens: float
    input_cv: float
    output_cv: float
    arrival_cv: float
    prefix_share: float
    peak_to_average: float
    max_model_len: int
    ttft_ms: float | None
    tpot_ms: float | None
    latency_ms: float | None
    percentile: float

    @property
    def targets(self) -> Tails:
        """Seconds; infinite where there is no target."""
        return Tails(*((getattr(self, name) or math.inf) / 1e3 for name in TARGETS))

    def workload(self, rate: float = 0.0) -> Workload:
        """What one replica meets at the peak."""
        return Workload(
            load=Load.OPEN,
            concurrency=1,
            rate=rate,
            input_tokens=self.peak_input_tokens,
            output_tokens=self.peak_output_tokens,
            input_cv=self.input_cv,
            output_cv=self.output_cv,
            arrival_cv=self.arrival_cv,
            prefix_share=self.prefix_share,
        )


def use_case(name: str | None) -> dict[str, float]:
    if name is None:
        return {}
    key = name.casefold().removeprefix("offline").strip(" _-")
    if key not in USE_CASES:
        raise unknown("use_case", name, USE_CASES)
    return USE_CASES[key]


def demand_of(question: Question, model: Model) -> Demand:
    """What the user gave, then the use case's figures, then the defaults."""
    given = question.model_dump(include=set(Demand.__dataclass_fields__), exclude_none=True)
    values: dict[str, Any] = dict.fromkeys(Demand.__dataclass_fields__)
    values |= DEFAULTS | use_case(question.use_case) | given
    for name in ("input_tokens", "output_tokens"):
        values[f"peak_{name}"] = values[f"peak_{name}"] or values[name]
    if question.users and question.think_s is None:
        values["think_s"] = DEFAULT_THINK_S
    longest = longest_request(Demand(**values))
    values["max_model_len"] = question.max_model_len or min(
        rounded_length(longest), model.max_context or MAX_TOKENS
    )
    length = values["peak_input_tokens"] + values["peak_output_tokens"]
    if length > values["max_model_len"]:
        limit = "max_model_len" if question.max_model_len else "the model's context"
        raise InputError(
            f"input_tokens: a mean request has {length:,.0f} tokens, and {limit} is "
            f"{values['max_model_len']:,}. Shorten the requests, or give a larger max_model_len."
        )
    return Demand(**values)


def rounded_length(tokens: float) -> int:
    return math.ceil(tokens / LENGTH_STEP) * LENGTH_STEP


def longest_request(demand: Demand) -> float:
    """Tokens of a long prompt with a long answer."""
    prompt = _quantile(demand.peak_input_tokens, demand.input_cv, LONG_REQUEST)
    return prompt + _quantile(demand.peak_output_tokens, demand.output_cv, LONG_REQUEST)


def share_too_long(demand: Demand) -> float:
    """The share of requests past `max_model_len`, taking their whole length as log-normal too."""
    prompt, answer = demand.peak_input_tokens, demand.peak_output_tokens
    deviation = math.hypot(prompt * demand.input_cv, answer * demand.output_cv)
    logs = _log_normal(prompt + answer, deviation / (prompt + answer))
    return 1 - logs.cdf(math.log(demand.max_model_len)) if logs.stdev else 0


def _log_normal(mean: float, cv: float) -> NormalDist:
    variance = math.log1p(cv * cv)
    return NormalDist(math.log(mean) - variance / 2, math.sqrt(variance))


def _quantile(mean: float, cv: float, share: float) -> float:
    logs = _log_normal(mean, cv)
    return max(math.exp(logs.inv_cdf(share)), mean) if logs.stdev else mean

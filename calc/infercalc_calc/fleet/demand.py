"""The traffic that a fleet must carry and the targets that it must meet, defaults filled in."""

import math
from dataclasses import dataclass, replace
from typing import Any

from infercalc_calc.arrays import Real
from infercalc_calc.estimate.additions import images_of, with_image_tokens
from infercalc_calc.estimate.price import SECONDS_PER_HOUR
from infercalc_calc.inputs.kinds import MAX_TOKENS, Routing
from infercalc_calc.inputs.plan import PlanInputs
from infercalc_calc.inputs.shared import DEFAULT_INPUT_TOKENS, DEFAULT_OUTPUT_TOKENS
from infercalc_calc.model.model import Model
from infercalc_calc.serving.open import Tails
from infercalc_calc.traffic.lengths import length_at, normal_quantile
from infercalc_calc.traffic.prompts import Prompts, logged_prompts
from infercalc_calc.traffic.reuse import Reuse
from infercalc_calc.traffic.routing import routed_arrival_cv
from infercalc_calc.traffic.sessions import Sessions, turns_implied
from infercalc_calc.traffic.trace import Trace
from infercalc_calc.traffic.workload import Load, Workload, too_long_share
from infercalc_intake.errors import InputError, unknown

TARGETS = ("ttft_ms", "tpot_ms", "latency_ms")
LONG_REQUEST = 0.999  # the quantile of each length that max_model_len leaves room for
LENGTH_STEP = 1024
DEFAULT_THINK_S = 20.0

DEFAULTS = {
    "input_tokens": DEFAULT_INPUT_TOKENS,
    "output_tokens": DEFAULT_OUTPUT_TOKENS,
    "input_cv": 0.9,  # both as in Azure's trace of conversations
    "output_cv": 0.7,
}

_FIELDS = (*DEFAULTS, "ttft_ms", "tpot_ms", "turns", "think_s")
USE_CASES: dict[str, dict[str, float]] = {
    name: dict(zip(_FIELDS, values, strict=False))
    for name, values in {
        "chat": (1000, 250, 0.9, 0.7, 1000, 50),
        "retrieval": (6000, 300, 0.4, 0.6, 2500, 50),
        "code": (2000, 30, 0.9, 1.5, 1000, 40),
        "reasoning": (1000, 4000, 0.8, 0.8, 2000, 35),
        "agent": (45_000, 350, 0.6, 1.0, 5000, 50, 33, 10),
        "batch": (2000, 500, 0.5, 0.5),
    }.items()
}
"""Round figures to start from. Chat and code follow Azure's traces (Patel et al., 2024), and
agent follows Codex on SWE-bench Pro (vLLM blog, 2026)."""


@dataclass(frozen=True)
class Demand:
    """`rate` and `users` are the whole fleet's averages; both are None in a reverse question.

    With `reuse`, `prefix_share` is the most that a fleet could get, and each gets its own.
    """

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
    routing: Routing
    prefix_share: float
    miss_share: float
    peak_to_average: float
    max_model_len: int
    too_long_share: float
    ttft_ms: float | None
    tpot_ms: float | None
    latency_ms: float | None
    percentile: float
    turns: int | None = None
    kv_offload_gb: float | None = None
    reuse: Reuse | None = None

    @property
    def figures(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "reuse"}

    @property
    def targets(self) -> Tails:
        """Seconds; infinite where there is no target."""
        return Tails(*((getattr(self, name) or math.inf) / 1e3 for name in TARGETS))

    @property
    def served_percentile(self) -> float:
        """A refused request misses its target, so more of the served ones must meet theirs."""
        return self.percentile / max(1 - self.too_long_share, 1e-9)

    @property
    def refuses_too_many(self) -> bool:
        return self.served_percentile >= 100

    def replica_cv(self, working: Real) -> Real:
        """The spread of the gaps at one of so many working replicas."""
        return routed_arrival_cv(self.arrival_cv, working, self.routing)

    def workload(self, rate: Real = 0.0, working: Real = 1) -> Workload:
        """What one of so many working replicas meets at the peak."""
        return Workload(
            load=Load.OPEN,
            concurrency=1,
            rate=rate,
            input_tokens=self.peak_input_tokens,
            output_tokens=self.peak_output_tokens,
            input_cv=self.input_cv,
            output_cv=self.output_cv,
            arrival_cv=self.replica_cv(working),
            prefix_share=self.prefix_share,
            miss_share=self.miss_share,
        )


def use_case(name: str | None) -> dict[str, float]:
    if name is None:
        return {}
    key = name.casefold().removeprefix("offline").strip(" _-")
    if key not in USE_CASES:
        raise unknown("use_case", name, USE_CASES)
    return USE_CASES[key]


def demand_of(question: PlanInputs, model: Model, busy: Trace | None = None) -> Demand:
    """What the user gave, then the use case's figures, then the defaults."""
    given = question.model_dump(include=set(Demand.__dataclass_fields__), exclude_none=True)
    values: dict[str, Any] = dict.fromkeys(Demand.__dataclass_fields__)
    values |= DEFAULTS | use_case(question.use_case) | given
    values["peak_to_average"] = question.peak_ratio
    if question.requests and question.deadline_h:  # its deadline is a job's only target
        rate = question.requests / (question.deadline_h * SECONDS_PER_HOUR)
        values |= dict.fromkeys(TARGETS) | {"rate": rate}
    for name in ("input_tokens", "output_tokens"):
        values[f"peak_{name}"] = values[f"peak_{name}"] or values[name]
    images = images_of(question, model).tokens
    values |= _with_images(values, images)
    if (question.users or (values["turns"] or 1) > 1) and values["think_s"] is None:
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
    if question.too_long_share is None:
        load = Demand(**values).workload()
        values["too_long_share"] = float(too_long_share(load, values["max_model_len"]))
    return _with_reuse(Demand(**values), question, logged_prompts(busy) if busy else None, images)


def _with_reuse(
    demand: Demand, question: PlanInputs, logged: Prompts | None, images: float
) -> Demand:
    """The prefixes of a log or of sessions. Without either, a share is a common system prompt."""
    is_stated = "prefix_share" in question.model_fields_set
    source = logged or _sessions(demand)
    if source is None or (is_stated and not demand.prefix_share):
        return replace(demand, routing=question.routing or Routing.ROUND_ROBIN)
    if question.requests:
        raise InputError(
            "turns: a job's requests wait in a pile, so none can follow another's answer. Give "
            "turns 1, with a prefix_share if all the prompts begin alike."
        )
    stated, text = demand.prefix_share if is_stated else None, 1 - images / demand.peak_input_tokens
    reuse = Reuse(source, stated, demand.miss_share, text)
    return replace(
        demand,
        routing=question.routing or Routing.PREFIX,
        prefix_share=reuse.most,
        turns=source.turns if isinstance(source, Sessions) else None,
        reuse=reuse,
    )


def _sessions(demand: Demand) -> Sessions | None:
    """What users find cached is taken to be their own earlier turns, unless `turns` is 1."""
    turns = demand.turns or 1
    if demand.turns is None and demand.think_s is not None and demand.prefix_share:
        turns = turns_implied(demand.prefix_share / (1 - demand.miss_share))
    if turns == 1:
        return None
    prompt, answer = demand.peak_input_tokens, demand.peak_output_tokens
    longest = demand.max_model_len - answer
    return Sessions(turns, demand.think_s or 0, prompt, demand.input_cv, answer, longest)


def _with_images(values: dict[str, Any], tokens: float) -> dict[str, float]:
    """From here on a prompt's length includes its images."""
    if not tokens:
        return {}
    peak = with_image_tokens(Demand(**values).workload(), tokens)
    return {
        "input_tokens": values["input_tokens"] + tokens,
        "peak_input_tokens": float(peak.input_tokens),
        "input_cv": float(peak.input_cv),
        "prefix_share": float(peak.prefix_share),
    }


def rounded_length(tokens: float) -> int:
    return math.ceil(tokens / LENGTH_STEP) * LENGTH_STEP


def longest_request(demand: Demand) -> float:
    """Tokens of a long prompt with a long answer."""
    deviations = normal_quantile(LONG_REQUEST)
    lengths = (
        (demand.peak_input_tokens, demand.input_cv),
        (demand.peak_output_tokens, demand.output_cv),
    )
    return sum(max(float(length_at(mean, cv, deviations)), mean) for mean, cv in lengths)

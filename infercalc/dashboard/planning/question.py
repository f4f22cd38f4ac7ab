"""The question on Plan: which kind it is, which inputs it has, and how it changes.

The model and the requests' shape are the scenario's own. The rest is kept under `plan.`, because
it means something else than on Size: a whole fleet's rate, or a list of devices to try. A link
does not name its kind of question, since the names that it holds tell that, even when emptied.
"""

import json
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from infercalc.dashboard import inputs, link, state, uploads
from infercalc.dashboard.link import SHARED
from infercalc.dashboard.visitor import visitor
from infercalc.dashboard.workspace import is_reference
from infercalc_calc.fleet.demand import DEFAULT_THINK_S, TARGETS, use_case
from infercalc_calc.inputs.budget import Job
from infercalc_calc.inputs.plan import PlanInputs
from infercalc_calc.model.tokens import count_tokens
from infercalc_intake.errors import InputError

PREFIX = "plan."
INHERITED = ("weight_dtype", "kv_dtype")  # from Size, unless a list is given here
OWN = (
    *(name for name in PlanInputs.model_fields if name not in SHARED),
    *("all_plans", "replay", "busy_window_s", "trace_fields"),
)
NAMES = tuple(PREFIX + name for name in (*OWN, "prefix_share"))  # with a trace it is Plan's own

LENGTHS = ("input_tokens", "output_tokens")
PEAK_LENGTHS = ("peak_input_tokens", "peak_output_tokens")
READ_FROM_A_LOG = (
    *("input_cv", "output_cv", "arrival_cv", "peak_to_average", "hourly_load", "too_long_share"),
    "miss_share",
)
_OF_A_LOG = ("trace", "trace_fields", "busy_window_s")
_OF_A_JOB = tuple(Job.model_fields)
_OF_A_SERVICE = (
    *(*TARGETS, *PEAK_LENGTHS, "percentile", "peak_to_average", "arrival_cv", "hourly_load"),
    *("scale_down_s", "turns", "think_s", "routing", "kv_offload_gb", "pools"),
)


class Kind(NamedTuple):
    """A kind of question. One of its `amounts` must have a value, or the page shows `prompt`."""

    title: str
    amounts: tuple[str, ...]
    prompt: str
    opening: Mapping[str, object]
    lacks: tuple[str, ...]  # the inputs that mean nothing to it


KINDS = {
    "traffic": Kind(
        "Traffic",
        ("rate",),
        "Give the requests a second that the whole fleet must serve.",
        {"rate": link.OPENING_FLEET_RATE},
        ("users", *_OF_A_LOG, *_OF_A_JOB),
    ),
    "users": Kind(
        "Users",
        ("users",),
        "Give the number of users who are in session at once.",
        {"users": 1000},
        ("rate", *_OF_A_LOG, *_OF_A_JOB),
    ),
    "log": Kind(
        "A log",
        ("trace",),
        "Upload a log of requests in the sidebar, and the fleet is sized for its busy period.",
        {"trace": ""},
        ("users", "think_s", "turns", "images", "image_size", *LENGTHS, *PEAK_LENGTHS, *_OF_A_JOB),
    ),
    "job": Kind(
        "A job",
        ("requests",),
        "Give the number of requests in one run of the job.",
        {"requests": "1M", "deadline_h": 6},
        ("rate", "users", *_OF_A_LOG, *_OF_A_SERVICE),
    ),
    "owned": Kind(
        "Owned hardware",
        ("devices", "budget_usd_per_month", "replicas"),
        "Give the number of devices that you have, or what you can spend a month.",
        {"devices": 16, "think_s": DEFAULT_THINK_S},
        ("rate", "users", "growth_per_month", *_OF_A_LOG, *_OF_A_JOB),
    ),
}


def kind() -> str:
    """Beside any traffic, devices and a budget are only limits."""
    if "plan.trace" in state.scenario():
        return "log"
    kinds = {"requests": "job", "users": "users", "rate": "traffic"}
    named = [name for name in kinds if PREFIX + name in state.scenario()]
    return kinds[next(iter(state.pick(named, PREFIX)), named[0])] if named else "owned"


def prompt() -> str | None:
    """What the question still needs, if anything."""
    asked = KINDS[kind()]
    return None if state.pick(asked.amounts, PREFIX) else asked.prompt


def plan_inputs() -> dict[str, str]:
    """The scenario as inputs of `plan`. A log brings its own lengths and shared prefix."""
    given = uploads.with_file_names(state.pick(SHARED)) | inherited() | state.pick(OWN, PREFIX)
    if kind() != "log":
        return given
    given = {name: v for name, v in given.items() if name not in (*LENGTHS, "prefix_share")}
    return given | state.pick(["prefix_share"], PREFIX)


def inherited() -> dict[str, str]:
    """What the user chose on Size. What a plan put there must not narrow the next plan."""
    return state.pick(name for name in INHERITED if name not in state.listed(link.FROM_PLAN))


def in_link(values: Mapping[str, Any]) -> dict[str, Any]:
    return {link.plan_name(name): value for name, value in values.items()}


def change(values: Mapping[str, Any]) -> None:
    """Set inputs of `plan` by their own names."""
    state.update(in_link(values))


def ask(name: str) -> None:
    """Turn to another kind of question, and drop what it would not show."""
    old, new = KINDS[kind()], KINDS[name]
    own = [*old.amounts, *(each for each in old.opening if each != "think_s")]
    if name == "traffic" and not state.pick(["turns"], PREFIX):
        own.append("think_s")
    others = [each for each in new.lacks if each not in SHARED]
    others += READ_FROM_A_LOG if name == "log" else ()
    opening = {k: v for k, v in new.opening.items() if k in own or not state.pick([k], PREFIX)}
    changes = in_link(dict.fromkeys([*own, *others]) | opening)
    changes |= dict.fromkeys(("plan.prefix_share", "plan.busy_period", "view.plan"))
    if old is KINDS["job"]:
        changes |= link.OPENING_TARGETS
    if name == "owned" and not state.listed("plan.hardware"):
        changes["plan.hardware"] = state.scenario()["hardware"]
    if lost := _labels(each for each in others if each == "trace" or each not in (*own, "think_s")):
        state.update_undoably(changes, f"Cleared what this question does not take: {lost}.")
    else:
        state.update(changes)


def _labels(names: Iterable[str]) -> str:
    return "; ".join(inputs.declared(PREFIX + name).label for name in state.pick(names, PREFIX))


def figures_of(case: str) -> dict[str, float | None]:
    """What a use case sets and clears, among the inputs that this question has."""
    of_sessions = ("turns", "think_s") if kind() == "traffic" else ("turns",)
    figures = dict.fromkeys((*TARGETS, *of_sessions, *PEAK_LENGTHS)) | use_case(case)
    return {name: value for name, value in figures.items() if name not in KINDS[kind()].lacks}


def asking(workload: Mapping[str, Any]) -> dict[str, Any]:
    """The changes that ask exactly what a saved workload asks."""
    values = {**use_case(workload.get("use_case")), **workload, "use_case": None}
    values |= dict.fromkeys(TARGETS if workload.get("requests") else ())
    dropped = dict.fromkeys((*inherited(), "plan.trace", "plan.prefix_share", "view.plan"))
    values["busy_period"] = (period := workload.get("busy_period")) and _kept_period(period)
    return dropped | in_link({name: values.get(name) for name in (*SHARED, *OWN, "busy_period")})


def _kept_period(period: Mapping[str, Any]) -> str:
    content = json.dumps(period).encode()
    return visitor().workspace.add("period", "from a scenario", content, lambda _: period).reference


def sample_tokens(model: str, sample: str) -> int:
    if is_reference(model):
        raise InputError("model: a config has no tokenizer. Choose a model of the same family.")
    return max(count_tokens(model, sample), 1)

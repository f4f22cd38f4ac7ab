"""The question as a link holds it: text values by name, and the rules by which they change.

A name is an input of `estimate` or `compare`, or one page's own, such as `plan.rate`. An absent
value takes the engine's default. Values are checked by the engine alone, so a URL is as safe as a
flag.
"""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from infercalc.dashboard.workspace import file_name
from infercalc_calc.fleet.demand import TARGETS, use_case
from infercalc_intake.errors import InputError

Values = dict[str, str]

MAX_VALUE_LENGTH = 20_000
OPENING = {
    "model": "meta-llama/Llama-3.1-8B-Instruct",
    "hardware": "h100-sxm",
    "concurrency": "32",
    "input_tokens": "1024",
    "output_tokens": "256",
}
OPENING_RATE = "5"
OPENING_TARGETS = {"plan.ttft_ms": "1000", "plan.tpot_ms": "50"}
OPENING_FLEET_RATE = "20"
_OPENING_RIVALS = "h200-sxm,a100-sxm-80gb,l40s,mi300x"

SHARED = ("model", "input_tokens", "output_tokens", "prefix_share", "price_kind")
"""Inputs of `plan` that mean the same on Size, and so go without `plan.`."""
FROM_PLAN = "from_plan"
"""Lists the settings on Size that a plan chose for one model and device, and the user did not."""

_TRAFFIC = (
    "plan.rate",
    "plan.users",
    "plan.devices",
    "plan.budget_usd_per_month",
    "plan.replicas",
    "plan.trace",
    "plan.requests",
)
_KEPT_EMPTY = (*_TRAFFIC, "with_hardware")  # or the page would fill them in again
_HOLDS_FOR = {
    "usd_per_device_hour": ("your own price", "hardware"),
    "engine_version": ("the engine's version", "engine"),
    "plan.usd_per_device_hour": ("your own price", "plan.hardware"),
    "plan.purchase_usd_per_device": ("the purchase price", "plan.hardware"),
    "plan.power_w": ("the power", "plan.hardware"),
    "plan.engine_version": ("the engine's version", "plan.engine"),
    "plan.too_long_share": ("the share of requests too long", "model", "plan.max_model_len"),
    "plan.busy_period": (
        "the busy period of a saved log",
        *("input_tokens", "output_tokens", "prefix_share", "plan.miss_share"),
        *("plan.input_cv", "plan.output_cv", "plan.arrival_cv"),
    ),
    "plan.replica_rate": (
        "the measured rate",
        *("model", "plan.hardware", "plan.engine", "plan.weight_dtype"),
    ),
}
"""Values that are true of one device, engine or model only: their words, and what they rest on."""


def as_text(value: Any) -> str:
    if isinstance(value, list | tuple):
        return ",".join(map(as_text, value))
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        text = str(int(value)) if value.is_integer() else repr(value)
        return f"{text}0" if len(text.partition(".")[2]) == 3 else text  # 1.024 reads two ways
    return "" if value is None else str(value).strip()[:MAX_VALUE_LENGTH]


def parts(value: str) -> list[str]:
    """The entries of a list. A model given by its dimensions has commas of its own."""
    entries = [value] if "=" in value else value.split(",")
    return list(dict.fromkeys(filter(None, map(str.strip, entries))))


def plan_name(name: str) -> str:
    """Where a link keeps this input of `plan`."""
    return name if name in SHARED else f"plan.{name}"


def read(query: Mapping[str, str]) -> Values:
    """What a link asks. Without a model and a device there would be nothing to show."""
    given = dict(query)
    for name in SHARED:
        if f"plan.{name}" in given and (name != "prefix_share" or "plan.trace" not in given):
            given[name] = given.pop(f"plan.{name}")
    given = _with_use_case(given)
    needed = {name: OPENING[name] for name in ("model", "hardware")}
    values = (needed if given.get("model") else OPENING) | changed({}, given)[0]
    return {"load": "open"} | values if "rate" in values else values


def _with_use_case(given: Values) -> Values:
    """A use case stands for its figures. An unknown one stays, for the engine to refuse."""
    with suppress(InputError):
        figures = use_case(given.get("plan.use_case") or None)
        if "plan.trace" in given:
            figures = {name: value for name, value in figures.items() if name in TARGETS}
        if "plan.requests" in given:  # a job has no latency targets
            figures = {name: value for name, value in figures.items() if name not in TARGETS}
        if given.pop("plan.use_case", None):
            traffic = {} if given.keys() & _TRAFFIC else {"plan.rate": OPENING_FLEET_RATE}
            return {plan_name(name): as_text(v) for name, v in figures.items()} | traffic | given
    return given


def opened(values: Values, page: str) -> Values:
    """With what a page starts from, where the link has nothing for it."""
    if page == "Plan" and not values.keys() & _TRAFFIC:
        has_target = any(f"plan.{name}" in values for name in TARGETS)
        return values | {"plan.rate": OPENING_FLEET_RATE} | ({} if has_target else OPENING_TARGETS)
    if page == "Compare" and not any(name.startswith("with_") for name in values):
        return values | {"with_hardware": _OPENING_RIVALS}
    return values


def changed(values: Values, changes: Mapping[str, Any]) -> tuple[Values, list[str]]:
    """The new values, and in words what was cleared because it held only for the old ones.

    None removes a value.
    """
    new = dict(values)
    for name, value in changes.items():
        if as_text(value) or (value is not None and name in _KEPT_EMPTY):
            new[name] = as_text(value)
        else:
            new.pop(name, None)
    if changes.get("load") == "open":
        new.setdefault("rate", OPENING_RATE)
    elif "load" in changes and "load" not in new:
        new.pop("rate", None)  # a rate alone would mean an open load
    replaced = {name for name in changes if name in values and new.get(name) != values[name]}
    cleared = [
        f"{words} ({file_name(new.pop(name))})"
        for name, (words, *rests_on) in _HOLDS_FOR.items()
        if name in new and name not in changes and replaced.intersection(rests_on)
    ]
    if FROM_PLAN in new and FROM_PLAN not in changes:
        planned = [name for name in parts(new.pop(FROM_PLAN)) if name not in changes]
        if planned and replaced & {"model", "hardware"}:
            new = {name: value for name, value in new.items() if name not in planned}
            cleared.append("the settings that Size took from a plan")
        elif planned:
            new[FROM_PLAN] = as_text(planned)
    return new, cleared

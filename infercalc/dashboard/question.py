"""The sidebar of Plan: traffic, targets, and what may be bought.

The model and the requests' shape are the scenario's own. The rest is kept under `plan.`, because
it means something else than on Size: a whole fleet's rate, or a list of devices to try.
"""

import json
from collections.abc import Mapping
from typing import Any

import streamlit as st

from infercalc.dashboard import inputs, link, replica, state, text, uploads
from infercalc.dashboard.link import SHARED
from infercalc.dashboard.visitor import visitor
from infercalc.dashboard.workspace import file_name, is_reference
from infercalc_calc.engines import engines
from infercalc_calc.estimate.deploy import Context
from infercalc_calc.fleet.demand import DEFAULT_THINK_S, DEFAULTS, TARGETS, USE_CASES, use_case
from infercalc_calc.inputs.kinds import Routing
from infercalc_calc.inputs.plan import FleetLimits, Ownership, PlanInputs
from infercalc_calc.inputs.shared import EngineSettings
from infercalc_calc.model.precision import KV_DTYPES, WEIGHT_DTYPES
from infercalc_calc.model.tokens import count_tokens
from infercalc_calc.traffic.readers import read_trace
from infercalc_hardware.offer import PRICE_KINDS
from infercalc_intake.errors import InputError

PREFIX = "plan."
INHERITED = ("weight_dtype", "kv_dtype")  # from Size, unless a list is given here
OWN = (
    *(name for name in PlanInputs.model_fields if name not in SHARED),
    *("all_plans", "replay", "busy_window_s"),
)
NAMES = tuple(PREFIX + name for name in (*OWN, "prefix_share"))  # with a trace it is Plan's own

_KINDS = {
    "rate": "Requests a second",
    "users": "Users",
    "devices": "What my devices or budget hold",
}
_FIRST_AMOUNTS = {"rate": 20, "users": 1000, "devices": 16}
_PEAK_LENGTHS = ("peak_input_tokens", "peak_output_tokens")
_SHAPE = ("peak_to_average", "arrival_cv", "input_cv", "output_cv")
_LAYOUT = ("tp", "pp", "ep", "dp")
_MARGINS = ("percentile", "latency_ms", "headroom", "spare_replicas", "replicas", "replica_rate")
_TERMS = ("discount", "usd_per_device_hour", "api_usd_per_m_input", "api_usd_per_m_output")
_LIMITS, _FLEET, _OWNED = (
    tuple(each.model_fields) for each in (EngineSettings, FleetLimits, Ownership)
)


def plan_inputs() -> dict[str, str]:
    """The scenario as inputs of `plan`. A trace brings its own lengths and shared prefix."""
    given = uploads.with_file_names(state.pick(SHARED)) | _inherited() | state.pick(OWN, PREFIX)
    if not _has_trace():
        return given
    traced = ("input_tokens", "output_tokens", "prefix_share")
    given = {name: value for name, value in given.items() if name not in traced}
    return given | state.pick(["prefix_share"], PREFIX)


def _inherited() -> dict[str, str]:
    """What the user chose on Size. What a plan put there must not narrow the next plan."""
    return state.pick(name for name in INHERITED if name not in state.listed(link.FROM_PLAN))


def _has_trace() -> bool:
    return "plan.trace" in state.scenario()


def _in_link(values: Mapping[str, Any]) -> dict[str, Any]:
    return {link.plan_name(name): value for name, value in values.items()}


def change(values: Mapping[str, Any]) -> None:
    """Set inputs of `plan` by their own names."""
    state.update(_in_link(values))


def asking(workload: Mapping[str, Any]) -> dict[str, Any]:
    """The changes that ask exactly what a saved workload asks."""
    values = {**use_case(workload.get("use_case")), **workload, "use_case": None}
    values |= dict.fromkeys(TARGETS if workload.get("requests") else ())
    dropped = dict.fromkeys((*_inherited(), "plan.trace", "plan.prefix_share", "view.plan"))
    values["busy_period"] = (period := workload.get("busy_period")) and _kept_period(period)
    return dropped | _in_link({name: values.get(name) for name in (*SHARED, *OWN, "busy_period")})


def _kept_period(period: Mapping[str, Any]) -> str:
    content = json.dumps(period).encode()
    return visitor().workspace.add("period", "from a scenario", content, lambda _: period).reference


def sample_tokens(model: str, sample: str) -> int:
    if is_reference(model):
        raise InputError("model: a config has no tokenizer. Choose a model of the same family.")
    return max(count_tokens(model, sample), 1)


def show(context: Context) -> None:
    replica.model()
    _traffic()
    others = st.container()
    _row("ttft_ms", "tpot_ms")
    inputs.several("plan.hardware", replica.device_titles(context), "The whole catalog")
    usual = _inherited().get("weight_dtype", "As in the checkpoint")
    inputs.several("plan.weight_dtype", WEIGHT_DTYPES, usual)
    _traffic_in_detail()
    limits = () if _has_trace() or _kind() == "devices" else _FLEET
    with _fold("Targets and margins", "replay", *_MARGINS, *limits):
        _column(*_MARGINS, *limits)
        inputs.choice("plan.replay", {"true": "Always", "false": "Never"}, "For a trace or a job")
    with _fold("Engines and layouts", "engine", "kv_dtype", "all_plans", *_LAYOUT, *_LIMITS):
        serving = [name for name, engine in engines().items() if engine.serves]
        inputs.several("plan.engine", serving, "The usual one")
        usual = _inherited().get("kv_dtype", "As the activations")
        inputs.several("plan.kv_dtype", KV_DTYPES, usual)
        _row(*_LAYOUT)
        _column(*_LIMITS)
        inputs.choice("plan.all_plans", {"true": "Every layout"}, "The best of each device")
    with _fold("Prices", "provider", "price_kind", *_TERMS):
        inputs.several("plan.provider", context.catalog.providers, "All")
        inputs.choice("price_kind", PRICE_KINDS[1:], PRICE_KINDS[0])
        _column(*_TERMS)
    with _fold("Owned hardware", *_OWNED):
        _column(*_OWNED)
    with others:  # a link may set an input that this kind of traffic has no field for
        _column(*(name for name in state.pick(OWN, PREFIX) if PREFIX + name not in visitor().drawn))


def _kind() -> str:
    """An emptied field still says which kind of traffic is being typed."""
    named = [name for name in ("users", "rate", *_FLEET) if PREFIX + name in state.scenario()]
    first = next(iter([*state.pick(named, PREFIX), *named]), "rate")
    return "devices" if first in _FLEET else first


def _traffic() -> None:
    if _has_trace():
        text.notice(f"Traffic comes from the trace {file_name(state.scenario()['plan.trace'])}.")
        inputs.entry("plan.rate", "The trace's", "Rescale it to requests/s")
        _row(*_FLEET)
        inputs.entry("plan.prefix_share", "The trace's")
        inputs.button("Forget the trace", _forget_trace)
        return
    kind = _kind()
    inputs.picker("Traffic", _KINDS, kind, _ask_by, "traffic")
    _row(*{"rate": ["rate"], "users": ["users", "think_s"], "devices": _FLEET}[kind])
    replica.lengths()


def _ask_by(kind: str) -> None:
    dropped = ["rate", "users", "think_s", *(_FLEET if _kind() == "devices" else ())]
    change(dict.fromkeys(dropped) | {kind: _FIRST_AMOUNTS[kind]})


def _traffic_in_detail() -> None:
    with _fold(
        "Traffic in detail",
        "routing",
        "miss_share",
        "turns",
        *_SHAPE,
        *["prefix_share"] * (not _has_trace()),
    ):
        if not _has_trace():
            cases = {"": "Choose a use case"} | {name: name.capitalize() for name in USE_CASES}
            inputs.picker(
                "Start from",
                cases,
                "",
                _start_from,
                "use-case",
                inputs.declared("plan.use_case").help(),
            )
            inputs.entry("prefix_share")
        _row(*_SHAPE)
        inputs.entry("plan.miss_share")
        inputs.entry("plan.turns")
        inputs.choice("plan.routing", list(map(str, Routing)), "To suit the traffic")
        inputs.upload("Trace", "trace", _take_trace, inputs.declared("plan.trace").help())
        if not _has_trace():
            st.text_area(
                "Sample prompt", key="sample", help=inputs.declared("plan.sample_text").help()
            )
            inputs.button("Count its tokens", _count)


def _start_from(name: str) -> None:
    change(dict.fromkeys(("use_case", "turns", *TARGETS, *_PEAK_LENGTHS)) | use_case(name))


def _take_trace(name: str, content: bytes) -> None:
    upload = visitor().workspace.add("trace", name, content, lambda _: read_trace(content))
    replaced = ["rate", "users", "think_s", "turns", *_SHAPE, *_PEAK_LENGTHS]
    if _kind() == "devices" and not _has_trace():
        replaced += _FLEET
    changes = _in_link(dict.fromkeys(replaced) | {"trace": upload.reference})
    state.update_undoably(changes, f"The traffic is now that of {name}.")


def _forget_trace() -> None:
    if name := file_name(state.scenario().get("plan.trace", "")):
        changes: dict[str, Any] = dict.fromkeys(
            ("plan.trace", "plan.prefix_share", "plan.busy_window_s")
        )
        if not state.pick(("rate", "users", *_FLEET), PREFIX):
            changes["plan.rate"] = _FIRST_AMOUNTS["rate"]
        state.update_undoably(changes, f"Forgot the trace {name}.")


def _count() -> None:
    if not (sample := st.session_state["sample"]).strip():
        raise InputError("Sample prompt: paste a typical prompt first.")
    tokens = sample_tokens(state.scenario()["model"], sample)
    change({"input_tokens": tokens})
    visitor().tell(f"The sample has {tokens:,} tokens, which is now the input length.")


def _usual() -> dict[str, object]:
    """What an empty field stands for, where its declaration does not say."""
    traced = dict.fromkeys(_SHAPE if _has_trace() else (), "The trace's")
    return _in_link({**DEFAULTS, "think_s": DEFAULT_THINK_S, **traced})


def _row(*names: str) -> None:
    inputs.entries(*(PREFIX + name for name in names), usual=_usual())


def _column(*names: str) -> None:
    for name in names:
        inputs.entry(PREFIX + name, _usual().get(PREFIX + name))


def _fold(title: str, *names: str) -> Any:
    return inputs.fold(title, *map(link.plan_name, names))

"""The sidebar of Plan: traffic, targets, and what may be bought.

The model and the requests' shape are the scenario's own. The rest is kept under `plan.`, because
it means something else than on Size: a whole fleet's rate, or a list of devices to try.
"""

from collections.abc import Mapping
from typing import Any

import streamlit as st

from calc.engines import engines
from calc.model.precision import KV_DTYPES, WEIGHT_DTYPES
from calc.model.tokens import count_tokens
from calc.plan.demand import DEFAULT_THINK_S, DEFAULTS, TARGETS, USE_CASES, use_case
from calc.plan.question import Question
from calc.prepared import Context
from calc.traffic.trace import read_trace
from hardware.offer import PRICE_KINDS
from infercalc.api.planning.glossary import PLAN_INPUTS
from infercalc.dashboard import inputs, replica, state, text
from infercalc.dashboard.visitor import visitor

PREFIX = "plan."
SHARED = ("model", "input_tokens", "output_tokens", "prefix_share", "price_kind")
INHERITED = ("weight_dtype", "kv_dtype")  # from Size, unless a list is given here
OWN = tuple(name for name in Question.model_fields if name not in (*SHARED, "use_case"))
NAMES = tuple(PREFIX + name for name in OWN)

_OPENING = {"plan.rate": "20", "plan.ttft_ms": "1000", "plan.tpot_ms": "50"}
_KINDS = {
    "rate": "Requests a second",
    "users": "Users",
    "devices": "What my devices or budget hold",
}
_FIRST_AMOUNTS = {"rate": 20, "users": 1000, "devices": 16}
_PEAK_LENGTHS = {"peak_input_tokens": "Input at peak", "peak_output_tokens": "Output at peak"}
_SHAPE = {
    "peak_to_average": "Peak ÷ average",
    "arrival_cv": "Burstiness",
    "input_cv": "Input spread",
    "output_cv": "Output spread",
}
_LAYOUT = {"tp": "Tensor", "pp": "Pipeline", "ep": "Expert", "dp": "Data"}
_LIMITS = {
    "engine_version": "Engine version",
    "max_model_len": "Longest request, tokens",
    "max_num_seqs": "Most requests at once",
    "max_num_batched_tokens": "Most tokens a step",
    "gpu_memory_utilization": "Memory fraction",
}
_MARGINS = {
    "headroom": "Headroom",
    "spare_replicas": "Spare replicas",
    "replica_rate": "Measured requests/s a replica",
}
_FLEET = {"devices": "Devices", "budget_usd_per_month": "USD a month"}
_TERMS = {
    "discount": "Discount",
    "usd_per_device_hour": "Your own USD a device-hour",
    "api_usd_per_m_input": "An API's USD a million input",
    "api_usd_per_m_output": "An API's USD a million output",
}
_OWNED = {
    "purchase_usd_per_device": "Purchase, USD a device",
    "lifetime_years": "Lifetime, years",
    "power_w": "Power a device, W",
    "pue": "PUE",
    "usd_per_kwh": "USD a kWh",
}


def plan_inputs() -> dict[str, str]:
    """The scenario as inputs of `plan`. A trace brings its own lengths and shared prefix."""
    given = state.pick(SHARED) | state.pick(INHERITED) | state.pick(OWN, PREFIX)
    traced = ("input_tokens", "output_tokens", "prefix_share") if visitor().trace else ()
    return {name: value for name, value in given.items() if name not in traced}


def change(values: Mapping[str, Any]) -> None:
    """Set inputs of `plan` by their own names."""
    state.update({name if name in SHARED else PREFIX + name: v for name, v in values.items()})


def adopt(workload: Mapping[str, Any]) -> None:
    """Ask exactly what a saved workload asks."""
    values = {**use_case(workload.get("use_case")), **workload}
    visitor().trace = None
    state.update(dict.fromkeys(INHERITED))
    change({name: values.get(name) for name in (*SHARED, *OWN)})


def sample_tokens(model: str, sample: str) -> int:
    return max(count_tokens(model, sample, local=visitor().trusted), 1)


def show(context: Context) -> None:
    state.open_with(_OPENING, NAMES)
    replica.model()
    _traffic()
    _row({"ttft_ms": "TTFT target, ms", "tpot_ms": "TPOT target, ms"})
    _several("hardware", "Hardware to try", replica.device_titles(context), "The whole catalog")
    usual = state.scenario().get("weight_dtype", "As in the checkpoint")
    _several("weight_dtype", "Weights to allow", WEIGHT_DTYPES, usual)
    _traffic_in_detail()
    limits = {} if _kind() == "devices" else {k: f"At most: {v}" for k, v in _FLEET.items()}
    more = {"percentile": "Percentile", "latency_ms": "Latency target, ms"} | _MARGINS | limits
    with _fold("Targets and margins", *more):
        _column(more)
    with _fold("Engines and layouts", "engine", "kv_dtype", "all_plans", *_LAYOUT, *_LIMITS):
        serving = [name for name, engine in engines().items() if engine.serves]
        _several("engine", "Engines to try", serving, "The usual one")
        usual = state.scenario().get("kv_dtype", "As the activations")
        _several("kv_dtype", "KV caches to allow", KV_DTYPES, usual)
        _row(_LAYOUT)
        _column(_LIMITS)
        every, best = {"true": "Every layout"}, "The best of each device"
        inputs.choice(f"{PREFIX}all_plans", "List", every, best, PLAN_INPUTS["all_plans"])
    with _fold("Prices", "provider", "price_kind", *_TERMS):
        _several("provider", "Providers", context.catalog.providers, "All")
        inputs.choice("price_kind", "Kind of price", PRICE_KINDS[1:], PRICE_KINDS[0])
        _column(_TERMS)
    with _fold("Owned hardware", *_OWNED):
        _column(_OWNED)


def _kind() -> str:
    given = state.pick(("users", "rate", *_FLEET), PREFIX)
    first = next(iter(given), "rate")
    return "devices" if first in _FLEET else first


def _traffic() -> None:
    if trace := visitor().trace:
        text.notice(f"Traffic comes from the trace {trace[0]}.")
        _column({"rate": "Rescale it to requests/s"})
        inputs.button("Forget the trace", _forget_trace)
        return
    kind = _kind()
    inputs.picker("Traffic", _KINDS, kind, _ask_by, "traffic")
    amounts = {
        "rate": {"rate": "Requests/s, whole fleet"},
        "users": {"users": "Users", "think_s": "Think time, s"},
        "devices": _FLEET,
    }
    _row(amounts[kind])
    replica.lengths()
    if state.pick(_PEAK_LENGTHS, PREFIX):
        _row(_PEAK_LENGTHS)


def _ask_by(kind: str) -> None:
    dropped = ["rate", "users", "think_s", *(_FLEET if _kind() == "devices" else ())]
    change(dict.fromkeys(dropped) | {kind: _FIRST_AMOUNTS[kind]})


def _traffic_in_detail() -> None:
    with _fold("Traffic in detail", *_SHAPE, "prefix_share"):
        if not visitor().trace:
            cases = {"": "Choose a use case"} | {name: name.capitalize() for name in USE_CASES}
            inputs.picker("Start from", cases, "", _start_from, "use-case", PLAN_INPUTS["use_case"])
            inputs.entry("prefix_share", "Cached share of the prompt", 0)
        _row(_SHAPE)
        inputs.upload("Trace", "trace", _take_trace, PLAN_INPUTS["trace"])
        if not visitor().trace:
            st.text_area("Sample prompt", key="sample", help=PLAN_INPUTS["sample_text"])
            inputs.button("Count its tokens", _count)


def _start_from(name: str) -> None:
    change(dict.fromkeys((*TARGETS, *_PEAK_LENGTHS)) | use_case(name))


def _take_trace(name: str, content: bytes) -> None:
    visitor().trace = name, read_trace(content)
    change(dict.fromkeys(("rate", "users", "think_s", *_SHAPE, *_PEAK_LENGTHS)))


def _forget_trace() -> None:
    visitor().trace = None
    change({"rate": _FIRST_AMOUNTS["rate"]})


def _count() -> None:
    if not (sample := st.session_state["sample"]).strip():
        visitor().tell("Paste a typical prompt first.", "warning")
        return
    tokens = sample_tokens(state.scenario()["model"], sample)
    change({"input_tokens": tokens})
    visitor().tell(f"The sample has {tokens:,} tokens, which is now the input length.")


def _field(name: str, label: str) -> tuple[str, str, Any, str]:
    usual = {**DEFAULTS, "think_s": DEFAULT_THINK_S}.get(name, Question.model_fields[name].default)
    traced = visitor().trace and name in ("rate", *_SHAPE)
    return PREFIX + name, label, "The trace's" if traced else usual, PLAN_INPUTS[name]


def _row(labels: Mapping[str, str]) -> None:
    """Two entries to a line."""
    fields = [_field(*each) for each in labels.items()]
    for start in range(0, len(fields), 2):
        inputs.side_by_side(*fields[start : start + 2])


def _column(labels: Mapping[str, str]) -> None:
    for each in labels.items():
        inputs.entry(*_field(*each))


def _several(name: str, label: str, options: inputs.Options, usual: str) -> None:
    inputs.several(
        PREFIX + name, label, options, usual, PLAN_INPUTS[name].replace(", with commas", "")
    )


def _fold(title: str, *names: str) -> Any:
    return inputs.fold(title, *(name if name in SHARED else PREFIX + name for name in names))

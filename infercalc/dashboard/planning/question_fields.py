"""The sidebar of Plan: the few inputs of the question at hand, and the rest in folds."""

from collections.abc import Iterable, Mapping
from functools import partial

import streamlit as st

from infercalc.dashboard import inputs, link, replica, state, text
from infercalc.dashboard.planning import question
from infercalc.dashboard.planning.question import PREFIX
from infercalc.dashboard.visitor import visitor
from infercalc.dashboard.workspace import file_name
from infercalc_calc.engines import engines
from infercalc_calc.estimate.deploy import Context
from infercalc_calc.fleet.demand import DEFAULT_THINK_S, DEFAULTS, TARGETS, USE_CASES
from infercalc_calc.inputs.budget import Loss
from infercalc_calc.inputs.kinds import Routing
from infercalc_calc.inputs.plan import PlanOptions
from infercalc_calc.model.precision import KV_DTYPES, WEIGHT_DTYPES
from infercalc_calc.traffic.readers import read_trace
from infercalc_intake.errors import InputError
from infercalc_intake.values import validated

# Each string is one line of fields.
_SERVICE = ("input_tokens output_tokens", "ttft_ms tpot_ms")
_TO_TRY = ("hardware", "weight_dtype")
_IN_VIEW = {
    "traffic": ("rate", "use_case", *_SERVICE, *_TO_TRY),
    "users": ("users think_s", "use_case", *_SERVICE, *_TO_TRY),
    "log": ("trace", "rate", "ttft_ms tpot_ms", *_TO_TRY),
    "job": ("requests", "deadline_h", "runs_per_month", "use_case", _SERVICE[0], *_TO_TRY),
    "owned": (
        *("hardware", "devices budget_usd_per_month", "think_s", "use_case", *_SERVICE),
        "weight_dtype",
    ),
}
_FOLDED = {
    "Requests and caching": (
        *("input_cv", "output_cv", "peak_input_tokens", "peak_output_tokens", "arrival_cv"),
        *("too_long_share", "turns think_s", "prefix_share", "miss_share", "kv_offload_gb"),
        *("routing", "sample_text"),
    ),
    "Peaks and growth": (
        *("hourly_load", "peak_to_average", "busy_window_s", "months", "growth_per_month"),
        *("cold_start_s", "scale_down_s"),
    ),
    "Margins and limits": (
        *("latency_ms", "percentile headroom", "survive", "zones", "spare_replicas"),
        *("devices budget_usd_per_month", "replicas", "replica_rate", "replay"),
    ),
    "Engines and layouts": (
        *("engine", "kv_dtype", "tp pp", "ep dp", "pools", "engine_version"),
        *("gpu_memory_utilization", "max_model_len", "max_num_seqs", "max_num_batched_tokens"),
        "all_plans",
    ),
    **replica.ADDITIONS,
    "Prices and buying": (
        *("provider", "region", "price_kind", "term_months", "discount", "usd_per_device_hour"),
        *("purchase_usd_per_device", "devices_per_server", "lifetime_years", "pue", "power_w"),
        *("usd_per_kwh", "api_usd_per_m_input", "api_usd_per_m_output"),
        "api_usd_per_m_cached_input",
    ),
}
_CHOICES: dict[str, tuple[inputs.Options, str]] = {
    **replica.CHOICES,
    "routing": (list(map(str, Routing)), "To suit the traffic"),
    "survive": ({str(each): f"A {each}" for each in Loss}, "Nothing"),
    "pools": ({"any": "Also prefill and decode apart"}, "One pool"),
    "replay": ({"true": "Always", "false": "Never"}, "For a log or a job"),
    "all_plans": ({"true": "Every layout"}, "The best of each device"),
}
"""The options of each, and the words for giving none."""
_USUAL = {
    **DEFAULTS,
    **replica.USUAL,
    "hourly_load": "Flat. Paste 24 or 168 loads",
    "months": 1,
    "turns": 1,
    "draft_tokens": "None. Try 0,1,3",
    "region": "Anywhere",
    **dict.fromkeys(TARGETS, "None"),
    **dict.fromkeys(("tp", "pp", "ep", "dp", "max_num_seqs", "max_num_batched_tokens"), "Searched"),
}
"""What an empty field stands for, where its declaration does not say."""


def show(context: Context) -> None:
    kind = question.kind()
    field, lacks = partial(_field, context, kind), question.KINDS[kind].lacks
    replica.model()
    inputs.lines(_IN_VIEW[kind], field)
    _strays(lacks)
    elsewhere = {*lacks, *inputs.names_in(_IN_VIEW[kind])}
    elsewhere |= {"sample_text"} if kind == "log" else set()
    for title, every in _FOLDED.items():
        lines = inputs.without(every, elsewhere)
        names = [_in_link(kind, name) for name in inputs.names_in(lines)]
        if "plan.kv_dtype" in names and not state.listed("plan.kv_dtype"):
            names += question.inherited().keys() & {"kv_dtype"}
        inputs.lazy_fold(title, names, partial(inputs.lines, lines, field))


def _in_link(kind: str, name: str) -> str:
    return PREFIX + name if (kind, name) == ("log", "prefix_share") else link.plan_name(name)


def _strays(lacks: Iterable[str]) -> None:
    """A link or a scenario may set what this question has no field for."""
    if names := state.pick(("use_case", *lacks), PREFIX):
        text.note("Also set, though this question does not ask for it:")
        for name in names:
            inputs.entry(PREFIX + name)
    if state.scenario().get("plan.busy_period"):
        text.notice("The requests are those of the busy period that the scenario saved from a log.")
        forget = partial(state.update_undoably, {"plan.busy_period": None}, "Forgot that period.")
        inputs.button("Forget the busy period", forget)


def _field(context: Context, kind: str, name: str) -> None:
    linked = _in_link(kind, name)
    if own := {"use_case": _use_case, "trace": _log, "sample_text": _sample}.get(name):
        own()
    elif name in _CHOICES:
        inputs.choice(linked, *_CHOICES[name])
    elif listed := _lists(context).get(name):
        inputs.several(linked, *listed)
    else:
        inputs.entry(linked, _usual(kind).get(name))


def _lists(context: Context) -> dict[str, tuple[inputs.Options, str]]:
    on_size = question.inherited()
    return {
        "hardware": (replica.device_titles(context), "The whole catalog"),
        "weight_dtype": (WEIGHT_DTYPES, on_size.get("weight_dtype", "As in the checkpoint")),
        "kv_dtype": (KV_DTYPES, on_size.get("kv_dtype", "As the activations")),
        "engine": ({name: x.title for name, x in engines().items() if x.serves}, "The usual one"),
        "provider": (context.catalog.providers, "All"),
    }


def _usual(kind: str) -> Mapping[str, object]:
    if kind == "log":
        return _USUAL | dict.fromkeys(
            (*question.READ_FROM_A_LOG, "prefix_share", "rate"), "The log's"
        )
    pause = "For an answer in users" if kind == "owned" else DEFAULT_THINK_S
    return _USUAL | {"think_s": pause}


def _use_case() -> None:
    """It shows the use case whose figures the fields hold, if any."""
    given = question.plan_inputs()

    def is_held(case: str) -> bool:
        figures = question.figures_of(case).items()
        return all(given.get(name, "") == link.as_text(value) for name, value in figures)

    def start_from(case: str) -> None:
        question.change({"use_case": None, **question.figures_of(case)} if case else {})

    titles = {"": "Your own figures"} | {name: name.capitalize() for name in USE_CASES}
    held, meaning = next(filter(is_held, USE_CASES), ""), inputs.declared("plan.use_case").help()
    inputs.picker("Use case", titles, held, start_from, "use-case", meaning)


def _log() -> None:
    """Its fields are named before it is read, so they cannot be edited afterwards."""
    if name := file_name(state.scenario()["plan.trace"]):
        fields = state.scenario().get("plan.trace_fields")
        text.notice(f"Traffic comes from “{name}”" + f", read with “{fields}”" * bool(fields) + ".")
        forget = {"plan.trace": "", "plan.busy_window_s": None}
        words = f"Forgot the trace {name}."
        inputs.button("Forget the trace", partial(state.update_undoably, forget, words))
    else:
        inputs.upload("Trace", "trace", _take_log, inputs.declared("plan.trace").help())
        inputs.entry("plan.trace_fields", "Found by themselves")


def _take_log(name: str, content: bytes) -> None:
    named = state.pick(["trace_fields"], PREFIX)
    fields = validated(PlanOptions, state.pick(["model"]) | named).trace_fields
    as_read = content + "".join(named.values()).encode()
    upload = visitor().workspace.add(
        "trace", name, as_read, lambda _: read_trace(content, None, fields)
    )
    state.update({"plan.trace": upload.reference})


def _sample() -> None:
    st.text_area("Sample prompt", key="sample", help=inputs.declared("plan.sample_text").help())
    inputs.button("Count its tokens", _count)


def _count() -> None:
    if not (sample := st.session_state["sample"]).strip():
        raise InputError("Sample prompt: paste a typical prompt first.")
    tokens = question.sample_tokens(state.scenario()["model"], sample)
    question.change({"input_tokens": tokens})
    visitor().tell(f"The sample has {tokens:,} tokens, which is now the input length.")

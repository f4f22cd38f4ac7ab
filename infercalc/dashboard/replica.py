"""The sidebar's inputs for one replica, which Size and Compare show and Plan shares in part."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

from infercalc.dashboard import inputs, pasted, state, uploads
from infercalc.dashboard.labels import device_names
from infercalc.dashboard.visitor import visitor
from infercalc.dashboard.workspace import is_reference
from infercalc.formatting import count
from infercalc_calc.engines import engines
from infercalc_calc.estimate.deploy import Context
from infercalc_calc.inputs.estimate import EstimateInputs, LoadInputs
from infercalc_calc.inputs.shared import DEFAULT_INPUT_TOKENS, DEFAULT_OUTPUT_TOKENS
from infercalc_calc.model.precision import KV_DTYPES, WEIGHT_DTYPES
from infercalc_calc.model.presets import preset_ids
from infercalc_hardware.offer import PRICE_KINDS

# Each string is one line of fields.
ADDITIONS = {
    "Speculation": (
        *("draft_tokens", "draft_kind", "draft_model", "acceptance_rate", "accept_length"),
        "draft_cost",
    ),
    "Adapters and images": (
        *("adapters", "max_loras", "max_lora_rank", "images", "image_size", "text_only"),
    ),
}
_LOAD = (
    "load",
    "requests",
    "prefix_share",
    "miss_share",
    "input_cv",
    "output_cv",
    "arrival_cv percentile",
)
_PRICE = ("provider", "price_kind", "usd_per_device_hour")
_FOLDED = {
    "Kind of load": _LOAD,
    "Engine and cache": (
        *("engine", "engine_version", "date", "kv_dtype", "gpu_memory_utilization"),
        *("max_model_len", "max_num_seqs", "max_num_batched_tokens", "graphs", "kv_offload_gb"),
        "kv_load_us",
    ),
    "Parallelism and pools": (
        *("pp ep", "dp cp", "prefill_workers", "decode_workers", "prefill_tp", "prefill_dp"),
        "prefill_ep",
    ),
    **ADDITIONS,
    "Price": _PRICE,
}
CHOICES: dict[str, tuple[inputs.Options, str]] = {
    "draft_kind": ({"mtp": "MTP", "eagle": "EAGLE", "model": "A draft model"}, "To suit the model"),
    "text_only": ({"true": "Leave the encoder out"}, "Load the whole model"),
    "price_kind": (PRICE_KINDS[1:], PRICE_KINDS[0]),
}
"""The options of each choice that Plan has too, and the words for giving none."""
USUAL: dict[str, object] = {
    "input_tokens": DEFAULT_INPUT_TOKENS,
    "output_tokens": DEFAULT_OUTPUT_TOKENS,
    "usd_per_device_hour": "The catalog's",
    "engine_version": "The newest",
    "gpu_memory_utilization": "The engine's default",
    "max_model_len": "To suit the requests",
    **dict.fromkeys(("adapters", "images", "kv_offload_gb"), "None"),
}
"""What an empty field stands for, where its declaration does not say."""
_USUAL_HERE = USUAL | {
    "concurrency": 1,
    "input_cv": 0,
    "output_cv": 0,
    "requests": "Endless",
    "prefill_workers": "None: one pool",
    **dict.fromkeys(("max_num_seqs", "max_num_batched_tokens"), "The engine's default"),
}
_LOADS = {"static": "One static batch", "saturated": "Saturated", "open": "A request rate"}
_OPEN_ONLY = ("rate", "input_cv", "output_cv", "arrival_cv", "percentile")


def _unused() -> tuple[str, ...]:
    """The inputs that this kind of load has no use for. They have no field, and no force."""
    load = state.scenario().get("load", "closed").casefold()
    unused = {"open": ("concurrency",), "saturated": ("concurrency", *_OPEN_ONLY)}
    return unused.get(load, _OPEN_ONLY)


def replica_inputs() -> dict[str, str]:
    """The scenario as inputs of `estimate`."""
    names = (name for name in EstimateInputs.model_fields if name not in _unused())
    return uploads.with_file_names(state.pick(names))


def card_inputs() -> dict[str, str]:
    """The scenario as inputs of `fits`: the devices, the load and the price."""
    names = ("hardware", "tp", "pp", *LoadInputs.model_fields, *_PRICE)
    return {name: value for name, value in replica_inputs().items() if name in names}


def refusal(result: Mapping[str, Any], context: Context) -> str | None:
    """Why a server would refuse the requests of an estimate, if it would."""
    tokens = result["input_tokens"] + result["image_tokens"] + result["output_tokens"]
    limit = result["max_model_len"] or context.find_model(result["model"]).max_context
    if not limit or tokens <= limit:
        return None
    whose = "the longest request allowed" if result["max_model_len"] else "the model's context"
    return (
        f"Requests of {count(tokens)} tokens would be refused: {whose} is {count(limit)}. "
        "Shorten them, or raise Longest request under Engine and cache."
    )


def model_titles() -> dict[str, str]:
    """Presets go without their owner, for which the sidebar has no room."""
    presets = {each: each.partition("/")[2] for each in preset_ids()}
    ordered = sorted(presets.items(), key=lambda preset: preset[1].casefold())
    uploaded = {each.reference: each.name for each in visitor().workspace.of_kind("model")}
    return uploaded | dict(ordered)


def device_titles(context: Context) -> dict[str, str]:
    return device_names(context.catalog)


def model() -> None:
    paths = ", a path on this machine" if visitor().trusted else ""
    meaning = (
        f"Choose a preset, or type any Hugging Face id{paths} or dimensions "
        "(layers=32,hidden=4096,...). To upload a config.json, open Files below."
    )
    chosen, label = state.scenario()["model"], inputs.declared("model").label
    inputs.picker(label, model_titles(), chosen, _choose, "model", meaning, accept_new_options=True)


def _choose(model: str) -> None:
    """A command that lands in this field must not carry its key into the link."""
    if pasted.is_command(model) and not is_reference(model):
        pasted.take(model)
    elif model.strip():
        state.update({"model": model})


def show(context: Context) -> None:
    inputs.lazy_fold("Paste an engine's command", (), pasted.field)
    model()
    in_view = ("hardware", "concurrency rate tp", "input_tokens output_tokens", "weight_dtype")
    _fields(context, in_view, _FOLDED)


def show_card(context: Context) -> None:
    """Only the fields of `card_inputs`."""
    in_view = ("hardware", "tp pp", "concurrency rate", "input_tokens output_tokens")
    _fields(context, in_view, {"Kind of load": _LOAD, "Price": _PRICE})


def _fields(context: Context, in_view: Iterable[str], folded: Mapping[str, Iterable[str]]) -> None:
    field = partial(_field, context)
    inputs.lines(inputs.without(in_view, _unused()), field)
    for title, every in folded.items():
        lines = inputs.without(every, _unused())
        inputs.lazy_fold(title, inputs.names_in(lines), partial(inputs.lines, lines, field))


def _field(context: Context, name: str) -> None:
    choices = CHOICES | {
        "load": (_LOADS, "Users who wait in turn"),
        "weight_dtype": (WEIGHT_DTYPES, "As in the checkpoint"),
        "kv_dtype": (KV_DTYPES, "As the activations"),
        "engine": ({id: engine.title for id, engine in engines().items()}, "The usual one"),
        "graphs": ({"true": "On", "false": "Off"}, "The engine's default"),
    }
    if name == "hardware":
        meaning = "The accelerator. Catalog lists their figures, and takes your own."
        inputs.choice(name, device_titles(context), meaning=meaning)
    elif name == "provider":
        inputs.choice(name, context.catalog.providers, "Cheapest")
    elif name in choices:
        inputs.choice(name, *choices[name])
    elif name == "input_tokens" and state.pick(["max_model_len"]) and "rate" in _unused():
        inputs.entry(name, "To the limit")
    else:
        inputs.entry(name, _USUAL_HERE.get(name))

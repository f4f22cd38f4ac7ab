"""The sidebar's inputs for one replica, which Size and Compare show and Plan shares in part."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from infercalc.dashboard import inputs, state, uploads
from infercalc.dashboard.visitor import visitor
from infercalc.formatting import count
from infercalc_calc.engines import engines
from infercalc_calc.estimate.deploy import Context
from infercalc_calc.inputs.estimate import EstimateInputs
from infercalc_calc.inputs.shared import DEFAULT_INPUT_TOKENS, DEFAULT_OUTPUT_TOKENS, EngineSettings
from infercalc_calc.model.precision import KV_DTYPES, WEIGHT_DTYPES
from infercalc_calc.model.presets import preset_ids
from infercalc_hardware.offer import PRICE_KINDS

_LOADS = {"static": "One static batch", "saturated": "Saturated", "open": "A request rate"}
_OPEN_ONLY = ("rate", "input_cv", "output_cv", "arrival_cv", "percentile")
_LIMITS = (*EngineSettings.model_fields, "date")
_DRAFTS = ("draft_tokens", "acceptance_rate", "draft_cost")


def replica_inputs() -> dict[str, str]:
    """The scenario as inputs of `estimate`, less those that its kind of load has no use for."""
    given = uploads.with_file_names(state.pick(EstimateInputs.model_fields))
    load = given.get("load", "closed").casefold()
    unused = {"open": ("concurrency",), "saturated": ("concurrency", *_OPEN_ONLY)}
    return {name: v for name, v in given.items() if name not in unused.get(load, _OPEN_ONLY)}


def refusal(result: Mapping[str, Any], context: Context) -> str | None:
    """Why a server would refuse the requests of an estimate, if it would."""
    tokens = result["input_tokens"] + result["output_tokens"]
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
    names = [device.name for device in context.catalog.accelerators.values()]
    return {
        id: device.name if names.count(device.name) == 1 else f"{device.name} ({id})"
        for id, device in context.catalog.accelerators.items()
    }


def model() -> None:
    paths = ", a path on this machine" if visitor().trusted else ""
    meaning = (
        f"Choose a preset, or type any Hugging Face id{paths} or dimensions "
        "(layers=32,hidden=4096,...). To upload a config.json, open Files below."
    )
    inputs.choice("model", model_titles(), meaning=meaning, accept_new_options=True)


def lengths() -> None:
    usual = {"input_tokens": DEFAULT_INPUT_TOKENS, "output_tokens": DEFAULT_OUTPUT_TOKENS}
    inputs.entries(*usual, usual=usual)


def show(context: Context) -> None:
    model()
    meaning = "The accelerator. Catalog lists their figures, and takes your own."
    inputs.choice("hardware", device_titles(context), meaning=meaning)
    load = state.scenario().get("load", "closed").casefold()
    amount = {"open": ["rate"], "saturated": []}.get(load, ["concurrency"])
    inputs.entries(*amount, "tp", usual={"concurrency": 1})
    lengths()
    inputs.choice("weight_dtype", WEIGHT_DTYPES, "As in the checkpoint")
    shape = ("load", "prefix_share", *_OPEN_ONLY[1:] * (load == "open"))
    inputs.lazy_fold("Kind of load", shape, partial(_traffic, load))
    engine = ("engine", "kv_dtype", "graphs", *_LIMITS, *_DRAFTS)
    inputs.lazy_fold("Engine and cache", engine, _engine)
    degrees = ("pp", "ep", "dp", "cp")
    inputs.lazy_fold("More parallelism", degrees, partial(inputs.entries, *degrees))
    price = ("provider", "price_kind", "usd_per_device_hour")
    inputs.lazy_fold("Price", price, partial(_prices, context))


def _traffic(load: str) -> None:
    inputs.choice("load", _LOADS, "Users who wait in turn")
    inputs.entry("prefix_share")
    if load == "open":
        inputs.entries(*_OPEN_ONLY[1:], usual={"input_cv": 0, "output_cv": 0})


def _engine() -> None:
    inputs.choice("engine", list(engines()), "The usual one")
    inputs.choice("kv_dtype", KV_DTYPES, "As the activations")
    for name in _LIMITS:
        inputs.entry(name, "The engine's default")
    inputs.choice("graphs", {"true": "On", "false": "Off"}, "The engine's default")
    for name in _DRAFTS:
        inputs.entry(name)


def _prices(context: Context) -> None:
    inputs.choice("provider", context.catalog.providers, "Cheapest")
    inputs.choice("price_kind", PRICE_KINDS[1:], PRICE_KINDS[0])
    inputs.entry("usd_per_device_hour", "The catalog's")

"""The sidebar's inputs for one replica, which Size and Compare show and Plan shares in part."""

from functools import partial
from typing import Any

from calc.engines import engines
from calc.model.precision import KV_DTYPES, WEIGHT_DTYPES
from calc.model.presets import preset_ids
from calc.prepared import Context
from calc.scenario import DEFAULT_INPUT_TOKENS, DEFAULT_OUTPUT_TOKENS, Scenario
from hardware.offer import PRICE_KINDS
from infercalc.dashboard import inputs, state
from infercalc.dashboard.visitor import visitor

_LOADS = {"static": "One static batch", "saturated": "Saturated", "open": "A request rate"}
_OPEN_ONLY = ("rate", "input_cv", "output_cv", "arrival_cv", "percentile")
_LIMITS = {
    "engine_version": "Version",
    "date": "Or the version's month",
    "gpu_memory_utilization": "Memory fraction",
    "max_model_len": "Longest request, tokens",
    "max_num_seqs": "Most requests at once",
    "max_num_batched_tokens": "Most tokens a step",
}
_DRAFTS = {
    "draft_tokens": "Speculation: draft tokens",
    "acceptance_rate": "Speculation: acceptance rate",
    "draft_cost": "Speculation: draft cost",
}


def replica_inputs() -> dict[str, str]:
    """The scenario as inputs of `estimate`, less those that its kind of load has no use for."""
    given = state.pick(Scenario.model_fields)
    load = given.get("load", "closed").casefold()
    unused = {"open": ("concurrency",), "saturated": ("concurrency", *_OPEN_ONLY)}
    return {name: v for name, v in given.items() if name not in unused.get(load, _OPEN_ONLY)}


def model_titles() -> dict[str, str]:
    """Presets go without their owner, for which the sidebar has no room."""
    presets = {each: each.partition("/")[2] for each in preset_ids()}
    ordered = sorted(presets.items(), key=lambda preset: preset[1].casefold())
    return {name: name for name in visitor().models} | dict(ordered)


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
    inputs.choice("model", "Model", model_titles(), meaning=meaning, accept_new_options=True)


def lengths() -> None:
    inputs.side_by_side(
        ("input_tokens", "Input tokens", DEFAULT_INPUT_TOKENS),
        ("output_tokens", "Output tokens", DEFAULT_OUTPUT_TOKENS),
    )


def show(context: Context) -> None:
    model()
    meaning = "The accelerator. Catalog lists their figures, and takes your own."
    inputs.choice("hardware", "Hardware", device_titles(context), meaning=meaning)
    load = state.scenario().get("load", "closed").casefold()
    amounts: dict[str, list[tuple[Any, ...]]] = {
        "open": [("rate", "Requests/s")],
        "static": [("concurrency", "Batch size", 1)],
        "saturated": [],
    }
    users = amounts.get(load, [("concurrency", "Users at once", 1)])
    inputs.side_by_side(*users, ("tp", "Devices (TP)", 1))
    lengths()
    inputs.choice("weight_dtype", "Weights", WEIGHT_DTYPES, "As in the checkpoint")
    shape = ("load", "prefix_share", *_OPEN_ONLY[1:] * (load == "open"))
    inputs.lazy_fold("Kind of load", shape, partial(_traffic, load))
    engine = ("engine", "kv_dtype", "graphs", *_LIMITS, *_DRAFTS)
    inputs.lazy_fold("Engine and cache", engine, _engine)
    inputs.lazy_fold("More parallelism", ("pp", "ep", "dp", "cp"), _parallelism)
    price = ("provider", "price_kind", "usd_per_device_hour")
    inputs.lazy_fold("Price", price, partial(_prices, context))


def _traffic(load: str) -> None:
    inputs.choice("load", "Load", _LOADS, "Users who wait in turn")
    inputs.entry("prefix_share", "Cached share of the prompt", 0)
    if load == "open":
        inputs.side_by_side(("input_cv", "Input spread", 0), ("output_cv", "Output spread", 0))
        inputs.side_by_side(("arrival_cv", "Burstiness", 1), ("percentile", "Percentile", 95))


def _engine() -> None:
    inputs.choice("engine", "Engine", list(engines()), "The usual one")
    inputs.choice("kv_dtype", "KV cache", KV_DTYPES, "As the activations")
    for name, label in _LIMITS.items():
        inputs.entry(name, label, "The engine's default")
    inputs.choice("graphs", "Graphs", {"true": "On", "false": "Off"}, "The engine's default")
    for name, label in _DRAFTS.items():
        inputs.entry(name, label, Scenario.model_fields[name].default)


def _parallelism() -> None:
    inputs.side_by_side(("pp", "Pipeline", 1), ("ep", "Expert", 1))
    inputs.side_by_side(("dp", "Data", 1), ("cp", "Context", 1))


def _prices(context: Context) -> None:
    inputs.choice("provider", "Provider", context.catalog.providers, "Cheapest")
    inputs.choice("price_kind", "Kind of price", PRICE_KINDS[1:], PRICE_KINDS[0])
    inputs.entry("usd_per_device_hour", "Your own USD a device-hour", "The catalog's")

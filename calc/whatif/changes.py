"""The what-ifs that are another `estimate`: which inputs each of them changes."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Annotated, Any, NamedTuple

from pydantic import Field

from calc.engines import find_engine
from calc.layout import MOST_DEVICES, Layout, common_layouts, tensor_degrees
from calc.model.precision import kv_format, weight_precision
from calc.plan.question import Several
from calc.predict import memory_columns
from calc.prepared import Context, Prepared, prepare
from calc.scenario import Name, Scenario, Share
from calc.support import obstacle
from calc.workload import Load, Workload
from intake.errors import InputError
from intake.values import PositiveCount


class Comparison(Scenario):
    """The inputs of `compare`: a baseline, and what to set beside it."""

    with_model: Several[Name] = ()
    with_hardware: Several[Name] = ()
    with_engine: Several[Name] = ()
    with_weight_dtype: Several[Name] = ()
    with_kv_dtype: Several[Name] = ()
    with_prefix_share: Annotated[Share, Field(gt=0)] = 0.5
    with_draft_tokens: Annotated[PositiveCount, Field(le=64)] = 3


class Change(NamedTuple):
    kind: str
    title: str
    inputs: dict[str, Any]  # in place of the baseline's, for each replica
    replicas: int = 1
    loads: float = 1  # how many times one replica's load they carry together


def changes(asked: Comparison, base: Prepared, load: Workload, context: Context) -> list[Change]:
    return [
        *_neighbours(asked, base, load, context),
        *_precisions(asked, base),
        _prefix_caching(asked),
        _speculation(asked),
        _two_replicas(load),
        *_wider(base),
    ]


def _neighbours(
    asked: Comparison, base: Prepared, load: Workload, context: Context
) -> Iterator[Change]:
    """Another device has its own price, and its own engine if the baseline's does not run on it."""
    no_version = {"engine_version": None}
    for name in asked.with_model:
        inputs = _fitted(base, load, context, {"model": name})
        yield Change("model", context.find_model(name).name, inputs)
    for device in map(context.catalog.find, asked.with_hardware):
        inputs = {"hardware": device.id, "usd_per_device_hour": None}
        if not base.deployment.engine.runs_on(device):
            inputs |= {"engine": None, **no_version}
        yield Change("hardware", device.id, _fitted(base, load, context, inputs))
    for engine in map(find_engine, asked.with_engine):
        yield Change("engine", engine.title, {"engine": engine.name, **no_version})


def _fitted(
    base: Prepared, load: Workload, context: Context, inputs: dict[str, Any]
) -> dict[str, Any]:
    """In the baseline's layout if the engine starts in it, or else in the smallest that does."""
    setup = base.setup.model_copy(update=inputs)
    node = context.catalog.find(setup.hardware).devices_per_node
    architecture = context.find_model(setup.model).architecture
    usual = common_layouts(architecture, node, MOST_DEVICES if node > 1 else 1)
    own = [base.deployment.layout] if node > 1 else []
    for layout in (*own, *usual):
        try:
            prepared = prepare(setup.model_copy(update=asdict(layout)), context)
        except InputError:  # the baseline's layout does not divide this model
            continue
        if memory_columns(prepared.case, load)["starts"]:
            return inputs | asdict(layout)
    return inputs | asdict(Layout())


def _precisions(asked: Comparison, base: Prepared) -> Iterator[Change]:
    """Those that the user named; or else the usual ones that this engine and device can serve."""
    deployment, model = base.deployment, base.deployment.model
    weights, cache = deployment.precision.name, deployment.kv_format.name
    wide = model.precision.activation_dtype
    narrow = ("q8_0", "q4_k_m") if deployment.engine.name == "llama.cpp" else ("fp8", "int4")

    def served(*names: str) -> list[str]:
        return [n for n in names if not obstacle(deployment.engine, deployment.accelerator, n, n)]

    for name in asked.with_weight_dtype or served(wide, *narrow):
        if (name := weight_precision(model, name).name) != weights:
            yield Change("weight_dtype", f"{name} weights", {"weight_dtype": name})
    for name in asked.with_kv_dtype or served(wide, narrow[0]):
        if (name := kv_format(model, name).name) != cache:
            yield Change("kv_dtype", f"{name} cache", {"kv_dtype": name})


def _prefix_caching(asked: Comparison) -> Change:
    share = asked.with_prefix_share
    if asked.prefix_share and "with_prefix_share" not in asked.model_fields_set:
        return Change("prefix_caching", "no prefix caching", {"prefix_share": 0})
    return Change("prefix_caching", f"{share:.0%} of prompts cached", {"prefix_share": share})


def _speculation(asked: Comparison) -> Change:
    drafts = asked.with_draft_tokens
    if asked.draft_tokens and "with_draft_tokens" not in asked.model_fields_set:
        return Change("speculation", "no speculation", {"draft_tokens": 0})
    return Change("speculation", f"speculate {drafts} tokens", {"draft_tokens": drafts})


def _two_replicas(load: Workload) -> Change:
    """They share the baseline's load. With an odd number of users, the busier one is shown."""
    if load.load == Load.SATURATED:
        return Change("replicas", "2 replicas", {}, 2, 2)
    if load.load == Load.OPEN:
        return Change("replicas", "2 replicas", {"rate": max(float(load.rate) / 2, 1e-6)}, 2, 2)
    users = -(-int(load.concurrency) // 2)
    return Change(
        "replicas", "2 replicas", {"concurrency": users}, 2, int(load.concurrency) / users
    )


def _wider(base: Prepared) -> Iterator[Change]:
    """One replica on twice the devices: by tp within a node, and past it by pp."""
    deployment = base.deployment
    layout, node = deployment.layout, deployment.accelerator.devices_per_node
    splits = 2 * layout.tp in tensor_degrees(deployment.architecture)
    if splits and 2 * layout.stage_devices <= node:
        experts = 2 * layout.ep if layout.ep > 1 else 1
        routing = deployment.architecture.routing
        experts = experts if routing and routing.experts % experts == 0 else layout.ep
        yield Change("parallelism", f"tp {2 * layout.tp}", {"tp": 2 * layout.tp, "ep": experts})
    elif node > 1 and 2 * layout.pp <= deployment.architecture.layers:
        yield Change("parallelism", f"pp {2 * layout.pp}", {"pp": 2 * layout.pp})

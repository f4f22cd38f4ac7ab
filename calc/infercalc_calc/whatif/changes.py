"""The what-ifs that are another `estimate`: which inputs each of them changes."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any, NamedTuple

from infercalc_calc.engines import find_engine
from infercalc_calc.estimate.deploy import Context, PricedDeployment, deploy
from infercalc_calc.estimate.predict import memory_columns
from infercalc_calc.inputs.estimate import CompareInputs
from infercalc_calc.model.layout import MOST_DEVICES, Layout, common_layouts, tensor_degrees
from infercalc_calc.traffic.workload import Load, Workload
from infercalc_intake.errors import InputError


class Change(NamedTuple):
    kind: str
    title: str
    inputs: dict[str, Any]  # in place of the baseline's, for each replica
    replicas: int = 1
    loads: float = 1  # how many times one replica's load they carry together


def changes(
    asked: CompareInputs, base: PricedDeployment, load: Workload, context: Context
) -> list[Change]:
    return [
        *_neighbours(asked, base, load, context),
        *_precisions(asked, base),
        _prefix_caching(asked),
        _speculation(asked),
        _two_replicas(load),
        *_wider(base),
    ]


def _neighbours(
    asked: CompareInputs, base: PricedDeployment, load: Workload, context: Context
) -> Iterator[Change]:
    """Another device has its own price, and its own engine if the baseline's does not run on it."""
    no_version = {"engine_version": None}
    for name in asked.with_model:
        inputs = _fitted(base, load, context, {"model": name})
        yield Change("model", context.find_model(name).name, inputs)
    for device in map(context.catalog.find, asked.with_hardware):
        inputs = {"hardware": device.id, "usd_per_device_hour": None}
        engine = base.deployment.engine
        if not engine.runs_on(device) or engine.has_dropped(device, base.deployment.release):
            inputs |= {"engine": None, **no_version}
        yield Change("hardware", device.id, _fitted(base, load, context, inputs))
    for engine in map(find_engine, asked.with_engine):
        yield Change("engine", engine.title, {"engine": engine.name, **no_version})


def _fitted(
    base: PricedDeployment, load: Workload, context: Context, inputs: dict[str, Any]
) -> dict[str, Any]:
    """In the baseline's layout if the engine starts in it, or else in the smallest that does."""
    setup = base.setup.model_copy(update=inputs)
    node = context.catalog.find(setup.hardware).devices_per_node
    architecture = context.find_model(setup.model).architecture
    usual = common_layouts(architecture, node, MOST_DEVICES if node > 1 else 1)
    own = [base.deployment.layout] if node > 1 else []
    for layout in (*own, *usual):
        try:
            priced = deploy(setup.model_copy(update=asdict(layout)), context)
        except InputError:  # the baseline's layout does not divide this model
            continue
        if memory_columns(priced.predictor, load)["starts"]:
            return inputs | asdict(layout)
    return inputs | asdict(Layout())


def _precisions(asked: CompareInputs, base: PricedDeployment) -> Iterator[Change]:
    """Those that the user named; or else the usual ones that this engine and device can serve."""
    deployment, model = base.deployment, base.deployment.model
    weights, cache = deployment.precision.name, deployment.kv_format.name
    wide = model.precision.activation_dtype
    narrow = deployment.engine.narrow_formats

    def served(*names: str) -> list[str]:
        return [n for n in names if not deployment.engine.obstacle(deployment.accelerator, n)]

    for name in asked.with_weight_dtype or served(wide, *narrow):
        if (name := model.weight_precision(name).name) != weights:
            yield Change("weight_dtype", f"{name} weights", {"weight_dtype": name})
    for name in asked.with_kv_dtype or served(wide, narrow[0]):
        if (name := model.kv_format(name).name) != cache:
            yield Change("kv_dtype", f"{name} cache", {"kv_dtype": name})


def _prefix_caching(asked: CompareInputs) -> Change:
    share = asked.with_prefix_share
    if asked.prefix_share and "with_prefix_share" not in asked.model_fields_set:
        return Change("prefix_caching", "no prefix caching", {"prefix_share": 0})
    return Change("prefix_caching", f"{share:.0%} of prompts cached", {"prefix_share": share})


def _speculation(asked: CompareInputs) -> Change:
    drafts = asked.with_draft_tokens
    if asked.draft_tokens and "with_draft_tokens" not in asked.model_fields_set:
        return Change("speculation", "no speculation", {"draft_tokens": 0, "accept_length": None})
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


def _wider(base: PricedDeployment) -> Iterator[Change]:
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

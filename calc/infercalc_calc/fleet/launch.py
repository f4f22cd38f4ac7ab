"""The command that starts one replica, with its memory and batch flags spelled out."""

from pathlib import PurePath
from typing import NamedTuple

from infercalc_calc.engines.deployment import Deployment
from infercalc_calc.engines.engine import Engine
from infercalc_calc.engines.flag_values import EAGLE_PLACEHOLDER
from infercalc_calc.inputs.kinds import Routing
from infercalc_calc.model.sources.hub import hub_id

ROUTER_POLICIES = {
    Routing.ROUND_ROBIN: "round_robin",
    Routing.LEAST_LOADED: "power_of_two",
    Routing.RANDOM: "random",
    Routing.PREFIX: "cache_aware",
}


class Launch(NamedTuple):
    command: str | None
    note: str | None  # what the command needs besides


def launch(deployment: Deployment, model: str, joins_nodes: bool = False) -> Launch:
    """`model` is what the user named. Where that cannot be served, a placeholder stands in.

    With `joins_nodes` the caller adds the flags for several nodes.
    """
    engine = deployment.engine
    if not engine.program:
        return Launch(None, "The flags of this engine are not known.")
    checkpoint, needed = _checkpoint(deployment, model)
    name = deployment.model.name
    flags = engine.flags(deployment, name if "_CHECKPOINT" in checkpoint and hub_id(name) else None)
    line = engine.command_line(deployment, checkpoint, flags)
    notes = [
        needed,
        _draft_note(deployment),
        None if joins_nodes else _nodes_note(deployment),
        engine.launch_note(deployment),
    ]
    return Launch(line, " ".join(filter(None, notes)) or None)


def router_command(
    engine: Engine, routing: Routing, prefill_workers: int, decode_workers: int
) -> str:
    """With a placeholder for each worker's address."""
    assert engine.router, "pools are planned only where the router is known"
    pools = {"prefill": prefill_workers, "decode": decode_workers}
    flags = (
        f"--{role} {role.upper()}_URL_{n + 1}"
        for role, count in pools.items()
        for n in range(count)
    )
    return " ".join([*engine.router.command, "--policy", ROUTER_POLICIES[routing], *flags])


def _draft_note(deployment: Deployment) -> str | None:
    if not deployment.draft_kind:
        return None
    if "draft_kind" not in deployment.engine.values(deployment):
        return "Add the engine's flags for speculation."
    is_eagle = deployment.draft_kind == "eagle"
    return f"Replace {EAGLE_PLACEHOLDER} with one trained for this model." if is_eagle else None


def _checkpoint(deployment: Deployment, model: str) -> tuple[str, str | None]:
    wanted, path = deployment.precision.name, PurePath(model)
    suffix, is_same = path.suffix.casefold(), wanted == deployment.model.precision.name
    if own_suffix := deployment.engine.checkpoint_suffix:
        if suffix == own_suffix and is_same:
            return _not_a_flag(model), None
        name, kind = (
            f"{wanted.upper()}_CHECKPOINT{own_suffix}",
            f"{wanted} {own_suffix[1:]}".upper(),
        )
        return name, f"Replace {name} with this model's {kind} file."
    is_loadable = is_same or deployment.engine.converts(deployment)
    if suffix == ".gguf" or deployment.model.is_typed or not is_loadable:
        name = f"{wanted.upper()}_CHECKPOINT"
        return name, f"Replace {name} with a checkpoint of this model in {wanted}."
    if suffix == ".json":
        return _not_a_flag(str(path.parent)), "The weights must lie beside the config file."
    repo, _, revision = (hub_id(model) or "").partition("@")
    if revision:
        return repo, f"Add the engine's flag for the revision {revision}."
    is_preset = "/" not in model and "/" in deployment.model.name
    return _not_a_flag(deployment.model.name if is_preset else repo or model), None


def _not_a_flag(path: str) -> str:
    return f"./{path}" if path.startswith("-") else path


def _nodes_note(deployment: Deployment) -> str | None:
    nodes = -(-deployment.layout.devices // deployment.accelerator.devices_per_node)
    if nodes == 1:
        return None
    return f"A replica spans {nodes} nodes: add the engine's flags for their addresses and ranks."

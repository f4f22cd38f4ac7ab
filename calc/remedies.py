"""The smallest changes that would make a scenario fit, each tried before it is offered."""

from collections.abc import Iterator
from typing import Any

from calc.deployment import Deployment
from calc.layout import MOST_DEVICES, common_layouts
from calc.predict import memory_columns
from calc.prepared import Context, Prepared, prepare
from calc.workload import Workload

Change = dict[str, Any]


def remedies(prepared: Prepared, workload: Workload, context: Context) -> list[Change]:
    """The mildest change of each kind that fits; or else more devices and narrower weights."""

    def fits(change: Change) -> bool:
        changed = prepare(prepared.setup.model_copy(update=change), context)
        return bool(memory_columns(changed.case, workload)["fits"])

    kinds = list(_changes(prepared.deployment))
    found = [change for kind in kinds if (change := next(filter(fits, kind), None))]
    layouts, weights = kinds[:2]
    both = ({**layout, **narrower} for narrower in weights for layout in layouts)
    return found or [change for change in [next(filter(fits, both), None)] if change]


def _changes(deployment: Deployment) -> Iterator[list[Change]]:
    layout, node = deployment.layout, deployment.accelerator.devices_per_node
    wider = [
        {"tp": each.tp, "pp": each.pp, "ep": 1, "dp": 1, "cp": 1}
        for each in common_layouts(deployment.architecture, node, MOST_DEVICES if node > 1 else 1)
        if each.devices > layout.devices
    ]
    yield [{k: v for k, v in each.items() if v != getattr(layout, k)} for each in wider]
    gguf = deployment.engine.name == "llama.cpp"
    eight, four = ("q8_0", "q4_k_m") if gguf else ("fp8", "int4")
    yield [{"weight_dtype": name} for name in (eight, four) if name != deployment.precision.name]
    yield [{"kv_dtype": eight}] if deployment.kv_format.bits >= 16 else []
    share = deployment.settings.gpu_memory_utilization
    yield [{"gpu_memory_utilization": 0.95}] if share < 0.95 else []

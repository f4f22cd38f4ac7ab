"""The smallest changes that would make a scenario fit, each tried before it is offered."""

import math
from collections.abc import Iterator
from typing import Any

from infercalc_calc.engines.deployment import Deployment
from infercalc_calc.estimate.deploy import Context, PricedDeployment, deploy
from infercalc_calc.estimate.predict import memory_columns
from infercalc_calc.model.layout import MOST_DEVICES, common_layouts
from infercalc_calc.model.parts import Role
from infercalc_calc.traffic.workload import Workload

Change = dict[str, Any]

SEQUENCE_LIMITS = (256, 64, 16, 8)


def remedies(priced: PricedDeployment, workload: Workload, context: Context) -> list[Change]:
    """The mildest change of each kind that fits; or else more devices and narrower weights."""

    def fits(change: Change) -> bool:
        changed = deploy(priced.setup.model_copy(update=change), context)
        return not changed.cannot_start and bool(
            memory_columns(changed.predictor, workload)["fits"]
        )

    length = math.ceil(workload.input_tokens + workload.output_tokens)
    if length > (priced.setup.max_model_len or math.inf):
        return list(filter(fits, [{"max_model_len": length}]))
    kinds = list(_changes(priced.deployment))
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
    eight, four = deployment.engine.narrow_formats
    yield [{"weight_dtype": name} for name in (eight, four) if name != deployment.precision.name]
    yield [{"kv_dtype": eight}] if deployment.kv_format.bits >= 16 else []
    share = deployment.settings.gpu_memory_utilization
    yield [{"gpu_memory_utilization": 0.95}] if share < 0.95 else []
    yield [{"gpu_memory_utilization": 0.9}] if share > 0.9 else []
    limits = (count for count in SEQUENCE_LIMITS if count < deployment.settings.max_num_seqs)
    yield [{"max_num_seqs": count} for count in limits]
    has_encoder = deployment.loads_vision and deployment.architecture.params(Role.VISION)
    yield [{"text_only": True}] if has_encoder and not deployment.images.number else []

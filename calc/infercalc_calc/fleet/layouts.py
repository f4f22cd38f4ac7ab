"""The layouts that a search tries on one kind of device."""

import math
from collections.abc import Iterator
from itertools import product

from infercalc_calc.engines.deployment import Deployment
from infercalc_calc.inputs.plan import PlanInputs
from infercalc_calc.memory.shards import weight_bytes_per_device
from infercalc_calc.model.layout import (
    MOST_DEVICES,
    Layout,
    check_layout,
    common_layouts,
    expert_degrees,
)
from infercalc_intake.errors import InputError

WIDEST_TP = 16
WIDE_RANKS = (64, 72, 144)  # of expert parallelism, where any pools are allowed
CROWDED = 0.5  # of memory in weights: a replica with more may gain from another stage


def layouts(question: PlanInputs, single: Deployment) -> list[Layout]:
    """The user's layouts, or else those that can matter and could hold the weights.

    `single` is the deployment on one device. Smallest come first.
    """
    if question.tp or question.pp or question.ep or question.dp:
        return _given(question, single)
    least = weight_bytes_per_device(single) / single.accelerator.memory_bytes
    is_wide = question.pools == "any"
    most = min(question.devices or math.inf, max(WIDE_RANKS) if is_wide else MOST_DEVICES)
    found = (each for each in _usual(single, least, is_wide) if least < each.devices <= most)
    return sorted(found, key=lambda layout: layout.devices)


def _given(question: PlanInputs, single: Deployment) -> list[Layout]:
    found = [
        Layout(tp, pp, question.ep or 1, question.dp or 1)
        for tp, pp in product(sorted(set(question.tp or [1])), sorted(set(question.pp or [1])))
    ]
    for layout in found:
        check_layout(single.architecture, layout)
    if question.devices and found[0].devices > question.devices:
        raise InputError(f"devices: this layout takes {found[0].devices} for one replica.")
    return found


def _usual(single: Deployment, least: float, is_wide: bool) -> Iterator[Layout]:
    """tp within a node; pp where the weights crowd it; for experts, ep and data-parallel attention.

    `least` is the number of devices that the weights alone would fill.
    """
    architecture, node = single.architecture, single.accelerator.devices_per_node
    if node == 1 or single.engine.prefers_layer_split:
        stages = (pp for pp in (1, 2, 4, 8) if pp <= min(node, architecture.layers))
        yield from (Layout(pp=pp) for pp in stages if pp == 1 or least > CROWDED * pp / 2)
        return
    for layout in common_layouts(architecture, min(node, WIDEST_TP), MOST_DEVICES):
        if layout.pp == 1 or least > CROWDED * layout.devices / 2:
            yield layout
            if layout.tp > 1 and layout.tp in expert_degrees(architecture, layout.tp):
                yield Layout(tp=layout.tp, pp=layout.pp, ep=layout.tp)
    for ranks in (2, 4, 8, 16, 32, *WIDE_RANKS * is_wide):
        is_needed = is_wide or ranks <= node or least > CROWDED * ranks / 2
        if is_needed and ranks in expert_degrees(architecture, ranks):
            yield Layout(ep=ranks, dp=ranks)

"""The layouts that a search tries on one kind of device."""

from collections.abc import Iterator
from itertools import product

from calc.deployment import Deployment
from calc.layout import MOST_DEVICES, Layout, check_layout, common_layouts, expert_degrees
from calc.plan.question import Question
from calc.shard import weight_bytes_per_device
from intake.errors import InputError

WIDEST_TP = 16
CROWDED = 0.5  # of memory in weights: a replica with more may gain from another stage


def layouts(question: Question, single: Deployment) -> list[Layout]:
    """The user's layouts, or else those that can matter and could hold the weights.

    `single` is the deployment on one device. Smallest come first.
    """
    if question.tp or question.pp or question.ep or question.dp:
        return _given(question, single)
    least = weight_bytes_per_device(single) / single.accelerator.memory_bytes
    most = min(question.devices or MOST_DEVICES, MOST_DEVICES)
    found = (each for each in _usual(single, least) if least < each.devices <= most)
    return sorted(found, key=lambda layout: layout.devices)


def _given(question: Question, single: Deployment) -> list[Layout]:
    found = [
        Layout(tp, pp, question.ep or 1, question.dp or 1)
        for tp, pp in product(sorted(set(question.tp or [1])), sorted(set(question.pp or [1])))
    ]
    for layout in found:
        check_layout(single.architecture, layout)
    if question.devices and found[0].devices > question.devices:
        raise InputError(f"devices: this layout takes {found[0].devices} for one replica.")
    return found


def _usual(single: Deployment, least: float) -> Iterator[Layout]:
    """tp within a node; pp where the weights crowd it; for experts, ep and data-parallel attention.

    `least` is the number of devices that the weights alone would fill.
    """
    architecture, node = single.architecture, single.accelerator.devices_per_node
    if node == 1 or single.engine.name == "llama.cpp":  # which splits by layers
        stages = (pp for pp in (1, 2, 4, 8) if pp <= min(node, architecture.layers))
        yield from (Layout(pp=pp) for pp in stages if pp == 1 or least > CROWDED * pp / 2)
        return
    for layout in common_layouts(architecture, min(node, WIDEST_TP), MOST_DEVICES):
        if layout.pp == 1 or least > CROWDED * layout.devices / 2:
            yield layout
            if layout.tp > 1 and layout.tp in expert_degrees(architecture, layout.tp):
                yield Layout(tp=layout.tp, pp=layout.pp, ep=layout.tp)
    for ranks in (2, 4, 8, 16, 32):
        is_needed = ranks <= node or least > CROWDED * ranks / 2
        if is_needed and ranks in expert_degrees(architecture, ranks):
            yield Layout(ep=ranks, dp=ranks)

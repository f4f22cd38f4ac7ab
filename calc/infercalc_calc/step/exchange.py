"""The all-to-all of expert parallelism: each token goes to its experts' ranks, and comes back."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from infercalc_calc.arrays import Real
from infercalc_calc.engines.deployment import Deployment
from infercalc_calc.model.parts import Role
from infercalc_calc.profile.coefficients import Coefficients
from infercalc_calc.step.collectives import link_bandwidth, network_bandwidth
from infercalc_calc.step.work import Batch
from infercalc_hardware.accelerator import Accelerator

HALF_OVERLAP_TOKENS = 96  # on a rank; two half-batches of fewer lose more than they hide


class Exchange(NamedTuple):
    """Seconds for one token of an attention group, over all the layers, at the wires' peaks."""

    layers: Real = 0.0
    link: Real = 0.0
    network_decode: Real = 0.0  # a copy for each expert on another node, sent at once
    network_prefill: Real = 0.0  # one copy for each such node, which passes it on


def places_reached(places: float, active_experts: float) -> float:
    """Of so many ranks or nodes, those other than its own that hold one of a token's experts."""
    return float((places - 1) * (1 - (1 - 1 / places) ** active_experts))


def exchange(deployment: Deployment) -> Exchange:
    """Tokens go out in the experts' format where that is narrow, and come back at full width."""
    architecture, layout, device = (
        deployment.architecture,
        deployment.layout,
        deployment.accelerator,
    )
    if not (deployment.exchanges_tokens and (routing := architecture.routing)):
        return Exchange()
    layers = sum(count for count, block in architecture.blocks if block.routing)
    is_narrow = deployment.precision.format(Role.EXPERTS).compute in ("fp8", "fp4")
    width = deployment.activation_bytes + (1 if is_narrow else deployment.activation_bytes)
    moved = layers * architecture.hidden * width / layout.tp
    return exchange_of(device, layout.stage_devices, routing.active, moved)._replace(layers=layers)


def exchange_of(
    device: Accelerator, ranks: int, active_experts: int, token_bytes: float
) -> Exchange:
    """For one layer, whose tokens each move `token_bytes` there and back."""
    nodes, local = math.ceil(ranks / device.devices_per_node), min(ranks, device.devices_per_node)
    over_network = token_bytes / network_bandwidth(device)
    return Exchange(
        layers=1,
        link=places_reached(local, active_experts)
        * token_bytes
        / link_bandwidth(device, max(local, 2)),
        network_decode=active_experts * (1 - 1 / nodes) * over_network,
        network_prefill=places_reached(nodes, active_experts) * over_network,
    )


def exposed_exchange(
    exchange: Exchange, c: Coefficients, batch: Batch, compute_s: Callable[[], Real]
) -> Real:
    """What the all-to-all adds to a step in which one attention group has `batch`.

    Links and the network work side by side. Between nodes a large batch runs in two halves, so that
    one computes while the other travels.
    """
    if not np.any(exchange.layers):
        return 0.0
    tokens = batch.tokens
    over_links = tokens * exchange.link / c.exchange_bandwidth
    at_peak = (
        batch.decode_tokens * exchange.network_decode
        + batch.prefill_tokens * exchange.network_prefill
    )
    over_network = at_peak / c.network_bandwidth
    overlap = c.exchange_overlap * tokens**2 / (tokens**2 + HALF_OVERLAP_TOKENS**2)
    hidden = overlap * np.minimum(over_network, compute_s())
    return np.asarray(
        exchange.layers * c.exchange_s + np.maximum(over_links, over_network) - hidden
    )

"""The messages of one step, and the wires that they cross.

A ring all-reduce of B bytes over n ranks sends 2B(n − 1)/n through each rank's link. Across
nodes it is done in two levels, and each device sends only its node's share over the network.
"""

import math
from typing import NamedTuple

from infercalc_calc.arrays import Real
from infercalc_calc.engines.deployment import Deployment
from infercalc_calc.model.blocks.attention import Attention
from infercalc_calc.profile.coefficients import Coefficients
from infercalc_hardware.accelerator import Accelerator

HANDOFF_S = 25e-6  # between two stages of a pipeline
ASSUMED_NODE_NETWORK = 12.5e9  # bytes a second, where the catalog gives none: 100 Gb/s a node


class Links(NamedTuple):
    collectives: Real  # within a node, in one step
    hops: Real  # ranks past the second in each of them
    link_seconds: Real  # per token of the step, at the link's peak
    network_collectives: Real
    network_seconds: Real  # per token of the step, at the network's peak
    handoffs: Real


def links(deployment: Deployment) -> Links:
    """Each block ends in an all-reduce over its ranks, and each stage hands on its output."""
    architecture, layout = deployment.architecture, deployment.layout
    token_bytes = architecture.hidden * deployment.activation_bytes
    node = deployment.accelerator.devices_per_node
    network = network_bandwidth(deployment.accelerator)
    collectives = link_seconds = network_collectives = network_seconds = 0.0
    reduced = [
        (group.count, block)
        for group in architecture.groups
        for block in (group.blocks[-1:] if group.parallel else group.blocks)
    ]
    for layers, block in reduced:
        is_shared = block.routing and not deployment.exchanges_tokens
        ranks = layout.stage_devices if is_shared else layout.tp
        local, nodes = min(ranks, node), math.ceil(ranks / node)
        # Under data-parallel attention, sliced experts gather and scatter all groups' tokens.
        payload = layers * token_bytes / (1 if is_shared else layout.dp)
        rounds = layers * (1 + (layout.dp > 1 and bool(is_shared)))
        rounds += 2 * layers * (layout.cp > 1 and bool(block.caches))
        rounds += layers * (isinstance(block, Attention) and block.norm_spans_heads)
        if local > 1:
            collectives += rounds
            link_seconds += _ring(payload, local) / link_bandwidth(deployment.accelerator, local)
        if nodes > 1:
            network_collectives += rounds
            network_seconds += _ring(payload / local, nodes) / network
    handoffs = layout.pp - 1
    between_nodes = min(handoffs, math.ceil(layout.devices / node) - 1)
    if handoffs > between_nodes:
        link = link_bandwidth(deployment.accelerator, 2)
        link_seconds += (handoffs - between_nodes) * token_bytes / link
    network_seconds += between_nodes * token_bytes / layout.stage_devices / network
    hops = max(min(layout.tp if deployment.exchanges_tokens else layout.stage_devices, node) - 2, 0)
    return Links(collectives, hops, link_seconds, network_collectives, network_seconds, handoffs)


def collective_seconds(links: Links, c: Coefficients, tokens: Real) -> Real:
    """A latency for each collective, plus its bytes over the link (Hockney, 1994)."""
    latency = links.collectives * (c.collective_s + links.hops * c.hop_s)
    latency = latency + links.network_collectives * c.network_s + links.handoffs * HANDOFF_S
    each = links.link_seconds / c.link_bandwidth + links.network_seconds / c.network_bandwidth
    return latency + tokens * each


def link_bandwidth(accelerator: Accelerator, ranks: int) -> float:
    """Bytes a second, one way. In a mesh, n ranks use only their n − 1 links to each other."""
    if not accelerator.link_gb_s_per_direction:
        return network_bandwidth(accelerator)
    total = accelerator.link_gb_s_per_direction * 1e9
    if accelerator.fabric == "mesh":
        return total * min(1, (ranks - 1) / max(min(accelerator.devices_per_node, 8) - 1, 1))
    return total


def network_bandwidth(accelerator: Accelerator) -> float:
    """Bytes a second between nodes, for one device."""
    if accelerator.network_gb_s_per_device:
        return accelerator.network_gb_s_per_device * 1e9
    return ASSUMED_NODE_NETWORK / accelerator.devices_per_node


def _ring(payload: float, ranks: int) -> float:
    return 2 * payload * (ranks - 1) / ranks

"""The messages of one step, and the wires that they cross.

A ring all-reduce of B bytes over n ranks sends 2B(n − 1)/n through each rank's link. Across
nodes it is done in two levels, and each device sends only its node's share over the network.
"""

import math
from typing import NamedTuple

from calc.arrays import Real
from calc.deployment import Deployment
from calc.model.blocks.attention import Attention
from hardware.accelerator import Accelerator

# No measurement covers several nodes: these are typical figures for an RDMA network.
NETWORK_LATENCY = 25e-6
NETWORK_EFFICIENCY = 0.7
ASSUMED_NODE_NETWORK = 12.5e9  # bytes a second, where the catalog gives none: 100 Gb/s a node


class Links(NamedTuple):
    collectives: Real  # within a node, in one step
    hops: Real  # ranks past the second in each of them
    link_seconds: Real  # per token of the step, at the link's peak
    network_floor: Real  # seconds a step
    network_seconds: Real  # per token of the step


def links(deployment: Deployment) -> Links:
    """Each block ends in an all-reduce over its ranks, and each stage hands on its output."""
    architecture, layout = deployment.architecture, deployment.layout
    token_bytes = architecture.hidden * deployment.activation_bytes
    node = deployment.accelerator.devices_per_node
    network = network_bandwidth(deployment.accelerator) * NETWORK_EFFICIENCY
    collectives = link_seconds = network_floor = network_seconds = 0.0
    reduced = [
        (group.count, block)
        for group in architecture.groups
        for block in (group.blocks[-1:] if group.parallel else group.blocks)
    ]
    for layers, block in reduced:
        ranks = layout.stage_devices if block.routing else layout.tp
        local, nodes = min(ranks, node), math.ceil(ranks / node)
        # Under data-parallel attention experts see every group's tokens, and need each sent to
        # no more ranks than it has experts.
        groups = min(layout.dp, block.routing.active / layout.tp + 1) if block.routing else 1
        payload = layers * token_bytes * groups / layout.dp
        rounds = layers * (1 + (layout.dp > 1 and bool(block.routing)))
        rounds += 2 * layers * (layout.cp > 1 and bool(block.caches))
        rounds += layers * (isinstance(block, Attention) and block.norm_spans_heads)
        if local > 1:
            collectives += rounds
            link_seconds += _ring(payload, local) / link_bandwidth(deployment.accelerator, local)
        if nodes > 1:
            network_floor += rounds * NETWORK_LATENCY
            network_seconds += _ring(payload / local, nodes) / network
    handoffs = layout.pp - 1
    between_nodes = min(handoffs, math.ceil(layout.devices / node) - 1)
    if handoffs > between_nodes:
        link = link_bandwidth(deployment.accelerator, 2)
        link_seconds += (handoffs - between_nodes) * token_bytes / link
    network_floor += handoffs * NETWORK_LATENCY
    network_seconds += between_nodes * token_bytes / layout.stage_devices / network
    hops = max(min(layout.stage_devices, node) - 2, 0)
    return Links(collectives, hops, link_seconds, network_floor, network_seconds)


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

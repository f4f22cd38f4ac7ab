"""What is left of one device's memory for the KV pool, and how an engine's log counts it."""

import math
from collections import Counter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from infercalc_calc.arrays import Real
from infercalc_calc.engines import overheads
from infercalc_calc.engines.deployment import GIB, Deployment, MemoryBudget
from infercalc_calc.memory.shards import (
    Footprint,
    activation_bytes_per_token,
    adapter_bytes_per_device,
    draft_bytes_per_device,
    footprint,
    rank_caches,
    rank_state_bytes,
    rotary_bytes,
    sequences_held,
    stage_share,
    weight_bytes_per_device,
)
from infercalc_calc.model.parts import Role

CUDA_RESERVED = 0.46 * GIB  # the driver's total less CUDA's own: 79.65 and 79.19 GiB on an H100


class Loaded(NamedTuple):
    """Bytes on the fullest device that the batch limits do not change."""

    weights: float
    tables: float  # loaded with the weights, and reported with the runtime
    sequence_state: float
    token_activations: float


class Counting(NamedTuple):
    """How an engine's log turns its pool into tokens."""

    footprint: Footprint
    pool_bytes: Real
    groups: Real


def device_bytes(deployment: Deployment) -> float:
    """The total that the engine sees, and multiplies by its utilisation. A probe reads it."""
    accelerator = deployment.accelerator
    drivers_total = accelerator.memory_mib_reported and accelerator.peaks != "probed"
    reserved = CUDA_RESERVED if accelerator.vendor == "NVIDIA" and drivers_total else 0
    return accelerator.memory_bytes - reserved


def loaded(deployment: Deployment) -> Loaded:
    layout = deployment.layout
    additions = adapter_bytes_per_device(deployment) + draft_bytes_per_device(deployment)
    share = stage_share(deployment.architecture, layout)
    return Loaded(
        weights=weight_bytes_per_device(deployment) + additions,
        tables=rotary_bytes(deployment),
        sequence_state=rank_state_bytes(deployment, layout) * share,
        token_activations=activation_bytes_per_token(deployment),
    )


def budget(deployment: Deployment, model: Loaded | None = None) -> MemoryBudget:
    """Split the device as the engine does. A search over batch limits passes the `model` again."""
    device, model, engine = device_bytes(deployment), model or loaded(deployment), deployment.engine
    activations = _activation_bytes(deployment, model.token_activations)
    plain = MemoryBudget(
        device=device,
        allowed=deployment.settings.gpu_memory_utilization * device,
        weights=model.weights + model.tables,
        activations=activations + engine.workspace_bytes(deployment),
        graphs=_graph_bytes(deployment),
        communication=_communication_bytes(deployment),
        runtime=_runtime_bytes(deployment),
        sequence_state=model.sequence_state,
    )
    ruled = engine.apply_memory_rule(deployment, plain)
    return ruled._replace(weights=model.weights, runtime=ruled.runtime + model.tables)


def token_counting(deployment: Deployment) -> Counting:
    engine, size, padded = deployment.engine, footprint(deployment), _padded_token_bytes(deployment)
    if padded and engine.logs_padded_layers(deployment.release):
        size = Footprint(padded, 0, 0, 0, size.block_tokens)
    elif size.bounded_share:  # only the part for the growing caches is counted
        size = Footprint(size.token_bytes / (1 - size.bounded_share), 0, 0, 0, size.block_tokens)
    else:
        size = engine.as_logged(deployment, size)
    return Counting(size, max(budget(deployment).pool, 0), deployment.layout.dp)


def logged_tokens(counting: Counting, context: Real) -> NDArray[np.int64]:
    """The cache size in tokens that the start-up log prints, summed over data-parallel groups."""
    block = counting.footprint.block_tokens
    paged = np.ceil(context / block) * block
    tokens = sequences_held(counting.footprint, counting.pool_bytes, paged) * paged
    return np.asarray(np.floor(tokens / block + 1e-9) * block * counting.groups).astype(np.int64)


def _padded_token_bytes(deployment: Deployment) -> float:
    layers: Counter[int | None] = Counter()
    token_bytes: dict[int | None, float] = {}
    for count, cache, size in rank_caches(deployment, deployment.layout):
        if cache.stored:
            layers[cache.window] += 0 if cache.indexer else count
            token_bytes[cache.window] = token_bytes.get(cache.window, 0) + count * size
    if not layers:
        return 0
    page = max(token_bytes[kind] / max(layers[kind], 1) for kind in layers)
    recurrent = sum(
        n for n, block in deployment.architecture.blocks if not block.caches and block.states
    )
    kinds = [count for count in (*layers.values(), recurrent) if count] or [1]
    padded_layers = sum(math.ceil(count / min(kinds)) * min(kinds) for count in kinds)
    return page * padded_layers * stage_share(deployment.architecture, deployment.layout)


def _activation_bytes(deployment: Deployment, per_token: float) -> float:
    engine = deployment.engine
    if not engine.serves:
        return 0  # they grow with the batch, so its sequences are charged for them
    text = engine.activation_bytes(deployment, per_token)
    if not (deployment.loads_vision and deployment.architecture.params(Role.VISION)):
        return text
    if not (engine.profiles_encoder and (vision := deployment.model.vision)):
        return text + overheads.UNKNOWN_ENCODER
    item = vision.largest_item(deployment.settings.max_model_len or 0)
    pixels = 3 * vision.patch_size**2 * 4  # in 32 bits, before and after they are normalised
    tensors = (2 + vision.gated) * vision.inner / deployment.layout.tp + 4 * vision.width
    encoder = item.patches * (
        2 * pixels + overheads.ENCODER_COPIES * tensors * deployment.activation_bytes
    )
    embeddings = item.tokens * deployment.architecture.hidden * deployment.activation_bytes
    return max(text, encoder) + embeddings


def _graph_bytes(deployment: Deployment) -> float:
    """A graph holds a record of each kernel, and layers with experts have more of them."""
    if not deployment.settings.graphs:
        return 0
    architecture, in_mxfp4 = deployment.architecture, deployment.precision.name == "mxfp4"
    with_experts = overheads.MXFP4_EXPERT_GRAPH if in_mxfp4 else overheads.EXPERT_GRAPH
    layer = with_experts if architecture.routing else overheads.DENSE_GRAPH
    layers = architecture.layers / deployment.layout.pp
    return deployment.engine.captured_graphs(deployment) * layers * layer


def _runtime_bytes(deployment: Deployment) -> float:
    """A driver that reports all of a unified memory has not left the system its part."""
    accelerator = deployment.accelerator
    if accelerator.vendor not in ("NVIDIA", "AMD"):
        return 0
    host = accelerator.unified_memory and accelerator.memory_mib_reported
    return (
        overheads.LIBRARY_WORKSPACES + overheads.CUDA_CONTEXT + bool(host) * overheads.UNIFIED_HOST
    )


def _communication_bytes(deployment: Deployment) -> float:
    """NCCL's buffers, which are far larger where the switch does the reduction."""
    accelerator = deployment.accelerator
    if deployment.layout.stage_devices == 1:
        return 0
    in_switch = accelerator.fabric == "switch" and accelerator.fp8_tflops
    return overheads.SWITCH_COLLECTIVE_BUFFERS if in_switch else overheads.COLLECTIVE_BUFFERS

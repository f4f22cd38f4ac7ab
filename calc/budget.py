"""How each engine divides one device's memory, and what is left for the KV pool.

vLLM's constants come from its start-up logs for versions up to 0.19. The other engines' follow
their documented rules with the same constants, and are estimates.
"""

import math
from collections import Counter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from calc.arrays import Real
from calc.deployment import Deployment
from calc.engines import GIB
from calc.model.parts import Role
from calc.shard import (
    Footprint,
    activation_bytes_per_token,
    footprint,
    rank_caches,
    sequences_held,
    stage_share,
    weight_bytes_per_device,
)

CUDA_RESERVED = 0.46 * GIB  # the driver's total less CUDA's own: 79.65 and 79.19 GiB on an H100
CUDA_CONTEXT = 0.5 * GIB
OUTSIDE_TORCH = 0.2 * GIB  # library workspaces
VISION_ACTIVATIONS = 0.4 * GIB  # a vision tower is profiled on dummy images at start-up
LLAMA_CPP_MICROBATCH = 512


class Budget(NamedTuple):
    """Bytes on the fullest device. The parts add up to `allowed`; `pool` may be negative."""

    device: float
    allowed: float
    weights: float
    activations: float
    graphs: float
    communication: float
    runtime: float
    pool: float

    @property
    def overhead(self) -> float:
        return self.activations + self.graphs + self.communication + self.runtime


class Counting(NamedTuple):
    """How an engine's log turns its pool into tokens."""

    footprint: Footprint
    pool_bytes: Real
    groups: Real


def device_bytes(deployment: Deployment) -> float:
    """The total that the engine sees, and multiplies by its utilisation."""
    accelerator = deployment.accelerator
    reported_by_cuda = accelerator.vendor == "NVIDIA" and accelerator.memory_mib_reported
    return accelerator.memory_bytes - (CUDA_RESERVED if reported_by_cuda else 0)


def budget(deployment: Deployment) -> Budget:
    """Split the device as the deployment's engine does."""
    device, weights = device_bytes(deployment), weight_bytes_per_device(deployment)
    share, name = deployment.settings.gpu_memory_utilization, deployment.engine.name
    activations, graphs = _activation_bytes(deployment), _graph_bytes(deployment)
    communication = _communication_bytes(deployment)
    has_context = deployment.accelerator.vendor in ("NVIDIA", "AMD")
    runtime = (OUTSIDE_TORCH + CUDA_CONTEXT) * has_context
    allowed = share * device
    if name in ("vllm", "other"):
        # The context, and graphs up to 0.19, live in the share that vLLM leaves alone.
        runtime = OUTSIDE_TORCH if share * device + CUDA_CONTEXT <= device else runtime
        graphs *= deployment.release.since("vllm", "0.20.0")
    elif name == "sglang":
        # The static fraction covers weights and pool; the rest must hold everything else.
        allowed = min(device, allowed + activations + graphs + runtime * (1 - share))
    elif name == "trtllm":
        # The fraction applies to what is free once the model has loaded and warmed up.
        taken = weights + activations + graphs + communication + runtime
        allowed = min(device, taken + share * (device - taken))
    pool = allowed - weights - activations - graphs - communication - runtime
    return Budget(device, allowed, weights, activations, graphs, communication, runtime, pool)


def token_counting(deployment: Deployment) -> Counting:
    """Up to 0.19 vLLM counts as if every layer kept every token, with the kinds of layer padded
    to groups of one size. Later releases, and the other engines here, count whole sequences.
    """
    size, padded = footprint(deployment), _padded_token_bytes(deployment)
    if padded and deployment.release.before("vllm", "0.20.0"):
        size = Footprint(padded, 0, 0, 0, size.block_tokens)
    elif deployment.engine.name == "vllm":
        size = size._replace(window=size.window + 2 * deployment.settings.max_num_batched_tokens)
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


def _activation_bytes(deployment: Deployment) -> float:
    """The larger of one layer's tensors at a full step, and the sampler's copies of the logits."""
    architecture, settings = deployment.architecture, deployment.settings
    name, per_token = deployment.engine.name, activation_bytes_per_token(deployment)
    if name == "llama.cpp":
        return LLAMA_CPP_MICROBATCH * max(2 * per_token, 4 * architecture.vocab)
    if not deployment.engine.serves:
        return 0  # they grow with the batch, so its sequences are charged for them
    bytes_per_logit = 38 if deployment.release.before("vllm", "0.13.0") else 15
    sampled = (
        settings.max_num_seqs if name in ("vllm", "other") else min(settings.max_num_seqs, 512)
    )
    sampler = sampled * architecture.vocab * bytes_per_logit
    vision = VISION_ACTIVATIONS * bool(architecture.params(Role.VISION))
    return max(per_token * settings.max_num_batched_tokens, sampler) + vision


def _graph_bytes(deployment: Deployment) -> float:
    """About 20 MiB a layer for the usual set of captured batch sizes."""
    if not deployment.settings.graphs or deployment.engine.name == "llama.cpp":
        return 0
    layers = deployment.architecture.layers / deployment.layout.pp
    return layers * 20 * 2**20 * (1 if deployment.engine.serves else 0.1)


def _communication_bytes(deployment: Deployment) -> float:
    """NCCL's buffers, which are far larger where the switch does the reduction."""
    accelerator = deployment.accelerator
    if deployment.layout.stage_devices == 1:
        return 0
    in_switch = accelerator.fabric == "switch" and accelerator.fp8_tflops
    return (1.8 if in_switch else 0.4) * GIB

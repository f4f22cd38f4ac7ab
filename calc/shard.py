"""What one device holds of a model: its share of the weights, the caches and the state."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from calc.arrays import Real
from calc.deployment import Deployment
from calc.layout import Layout
from calc.model.architecture import Architecture
from calc.model.parts import Cache, Role

_ENDS = (Role.EMBEDDING, Role.HEAD, Role.VISION)


class Footprint(NamedTuple):
    """The bytes that one sequence takes on the fullest device."""

    token_bytes: Real  # per token, in layers that keep every token
    window_bytes: Real  # per token, in layers that keep only `window`
    window: Real
    state_bytes: Real
    block_tokens: Real


def rank_params(architecture: Architecture, layout: Layout) -> dict[Role, float]:
    """Parameters by role on one tensor-parallel rank, summed over the pipeline's stages."""
    params: dict[Role, float] = defaultdict(float)
    for part in architecture.weights:
        ranks = layout.stage_devices if part.role is Role.EXPERTS else layout.tp
        params[part.role] += part.params / min(ranks, part.max_split)
    return params


def stage_share(architecture: Architecture, layout: Layout) -> float:
    """The share of the layers in the fullest pipeline stage."""
    return math.ceil(architecture.layers / layout.pp) / architecture.layers


def weight_bytes_per_device(deployment: Deployment) -> float:
    """Weights on the fullest device.

    A pipeline's first stage has the input table and any vision tower, and its last the head; a
    tied table is held at both ends. llama.cpp loads no vision tower, and leaves the input table
    in the host's memory.
    """
    architecture, layout = deployment.architecture, deployment.layout
    size: dict[Role, float] = defaultdict(float)
    for role, params in rank_params(architecture, layout).items():
        size[role] = params * deployment.precision.bytes_per_param(role)
    size[Role.EXPERTS] *= _expert_padding(deployment)
    if deployment.engine.name == "llama.cpp":
        size[Role.VISION] = 0
        size[Role.EMBEDDING] *= deployment.accelerator.unified_memory
    layers = sum(value for role, value in size.items() if role not in _ENDS)
    first, last = size[Role.EMBEDDING] + size[Role.VISION], size[Role.HEAD]
    if layout.pp == 1:
        return layers + first + last
    ends = max(first + last * architecture.tied, last)
    return layers * stage_share(architecture, layout) + ends


def _expert_padding(deployment: Deployment) -> float:
    """MXFP4 kernels pad both sides of each rank's expert matrices to whole tiles."""
    architecture, layout = deployment.architecture, deployment.layout
    padded = deployment.precision.name == "mxfp4" and deployment.engine.name in (
        "vllm",
        "sglang",
        "trtllm",
    )
    if not padded or not architecture.routing:
        return 1
    width = architecture.routing.width * layout.ep / layout.stage_devices
    hidden_tile = 128 if deployment.accelerator.architecture == "Hopper" else 256
    sides = (architecture.hidden / hidden_tile, width / 128)
    return math.prod(math.ceil(tiles) / tiles for tiles in sides)


def rank_caches(deployment: Deployment, layout: Layout) -> Iterator[tuple[int, Cache, float]]:
    """Each kind of cache: its layers, and the bytes of one token in one layer on one rank.

    A KV head cannot be split, so ranks past the number of heads hold copies, unless context
    parallelism deals the tokens among them.
    """
    for layers, block in deployment.architecture.blocks:
        for cache in block.caches:
            width = 1 if cache.indexer else deployment.kv_format.bits / 8
            ranks = min(layout.tp, cache.max_split * layout.cp)
            yield layers, cache, cache.values_per_token * width / ranks


def rank_state_bytes(deployment: Deployment, layout: Layout) -> float:
    """One sequence's fixed state on one rank, summed over the pipeline's stages."""
    return sum(
        layers
        * state.values
        * (state.bytes_per_value or deployment.activation_bytes)
        / min(layout.tp, state.max_split)
        for layers, block in deployment.architecture.blocks
        for state in block.states
    )


def activation_bytes_per_token(deployment: Deployment) -> float:
    """What is alive at once in the widest layer: three wide tensors and four hidden states."""
    architecture = deployment.architecture
    widest = max(block.width for _, block in architecture.blocks) / deployment.layout.tp
    return (3 * widest + 4 * architecture.hidden) * deployment.activation_bytes


def footprint(deployment: Deployment) -> Footprint:
    """Where windows differ between layers, all are charged the widest.

    An engine that prefills its whole batch in one pass holds activations for every token too.
    llama.cpp gives each request a whole slot of `max_model_len`, as if that were its block.
    """
    unchunked = 0 if deployment.engine.serves else activation_bytes_per_token(deployment)
    layout = deployment.layout
    share = stage_share(deployment.architecture, layout)
    block = deployment.settings.block_tokens
    slot = deployment.settings.max_model_len if deployment.engine.name == "llama.cpp" else None
    stored = [kind for kind in rank_caches(deployment, layout) if kind[1].stored]
    return Footprint(
        token_bytes=unchunked
        + share * sum(n * size for n, cache, size in stored if not cache.window),
        window_bytes=share * sum(n * size for n, cache, size in stored if cache.window),
        window=max((cache.window or 0 for _, cache, _ in stored), default=0)
        + block
        - (slot or block),
        state_bytes=share * rank_state_bytes(deployment, layout),
        block_tokens=slot or block,
    )


def sequence_bytes(size: Footprint, tokens: Real) -> Real:
    """Bytes of one sequence, in whole blocks. A window straddles one block more than it fills."""
    paged = np.ceil(tokens / size.block_tokens) * size.block_tokens
    in_window = np.minimum(paged, size.window + size.block_tokens)
    return size.token_bytes * paged + size.window_bytes * in_window + size.state_bytes


def sequences_held(size: Footprint, pool_bytes: Real, tokens: Real) -> Real:
    """How many sequences of this length one pool holds; not rounded."""
    return pool_bytes / np.maximum(sequence_bytes(size, tokens), 1)


def longest_context(size: Footprint, pool_bytes: float, sequences: float, most: int) -> int:
    """The most tokens, up to `most`, that each of `sequences` can have at once."""
    fits, too_long = 0, most + 1
    while too_long - fits > 1:
        tokens = (fits + too_long) // 2
        if sequences_held(size, pool_bytes, tokens) >= sequences:
            fits = tokens
        else:
            too_long = tokens
    return fits

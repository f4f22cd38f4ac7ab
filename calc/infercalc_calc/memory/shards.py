"""What one device holds of a model: its share of the weights, the caches and the state."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from infercalc_calc.arrays import Real
from infercalc_calc.engines.deployment import Deployment
from infercalc_calc.engines.deployment import Footprint as Footprint
from infercalc_calc.model.adapters import adapted_matrices
from infercalc_calc.model.architecture import Architecture, Block
from infercalc_calc.model.blocks.attention import (
    ENTRY_ROTARY,
    Attention,
    CompressedAttention,
    LatentAttention,
)
from infercalc_calc.model.blocks.base import reread_weights
from infercalc_calc.model.layout import Layout, spare_experts
from infercalc_calc.model.parts import Cache, Role, Weights

_ENDS = (Role.EMBEDDING, Role.HEAD, Role.VISION)


def rank_params(architecture: Architecture, layout: Layout) -> dict[Role, float]:
    """Parameters by role on one tensor-parallel rank, summed over the pipeline's stages."""
    return _on_one_rank(architecture.weights, layout)


def rank_params_used(architecture: Architecture, layout: Layout) -> dict[Role, float]:
    """The same, with each parameter counted as often as a token passes through it."""
    return _on_one_rank((*architecture.weights, *reread_weights(architecture)), layout)


def _on_one_rank(weights: Iterable[Weights], layout: Layout) -> dict[Role, float]:
    params: dict[Role, float] = defaultdict(float)
    for part in weights:
        ranks = layout.stage_devices if part.role is Role.EXPERTS else layout.tp
        params[part.role] += part.params / min(ranks, part.max_split)
    return params


def stage_share(architecture: Architecture, layout: Layout) -> float:
    """The share of the layers in the fullest pipeline stage."""
    return math.ceil(architecture.layers / layout.pp) / architecture.layers


def weight_bytes_per_device(deployment: Deployment) -> float:
    """Weights on the fullest device.

    A pipeline's first stage has the input table and any vision tower, and its last the head; a
    tied table is held at both ends.
    """
    architecture, layout = deployment.architecture, deployment.layout
    size: dict[Role, float] = defaultdict(float)
    for role, params in rank_params(architecture, layout).items():
        size[role] = params * deployment.precision.bytes_per_param(role)
    if routing := architecture.routing:
        size[Role.EXPERTS] *= 1 + spare_experts(routing.experts, layout.ep) / routing.experts
    if deployment.precision.name == "mxfp4":
        size[Role.EXPERTS] *= deployment.engine.mxfp4_growth(deployment)
    if not deployment.loads_vision:
        size[Role.VISION] = 0
    if deployment.engine.embeds_on_host and not deployment.accelerator.unified_memory:
        size[Role.EMBEDDING] = 0
    layers = sum(value for role, value in size.items() if role not in _ENDS)
    first, last = size[Role.EMBEDDING] + size[Role.VISION], size[Role.HEAD]
    if layout.pp == 1:
        return layers + first + last
    ends = max(first + last * architecture.tied, last)
    return layers * stage_share(architecture, layout) + ends


def rotary_bytes(deployment: Deployment) -> float:
    """Servers tabulate a sine and a cosine for every position of the model's context."""
    width = max(_rotary_width(block) for _, block in deployment.architecture.blocks)
    is_tabulated = deployment.engine.serves and not deployment.engine.reserves_slots
    return is_tabulated * (deployment.model.max_context or 0) * width * deployment.activation_bytes


def _rotary_width(block: Block) -> int:
    """Compressed attention keeps two tables, of near and of distant positions, in 32 bits."""
    match block:
        case Attention():
            return block.head_dim
        case LatentAttention():
            return block.rope_dim
        case CompressedAttention():
            return 2 * 2 * ENTRY_ROTARY
    return 0


def adapter_bytes_per_device(deployment: Deployment) -> float:
    """Every slot is reserved at the largest rank, as wide as the activations."""
    architecture, layout, adapters = deployment.architecture, deployment.layout, deployment.adapters
    if not adapters.slots:
        return 0
    sides = sum(layers * each.sides for layers, each in adapted_matrices(architecture, layout))
    slot = sides * adapters.rank * deployment.activation_bytes
    return adapters.slots * slot * stage_share(architecture, layout)


def _has_draft_layer(deployment: Deployment) -> bool:
    return deployment.draft_kind in ("mtp", "eagle")


def draft_bytes_per_device(deployment: Deployment) -> float:
    """A draft model's weights; or one more layer like the last that attends.

    That layer has a projection of two hidden states into it. The makers of 4-bit checkpoints leave
    it at the activations' width.
    """
    if draft := deployment.draft:
        return weight_bytes_per_device(draft)
    if not _has_draft_layer(deployment):
        return 0
    architecture, precision = deployment.architecture, deployment.precision
    blocks = [block for _, block in reversed(architecture.blocks)]
    mixer = next((block for block in blocks if block.caches), None)
    feed_forward = next((block for block in blocks if not (block.caches or block.states)), None)
    parts = [
        part
        for block in (mixer, feed_forward)
        if block
        for part in block.weights(architecture.hidden)
    ]
    parts.append(Weights(Role.VECTORS, 2 * architecture.hidden**2, 1))
    is_wide = precision.name in ("nvfp4", "int4")
    return sum(
        params * (deployment.activation_bytes if is_wide else precision.bytes_per_param(role))
        for role, params in _on_one_rank(parts, deployment.layout).items()
    )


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
    """What is alive at once in the widest layer: three wide tensors, and hidden states.

    Those are a block's input and output, and each residual stream before and after it.
    """
    architecture = deployment.architecture
    widest = max(block.width for _, block in architecture.blocks) / deployment.layout.tp
    return (
        3 * widest + (2 + 2 * architecture.streams) * architecture.hidden
    ) * deployment.activation_bytes


def held_footprint(deployment: Deployment) -> Footprint:
    """What a sequence's caches and states hold, whatever the engine sets aside for them.

    Where windows differ between layers, all are charged the widest. An engine that prefills its
    whole batch in one pass holds activations for every token too.
    """
    unchunked = 0 if deployment.engine.serves else activation_bytes_per_token(deployment)
    layout, is_8_bit = deployment.layout, deployment.kv_format.bits == 8
    share = stage_share(deployment.architecture, layout)
    stored = [
        (layers, cache, size + cache.extra_8_bit_bytes / layout.cp * (is_8_bit or cache.indexer))
        for layers, cache, size in rank_caches(deployment, layout)
        if cache.stored
    ]
    growing = [(layers, size) for layers, cache, size in stored if not cache.window]
    drafted = max((size for _, size in growing), default=0) * _has_draft_layer(deployment)
    if draft := deployment.draft:
        drafted = float(held_footprint(draft).without_windows().token_bytes)
    return Footprint(
        token_bytes=unchunked + drafted + share * sum(layers * size for layers, size in growing),
        window_bytes=share * sum(n * size for n, cache, size in stored if cache.window),
        window=max((cache.window or 0 for _, cache, _ in stored), default=0),
        state_bytes=share * rank_state_bytes(deployment, layout),
        block_tokens=deployment.settings.block_tokens,
    )


def footprint(deployment: Deployment) -> Footprint:
    """What a sequence takes of the engine's pool."""
    return deployment.engine.reserve(deployment, held_footprint(deployment))


def sequence_bytes(size: Footprint, tokens: Real) -> Real:
    """Bytes of one sequence, in whole blocks. A window straddles one block more than it fills.

    Of a pool that is split in two, a sequence uses up the share that it takes of the fuller part.
    """
    paged = np.ceil(tokens / size.block_tokens) * size.block_tokens
    growing = size.token_bytes * paged
    in_window = np.minimum(paged, size.window + size.block_tokens)
    bounded = size.window_bytes * in_window + size.state_bytes
    if not np.any(share := size.bounded_share):
        return growing + bounded
    split = np.maximum(growing / (1 - share), bounded / np.where(share > 0, share, 1))
    return np.where(share > 0, split, growing + bounded)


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

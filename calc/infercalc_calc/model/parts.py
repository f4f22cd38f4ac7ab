"""What any part of a model tells the rest of the engine: its weights, caches and state.

Memory and work are computed from these three records alone, so a new kind of layer
needs no change downstream.
"""

from dataclasses import dataclass
from enum import StrEnum

ANY_SPLIT = 1 << 20
"""A `max_split` that no layout reaches."""


class Role(StrEnum):
    """What a weight is for. The role decides its precision and how a step reads it."""

    EMBEDDING = "embedding"  # looked up by row: untied input table, positions, per-layer tables
    HEAD = "head"  # the output matrix; a tied table is counted here, once
    MIXER = "mixer"  # projections of attention and recurrent layers
    DENSE = "dense"  # dense feed-forward matrices
    SHARED = "shared"  # shared experts
    EXPERTS = "experts"  # routed experts
    ROUTER = "router"
    VECTORS = "vectors"  # norms, biases and other small tensors
    VISION = "vision"  # towers and projectors that text steps never read


@dataclass(frozen=True)
class Weights:
    """Parameters of one role. Tensor-parallel ranks past `max_split` hold copies."""

    role: Role
    params: int
    max_split: int = ANY_SPLIT
    module: str = ""  # the usual name within a layer, by which quantisers include or skip it


@dataclass(frozen=True)
class Cache:
    """One layer's cache that grows with length, and the attention work done on it.

    FLOPs are for one query token against one token of context, all heads together.
    """

    values_per_token: float
    max_split: int  # KV heads; 1 for a latent, which every rank holds whole
    decode_flops: float
    prefill_flops: float
    window: int | None = None  # most tokens kept
    span: int | None = None  # most tokens that one query reads, where fewer than are kept
    stored: bool = True  # False where the layer reads a cache that another layer keeps
    indexer: bool = False  # keys of a sparse indexer, which engines hold in 8 bits
    extra_8_bit_bytes: float = 0  # a token, in 8 bits: scales, and values that stay in 16


@dataclass(frozen=True)
class State:
    """One layer's per-sequence state that does not grow with length."""

    values: int
    bytes_per_value: int | None  # None: the width of the activations
    max_split: int = ANY_SPLIT
    flops_per_token: float = 0


@dataclass(frozen=True)
class Routing:
    """Each token goes to `active` of `experts` routed experts, each `width` wide."""

    experts: int
    active: int
    width: int

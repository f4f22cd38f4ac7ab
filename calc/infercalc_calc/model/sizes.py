"""Sizes of a whole model on no particular device: parameters, weights, cache and state."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from infercalc_calc.model.architecture import Architecture
from infercalc_calc.model.parts import Role
from infercalc_calc.model.precision import Format, Precision


def params_total(architecture: Architecture) -> int:
    """Unique parameters, vision tower included. Tied tables count once."""
    return architecture.params()


def params_text(architecture: Architecture) -> int:
    """The decoder with its embeddings and output head."""
    return architecture.params() - architecture.params(Role.VISION)


def params_active(architecture: Architecture) -> int:
    """Text parameters less the routed experts that one token does not go to."""
    idle = 0
    for count, block in architecture.blocks:
        if routing := block.routing:
            parts = block.weights(architecture.hidden)
            routed = count * sum(part.params for part in parts if part.role is Role.EXPERTS)
            idle += routed * (routing.experts - routing.active) // routing.experts
    return params_text(architecture) - idle


def weight_bytes(architecture: Architecture, precision: Precision) -> float:
    """Bytes of all weights, with their scales and zero points."""
    return sum(part.params * precision.bytes_per_param(part.role) for part in architecture.weights)


def kv_bytes(architecture: Architecture, kv_format: Format, context: ArrayLike) -> Any:
    """Bytes of one sequence's cache at `context` tokens (a number or an array), without paging."""
    tokens = np.asarray(context, dtype=float)
    values = np.zeros_like(tokens)
    for count, block in architecture.blocks:
        for cache in block.caches:
            if cache.stored:
                kept = np.minimum(tokens, cache.window or np.inf)
                values = values + count * cache.values_per_token * kept
    return values * kv_format.bytes_per_value


def state_bytes(architecture: Architecture, precision: Precision) -> float:
    """Bytes of one sequence's state that does not grow, at the widths that engines hold it."""
    return sum(
        count * state.values * (state.bytes_per_value or precision.activation_bytes)
        for count, block in architecture.blocks
        for state in block.states
    )

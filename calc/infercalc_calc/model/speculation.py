"""Speculative decoding (Leviathan, Kalman and Matias, 2023)."""

from typing import Literal, NamedTuple

import numpy as np

from infercalc_calc.arrays import Real
from infercalc_calc.model.model import Model
from infercalc_calc.model.sizes import params_active

MOST_ACCEPTED = 0.99
USUAL_ACCEPTANCE = {"mtp": 0.8, "eagle": 0.7, "model": 0.7}
"""On text, for three drafts: MTP gives about 2.9 tokens a step and EAGLE-3 2.5 to 2.9."""

WITH_MTP = (
    *("deepseek_v3", "deepseek_v32", "deepseek_v4", "glm4_moe", "glm4_moe_lite", "glm_moe_dsa"),
    *("qwen3_next", "qwen3_5", "qwen3_5_moe", "nemotron_h", "gemma4", "minimax_m2"),
)
"""The families whose publishers train a multi-token prediction module."""

DRAFT_LAYERS = 2  # the time of a draft layer with its output head, in layers of the model


class Speculation(NamedTuple):
    draft_tokens: Real = 0.0  # proposed before each step; 0 turns speculation off
    acceptance_rate: Real = 0.0  # the chance that a drafted token is kept, if those before it are
    draft_cost: Real = 0.0  # time to draft one token, as a share of a plain decode step


def tokens_per_step(speculation: Speculation) -> Real:
    """Tokens that one verified step yields: (1 − a^(k+1)) ÷ (1 − a), for k drafts."""
    rate = speculation.acceptance_rate
    return (1 - rate ** (speculation.draft_tokens + 1)) / (1 - rate)


def acceptance_rate_of(accept_length: float, draft_tokens: float) -> float:
    """The rate at which a step with this many drafts yields this many tokens."""
    rates = np.linspace(0, MOST_ACCEPTED, 1000)
    return float(np.interp(accept_length, tokens_per_step(Speculation(draft_tokens, rates)), rates))


def usual_draft_kind(model: Model) -> Literal["mtp", "eagle"]:
    return "mtp" if model.family in WITH_MTP else "eagle"


def usual_draft_cost(model: Model, draft: Model | None) -> float:
    """A small model's step takes at least its layers' fixed costs: a quarter of a large one's."""
    layers = model.architecture.layers
    if draft is None:
        return min(DRAFT_LAYERS / layers, 1)
    by_size = params_active(draft.architecture) / params_active(model.architecture)
    return min(max(by_size, draft.architecture.layers / layers / 4), 1)

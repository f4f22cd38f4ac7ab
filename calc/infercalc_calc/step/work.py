"""The bytes and FLOPs of one step, for the whole model or for one rank's share of it."""

from typing import NamedTuple

import numpy as np

from infercalc_calc.arrays import Real
from infercalc_calc.engines.deployment import Deployment
from infercalc_calc.memory.shards import rank_caches, rank_params_used, rank_state_bytes
from infercalc_calc.model.layout import Layout
from infercalc_calc.model.parts import Role

MATRICES = (Role.MIXER, Role.DENSE, Role.SHARED, Role.ROUTER)


class Batch(NamedTuple):
    """What one step carries: sequences that each decode a token, and a chunk of prompts."""

    decodes: Real
    context: Real  # mean tokens cached by those sequences
    prefill_tokens: Real = 0.0
    prefill_context: Real = 0.0  # mean position of those tokens: half the prompt's length
    prompts: Real = 0.0  # prompts that end in this step; may be a fraction
    lookahead: Real = 0.0  # drafted tokens that each sequence verifies besides
    prefilling: Real = 1.0  # the prompts that its tokens belong to, ended or not

    @property
    def decode_tokens(self) -> Real:
        return self.decodes * (1 + self.lookahead)

    @property
    def tokens(self) -> Real:
        return self.decode_tokens + self.prefill_tokens

    @property
    def sampled(self) -> Real:
        """Positions whose logits are computed."""
        return self.decode_tokens + self.prompts


class Work(NamedTuple):
    """Constants of a pass through all the layers. FLOPs are per token.

    Attention comes in two classes. `growing` layers read the whole context, and `capped` ones
    (windows, top-k) at most `cap` tokens. Their figures are per token of context.
    """

    matrix_bytes: Real
    matrix_flops: Real
    head_bytes: Real
    head_flops: Real
    expert_bytes: Real  # were every expert touched
    expert_flops: Real
    experts: Real
    active_experts: Real
    growing_bytes: Real
    growing_decode_flops: Real
    growing_prefill_flops: Real
    capped_bytes: Real
    capped_decode_flops: Real
    capped_prefill_flops: Real
    cap: Real
    state_bytes: Real
    state_flops: Real


def work(deployment: Deployment, layout: Layout) -> Work:
    """One rank's work under `layout`. With `Layout()` it is the whole model's, counted once."""
    architecture = deployment.architecture
    params = rank_params_used(architecture, layout)

    def size(*roles: Role) -> float:
        return sum(params[role] * deployment.precision.bytes_per_param(role) for role in roles)

    growing, capped, cap_bytes = np.zeros(3), np.zeros(3), 0.0
    for layers, cache, token_bytes in rank_caches(deployment, layout):
        flops = cache.decode_flops / layout.tp, cache.prefill_flops / layout.tp
        figures = layers * np.array([token_bytes, *flops])
        if limit := cache.span or cache.window:
            capped += figures
            cap_bytes += limit * figures[0]
        else:
            growing += figures
    routing = architecture.routing
    experts, active = (routing.experts, routing.active) if routing else (1, 1)
    state_flops = sum(
        n * s.flops_per_token for n, block in architecture.blocks for s in block.states
    )
    return Work(
        matrix_bytes=size(*MATRICES, Role.VECTORS),
        matrix_flops=2 * sum(params[role] for role in MATRICES),
        head_bytes=size(Role.HEAD),
        head_flops=2 * params[Role.HEAD],
        expert_bytes=size(Role.EXPERTS),
        expert_flops=2 * params[Role.EXPERTS] * active / experts,
        experts=experts,
        active_experts=active,
        growing_bytes=growing[0],
        growing_decode_flops=growing[1],
        growing_prefill_flops=growing[2],
        capped_bytes=capped[0],
        capped_decode_flops=capped[1],
        capped_prefill_flops=capped[2],
        cap=cap_bytes / capped[0] if capped[0] else 0,
        state_bytes=rank_state_bytes(deployment, layout),
        state_flops=state_flops / layout.tp,
    )


def experts_touched(experts: Real, active: Real, tokens: Real) -> Real:
    """Experts that `tokens` independent tokens reach: E(1 − (1 − k/E)^B)."""
    return experts * (1 - (1 - active / experts) ** tokens)


def cache_read_bytes(work: Work, context: Real) -> Real:
    """What one sequence's decode step reads of its cache and state."""
    in_reach = np.minimum(context, work.cap)
    return work.growing_bytes * context + work.capped_bytes * in_reach + work.state_bytes


def decode_attention_flops(work: Work, context: Real) -> Real:
    in_reach = np.minimum(context, work.cap)
    attention = work.growing_decode_flops * context + work.capped_decode_flops * in_reach
    return attention + work.state_flops


def prefill_attention_flops(work: Work, position: Real) -> Real:
    """Mean FLOPs of a prompt token, where the tokens lie evenly from 0 to twice `position`."""
    ramp = np.minimum(2 * position, work.cap)
    in_reach = ramp - ramp * ramp / np.maximum(4 * position, 1)
    attention = work.growing_prefill_flops * position + work.capped_prefill_flops * in_reach
    flops: Real = attention + work.state_flops
    return flops


def weight_read_bytes(work: Work, tokens: Real) -> Real:
    """Weights that a step must read: no vision tower, no input table, only the experts touched."""
    touched = experts_touched(work.experts, work.active_experts, tokens) / work.experts
    return work.matrix_bytes + work.head_bytes + work.expert_bytes * touched


def decode_bytes(work: Work, batch: Real, context: Real) -> Real:
    """Weights once, and each sequence's cache."""
    return weight_read_bytes(work, batch) + batch * cache_read_bytes(work, context)


def decode_flops(work: Work, batch: Real, context: Real) -> Real:
    matrices = work.matrix_flops + work.expert_flops + work.head_flops
    return batch * (matrices + decode_attention_flops(work, context))


def prefill_bytes(work: Work, tokens: Real) -> Real:
    """Weights once, and the cache that one prompt writes."""
    return weight_read_bytes(work, tokens) + cache_read_bytes(work, tokens)


def prefill_flops(work: Work, tokens: Real) -> Real:
    """One prompt. Only its last position goes through the head."""
    per_token = work.matrix_flops + work.expert_flops + prefill_attention_flops(work, tokens / 2)
    return tokens * per_token + work.head_flops

"""Routed experts for a decode step, which reads each expert that it touches once.

transformers either copies an expert for every token that chose it, or calls torch's grouped
multiply. On most GPUs that waits for the host, which a CUDA graph cannot do.
"""

from importlib.util import find_spec
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor

_HAS_TRITON = find_spec("triton") is not None


def decode_experts(
    module: Any, hidden_states: Tensor, top_k_index: Tensor, top_k_weights: Tensor
) -> Tensor:
    """An experts function for transformers. It has a row for each choice of each token."""
    tokens, choices = top_k_index.shape
    chosen = top_k_index.flatten()
    by_expert, order = chosen.sort()
    experts = torch.arange(module.num_experts + 1, device=chosen.device)
    starts = torch.searchsorted(by_expert, experts)

    def project(rows: Tensor, name: str) -> Tensor:
        weights = getattr(module, name)
        product: Tensor = _opaque(
            rows, weights.mT if module.is_transposed else weights, order, starts
        )
        return product + getattr(module, f"{name}_bias")[chosen] if module.has_bias else product

    rows = hidden_states.repeat_interleave(choices, dim=0)
    if module.has_gate:
        rows = module._apply_gate(project(rows, "gate_up_proj"))
    else:
        rows = module.act_fn(project(rows, "up_proj"))
    rows = project(rows, "down_proj")
    if getattr(module, "has_post_expert_norm", False):
        rows = module._apply_post_expert_norm(rows, chosen)
    weighted = rows.view(tokens, choices, -1) * top_k_weights.unsqueeze(-1)
    return weighted.sum(dim=1).to(hidden_states.dtype)


def grouped_linear(rows: Tensor, weights: Tensor, order: Tensor, starts: Tensor) -> Tensor:
    """Multiply the rows `order[starts[e]:starts[e + 1]]` by `weights[e]`, which is (out, in)."""
    output = rows.new_empty(len(rows), weights.shape[1])
    if rows.is_cuda and _HAS_TRITON:
        from infercalc_measure.decode.experts_kernel import launch

        launch(rows.contiguous(), weights, order, starts, output)
        return output
    for expert, (start, end) in enumerate(pairwise(starts.tolist())):
        if end > start:
            own = order[start:end]
            output[own] = torch.nn.functional.linear(rows[own], weights[expert])
    return output


_opaque = torch.library.custom_op("infercalc::grouped_linear", grouped_linear, mutates_args=())
_opaque.register_fake(lambda rows, weights, *_: rows.new_empty(len(rows), weights.shape[1]))

"""Attention for one new token a sequence, which reads each cached key and value once.

The query heads that share a KV head are taken as that head's rows, so the cache is never copied
for them. The number of cached tokens stays on the device, so one graph serves every step.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.backends.cuda import SDPAParams, can_use_flash_attention
from torch.nn.functional import scaled_dot_product_attention


class Spans(NamedTuple):
    """Each sequence's KV head as one of FlashAttention's sequences of variable length."""

    query_starts: Tensor
    key_starts: Tensor
    filled: Tensor  # slots of its ring that the new token attends to


class StepSpans:
    """The spans of one step, worked out once for all the layers of the same shape."""

    def __init__(self, position: Tensor, chunked: bool) -> None:
        self._position, self._chunked = position, chunked
        self._by_shape: dict[tuple[int, int], Spans] = {}

    def of(self, keys: Tensor) -> Spans:
        """A sliding window stays full once it has filled, and a chunk starts again from empty."""
        heads, capacity = shape = keys.shape[0] * keys.shape[1], keys.shape[2]
        if shape not in self._by_shape:
            position = self._position
            last = position % capacity if self._chunked else position.clamp(max=capacity - 1)
            starts = torch.arange(heads + 1, dtype=torch.int32, device=keys.device)
            self._by_shape[shape] = Spans(starts, starts * capacity, (last + 1).int().repeat(heads))
        return self._by_shape[shape]


def decode_attention(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: None,
    *,
    step_spans: StepSpans,
    scaling: float | None = None,
    softcap: float | None = None,
    s_aux: Tensor | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    """An attention function for transformers, whose name for attention sinks is `s_aux`."""
    batch, heads, _one, width = query.shape
    grouped = query.reshape(batch, key.shape[1], -1, width)
    scale = width**-0.5 if scaling is None else scaling
    output = _opaque(grouped, key, value, *step_spans.of(key), scale, softcap, s_aux)
    return output.view(batch, 1, heads, -1), None


def attend(
    query: Tensor,
    keys: Tensor,
    values: Tensor,
    query_starts: Tensor,
    key_starts: Tensor,
    filled: Tensor,
    scale: float,
    softcap: float | None,
    sinks: Tensor | None,
) -> Tensor:
    """`query` is (batch, KV heads, group, width), and the rings (batch, KV heads, slots, width)."""
    plain = softcap is None and sinks is None
    if plain and query.is_cuda and _has_flash(query, keys, values):
        return _flash(query, keys, values, Spans(query_starts, key_starts, filled), scale)
    if query.is_cpu:  # where reading the count waits for nothing
        keys, values = keys[:, :, : int(filled[0])], values[:, :, : int(filled[0])]
    written = (torch.arange(keys.shape[2], device=keys.device) < filled[0]).view(1, 1, 1, -1)
    if plain:
        return scaled_dot_product_attention(query, keys, values, written, scale=scale).contiguous()
    scores = query @ keys.mT * scale
    if softcap is not None:
        scores = torch.tanh(scores / softcap) * softcap
    scores = scores.masked_fill(~written, -torch.inf)
    if sinks is not None:  # a sink takes its share of the attention, and has no value
        scores = torch.cat(
            [scores, sinks.view(*query.shape[1:3], 1).expand_as(scores[..., :1])], -1
        )
    return scores.softmax(dim=-1)[..., : keys.shape[2]] @ values


def _has_flash(query: Tensor, keys: Tensor, values: Tensor) -> bool:
    aligned = query.shape[-1] % 8 == 0
    return aligned and can_use_flash_attention(
        SDPAParams(query, keys, values, None, 0.0, False, False)
    )


def _flash(query: Tensor, keys: Tensor, values: Tensor, spans: Spans, scale: float) -> Tensor:
    """The operator behind torch's `varlen_attn`, which in torch 2.11 takes no `seqused_k`."""
    width = query.shape[-1]
    output: Tensor = torch.ops.aten._flash_attention_forward(
        query.flatten(0, 1),
        keys.reshape(-1, 1, width),
        values.reshape(-1, 1, width),
        spans.query_starts,
        spans.key_starts,
        max_q=1,
        max_k=keys.shape[2],
        dropout_p=0.0,
        is_causal=False,
        return_debug_mask=False,
        scale=scale,
        seqused_k=spans.filled,
    )[0]
    return output.reshape(query.shape).contiguous()


# The compiler must call it as it is: traced, the count of cached tokens would become a constant.
_opaque = torch.library.custom_op("infercalc::attend", attend, mutates_args=())
_opaque.register_fake(
    lambda query, keys, values, *_: query.new_empty(*query.shape[:3], values.shape[-1])
)

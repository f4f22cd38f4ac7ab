"""A KV cache that a decode step writes in place, one token at a time.

transformers' growing cache copies itself at every step. Its static one does so in a full window,
whose length it also keeps on the host, so that a compiled step is recorded anew for every token.
Here each layer is a ring, and the one position that all layers share stays on the device.
"""

from typing import Any

import torch
from transformers.cache_utils import (
    CacheLayerMixin,
    StaticCache,
    StaticLayer,
    StaticSlidingWindowLayer,
)

_RING_LAYERS = (StaticLayer, StaticSlidingWindowLayer)


class Cursor:
    """Where the batch stands. `position` is that of the token being decoded."""

    def __init__(self, device: torch.device) -> None:
        self.position = torch.zeros((), dtype=torch.long, device=device)
        self.decoding = False
        torch._dynamo.mark_static_address(self.position)


class RingLayer(StaticLayer):  # type: ignore[misc]
    """Token `p` lives in slot `p % capacity`. Keys carry their position, so order is no matter."""

    def __init__(self, stock: Any, cursor: Cursor) -> None:
        super().__init__(max_cache_len=stock.max_cache_len)
        self.is_sliding = stock.is_sliding
        self._cursor = cursor

    def update(
        self, keys: torch.Tensor, values: torch.Tensor, *_: Any, **__: Any
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Store new tokens. A prompt attends to itself alone, and a decoded token to the ring."""
        capacity = self.max_cache_len
        if self._cursor.decoding:
            self._write(self._cursor.position.view(1) % capacity, keys, values)
            return self.keys, self.values
        if not self.is_initialized:
            self.lazy_initialization(keys, values)
        positions = torch.arange(keys.shape[2], device=keys.device)[-capacity:]
        self._write(positions % capacity, keys[:, :, -capacity:], values[:, :, -capacity:])
        return keys, values

    def get_seq_length(self) -> torch.Tensor | int:
        return self._cursor.position if self._cursor.decoding else 0

    def get_mask_sizes(self, query_length: int) -> tuple[int, int]:
        """Only a prompt is masked."""
        return query_length, 0

    def reset(self) -> None:
        """Nothing needs clearing, as a step reads only the slots that were written."""

    def _write(self, slots: torch.Tensor, keys: torch.Tensor, values: torch.Tensor) -> None:
        self.keys.index_copy_(2, slots, keys)
        self.values.index_copy_(2, slots, values)


def fits_rings(config: Any) -> bool:
    """Whether every layer that holds keys and values holds nothing else, such as an index."""
    layers = StaticCache(config=config, max_cache_len=1).layers
    return all(type(each) in _RING_LAYERS for each in layers if isinstance(each, CacheLayerMixin))


def has_recurrent_layers(config: Any) -> bool:
    return any(StaticCache(config=config, max_cache_len=1).is_linear)


def ring_cache(config: Any, context: int, cursor: Cursor) -> Any:
    """Room for `context` tokens, or for a layer's window. Recurrent layers stay as they are."""
    cache = StaticCache(config=config, max_cache_len=context)
    cache.layers = [
        RingLayer(layer, cursor) if type(layer) in _RING_LAYERS else layer for layer in cache.layers
    ]
    return cache

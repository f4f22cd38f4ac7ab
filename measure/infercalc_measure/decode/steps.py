"""One prefill and one decode step, eager or compiled. Neither waits for the device."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from transformers import AttentionInterface, StaticCache
from transformers.integrations.moe import ExpertsInterface

from infercalc_intake.errors import InputError
from infercalc_measure.decode.attention import StepSpans, decode_attention
from infercalc_measure.decode.cache import Cursor, fits_rings, has_recurrent_layers, ring_cache
from infercalc_measure.decode.experts import decode_experts

COMPILE_BACKEND: str | Callable[..., Any] = "inductor"
_KERNELS = "infercalc"
_MASK_ALIGNMENT = 16  # attention kernels pad a mask of any other length at every step

AttentionInterface.register(_KERNELS, decode_attention)
ExpertsInterface.register(_KERNELS, decode_experts)


class Decoder:
    """transformers as it comes. Its cache grows, unless a static one is given."""

    def __init__(self, model: Any, static_cache: Any = None) -> None:
        self.model = model
        self.cache = self._static_cache = static_cache
        self._cache_argument = _cache_argument(model)
        self._run_step: Callable[[torch.Tensor], torch.Tensor] = self._decode

    def compile(self) -> None:
        """Compile the step, and on a GPU replay it as a CUDA graph. Prefill stays eager."""
        torch.compiler.reset()  # or the next shape is compiled as a dynamic one, and slower
        mode = "reduce-overhead" if self.model.device.type == "cuda" else None
        self._run_step = torch.compile(self._decode, backend=COMPILE_BACKEND, mode=mode)

    def prefill(self, prompt: torch.Tensor) -> torch.Tensor:
        """Start afresh. Returns the last position's logits, (batch, vocabulary)."""
        self.cache = self._static_cache
        if self.cache is not None:
            self.cache.reset()
        return self._forward(prompt)

    def step(self, tokens: torch.Tensor) -> torch.Tensor:
        """The next logits. Those of a compiled step are overwritten by the step after it."""
        torch.compiler.cudagraph_mark_step_begin()  # type: ignore[no-untyped-call]
        return self._run_step(tokens)

    def _decode(self, tokens: torch.Tensor) -> torch.Tensor:
        return self._forward(tokens)

    def _forward(self, tokens: torch.Tensor, **more: Any) -> torch.Tensor:
        more[self._cache_argument] = self.cache
        output = self.model(input_ids=tokens, use_cache=True, logits_to_keep=1, **more)
        if self.cache is None:
            self.cache = output[self._cache_argument]
        logits: torch.Tensor = output.logits[:, -1]
        return logits


class InPlaceDecoder(Decoder):
    """transformers' prefill, then steps that read the cache and the touched experts once."""

    def __init__(self, model: Any, context: int) -> None:
        self._cursor = Cursor(model.device)
        self._chunked = "chunked_attention" in (getattr(model.config, "layer_types", None) or ())
        super().__init__(model, ring_cache(model.config, context, self._cursor))

    def prefill(self, prompt: torch.Tensor) -> torch.Tensor:
        self._cursor.decoding = False
        logits = super().prefill(prompt)
        self._cursor.position.fill_(prompt.shape[1])
        self._cursor.decoding = True
        return logits

    def step(self, tokens: torch.Tensor) -> torch.Tensor:
        with _own_kernels(self.model.config):
            return super().step(tokens)

    def _decode(self, tokens: torch.Tensor) -> torch.Tensor:
        logits = self._forward(tokens, step_spans=StepSpans(self._cursor.position, self._chunked))
        self._cursor.position.add_(1)
        return logits


def open_decoder(model: Any, context: int, graphs: bool) -> Decoder:
    """The leanest way that this model can decode `context` tokens."""
    room = -(-context // _MASK_ALIGNMENT) * _MASK_ALIGNMENT
    if decodes_in_place(model):
        decoder: Decoder = InPlaceDecoder(model, room)
    else:
        decoder = Decoder(model, StaticCache(model.config, max_cache_len=room) if graphs else None)
    if graphs:
        decoder.compile()
    return decoder


def decodes_in_place(model: Any) -> bool:
    """Whether this model's attention can be replaced, and its cache fits rings.

    transformers vouches for the first only in models without recurrent layers, though its hybrids
    call their attention in the same way.
    """
    hybrid = has_recurrent_layers(model.config) and model._can_set_attn_implementation()
    return bool(model.is_backend_compatible() or hybrid) and fits_rings(model.config)


def sample(logits: torch.Tensor) -> torch.Tensor:
    """Greedy choice, left on the device. An end-of-text token ends nothing: lengths are fixed."""
    return logits.argmax(dim=-1, keepdim=True)


@contextmanager
def _own_kernels(config: Any) -> Iterator[None]:
    stock = config._attn_implementation, config._experts_implementation
    config._attn_implementation = config._experts_implementation = _KERNELS
    try:
        yield
    finally:
        config._attn_implementation, config._experts_implementation = stock


def _cache_argument(model: Any) -> str:
    """Its name depends on the model and on the version of transformers."""
    parameters = inspect.signature(model.forward).parameters
    names = [name for name in ("cache", "past_key_values", "cache_params") if name in parameters]
    if not names or "logits_to_keep" not in parameters:
        raise InputError(
            f"model: {type(model).__name__} cannot be timed, as it takes no cache or always "
            "computes every position's logits. Serve it and use `infercalc loadtest`."
        )
    return names[0]

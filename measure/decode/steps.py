"""One prefill and one decode step, eager or compiled. Neither waits for the device."""

import inspect
from typing import Any

import torch
from transformers import StaticCache

from intake.errors import InputError

COMPILE_BACKEND = "inductor"
TOLERANCE = {torch.float32: 1e-3, torch.float16: 0.03, torch.bfloat16: 0.1}
"""The most that rounding explains of `logit_error`, by precision."""


class Eager:
    """What `generate` does by default: a growing cache, and a launch for every kernel."""

    def __init__(self, model: Any) -> None:
        self.model = model
        self.cache: Any = None
        self._cache_argument = _cache_argument(model)

    def prefill(self, prompt: torch.Tensor) -> torch.Tensor:
        """Start afresh. Returns the last position's logits, (batch, vocabulary)."""
        self.cache = None
        return self.step(prompt)

    def step(self, tokens: torch.Tensor) -> torch.Tensor:
        output = self._forward(tokens, self.cache)
        self.cache = output[self._cache_argument]
        return _last_logits(output)

    def _forward(self, tokens: torch.Tensor, cache: Any) -> Any:
        named = {self._cache_argument: cache}
        return self.model(input_ids=tokens, use_cache=True, logits_to_keep=1, **named)


class Compiled(Eager):
    """A static cache and a compiled step, replayed as a CUDA graph on a GPU. Prefill is eager.

    The logits of a step are overwritten by the next one.
    """

    def __init__(self, model: Any, context: int) -> None:
        super().__init__(model)
        torch.compiler.reset()  # or the next shape is compiled as a dynamic one, and slower
        aligned = -(-context // 16) * 16  # attention kernels pad any other mask at every step
        self.cache = StaticCache(config=model.config, max_cache_len=aligned)
        mode = "reduce-overhead" if model.device.type == "cuda" else None
        self._step = torch.compile(self._logits, backend=COMPILE_BACKEND, mode=mode)

    def prefill(self, prompt: torch.Tensor) -> torch.Tensor:
        self.cache.reset()
        return self._logits(prompt)

    def step(self, tokens: torch.Tensor) -> torch.Tensor:
        torch.compiler.cudagraph_mark_step_begin()  # type: ignore[no-untyped-call]
        return self._step(tokens)

    def _logits(self, tokens: torch.Tensor) -> torch.Tensor:
        return _last_logits(self._forward(tokens, self.cache))


def sample(logits: torch.Tensor) -> torch.Tensor:
    """Greedy choice, left on the device. An end-of-text token ends nothing: lengths are fixed."""
    return logits.argmax(dim=-1, keepdim=True)


def forced_logits(path: Eager, prompt: torch.Tensor, steps: int) -> torch.Tensor:
    """The logits of a prefill and of `steps` steps, fed tokens that don't depend on the path."""
    found = [path.prefill(prompt).float().cpu()]
    for step in range(steps):
        tokens = prompt[:, step % prompt.shape[1]].unsqueeze(1)
        fresh = torch.empty(tokens.shape, dtype=tokens.dtype, device=tokens.device)
        found.append(path.step(fresh.copy_(tokens)).float().cpu().clone())
    return torch.stack(found)


def logit_error(found: torch.Tensor, expected: torch.Tensor) -> float:
    """RMS difference ÷ RMS logit. Each row is centred first, as the softmax ignores a shift."""
    found, expected = (logits - logits.mean(dim=-1, keepdim=True) for logits in (found, expected))
    return float((found - expected).norm() / expected.norm())


def _last_logits(output: Any) -> torch.Tensor:
    logits: torch.Tensor = output.logits[:, -1]
    return logits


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

"""Whether a decoder computes what transformers does, as far as rounding lets one tell."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from infercalc_measure.decode.steps import Decoder

TOLERANCE = {torch.float32: 1e-3, torch.float16: 0.03, torch.bfloat16: 0.1}
"""The difference that is put down to rounding in any model, by precision."""

ROUNDING_MARGIN = 2
CHECKED_SEQUENCES = 4


class Agreement(NamedTuple):
    """Each figure is an RMS difference ÷ the RMS logit."""

    overall: float
    median_token: float
    allowed: float  # for the median token


def agreement(decoder: Decoder, prompt: Tensor, steps: int) -> Agreement:
    """Set `steps` steps against those of transformers as it comes.

    Rounding grows with depth, and can flip a router's choice of experts. So transformers also runs
    with its embeddings changed in their last bit, and its worst token shows what rounding can do.
    """
    model, few = decoder.model, prompt[:CHECKED_SEQUENCES]
    expected = forced_logits(Decoder(model), few, steps)
    with model.get_input_embeddings().register_forward_hook(_change_last_bit):
        rounded = forced_logits(Decoder(model), few, steps)
    errors = _errors(forced_logits(decoder, prompt, steps)[:, :CHECKED_SEQUENCES], expected)
    rounding = float(_errors(rounded, expected).max())
    return Agreement(
        overall=float(errors.square().mean().sqrt()),
        median_token=float(errors.quantile(0.5)),
        allowed=max(TOLERANCE[model.dtype], ROUNDING_MARGIN * rounding),
    )


def forced_logits(decoder: Decoder, prompt: Tensor, steps: int) -> Tensor:
    """The logits of `steps` steps after a prefill, fed tokens that don't depend on the decoder."""
    decoder.prefill(prompt)
    found = []
    for step in range(steps):
        tokens = prompt.new_empty(len(prompt), 1)  # with the strides of a sampled token
        tokens[:, 0] = prompt[:, step % prompt.shape[1]]
        found.append(decoder.step(tokens).to("cpu", torch.float32, copy=True))
    return torch.stack(found)


def _errors(found: Tensor, expected: Tensor) -> Tensor:
    """One for each token. Logits are centred first, as the softmax ignores a shift."""
    found, expected = (logits - logits.mean(dim=-1, keepdim=True) for logits in (found, expected))
    errors: Tensor = (found - expected).norm(dim=-1) / expected.norm(dim=-1)
    return errors


def _change_last_bit(_module: Any, _inputs: Any, embeddings: Tensor) -> Tensor:
    return embeddings * (1 + torch.finfo(embeddings.dtype).eps)

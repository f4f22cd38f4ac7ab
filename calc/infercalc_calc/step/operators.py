"""A roofline for each class of operator in a step, on one rank. Results are in seconds.

One maximum over the whole model would hide attention behind the matrices, so each class meets its
own limits (Williams, Waterman and Patterson, "Roofline", 2009).
"""

from typing import NamedTuple

import numpy as np

from infercalc_calc.arrays import Real, soft_knee
from infercalc_calc.profile.coefficients import Coefficients
from infercalc_calc.step.model import StepModel
from infercalc_calc.step.work import (
    Batch,
    cache_read_bytes,
    decode_attention_flops,
    experts_touched,
    prefill_attention_flops,
)

LOGIT_BYTES = 4


class Operator(NamedTuple):
    """Seconds that a class of operator would take if only memory, or only compute, bound it."""

    memory: Real
    compute: Real

    @property
    def seconds(self) -> Real:
        return soft_knee(self.memory, self.compute)


def padded_rows(rows: Real, tile: Real, onset: Real) -> Real:
    """Rows that a matrix multiply pays for: its last tile is part empty.

    This is tile quantisation, as in NVIDIA's guide to matrix multiplication. Below `onset` rows,
    kernels go row by row and pay none.
    """
    return rows + tile * rows * rows / (rows * rows + onset * onset)


def dense_matrices(model: StepModel, c: Coefficients, batch: Batch) -> Operator:
    """Weights are read once, and each token takes 2 FLOPs a weight (Pope et al., 2022)."""
    work, device = model.work, model.device
    flops = padded_rows(batch.tokens, c.tile_tokens, c.tile_onset) * work.matrix_flops
    return Operator(
        memory=work.matrix_bytes / (device.bandwidth * c.weight_bandwidth),
        compute=flops / (device.matrix_flops * c.matrix_flops)
        + device.matrix_unpack * c.unpack_ops,
    )


def output_head(model: StepModel, c: Coefficients, batch: Batch) -> Operator:
    """The same for the head, which only the sampled positions go through."""
    work, device = model.work, model.device
    return Operator(
        memory=work.head_bytes / (device.bandwidth * c.weight_bandwidth),
        compute=batch.sampled * work.head_flops / (device.wide_flops * c.matrix_flops),
    )


def decode_attention(model: StepModel, c: Coefficients, batch: Batch) -> Operator:
    """Each sequence reads its own cache (Pope et al., 2022), and writes its state back.

    A small batch cannot fill the device, so it waits for the scan along one sequence (Dao et al.,
    "Flash-Decoding", 2023).
    """
    work, device = model.work, model.device
    read = batch.decodes * (cache_read_bytes(work, batch.context) + work.state_bytes)
    efficiency = np.where(model.shape.is_latent, c.latent_attention_flops, c.decode_attention_flops)
    flops = batch.decode_tokens * decode_attention_flops(work, batch.context)
    scan = np.minimum(batch.decodes, 1) * batch.context * model.shape.attention_layers * c.scan_s
    return Operator(
        memory=read / (device.bandwidth * c.cache_bandwidth),
        compute=np.maximum(flops / (device.wide_flops * efficiency), scan),
    )


def prefill_attention(model: StepModel, c: Coefficients, batch: Batch) -> Real:
    """Prompts' attention is bound by compute alone (Dao et al., "FlashAttention", 2022)."""
    flops = batch.prefill_tokens * prefill_attention_flops(model.work, batch.prefill_context)
    return flops / (model.device.wide_flops * c.prefill_attention_flops)


def elementwise(model: StepModel, c: Coefficients, batch: Batch, routed_tokens: Real) -> Real:
    """Norms, activations, routing and sampling are passes over memory (Ivanov et al., 2021)."""
    shape = model.shape
    moved = (
        batch.tokens * shape.layers * shape.hidden_bytes * c.activation_passes
        + routed_tokens * shape.routed_bytes * c.routing_passes
        + batch.sampled * shape.vocab * LOGIT_BYTES * c.sampling_passes
    )
    return moved / model.device.bandwidth


def experts_at_busiest_rank(touched: Real, experts: Real, ranks: Real) -> Real:
    """Experts touched, were every rank as busy as the busiest.

    The largest of n normal values is about √(ln n) standard deviations high.
    """
    return np.minimum(touched + np.sqrt(touched * ranks * np.log(ranks)), experts)


def load_of_busiest_rank(experts: Real, ranks: Real, skew: Real) -> Real:
    """Its tokens ÷ the mean. The fewer experts a rank has, the less their loads average out."""
    return np.asarray(1 + skew * np.sqrt(ranks * np.log(ranks) / experts))


def routed_experts(model: StepModel, c: Coefficients, tokens: Real) -> Operator:
    """The dense matrices' roofline, over the experts that the busiest rank must run.

    Real tokens favour the same experts, so B of them act like B^routing_spread independent ones.
    The read is never taken as quicker than uniform routing at the peak, which is the ceiling.
    """
    work, device, width = model.work, model.device, model.shape.expert_width
    if not np.any(work.expert_bytes):
        return Operator(0.0, 0.0)
    tokens = np.maximum(tokens, 1)
    touched = experts_touched(work.experts, work.active_experts, tokens**c.routing_spread)
    uniform = experts_touched(work.experts, work.active_experts, tokens)
    busiest = experts_at_busiest_rank(touched, work.experts, model.shape.ep)
    share_read = np.maximum(busiest / c.expert_bandwidth, uniform) / work.experts
    rows = padded_rows(tokens * work.active_experts / touched, c.expert_tile_tokens, c.tile_onset)
    flops = rows * busiest / work.active_experts * work.expert_flops
    flops = flops * load_of_busiest_rank(work.experts, model.shape.ep, c.expert_skew)
    efficiency = c.matrix_flops * c.expert_flops * width / (width + c.expert_half_width)
    unpacking = busiest / work.experts * device.expert_unpack * c.unpack_ops
    return Operator(
        memory=share_read * work.expert_bytes / device.bandwidth,
        compute=flops / (device.expert_flops * efficiency) + unpacking,
    )

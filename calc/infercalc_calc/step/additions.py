"""What adapters and a vision encoder add to a step, in seconds on one rank.

The adapters' constants come from published pairs of runs with and without them:
`benchmarks/adapters_images.py` has the pairs and the errors.
"""

from typing import NamedTuple

import numpy as np

from infercalc_calc.arrays import Real
from infercalc_calc.engines.deployment import Deployment
from infercalc_calc.model.adapters import adapted_matrices
from infercalc_calc.profile.coefficients import Coefficients

ENCODER_MATRICES, ENCODER_ATTENTION = 0.65, 0.6  # of the efficiency of a prompt's matrices
ENCODER_LAYER_LAUNCH_S = 6e-4  # an encoder is not compiled, so its kernels are launched one by one
ADAPTER_KERNEL_S = 10e-6  # the least time of a shrink or an expand kernel
ADAPTER_LAUNCH_S = 1.4e-4  # the host's time to launch one, where no graph does
ADAPTER_PASSES = 2.7  # over the inputs and the outputs of an adapted matrix
LEGACY_ADAPTER_PASSES = 28.0  # before an engine's core, and these kernels with it, were rewritten


class AdapterWork(NamedTuple):
    in_use: Real
    slots: Real
    kernels: Real
    dense_bytes: Real  # of one adapter
    expert_bytes: Real  # of one adapter, were every expert touched
    token_expert_bytes: Real  # the part of those that one token reads
    token_bytes: Real  # moved for a token's inputs and outputs of the adapted matrices
    token_flops: Real


class EncoderWork(NamedTuple):
    """For the images of one request."""

    matrix_flops: Real
    attention_flops: Real
    layers: Real


def adapter_work(deployment: Deployment) -> AdapterWork:
    in_use, slots, rank = deployment.adapters
    if not slots:
        return AdapterWork(*[0.0] * len(AdapterWork._fields))
    adapted = adapted_matrices(deployment.architecture, deployment.layout)
    width = deployment.activation_bytes
    passes = LEGACY_ADAPTER_PASSES if deployment.release.is_legacy else ADAPTER_PASSES
    dense = sum(n * each.sides for n, each in adapted if each.copies == 1)
    routed = [(n * each.sides, each.uses / each.copies) for n, each in adapted if each.copies != 1]
    token_routed = sum(sides * share for sides, share in routed)
    return AdapterWork(
        in_use=in_use,
        slots=slots,
        kernels=2 * sum(n for n, _ in adapted),
        dense_bytes=dense * rank * width,
        expert_bytes=sum(sides for sides, _ in routed) * rank * width,
        token_expert_bytes=token_routed * rank * width,
        token_bytes=passes
        * sum(n * each.uses * (each.inputs + each.outputs) for n, each in adapted)
        * width,
        token_flops=2 * (dense + token_routed) * rank,
    )


def adapters_among(in_use: Real, requests: Real) -> Real:
    """The distinct adapters of this many requests, where each is as likely as any other."""
    return in_use * (1 - (1 - 1 / np.maximum(in_use, 1)) ** requests)


def adapter_seconds(
    work: AdapterWork, bandwidth: Real, flops: Real, sequences: Real, tokens: Real
) -> Real:
    """Two small kernels beside each adapted matrix (Chen et al., "Punica", 2023).

    They run wherever slots exist. `bandwidth` and `flops` are those that kernels reach.
    """
    if not np.any(work.slots):
        return 0.0
    active = np.minimum(adapters_among(work.in_use, np.maximum(sequences, 1)), work.slots)
    experts = np.minimum(active * work.expert_bytes, tokens * work.token_expert_bytes)
    adapted = tokens * (work.in_use > 0)
    moved = active * work.dense_bytes + experts + adapted * work.token_bytes
    return work.kernels * ADAPTER_KERNEL_S + moved / bandwidth + adapted * work.token_flops / flops


def adapter_launch_seconds(work: AdapterWork, graphs: Real) -> Real:
    return (1 - graphs) * work.kernels * ADAPTER_LAUNCH_S


def encoder_work(deployment: Deployment) -> EncoderWork:
    """Tensor parallelism splits the encoder as it does the decoder."""
    vision, (count, image) = deployment.model.vision, deployment.images
    if not (vision and count):
        return EncoderWork(0.0, 0.0, 0.0)
    share = count / deployment.layout.tp
    return EncoderWork(
        matrix_flops=share * image.patches * vision.patch_flops,
        attention_flops=share * vision.attention_flops(image),
        layers=vision.layers * min(count, 1),
    )


def encoder_seconds(work: EncoderWork, c: Coefficients, peak_flops: Real) -> Real:
    """Its matrices are narrow and its heads small, so both reach less than a prompt's matrices."""
    if not np.any(work.layers):
        return 0.0
    compute = work.matrix_flops / ENCODER_MATRICES + work.attention_flops / ENCODER_ATTENTION
    return np.maximum(compute / (peak_flops * c.matrix_flops), work.layers * ENCODER_LAYER_LAUNCH_S)

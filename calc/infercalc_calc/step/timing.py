"""The time of one step, in seconds: its operators, its collectives and its fixed costs."""

from typing import NamedTuple

import numpy as np

from infercalc_calc.arrays import Real, sharp_knee, soft_knee
from infercalc_calc.profile.coefficients import Coefficients
from infercalc_calc.step import additions, operators
from infercalc_calc.step.collectives import collective_seconds
from infercalc_calc.step.exchange import exposed_exchange
from infercalc_calc.step.model import Shape, StepModel
from infercalc_calc.step.operators import Operator
from infercalc_calc.step.work import Batch

PIECEWISE_SHARE = 0.6  # of a layer's launches, which lie outside its attention


class Step(NamedTuple):
    """The parts of a step."""

    matrices: Operator
    experts: Operator
    head: Operator
    attention: Operator
    prefill_attention: Real
    elementwise: Real
    communication: Real
    layer_overhead: Real
    launches: Real  # the host's work that overlaps the device's
    host: Real  # and that which does not
    adapters: Real
    encoder: Real  # the images of the prompts that end in this step

    @property
    def rooflines(self) -> tuple[Operator, ...]:
        return self.matrices, self.experts, self.head, self.attention

    @property
    def seconds(self) -> Real:
        """The device's parts add up. The slower of the device and its launches sets the pace."""
        device = sum(operator.seconds for operator in self.rooflines) + self.prefill_attention
        device = device + self.elementwise + self.communication + self.layer_overhead
        return sharp_knee(device + self.adapters, self.launches) + self.host + self.encoder

    def breakdown(self, memory_bound: bool) -> dict[str, Real]:
        """Seconds by cause, adding up to `seconds`.

        Where the roofline says that memory binds the step, all of an operator's time goes to what
        it reads. Otherwise only the read does, and the rest is compute.
        """
        reads = [each.seconds if memory_bound else each.memory for each in self.rooflines]
        unread = sum(each.seconds for each in self.rooflines) - sum(reads)
        parts = {
            "weights": sum(reads[:3]),
            "cache": reads[3],
            "compute": unread + self.prefill_attention + self.elementwise,
            "communication": self.communication,
        }
        return parts | {"overhead": self.seconds - sum(parts.values())}


def step(model: StepModel, c: Coefficients, batch: Batch) -> Step:
    """One pass of `batch` through every layer, and so through every stage of a pipeline."""
    shape = model.shape
    own = busiest_group(batch, shape.dp)
    matrices = operators.dense_matrices(model, c, own)
    experts = operators.routed_experts(model, c, batch.tokens)
    attention = operators.decode_attention(model, c, own)
    reads = matrices.memory + experts.memory + attention.memory
    host = host_seconds(c, own.sampled)
    return Step(
        matrices=matrices,
        experts=experts,
        head=operators.output_head(model, c, own),
        attention=attention,
        prefill_attention=operators.prefill_attention(model, c, own),
        elementwise=operators.elementwise(model, c, own, batch.tokens),
        communication=collective_seconds(model.links, c, batch.tokens)
        + exposed_exchange(
            model.exchange, c, own, lambda: matrices.seconds + experts.seconds + attention.seconds
        ),
        layer_overhead=exposed_layer_overhead(layer_overhead(shape, c), reads, c.floor_overlap),
        launches=eager_share(model, c, own) * launch_seconds(shape, c)
        + c.host_overlap * host
        + additions.adapter_launch_seconds(model.adapters, model.graphs),
        host=(1 - c.host_overlap) * host,
        adapters=additions.adapter_seconds(
            model.adapters,
            model.device.bandwidth * c.weight_bandwidth,
            model.device.wide_flops * c.matrix_flops,
            own.decodes + own.prompts,
            own.tokens,
        ),
        encoder=own.prompts * additions.encoder_seconds(model.encoder, c, model.device.wide_flops),
    )


def busiest_group(batch: Batch, groups: Real) -> Batch:
    """The share of the data-parallel group that sets the pace. A request lives in one group."""
    return batch._replace(
        decodes=np.maximum(batch.decodes / groups, np.minimum(batch.decodes, 1)),
        prefill_tokens=batch.prefill_tokens / np.clip(batch.prefilling, 1, groups),
        prompts=batch.prompts / groups,
    )


def layer_overhead(shape: Shape, c: Coefficients) -> Real:
    """The least time of a step's kernels, however little they do. Fitted to small models."""
    return shape.layers * c.layer_s + shape.expert_layers * c.expert_layer_s


def exposed_layer_overhead(fixed_s: Real, read_s: Real, overlap: Real) -> Real:
    """What is left of that time when a share `overlap` of it can hide behind reads of memory."""
    return fixed_s - overlap * (fixed_s + read_s - soft_knee(fixed_s, read_s))


def eager_share(model: StepModel, c: Coefficients, batch: Batch) -> Real:
    """The share of a step's kernels that no CUDA graph holds.

    Decode steps are captured whole. Small steps with prompts may be captured in pieces, between
    their attention kernels, as in vLLM's piecewise graphs.
    """
    captured = PIECEWISE_SHARE / (1 + (batch.tokens / c.captured_tokens) ** 4)
    return np.where(model.graphs, (batch.prefill_tokens > 0) * (1 - captured), 1)


def launch_seconds(shape: Shape, c: Coefficients) -> Real:
    """The host's time to launch a step's kernels one by one, which a CUDA graph saves."""
    layers = shape.layers * c.launch_s + shape.expert_layers * c.expert_launch_s
    return layers + shape.looped_experts * c.expert_loop_s


def host_seconds(c: Coefficients, sequences: Real) -> Real:
    """Scheduling the step, and handling each sequence's new token."""
    return c.step_s + sequences * c.sequence_s

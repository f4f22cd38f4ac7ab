"""The time of one step: a roofline for each class of operator, plus messages and fixed costs.

One maximum over the whole model would hide attention behind the matrices, so each class meets
its own memory and compute limits, and the classes add up.
"""

from typing import NamedTuple

import numpy as np

from calc.arrays import Real, sharp_knee, soft_knee
from calc.coefficients import Coefficients
from calc.replica import Replica
from calc.speculation import tokens_per_step
from calc.work import (
    Batch,
    cache_read_bytes,
    decode_attention_flops,
    experts_touched,
    prefill_attention_flops,
)


class Operator(NamedTuple):
    """Seconds that a class of operator would take if only memory, or only compute, bound it."""

    memory: Real
    compute: Real


class Step(NamedTuple):
    """The parts of a step, in seconds."""

    matrices: Operator
    experts: Operator
    head: Operator
    attention: Operator
    prefill_attention: Real
    elementwise: Real
    communication: Real
    kernel_floors: Real
    launches: Real  # the host's work that overlaps the device's
    host: Real  # and that which does not

    @property
    def seconds(self) -> Real:
        rooflines = sum(soft_knee(*operator) for operator in self[:4])
        device = rooflines + self.prefill_attention + self.elementwise
        device = device + self.communication + self.kernel_floors
        return sharp_knee(device, self.launches) + self.host

    def breakdown(self) -> dict[str, Real]:
        """Seconds by cause, adding up to `seconds`. A knee is shared by its sides' squares."""

        def on_memory(operator: Operator) -> Real:
            return operator.memory**2 / np.maximum(soft_knee(*operator), 1e-30)

        operators = (self.matrices, self.experts, self.head, self.attention)
        weights = sum(on_memory(operator) for operator in operators[:3])
        cache = on_memory(self.attention)
        rooflines = sum(soft_knee(*operator) for operator in operators)
        compute = rooflines - weights - cache + self.prefill_attention + self.elementwise
        return {
            "weights": weights,
            "cache": cache,
            "compute": compute,
            "communication": self.communication,
            "overhead": self.seconds - weights - cache - compute - self.communication,
        }


def step(replica: Replica, c: Coefficients, batch: Batch) -> Step:
    """One pass of `batch` through every layer, and so through every stage of a pipeline."""
    work, device, shape = replica.rank, replica.device, replica.shape
    width = 1 + batch.lookahead
    all_tokens = batch.decodes * width + batch.prefill_tokens
    # The busiest data-parallel group sets the pace, and a sequence lives in one group.
    decodes = np.maximum(batch.decodes / shape.dp, np.minimum(batch.decodes, 1))
    one_prompt = np.minimum(batch.prefill_tokens, 2 * batch.prefill_context)
    prefill_tokens = np.maximum(batch.prefill_tokens / shape.dp, one_prompt)
    tokens = decodes * width + prefill_tokens
    sampled = decodes * width + batch.prompts / shape.dp

    weight_rate = device.bandwidth * c.weight_bandwidth
    matrices = Operator(
        memory=work.matrix_bytes / weight_rate,
        compute=_padded(tokens, c.tile_tokens, c.tile_onset)
        * work.matrix_flops
        / (device.matrix_flops * c.matrix_flops)
        + device.matrix_unpack * c.unpack_ops,
    )
    head = Operator(
        memory=work.head_bytes / weight_rate,
        compute=sampled * work.head_flops / (device.wide_flops * c.matrix_flops),
    )
    attention_flops = decodes * width * decode_attention_flops(work, batch.context)
    serial_scan = np.minimum(decodes, 1) * batch.context * shape.attention_layers * c.scan_s
    attention = Operator(
        memory=decodes
        * cache_read_bytes(work, batch.context)
        / (device.bandwidth * c.cache_bandwidth),
        compute=np.maximum(
            attention_flops / (device.wide_flops * c.decode_attention_flops), serial_scan
        ),
    )
    prompt_flops = prefill_tokens * prefill_attention_flops(work, batch.prefill_context)
    activation_bytes = (
        tokens * shape.layers * shape.hidden_bytes * c.activation_passes
        + all_tokens * shape.routed_bytes * c.routing_passes
        + sampled * shape.vocab * 4 * c.sampling_passes
    )
    eager = np.maximum(1 - replica.scheduler.graphs, batch.prefill_tokens > 0)
    launches = shape.layers * c.launch_s + shape.expert_layers * c.expert_launch_s
    experts = _experts(replica, c, all_tokens)
    floors = shape.layers * c.layer_s + shape.expert_layers * c.expert_layer_s
    reads = matrices.memory + experts.memory + attention.memory
    hidden = c.floor_overlap * (floors + reads - soft_knee(floors, reads))
    return Step(
        matrices=matrices,
        experts=experts,
        head=head,
        attention=attention,
        prefill_attention=prompt_flops / (device.wide_flops * c.prefill_attention_flops),
        elementwise=activation_bytes / device.bandwidth,
        communication=_communication(replica, c, tokens * shape.dp),
        kernel_floors=floors - hidden,
        launches=eager * (launches + shape.looped_experts * c.expert_loop_s),
        host=c.step_s + sampled * c.sequence_s,
    )


def token_seconds(
    replica: Replica, c: Coefficients, batch: Real, context: Real, plain: Real | None = None
) -> Real:
    """Time between a sequence's tokens when no prompt interrupts: one decode step.

    Under speculation it is the drafts and their verification, over the tokens that they yield.
    `plain` is the step without speculation, where the caller has it already.
    """
    plain = step(replica, c, Batch(batch, context)).seconds if plain is None else plain
    drafts, _, draft_cost = replica.speculation
    if not np.any(drafts):
        return plain
    verify = step(replica, c, Batch(batch, context, lookahead=drafts)).seconds
    return (verify + drafts * draft_cost * plain) / tokens_per_step(replica.speculation)


def _padded(rows: Real, tile: Real, onset: Real) -> Real:
    """Rows that a matrix multiply pays for: its last tile is part empty."""
    return rows + tile * rows * rows / (rows * rows + onset * onset)


def _experts(replica: Replica, c: Coefficients, tokens: Real) -> Operator:
    """Routed experts on the busiest rank.

    Real tokens favour the same experts, so B of them act like B^spread independent ones. The
    read is never taken as quicker than uniform routing at the peak, which is the ceiling.
    """
    work, device, ep = replica.rank, replica.device, replica.shape.ep
    if not np.any(work.expert_bytes):
        return Operator(0.0, 0.0)
    tokens = np.maximum(tokens, 1)
    touched = experts_touched(work.experts, work.active_experts, tokens**c.routing_spread)
    uniform = experts_touched(work.experts, work.active_experts, tokens)
    # The busiest of ep ranks has about √(ln ep) standard deviations more than its share.
    busiest = np.minimum(touched + np.sqrt(touched * ep * np.log(ep)), work.experts)
    read = np.maximum(busiest / c.expert_bandwidth, uniform) / work.experts
    rows_each = tokens * work.active_experts / touched
    padded_tokens = (
        _padded(rows_each, c.expert_tile_tokens, c.tile_onset) * busiest / work.active_experts
    )
    width = replica.shape.expert_width
    efficiency = c.matrix_flops * c.expert_flops * width / (width + c.expert_half_width)
    return Operator(
        memory=read * work.expert_bytes / device.bandwidth,
        compute=padded_tokens * work.expert_flops / (device.expert_flops * efficiency)
        + busiest / work.experts * device.expert_unpack * c.unpack_ops,
    )


def _communication(replica: Replica, c: Coefficients, tokens: Real) -> Real:
    """A latency floor for each collective, plus its bytes over the link."""
    links = replica.links
    floors = links.collectives * (c.collective_s + links.hops * c.hop_s) + links.network_floor
    return floors + tokens * (links.link_seconds / c.link_bandwidth + links.network_seconds)

"""What explains one estimate: the work of its steps, where their time goes, and its memory."""

import math
from typing import Any

from calc import roofline, work
from calc.budget import budget
from calc.prepared import Prepared
from calc.scenario import MAX_TOKENS
from calc.serving import static_batch
from calc.shard import longest_context, sequence_bytes
from calc.step import step
from calc.work import Batch
from calc.workload import Load, Workload


def memory_details(prepared: Prepared, workload: Workload) -> dict[str, Any]:
    """The overhead by part, and the longest context that these users can all have at once."""
    memory, replica = budget(prepared.deployment), prepared.case.replica
    users = float(workload.concurrency) if workload.load <= Load.CLOSED else 1
    per_group = math.ceil(users / prepared.deployment.layout.dp)
    most = prepared.deployment.model.max_context or MAX_TOKENS
    each = float(sequence_bytes(replica.footprint, workload.input_tokens + workload.output_tokens))
    return {
        "activation_bytes_per_device": round(memory.activations),
        "graph_bytes_per_device": round(memory.graphs),
        "communication_bytes_per_device": round(memory.communication),
        "runtime_bytes_per_device": round(memory.runtime),
        "sequence_bytes_per_device": round(each),
        "memory_needed_bytes_per_device": round(
            memory.weights + memory.overhead + per_group * each
        ),
        "longest_context": longest_context(replica.footprint, memory.pool, per_group, most),
    }


def work_details(prepared: Prepared, workload: Workload, batch: float) -> dict[str, Any]:
    """One decode step of `batch` sequences and one prompt, on the replica's roofline."""
    replica = prepared.case.replica
    whole, prompt = replica.whole, workload.input_tokens
    context = roofline.mean_context(prompt, workload.output_tokens)
    ridge = roofline.arithmetic_intensity(replica.peak_flops, replica.peak_bandwidth)
    found: dict[str, Any] = {
        "peak_bandwidth_gb_s": replica.peak_bandwidth / 1e9,
        "peak_tflops": replica.peak_flops / 1e12,
        "ridge_flops_per_byte": ridge,
        "decode_weight_bytes": float(work.weight_read_bytes(whole, batch)),
        "decode_kv_bytes": float(batch * work.cache_read_bytes(whole, context)),
    }
    phases = {
        "decode": (
            work.decode_bytes(whole, batch, context),
            work.decode_flops(whole, batch, context),
        ),
        "prefill": (work.prefill_bytes(whole, prompt), work.prefill_flops(whole, prompt)),
    }
    for phase, (moved, flops) in phases.items():
        intensity = float(roofline.arithmetic_intensity(flops, moved))
        found[f"{phase}_bytes"], found[f"{phase}_flops"] = float(moved), float(flops)
        found[f"{phase}_flops_per_byte"] = intensity
        found[f"{phase}_limit"] = "compute" if intensity > ridge else "bandwidth"
    return found


def time_details(prepared: Prepared, workload: Workload, batch: float) -> dict[str, Any]:
    """A plain decode step by cause, what binds it, and the time of one prompt alone."""
    replica, c = prepared.case.replica, prepared.case.coefficients
    context = roofline.mean_context(workload.input_tokens, workload.output_tokens)
    parts = step(replica, c, Batch(max(batch / replica.scheduler.lanes, 1), context)).breakdown()
    alone = static_batch(replica, c, workload._replace(concurrency=1))
    return {
        **{f"step_{cause}_ms": 1e3 * float(seconds) for cause, seconds in parts.items()},
        "bottleneck": max(parts, key=lambda cause: float(parts[cause])),
        "prefill_ms": 1e3 * float(alone.ttft),
    }

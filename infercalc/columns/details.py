"""What explains one estimate: the work of its steps, where their time goes, and its memory."""

import math
from typing import Any

from infercalc_calc.estimate.deploy import PricedDeployment
from infercalc_calc.inputs.kinds import MAX_TOKENS
from infercalc_calc.memory.pool import budget
from infercalc_calc.memory.shards import longest_context, sequence_bytes
from infercalc_calc.serving.static import static_batch
from infercalc_calc.step import roofline, work
from infercalc_calc.step.work import Batch
from infercalc_calc.traffic.workload import Load, Workload


def memory_details(priced: PricedDeployment, workload: Workload) -> dict[str, Any]:
    """The overhead by part, and the longest context that these users can all have at once."""
    memory, station = budget(priced.deployment), priced.predictor.station
    users = float(workload.concurrency) if workload.load <= Load.CLOSED else 1
    per_group = math.ceil(users / priced.deployment.layout.dp / float(station.decode_workers))
    most = priced.deployment.model.max_context or MAX_TOKENS
    each = float(sequence_bytes(station.footprint, workload.input_tokens + workload.output_tokens))
    return {
        "activation_bytes_per_device": round(memory.activations),
        "graph_bytes_per_device": round(memory.graphs),
        "communication_bytes_per_device": round(memory.communication),
        "runtime_bytes_per_device": round(memory.runtime),
        "sequence_bytes_per_device": round(each),
        "memory_needed_bytes_per_device": round(
            memory.weights + memory.overhead + per_group * each
        ),
        "longest_context": longest_context(station.footprint, memory.pool, per_group, most),
    }


def work_details(priced: PricedDeployment, workload: Workload, batch: float) -> dict[str, Any]:
    """One decode step of `batch` sequences and one prompt, on the replica's roofline."""
    station = priced.predictor.station
    whole, prompt = station.whole, workload.input_tokens
    context = roofline.mean_context(prompt, workload.output_tokens)
    ridge = roofline.arithmetic_intensity(station.peak_flops, station.peak_bandwidth)
    found: dict[str, Any] = {
        "peak_bandwidth_gb_s": station.peak_bandwidth / 1e9,
        "peak_tflops": station.peak_flops / 1e12,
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


def time_details(
    priced: PricedDeployment, workload: Workload, batch: float, memory_bound: bool
) -> dict[str, Any]:
    """A plain decode step by cause, what binds it, and the time of one prompt alone."""
    station = priced.predictor.station
    context = roofline.mean_context(workload.input_tokens, workload.output_tokens)
    one = station.step(Batch(max(batch / station.scheduler.microbatches, 1), context))
    parts = {cause: float(seconds) for cause, seconds in one.breakdown(memory_bound).items()}
    alone = static_batch(
        station.prefill_worker if station.prefill_pool else station,
        workload._replace(concurrency=1),
    )
    return {
        **{f"step_{cause}_ms": 1e3 * seconds for cause, seconds in parts.items()},
        "bottleneck": _bottleneck(parts, memory_bound),
        "prefill_ms": 1e3 * float(alone.ttft),
    }


def _bottleneck(parts: dict[str, float], memory_bound: bool) -> str:
    """The largest part. Reads overlap the arithmetic, so the roofline decides between those two."""
    contenders = dict(parts)
    if memory_bound:
        del contenders["compute"]
    else:
        contenders["compute"] += contenders.pop("weights") + contenders.pop("cache")
    return max(contenders, key=lambda cause: contenders[cause])

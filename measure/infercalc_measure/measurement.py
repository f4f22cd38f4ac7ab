"""One schema for every measurement: published, run here, load-tested or imported."""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from infercalc_calc.inputs.kinds import (
    AcceptLength,
    Degree,
    Drafted,
    DraftKindName,
    ImageSize,
    Limit,
    LoadName,
    Tokens,
)
from infercalc_calc.traffic.workload import PERCENTILES
from infercalc_intake import values
from infercalc_intake.dates import parse_date
from infercalc_intake.values import Flag

MOST_FAILURES = 0.1


def _month_or_day(value: object) -> object:
    if isinstance(value, str) and re.fullmatch(r"\d{4}-(0[1-9]|1[0-2])", value):
        return value
    return parse_date(value, "").isoformat()


def _lower(value: object) -> object:
    return value.strip().casefold() if isinstance(value, str) else value


Name = Annotated[str, Field(min_length=1, max_length=1000)]
Word = Annotated[Name, BeforeValidator(_lower)]
Text = Annotated[str, Field(max_length=5000)]
Count = Annotated[values.PositiveCount, Field(le=10**9)]
Positive = Annotated[values.Positive, Field(le=1e15)]
Amount = Annotated[values.NonNegative, Field(le=1e15)]
Bytes = Annotated[values.Count, Field(ge=0, le=10**16)]
Date = Annotated[str, BeforeValidator(_month_or_day)]
Share = values.Fraction


class Measurement(BaseModel):
    """A measurement.

    What one replica did under one load. An absent value is unknown.
    """

    model_config = ConfigDict(
        frozen=True, extra="forbid", protected_namespaces=(), str_strip_whitespace=True
    )

    id: Text = ""
    """Id: a hash of the content."""
    source: Text = ""
    """Source: the tool or the publisher, and where it is published."""
    url: Text = ""
    date: Date | None = None
    """Date: when it ran, as YYYY-MM or a day. It stands in for a version that is not known."""
    engine: Word = "vllm"
    """Engine: the one that served it, such as vllm, sglang, trtllm or llama.cpp."""
    engine_version: Name | None = None
    """Setup and load: as the inputs of an estimate."""
    model: Name
    weight_dtype: Word | None = None
    kv_dtype: Word | None = None
    hardware: Name
    tp: Degree = 1
    pp: Degree = 1
    ep: Degree = 1
    load: LoadName = "closed"
    concurrency: Count | None = None
    input_tokens: Tokens
    output_tokens: Tokens
    ttft_ms: Positive | None = None
    """Results: as those of an estimate, and whether the times are means or medians."""
    tpot_ms: Positive | None = None
    output_tok_s: Positive | None = None
    stat: Annotated[Literal["", "mean", "median"], BeforeValidator(_lower)] = ""
    note: Text = ""
    """Note: what was assumed, and what is in doubt."""
    dp: Degree = 1
    """More of the setup and load: as the inputs of an estimate."""
    rate: Positive | None = None
    input_cv: Amount | None = None
    output_cv: Amount | None = None
    graphs: Flag | None = None
    max_num_seqs: Count | None = None
    max_num_batched_tokens: Limit | None = None
    cp: Degree = 1
    gpu_memory_utilization: Annotated[values.Positive, Field(le=1)] | None = None
    max_model_len: Count | None = None
    arrival_cv: Amount | None = None
    draft_tokens: Drafted | None = None
    acceptance_rate: Share | None = None
    draft_cost: Share | None = None
    draft_kind: DraftKindName | None = None
    draft_model: Name | None = None
    prefill_workers: Count | None = None
    prefill_tp: Degree | None = None
    prefill_dp: Degree | None = None
    prefill_ep: Degree | None = None
    decode_workers: Count | None = None
    adapters: Annotated[values.Count, Field(ge=0, le=10**6)] | None = None
    max_loras: Count | None = None
    max_lora_rank: Count | None = None
    images: Amount | None = None
    image_size: ImageSize | None = None
    text_only: Flag | None = None
    accept_length: AcceptLength | None = None
    """Accepted length: the mean tokens that a speculative step gave, in place of a rate."""
    noisy: Flag = False
    """Noisy: taken under contention or with many failures, and so kept out of fits."""

    ttft_p50_ms: Amount | None = None
    """Percentiles: over the requests; in a decode run, over repeats and steps."""
    ttft_p90_ms: Amount | None = None
    ttft_p95_ms: Amount | None = None
    ttft_p99_ms: Amount | None = None
    tpot_p50_ms: Amount | None = None
    tpot_p90_ms: Amount | None = None
    tpot_p95_ms: Amount | None = None
    tpot_p99_ms: Amount | None = None
    itl_ms: Amount | None = None
    """Inter-token latency: the gaps between chunks, pooled over the requests."""
    itl_p50_ms: Amount | None = None
    itl_p90_ms: Amount | None = None
    itl_p95_ms: Amount | None = None
    itl_p99_ms: Amount | None = None
    latency_ms: Amount | None = None
    """Latency: the time to a whole answer."""
    latency_p50_ms: Amount | None = None
    latency_p90_ms: Amount | None = None
    latency_p95_ms: Amount | None = None
    latency_p99_ms: Amount | None = None
    input_p50_tokens: Amount | None = None
    """Lengths: their percentiles."""
    input_p95_tokens: Amount | None = None
    output_p50_tokens: Amount | None = None
    output_p95_tokens: Amount | None = None

    requests: Count | None = None
    """Sent: the requests, failures included. The run is predicted as one of so many."""
    duration_s: Positive | None = None
    """Duration: that of the run."""
    requests_s: Amount | None = None
    """Served: the requests that finished each second."""
    goodput_requests_s: Amount | None = None
    """Goodput: those that finished within the targets that the note states."""
    mean_concurrency: Amount | None = None
    """In flight: the requests, averaged over time."""
    error_rate: Share | None = None
    """Failed: the share of requests, timeouts included."""
    timeout_rate: Share | None = None
    """Timed out: the share of requests."""
    cached_share: Share | None = None
    """Cached: the share of prompt tokens that a prefix cache served."""
    miss_share: Share | None = None
    """Cache misses: the share of requests that found none of their prompt there."""
    flash_attn: Flag | None = None
    """llama-bench's settings: they tell runs apart, and are not modelled."""
    n_batch: Count | None = None
    n_ubatch: Count | None = None

    ttft_event_ms: Amount | None = None
    """By events: a decode run's times between CUDA events, gaps between launches included."""
    tpot_event_ms: Amount | None = None
    kernel_ms: Amount | None = None
    """Kernels: a step's, summed by the profiler; or its graph, replayed back to back."""
    host_overhead_ms: Amount | None = None
    """Host: TPOT less the kernels."""
    memory_allocated_bytes: Bytes | None = None
    """Allocated: on one device. On a CPU, the weights and the cache."""
    memory_reserved_bytes: Bytes | None = None
    """Reserved: by the allocator. On a CPU, the process's resident memory."""
    memory_peak_bytes: Bytes | None = None
    """Peak: the most during the run."""
    memory_predicted_bytes: Bytes | None = None
    """Predicted: what an estimate says that the run needs."""
    utilization: Share | None = None
    """Busy: the share of time that a kernel was running, by NVML."""
    power_w: Amount | None = None
    """Power: the mean, by NVML."""
    probed_bandwidth_gb_s: Positive | None = None
    """Probes: what the device reached in the run's precision, and its all-reduce."""
    probed_tflops: Positive | None = None
    allreduce_latency_us: Positive | None = None
    allreduce_gb_s: Positive | None = None
    logit_error: Amount | None = None
    """Logit error: the RMS difference from transformers' own step ÷ the RMS logit."""
    random_weights: Flag = False
    """Random weights: the model was built from its config alone."""
    extrapolated: Flag = False
    """Extrapolated: from two reduced depths."""
    measured_at: Text = ""
    """Measured at: the time, in ISO 8601, and the software."""
    software: Text = ""
    max_concurrency_limit: Count | None = None
    """Client's limit: under a rate, the most requests that the client kept in flight."""
    same_shape_as: Name | None = None
    """Same shape as: a model with the same layers, which stands for this one in predictions."""

    @model_validator(mode="after")
    def _states_its_load_and_a_result(self) -> Self:
        if self.load in ("static", "closed") and self.concurrency is None:
            raise ValueError(f"concurrency: a {self.load} load needs the number of users.")
        if self.load == "open" and self.rate is None:
            raise ValueError("rate: an open load needs the requests a second offered.")
        if not (self.ttft_ms or self.tpot_ms or self.output_tok_s):
            raise ValueError("nothing was measured: give ttft_ms, tpot_ms or output_tok_s.")
        return self

    def identified(self) -> Self:
        """This measurement with a hash of its content for an id.

        Defaults are left out, so that a field added later changes no id, and numbers count to
        six digits, so that a trip through a spreadsheet changes none either.
        """
        content = {
            name: f"{value:.6g}" if isinstance(value, float) else value
            for name, value in self.model_dump(exclude={"id"}, exclude_defaults=True).items()
        }
        digest = hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
        return self.model_copy(update={"id": digest[:12]})


def spread(metric: str, seconds: Sequence[float]) -> dict[str, float]:
    """The mean and percentiles of some timings, as the fields `<metric>_ms`, `<metric>_p50_ms`…"""
    import numpy as np

    if not seconds:
        return {}
    milliseconds = np.asarray(seconds) * 1e3
    tails = {f"{metric}_p{p}_ms": float(np.percentile(milliseconds, p)) for p in PERCENTILES}
    return {f"{metric}_ms": float(milliseconds.mean()), **tails}


def lengths(side: Literal["input", "output"], tokens: Sequence[float]) -> dict[str, float]:
    """The distribution of some lengths, as the fields `<side>_tokens`, `<side>_cv`…"""
    import numpy as np

    mean = float(np.mean(tokens))
    return {
        f"{side}_tokens": mean,
        f"{side}_cv": float(np.std(tokens)) / mean,
        f"{side}_p50_tokens": float(np.percentile(tokens, 50)),
        f"{side}_p95_tokens": float(np.percentile(tokens, 95)),
    }


def stamp() -> dict[str, str]:
    """The fields that say when a measurement was taken: now."""
    now = datetime.now(UTC)
    return {"date": f"{now:%Y-%m}", "measured_at": now.isoformat(timespec="seconds")}


def lacks_draft_length(fields: Mapping[str, Any]) -> bool:
    """Whether a run was speculative with drafts of unknown length, and so of unknown cost."""
    speculative = (fields.get("accept_length") or 1) > 1 or fields.get("acceptance_rate")
    return bool(speculative) and fields.get("draft_tokens") is None


def with_notes(fields: Mapping[str, Any], notes: Sequence[str]) -> dict[str, Any]:
    """A server's result with its `note`, and with the doubts that its own figures raise."""
    doubts, marks = [], {}
    if (failed := fields.get("error_rate") or 0) > MOST_FAILURES:
        doubts.append(f"noisy: {failed:.0%} of requests failed, and the times are the others'")
        marks["noisy"] = True
    if lacks_draft_length(fields):
        doubts.append("noisy: decoding was speculative, and the source has no --draft-tokens")
        marks["noisy"] = True
    return {**fields, **marks, "note": "; ".join([*doubts, *notes])}

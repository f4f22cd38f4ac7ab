"""One schema for every measurement: published, run here, load-tested or imported."""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from calc.workload import PERCENTILES
from intake import values
from intake.values import Flag

MOST_FAILURES = 0.1
MOST_CACHED = 0.2


def _month_or_day(value: object) -> object:
    if isinstance(value, str) and re.fullmatch(r"\d{4}-(0[1-9]|1[0-2])", value):
        return value
    return values.parse_date(value, "").isoformat()


def _lower(value: object) -> object:
    return value.strip().casefold() if isinstance(value, str) else value


Name = Annotated[str, Field(min_length=1, max_length=1000)]
Word = Annotated[Name, BeforeValidator(_lower)]
Text = Annotated[str, Field(max_length=5000)]
Degree = Annotated[values.PositiveCount, Field(le=1024)]
Count = Annotated[values.PositiveCount, Field(le=10**9)]
Tokens = Annotated[values.Number, Field(ge=1, le=1e8)]
Positive = Annotated[values.Positive, Field(le=1e15)]
Amount = Annotated[values.NonNegative, Field(le=1e15)]
Bytes = Annotated[values.Count, Field(ge=0, le=10**16)]
Date = Annotated[str, BeforeValidator(_month_or_day)]
Share = values.Fraction
Load = Annotated[Literal["static", "closed", "saturated", "open"], BeforeValidator(_lower)]


class Measurement(BaseModel):
    """What one replica did under one load. An absent value is unknown."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", protected_namespaces=(), str_strip_whitespace=True
    )

    id: Text = ""
    source: Text = ""
    url: Text = ""
    date: Date | None = None  # YYYY-MM, or with the day
    engine: Word = "vllm"
    engine_version: Name | None = None
    model: Name
    weight_dtype: Word | None = None
    kv_dtype: Word | None = None
    hardware: Name
    tp: Degree = 1
    pp: Degree = 1
    ep: Degree = 1
    load: Load = "closed"
    concurrency: Count | None = None
    input_tokens: Tokens
    output_tokens: Tokens
    ttft_ms: Positive | None = None
    tpot_ms: Positive | None = None
    output_tok_s: Positive | None = None
    stat: Annotated[Literal["", "mean", "median"], BeforeValidator(_lower)] = ""
    note: Text = ""

    dp: Degree = 1
    rate: Positive | None = None  # requests a second offered, under the `open` load
    input_cv: Amount | None = None  # standard deviation ÷ mean of the lengths
    output_cv: Amount | None = None
    graphs: Flag | None = None  # whether steps were captured; absent: the engine's default
    max_num_seqs: Count | None = None
    max_num_batched_tokens: Count | None = None
    noisy: Flag = False  # taken under contention or with many failures, so kept out of fits

    # Spread. TTFT, TPOT and latency are per request; `itl` is the gaps between chunks, pooled.
    # In a decode run, TTFT is per repeat and TPOT per step.
    ttft_p50_ms: Amount | None = None
    ttft_p90_ms: Amount | None = None
    ttft_p95_ms: Amount | None = None
    ttft_p99_ms: Amount | None = None
    tpot_p50_ms: Amount | None = None
    tpot_p90_ms: Amount | None = None
    tpot_p95_ms: Amount | None = None
    tpot_p99_ms: Amount | None = None
    itl_ms: Amount | None = None
    itl_p50_ms: Amount | None = None
    itl_p90_ms: Amount | None = None
    itl_p95_ms: Amount | None = None
    itl_p99_ms: Amount | None = None
    latency_ms: Amount | None = None
    latency_p50_ms: Amount | None = None
    latency_p90_ms: Amount | None = None
    latency_p95_ms: Amount | None = None
    latency_p99_ms: Amount | None = None
    input_p50_tokens: Amount | None = None
    input_p95_tokens: Amount | None = None
    output_p50_tokens: Amount | None = None
    output_p95_tokens: Amount | None = None

    # A server under load.
    requests: Count | None = None  # sent, failures included
    duration_s: Positive | None = None
    requests_s: Amount | None = None  # completed
    goodput_requests_s: Amount | None = None  # completed within the targets that `note` states
    mean_concurrency: Amount | None = None  # requests in flight, averaged over time
    error_rate: Share | None = None  # failed ÷ sent, timeouts included
    timeout_rate: Share | None = None
    cached_share: Share | None = None  # of prompt tokens, served from a prefix cache

    # A decode run. Times are for one step; memory is for one device.
    ttft_event_ms: Amount | None = None  # between CUDA events, launch gaps included
    tpot_event_ms: Amount | None = None
    kernel_ms: Amount | None = None  # the device at work: kernels summed, or a graph replayed
    host_overhead_ms: Amount | None = None  # TPOT less `kernel_ms`
    memory_allocated_bytes: Bytes | None = None
    memory_reserved_bytes: Bytes | None = None
    memory_peak_bytes: Bytes | None = None
    memory_predicted_bytes: Bytes | None = None
    utilization: Share | None = None  # of time that a kernel was running, by NVML
    power_w: Amount | None = None
    probed_bandwidth_gb_s: Positive | None = None
    probed_tflops: Positive | None = None  # in the run's precision
    allreduce_latency_us: Positive | None = None
    allreduce_gb_s: Positive | None = None  # bus bandwidth
    logit_error: Amount | None = None  # captured against eager: RMS difference ÷ RMS logit
    random_weights: Flag = False
    extrapolated: Flag = False  # from two reduced depths

    measured_at: Text = ""  # ISO 8601
    software: Text = ""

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


def with_notes(fields: Mapping[str, Any], notes: Sequence[str]) -> dict[str, Any]:
    """A server's result with its `note`, and with the doubts that its own figures raise."""
    doubts, marks = [], {}
    if (failed := fields.get("error_rate") or 0) > MOST_FAILURES:
        doubts.append(f"noisy: {failed:.0%} of requests failed, and the times are the others'")
        marks["noisy"] = True
    if (cached := fields.get("cached_share") or 0) > MOST_CACHED:
        doubts.append(f"{cached:.0%} of prompt tokens were cached, which shortens TTFT")
    return {**fields, **marks, "note": "; ".join([*doubts, *notes])}

"""The keyword arguments of the public functions, for editors and type checkers.

Their meanings and bounds are those of the declared inputs. A number may be text, such as "8k".
"""

from collections.abc import Mapping, Sequence
from datetime import datetime
from os import PathLike
from typing import TypeAlias, TypedDict

File: TypeAlias = str | PathLike[str] | bytes
"""A path, or the content of a file."""
Text: TypeAlias = str | None
Number: TypeAlias = float | str | None
Flag: TypeAlias = bool | str | None
Texts: TypeAlias = Text | Sequence[str]
Pairs: TypeAlias = Text | Mapping[str, str]
Numbers: TypeAlias = Number | Sequence[float | str]


class _Lengths(TypedDict, total=False):
    input_tokens: Number
    output_tokens: Number
    input_cv: Number
    output_cv: Number


class _Engine(TypedDict, total=False):
    engine_version: Text
    gpu_memory_utilization: Number
    max_model_len: Number
    adapters: Number
    max_loras: Number
    max_lora_rank: Number
    images: Number
    image_size: Text
    text_only: Flag
    max_num_seqs: Number
    max_num_batched_tokens: Number
    ep: Number
    dp: Number


class _Replica(_Engine, total=False):
    engine: Text
    date: Text
    weight_dtype: Text
    kv_dtype: Text
    tp: Number
    pp: Number
    graphs: Flag
    draft_tokens: Number


class _Shared(_Lengths, _Engine, total=False):
    rate: Number
    arrival_cv: Number
    prefix_share: Number
    miss_share: Number
    draft_kind: Text
    draft_model: Text
    acceptance_rate: Number
    accept_length: Number
    draft_cost: Number
    kv_offload_gb: Number
    percentile: Number
    price_kind: Text
    usd_per_device_hour: Number


class _Targets(TypedDict, total=False):
    ttft_ms: Number
    tpot_ms: Number
    latency_ms: Number


class EstimateArguments(_Shared, _Replica, total=False):
    cp: Number
    prefill_workers: Number
    prefill_tp: Number
    prefill_dp: Number
    prefill_ep: Number
    decode_workers: Number
    kv_load_us: Number
    provider: Text
    load: Text
    concurrency: Number
    requests: Number


class CompareArguments(EstimateArguments, total=False):
    with_model: Texts
    with_hardware: Texts
    with_engine: Texts
    with_weight_dtype: Texts
    with_kv_dtype: Texts
    with_prefix_share: Number
    with_draft_tokens: Number


class PlanArguments(_Shared, _Targets, total=False):
    use_case: Text
    users: Number
    think_s: Number
    turns: Number
    peak_to_average: Number
    peak_input_tokens: Number
    peak_output_tokens: Number
    too_long_share: Number
    routing: Text
    hourly_load: Numbers
    months: Number
    growth_per_month: Number
    cold_start_s: Number
    scale_down_s: Number
    requests: Number
    deadline_h: Number
    runs_per_month: Number
    survive: Text
    zones: Number
    headroom: Number
    spare_replicas: Number
    replicas: Number
    replica_rate: Number
    hardware: Texts
    weight_dtype: Texts
    kv_dtype: Texts
    engine: Texts
    tp: Numbers
    pp: Numbers
    pools: Text
    draft_tokens: Numbers
    provider: Texts
    region: Texts
    devices: Number
    budget_usd_per_month: Number
    discount: Number
    term_months: Number
    api_usd_per_m_input: Number
    api_usd_per_m_output: Number
    api_usd_per_m_cached_input: Number
    purchase_usd_per_device: Number
    devices_per_server: Number
    lifetime_years: Number
    power_w: Number
    pue: Number
    usd_per_kwh: Number
    trace: File | None
    trace_fields: Pairs
    busy_window_s: Number
    sample_text: Text
    all_plans: Flag
    replay: Flag


class StatedArguments(_Replica, total=False):
    model: Text | PathLike[str]
    hardware: Text
    accept_length: Number
    cached_share: Number


class LoadTestArguments(StatedArguments, _Lengths, _Targets, total=False):
    concurrency: Numbers
    rate: Numbers
    requests: Number
    duration_s: Number
    timeout_s: Number
    trace_fields: Pairs
    seed: Number


class AuditArguments(StatedArguments, _Targets, total=False):
    duration_s: Number
    end: datetime | Number
    served_model: Text
    labels: Pairs
    input_tokens: Number
    output_tokens: Number
    rate: Number
    percentile: Number
    headroom: Number
    spare_replicas: Number


class MeasureArguments(TypedDict, total=False):
    concurrency: Numbers
    input_tokens: Numbers
    output_tokens: Number
    weight_dtype: Text
    graphs: Flag
    repeats: Number
    random_weights: Flag
    extrapolate: Flag
    device: Text
    threads: Number
    hardware: Text
    profiler_traces: Text | PathLike[str]

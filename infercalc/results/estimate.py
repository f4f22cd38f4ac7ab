"""The keys of an estimate."""

from typing import Any, NotRequired, TypedDict


class ReplicaEcho(TypedDict):
    """The replica's inputs, with their defaults filled in."""

    model: str
    hardware: str
    tp: int
    pp: int
    ep: int
    dp: int
    cp: int
    engine: str
    engine_version: str | None
    date: str | None
    weight_dtype: str
    kv_dtype: str
    gpu_memory_utilization: float
    max_model_len: int | None
    max_num_seqs: int
    max_num_batched_tokens: int
    graphs: bool
    draft_tokens: float
    draft_kind: str | None
    draft_model: str | None
    acceptance_rate: float
    accept_length: float | None
    draft_cost: float
    prefill_workers: int | None
    prefill_tp: int | None
    prefill_dp: int | None
    prefill_ep: int | None
    decode_workers: int | None
    adapters: int | None
    max_loras: int | None
    max_lora_rank: int | None
    images: float | None
    image_size: str | None
    text_only: bool
    kv_offload_gb: float
    kv_load_us: float | None
    provider: str | None
    price_kind: str
    usd_per_device_hour: float | None


class Echo(ReplicaEcho):
    """And those of its load."""

    load: str
    concurrency: int | None
    rate: float | None
    input_tokens: float
    output_tokens: float
    input_cv: float
    output_cv: float
    arrival_cv: float
    prefix_share: float
    miss_share: float
    requests: float | None
    percentile: float | None


class Headline(Echo):
    """Headline figures."""

    fits: bool
    """Fits: the KV pool holds all the users at their full length."""
    max_concurrency: int | None
    """Most users: the requests of this length that the KV pool holds."""
    devices: int
    """Devices: tp × pp × dp, times the replicas where there are several."""
    ttft_ms: float | None
    """TTFT: the mean time to the first token, and the ends of its 80% range."""
    ttft_ms_low: float | None
    ttft_ms_high: float | None
    tpot_ms: float | None
    """TPOT: the mean time between a request's later tokens, and its range."""
    tpot_ms_low: float | None
    tpot_ms_high: float | None
    output_tok_s: float | None
    """Throughput: output tokens a second over all users, and its range."""
    output_tok_s_low: float | None
    output_tok_s_high: float | None
    usd_per_m_output_tokens: float | None
    """USD a million: the whole bill ÷ millions of output tokens, and its range."""
    usd_per_m_output_tokens_low: float | None
    usd_per_m_output_tokens_high: float | None
    latency_ms: float | None
    """Latency: TTFT + TPOT × (output tokens − 1)."""
    user_tok_s: float | None
    """One user's speed: 1 ÷ TPOT."""
    running: float | None
    """Running: the mean number of requests in the batch."""
    usd_per_hour: float | None
    """USD an hour: that of the whole instances that must be rented."""
    price_source: str | None
    """Price source: where the price was listed, and on what date."""
    price_as_of: str | None
    region: str | None
    """Region: where the price holds, if its source names a place."""
    term_months: int | None
    """Term, months: that of a commitment, and whether none, part or all of it is paid upfront."""
    upfront: str | None
    basis: str
    """Basis: what the range rests on: calibrated, measured nearby, extrapolated or unmeasured."""
    profile: str
    """Profile: its name, and the version of infercalc."""
    infercalc_version: str
    warnings: list[str]
    """Warnings: the doubts that no computation could remove."""


class ReplicaFigures(Headline):
    """One replica."""

    starts: bool
    """Starts: the engine serves these formats here, and its pool holds one longest request."""
    too_long_share: float
    """Too long: the share of requests that the engine refuses as longer than max_model_len."""
    overloaded: bool
    """Overloaded: requests arrive faster than they are served."""
    requests_s: float | None
    """Served: the requests that finish each second."""
    ttft_tail_ms: NotRequired[float | None]
    """Tail TTFT: under a rate, at the percentile that was asked for and at the usual four."""
    ttft_p50_ms: NotRequired[float | None]
    ttft_p90_ms: NotRequired[float | None]
    ttft_p95_ms: NotRequired[float | None]
    ttft_p99_ms: NotRequired[float | None]
    tpot_tail_ms: NotRequired[float | None]
    """Tail TPOT: the same percentiles of each request's TPOT."""
    tpot_p50_ms: NotRequired[float | None]
    tpot_p90_ms: NotRequired[float | None]
    tpot_p95_ms: NotRequired[float | None]
    tpot_p99_ms: NotRequired[float | None]
    latency_tail_ms: NotRequired[float | None]
    """Tail latency: the same percentiles of the time to a whole answer."""
    latency_p50_ms: NotRequired[float | None]
    latency_p90_ms: NotRequired[float | None]
    latency_p95_ms: NotRequired[float | None]
    latency_p99_ms: NotRequired[float | None]
    decode_step_ms: float | None
    """Decode step: the time of one that holds no prompt."""
    ceiling_tok_s: float | None
    """Ceiling: the roofline's throughput at the peaks. No engine reaches it."""
    mbu: float | None
    """MBU: the bytes of a step ÷ TPOT ÷ the peak bandwidth; and the same for a pure decode step."""
    decode_step_mbu: float | None
    mfu: float | None
    """MFU: model FLOPs a second ÷ the dense peak."""
    weight_bytes_per_device: int
    """Weights: those on the fullest device, with the adapters' slots and any draft layer."""
    adapter_bytes_per_device: int
    """Adapter slots: their part of those weights."""
    image_tokens: int
    """Image tokens: those of a request's images and their markers, beyond input_tokens."""
    kv_pool_bytes_per_device: int
    """KV pool: what the weights and the overhead leave."""
    kv_tokens: int
    """KV tokens: the size of the pool as the engine's start-up log prints it."""
    kv_needed_bytes_per_device: float
    """KV needed: the cache of all the users at their full length."""
    short_bytes_per_device: float
    """Short: how far the pool falls short of that."""
    devices_billed: int
    """Devices billed: all those of the instances, idle ones included."""
    usd_per_month: float | None
    """USD a month: for 730 hours."""
    instance: str | None
    """Instance: the provider's name for it."""
    usd_per_device_hour_min: float | None
    """Other prices: the cheapest and the dearest listed rate of the same kind."""
    usd_per_device_hour_max: float | None


class Estimate(ReplicaFigures):
    """Only in an estimate."""

    verdict: str
    """Verdict: the answer in a sentence or two."""
    cannot_start: str | None
    """Cannot start: why the engine refuses this setup, or runs out of memory as it starts."""
    remedies: list[dict[str, Any]]
    """Remedies: changes to the inputs that were tried, and make it fit."""
    nearest: list[dict[str, Any]]
    """Nearest: the most similar published measurements."""
    output_tok_s_per_device: float | None
    """Tokens/s a device: the throughput ÷ the devices."""
    longest_context: int
    """Longest context: the tokens that all these users can have at once."""
    device_bytes: int
    """Device memory: the total that the engine sees, and the part that it may use."""
    allowed_bytes_per_device: int
    overhead_bytes_per_device: int
    """Overhead: all but weights and cache; and its activations, graphs, buffers and runtime."""
    activation_bytes_per_device: int
    graph_bytes_per_device: int
    communication_bytes_per_device: int
    runtime_bytes_per_device: int
    sequence_bytes_per_device: int
    """One request: its cache and state at full length."""
    memory_needed_bytes_per_device: int
    """Memory needed: the weights, the overhead and every user's cache."""
    peaks: str
    """Peaks: datasheet or probed; and those of all the replica's devices together."""
    peak_bandwidth_gb_s: float
    peak_tflops: float
    ridge_flops_per_byte: float
    """Ridge: the FLOPs a byte at which compute and bandwidth bind alike."""
    decode_bytes: float
    """Decode bytes: what one step reads; and its weights and its cache."""
    decode_weight_bytes: float
    decode_kv_bytes: float
    decode_flops: float
    """Decode FLOPs: those of one step, their ratio to its bytes, and which peak binds it."""
    decode_flops_per_byte: float
    decode_limit: str
    prefill_bytes: float
    """Prefill work: the same figures for one prompt."""
    prefill_flops: float
    prefill_flops_per_byte: float
    prefill_limit: str
    prefill_ms: float | None
    """Prefill: the time of one prompt on an idle replica."""
    step_weights_ms: float | None
    """A step by cause: the parts add up to a decode step without speculation."""
    step_cache_ms: float | None
    step_compute_ms: float | None
    step_communication_ms: float | None
    step_overhead_ms: float | None
    bottleneck: str | None
    """Bottleneck: the cause that binds a decode step."""

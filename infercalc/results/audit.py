"""The keys of an audit."""

from typing import Any, TypedDict


class Audit(TypedDict):
    """An audit.

    Rates and counts are those of all the replicas together. A key without `predicted_` is measured,
    apart from the two of the fleet's size.
    """

    verdict: str
    """Verdict: healthy, oversized, saturated, short of cache, misses targets or idle; and why."""
    reason: str
    replicas: int
    """Replicas: those that were running, on average."""
    replicas_needed: int | None
    """Replicas needed: for the busiest five minutes, with the margins; and the requests a second
    that one holds. Both are a plan's, corrected by the measured speed."""
    capacity_rate: float | None
    model: str
    """Setup: as it was stated, told or assumed."""
    hardware: str
    engine: str
    engine_version: str | None
    weight_dtype: str
    kv_dtype: str
    tp: int
    dp: int
    duration_s: float | None
    """Duration: the time that the figures cover, without that around restarts."""
    rate: float | None
    """Requests/s: those that ended; and with those that were turned away or lengthened a queue."""
    offered_rate: float | None
    peak_to_average: float | None
    """Peak ÷ average: of the offered rate. The peak is the busiest five minutes."""
    input_tokens: float | None
    """Lengths: the means, and their spreads as far as the histograms' buckets show them."""
    output_tokens: float | None
    input_cv: float | None
    output_cv: float | None
    prefix_share: float | None
    """Cache hits: the share of prompt tokens that the prefix cache served."""
    input_tok_s: float | None
    """Tokens a second: those of prompts, cached ones included, and those of answers."""
    output_tok_s: float | None
    predicted_output_tok_s: float | None
    ttft_ms: float | None
    """TTFT: the mean with its predicted range, and the p95, interpolated within its bucket."""
    predicted_ttft_ms: float | None
    predicted_ttft_ms_low: float | None
    predicted_ttft_ms_high: float | None
    ttft_p95_ms: float | None
    predicted_ttft_p95_ms: float | None
    tpot_ms: float | None
    """TPOT: the same."""
    predicted_tpot_ms: float | None
    predicted_tpot_ms_low: float | None
    predicted_tpot_ms_high: float | None
    tpot_p95_ms: float | None
    predicted_tpot_p95_ms: float | None
    latency_ms: float | None
    """Latency: the time to a whole answer, and the mean part of it that was spent in the queue."""
    latency_p95_ms: float | None
    queue_ms: float | None
    mbu: float | None
    """MBU and MFU: one replica's, from the measured TPOT and rate, and as predicted."""
    predicted_mbu: float | None
    mfu: float | None
    predicted_mfu: float | None
    basis: str | None
    """Basis: what the predicted ranges rest on."""
    running: float
    """Requests: those in a batch and those in a queue, on average over the scrapes."""
    waiting: float
    kv_usage: float | None
    """KV usage: the mean share of the pool that running requests held."""
    kv_tokens: int | None
    """KV tokens: one replica's pool, as the server gives it and as predicted."""
    predicted_kv_tokens: int | None
    preemptions: float | None
    """Preemptions: the times that a request was put back for want of cache."""
    error_rate: float | None
    """Failed: the share of requests that were aborted, or ended in an error."""
    accept_length: float | None
    """Accepted length: the mean tokens that a speculative step gave."""
    measurement: dict[str, Any] | None
    """Measurement: one replica's share, and whether `store` added it to the stored runs."""
    added: bool
    error: str | None
    """Error: why the figures cannot be those of this setup, and so have no prediction."""
    warnings: list[str]
    """Warnings: what was assumed, and what the metrics could not tell."""

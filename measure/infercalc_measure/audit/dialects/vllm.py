"""vLLM's metrics, from 0.6 on. Where a name has changed, the newest comes first."""

from typing import Any

from infercalc_measure.audit.activity import Activity, Dialect, histograms, ratio, speculation
from infercalc_measure.audit.histogram import Histogram
from infercalc_measure.audit.window import Window
from infercalc_measure.importers.tool_result import number

_NAMES = (
    "num_requests_waiting(?:_by_reason)?",
    "(?:kv|gpu)_cache_usage_perc",
    "(?:request_success|admission_rejections|num_preemptions)_total",
    "(?:prompt_tokens|prompt_tokens_cached|generation_tokens)_total",
    "(?:gpu_|external_)?prefix_cache_(?:queries_total|hits_total|hit_rate)",
    "spec_decode_num_(?:drafts|draft_tokens|accepted_tokens|emitted_tokens)_total",
    "cache_config_info",
    histograms(
        "request_(?:prompt|generation)_tokens",
        "(?:time_to_first_token|inter_token_latency|e2e_request_latency)_seconds",
        "(?:request_)?time_per_output_token_seconds",
        "request_queue_time_seconds|time_in_queue_requests",
    ),
)


def read(window: Window) -> Activity:
    cache = {
        name: value
        for labels in window.last.values.get("cache_config_info", {})
        for name, value in labels
        if value.lower() not in ("none", "auto")
    }
    drafts = speculation(window) or _legacy_speculation(window)
    outputs = window.histogram("request_generation_tokens")
    failures = [
        window.count("request_success_total", finished_reason=r) for r in ("abort", "error")
    ]
    blocks = (number(cache, "num_gpu_blocks") or 0) * (number(cache, "block_size") or 0)
    return Activity(
        prompt_tokens=window.count("prompt_tokens_total") or 0,
        output_tokens=window.count("generation_tokens_total") or 0,
        running=window.levels("num_requests_running"),
        waiting=window.levels("num_requests_waiting_by_reason", reason="capacity")
        or window.levels("num_requests_waiting"),
        requests=window.count("request_success_total", "e2e_request_latency_seconds_count"),
        failed=sum(filter(None, failures)),
        rejected=window.count("admission_rejections_total") or 0,
        preemptions=window.count("num_preemptions_total"),
        prefix_share=_prefix_share(window),
        input_lengths=window.histogram("request_prompt_tokens"),
        output_lengths=outputs,
        ttft=window.histogram("time_to_first_token_seconds"),
        tpot=_tpot(window, outputs, drafts.get("accept_length", 1)),
        latency=window.histogram("e2e_request_latency_seconds"),
        queue_time=window.histogram("request_queue_time_seconds", "time_in_queue_requests"),
        kv_usage=window.typical("kv_cache_usage_perc", "gpu_cache_usage_perc"),
        kv_tokens=number(cache, "kv_cache_size_tokens") or blocks or None,
        ranks=len(window.last.values["num_requests_running"]),
        setup=drafts | _cache_setup(cache),
    )


def _cache_setup(cache: dict[str, str]) -> dict[str, Any]:
    return {
        "kv_dtype": cache.get("cache_dtype"),
        "gpu_memory_utilization": number(cache, "gpu_memory_utilization"),
    }


def _legacy_speculation(window: Window) -> dict[str, float]:
    """The V0 engine counts no drafts, but each gives one token more than it had accepted."""
    emitted = window.count("spec_decode_num_emitted_tokens_total") or 0
    drafts = emitted - (window.count("spec_decode_num_accepted_tokens_total") or 0)
    return {"accept_length": emitted / drafts} if drafts > 0 else {}


def _prefix_share(window: Window) -> float | None:
    if (cached := window.count("prompt_tokens_cached_total")) is not None:
        return ratio(cached, window.count("prompt_tokens_total"))
    if queries := window.count("prefix_cache_queries_total", "gpu_prefix_cache_queries_total"):
        hits = window.count("prefix_cache_hits_total", "gpu_prefix_cache_hits_total") or 0
        return (hits + (window.count("external_prefix_cache_hits_total") or 0)) / queries
    hit_rate = window.typical("gpu_prefix_cache_hit_rate")  # -1 with the cache off
    return 0 if queries == 0 else hit_rate and max(hit_rate, 0)


def _tpot(window: Window, outputs: Histogram | None, accept_length: float) -> Histogram | None:
    """An answer of one token records a TPOT of zero. Older releases time only the steps."""
    if by_request := window.histogram("request_time_per_output_token_seconds"):
        return by_request.without_zeros(outputs.buckets.get(1, 0) if outputs else 0)
    steps = window.histogram("inter_token_latency_seconds", "time_per_output_token_seconds")
    return steps and Histogram(steps.samples, steps.total / accept_length, {})


DIALECT = Dialect("vllm", "vllm", "num_requests_running", "|".join(_NAMES), read)

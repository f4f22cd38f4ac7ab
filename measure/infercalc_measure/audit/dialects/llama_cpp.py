"""llama-server's metrics. They count tokens and seconds, but no requests, and have no TTFT."""

from infercalc_measure.audit.activity import Activity, Dialect, ratio, speculation
from infercalc_measure.audit.histogram import Histogram
from infercalc_measure.audit.window import Window

_NAMES = (
    "requests_deferred|kv_cache_usage_ratio",
    "(?:prompt_tokens|prompt_tokens_cached|tokens_predicted|tokens_predicted_seconds)_total",
    "spec_decode_num_(?:drafts|draft_tokens|accepted_tokens)_total",
)


def read(window: Window) -> Activity:
    cached = window.count("prompt_tokens_cached_total")
    prompts = (window.count("prompt_tokens_total") or 0) + (cached or 0)
    outputs = window.count("tokens_predicted_total") or 0
    seconds = window.count("tokens_predicted_seconds_total")
    return Activity(
        prompt_tokens=prompts,
        output_tokens=outputs,
        running=window.levels("requests_processing"),
        waiting=window.levels("requests_deferred"),
        prefix_share=ratio(cached, prompts),
        tpot=Histogram(outputs, seconds, {}) if outputs and seconds else None,
        kv_usage=window.typical("kv_cache_usage_ratio"),
        setup=speculation(window),
    )


DIALECT = Dialect("llama.cpp", "llamacpp", "requests_processing", "|".join(_NAMES), read)

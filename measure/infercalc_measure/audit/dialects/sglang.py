"""SGLang's metrics. It counts a request's tokens when the request ends."""

from infercalc_intake.errors import InputError
from infercalc_measure.audit.activity import Activity, Dialect, histograms, ratio
from infercalc_measure.audit.histogram import Histogram
from infercalc_measure.audit.window import Window

_NAMES = (
    "num_queue_reqs|token_usage|max_total_num_tokens|context_len|spec_accept_length",
    "(?:prompt|generation|cached)_tokens_total",
    "num_(?:aborted_|retracted_)?requests_total",
    "spec_verify_calls_total",
    histograms(
        "(?:prompt|generation)_tokens_histogram",
        "(?:time_to_first_token|inter_token_latency|e2e_request_latency|queue_time)_seconds",
        "(?:request_)?time_per_output_token_seconds",
    ),
)


def read(window: Window) -> Activity:
    schedulers = [dict(labels) for labels in window.last.values["num_running_reqs"]]
    if any(each.get("engine_type") in ("prefill", "decode") for each in schedulers):
        raise InputError(
            "sources: these workers split prefill from decode, and each sees only a part of a "
            "request. An audit reads servers that do both."
        )
    prompts = window.count("prompt_tokens_total") or 0
    outputs = window.count("generation_tokens_total") or 0
    accept_length = ratio(outputs, window.count("spec_verify_calls_total")) or window.typical(
        "spec_accept_length"
    )
    return Activity(
        prompt_tokens=prompts,
        output_tokens=outputs,
        running=window.levels("num_running_reqs"),
        waiting=window.levels("num_queue_reqs"),
        requests=window.count("num_requests_total", "e2e_request_latency_seconds_count") or 0,
        failed=window.count("num_aborted_requests_total") or 0,
        preemptions=window.count("num_retracted_requests_total") or 0,
        prefix_share=ratio(window.count("cached_tokens_total") or 0, prompts),
        input_lengths=window.histogram("prompt_tokens_histogram"),
        output_lengths=window.histogram("generation_tokens_histogram"),
        ttft=window.histogram("time_to_first_token_seconds"),
        tpot=_tpot(window),
        latency=window.histogram("e2e_request_latency_seconds"),
        queue_time=window.histogram("queue_time_seconds"),
        kv_usage=window.typical("token_usage"),
        kv_tokens=window.typical("max_total_num_tokens"),
        ranks=len({each.get("dp_rank") for each in schedulers}),
        setup={
            "accept_length": accept_length if (accept_length or 0) > 1 else None,
            "max_model_len": round(window.typical("context_len") or 0) or None,
        },
    )


def _tpot(window: Window) -> Histogram | None:
    """Gaps between tokens give the mean, but their tail is not that of requests."""
    gaps = window.histogram("inter_token_latency_seconds")
    by_request = window.histogram(
        "request_time_per_output_token_seconds", "time_per_output_token_seconds"
    )
    return by_request or (gaps and gaps._replace(buckets={}))


DIALECT = Dialect(
    "sglang",
    "sglang",
    "num_running_reqs",
    "|".join(_NAMES),
    read,
    copies=("tp_rank", "pp_rank", "moe_ep_rank"),
)

"""The headings and JSON keys under which logs keep what a trace needs."""

import re
from collections.abc import Sequence

from infercalc_intake.header import column_name, heading_key

REQUIRED = ("arrival", "input_tokens", "output_tokens")
OPTIONAL = (
    "cached_tokens",
    "cache_write_tokens",
    "requests",
    "bucket_end",
    "status",
    "success",
    "model",
    "hash_ids",
)
COLUMNS = (*REQUIRED, *OPTIONAL)
NUMERIC = COLUMNS[: COLUMNS.index("requests") + 1]

_UNIT_WORDS = {
    1.0: "s sec secs seconds",
    1e-3: "ms msec millis milliseconds",
    1e-6: "us μs micros microseconds",
    1e-9: "ns nanos nanoseconds",
    60.0: "min minutes",
    3600.0: "h hours",
    86400.0: "days",
}
_UNIT_S = {word: seconds for seconds, words in _UNIT_WORDS.items() for word in words.split()}

_TIMES = (
    "arrival arrival_time arrived_at arrival_timestamp request_time request_timestamp start_time "
    "started_at timestamp created created_at datetime date_time time ts t start sent_at "
    "event_time time_generated unix_time epoch offset relative_time"
)
_LENGTHS = "{0}_tokens {0}_length {0}_len {0}_token_count {0}_token {0}_toks num_{0}_tokens "
_LENGTHS += "n_{0}_tokens tokens_{0} {0}_size usage_{0}_tokens gen_ai_usage_{0}_tokens"


def _lengths(words: str, others: str) -> list[str]:
    spelled = [form for word in words.split() for form in _LENGTHS.format(word).split()]
    return spelled + others.split()


_TIME_ENDINGS = ("", "utc", "iso", "unix", "epoch", *_UNIT_S, "unix_ms", "epoch_ms")
_HEADINGS = {
    "arrival": [f"{name}_{end}" for name in _TIMES.split() for end in _TIME_ENDINGS]
    + ["seconds", "milliseconds", "date"],
    "input_tokens": _lengths(
        "input prompt context request prefill in uncached_input", "isl input prompt in"
    ),
    "output_tokens": _lengths(
        "output completion generated response decode generation gen out candidates",
        "osl output completion out",
    ),
    "cached_tokens": _lengths(
        "cached input_cached cached_input cached_prompt prompt_cached cache_read cache_read_input "
        "input_cache_read cache_hit prompt_cache_hit cached_content prompt_tokens_details_cached "
        "input_tokens_details_cached",
        "",
    ),
    "cache_write_tokens": _lengths(
        "cache_write cache_write_input cache_creation cache_creation_input input_cache_write "
        "input_cache_creation",
        "",
    ),
    "requests": ["num_model_requests", "num_requests", "n_requests", "request_count", "count"],
    "bucket_end": ["end_time"],
    "status": [
        "status_code",
        "http_status",
        "http_status_code",
        "response_code",
        "response_status",
        "http_code",
        "outcome",
        "error_code",
        "error_type",
        "code",
    ],
    "success": ["ok", "succeeded"],
    "model": [
        "model_name",
        "model_id",
        "request_model",
        "gen_ai_request_model",
        "served_model_name",
        "provided_model_name",
    ],
    "hash_ids": [],
}
ALIASES = {heading: name for name, others in _HEADINGS.items() for heading in (name, *others)}
"""Each spelling's column, the preferred spellings first."""


def stated_unit_s(heading: str) -> float | None:
    """The seconds in one unit of a time column whose heading gives it: `time_ms`, `timeMs`."""
    last_word = column_name(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", heading)).split("_")[-1]
    return _UNIT_S.get(last_word)


def format_of(headings: Sequence[str], is_json: bool) -> str:
    """The published format that has these headings, or else "csv" or "json"."""
    names = set(map(heading_key, headings))
    if {"contexttokens", "generatedtokens"} <= names:
        return "azure"
    if {"requesttokens", "responsetokens"} <= names:
        return "burstgpt"
    if "hashids" in names or (is_json and {"timestamp", "inputlength", "outputlength"} <= names):
        return "mooncake"
    if "nummodelrequests" in names:
        return "openai-usage"
    if is_json and "usage" in names:
        return "openai"
    return "json" if is_json else "csv"

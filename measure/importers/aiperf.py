"""The exports of AIPerf and of GenAI-Perf before it, as JSON or CSV.

Our TPOT is their `inter_token_latency`. AIPerf's `inter_chunk_latency` is our `itl`.
"""

import re
from typing import Any

from calc.workload import PERCENTILES
from intake.errors import unknown
from measure.importers.found import Found, dig, number

CSV_MARKER = "Metric"

_TIMINGS = {
    "ttft": "time_to_first_token",
    "tpot": "inter_token_latency",
    "itl": "inter_chunk_latency",
    "latency": "request_latency",
}
_TO_MS = {"ns": 1e-6, "us": 1e-3, "ms": 1.0, "s": 1e3, "sec": 1e3}
_LABEL = re.compile(r"(.*?)(?: \(([^()]*)\))?", re.DOTALL)


def is_export(record: dict[str, Any]) -> bool:
    return isinstance(dig(record.get("records", record), "request_latency"), dict)


def read(export: dict[str, Any]) -> Found:
    """One run."""
    metrics, config = export.get("records", export), export.get("input_config")
    found = Found({"source": "aiperf", "stat": "mean"})
    completed = number(metrics, "request_count", "avg")
    ended = number(metrics, "completed_request_count", "avg")
    failed = ended - completed if ended and completed else None
    found.add_counts(completed, number(metrics, "error_request_count", "avg") or failed)
    for side in ("input", "output"):
        name = f"{side}_sequence_length"
        found.add_lengths(side, number(metrics, name, "avg"), number(metrics, name, "std"))
    streamed = _streamed(metrics, config)
    for ours, theirs in _TIMINGS.items():
        if theirs in metrics and (streamed or ours == "latency"):
            tails = {f"p{p}": number(metrics, theirs, f"p{p}") for p in PERCENTILES}
            mean = number(metrics, theirs, "avg")
            found.add_timing(ours, {"mean": mean, **tails}, _to_ms(metrics, theirs))
    if not streamed:
        found.notes.append("the run did not stream, so it has no TTFT or TPOT")
    cached_percent = number(metrics, "overall_usage_prompt_cache_read_pct", "avg")
    found.add(
        model=dig(config, "models", "items", 0, "name")
        or dig(config, "model_names", 0)
        or dig(config, "endpoint", "model_names", 0),
        output_tok_s=number(metrics, "output_token_throughput", "avg"),
        requests_s=number(metrics, "request_throughput", "avg"),
        mean_concurrency=number(metrics, "effective_concurrency", "avg"),
        cached_share=None if cached_percent is None else cached_percent / 100,
    )
    if duration := number(metrics, "benchmark_duration", "avg"):
        found.add(duration_s=duration * _to_ms(metrics, "benchmark_duration") / 1e3)
    found.add_date(export.get("start_time"))
    _add_load(found, config)
    return found


def csv_export(rows: list[list[str]]) -> dict[str, Any]:
    """The CSV's stacked tables in the layout of the JSON."""
    export: dict[str, Any] = {}
    headings: list[str] = []
    for label, *cells in rows:
        if label.casefold() == CSV_MARKER.casefold():
            headings = [{"value": "avg"}.get(c.casefold(), c.casefold()) for c in cells]
        elif parts := _LABEL.fullmatch(label.casefold()[:200]):
            statistics = dict(zip(headings, cells, strict=False))
            export.setdefault("_".join(parts[1].split()), {**statistics, "unit": parts[2]})
    export["completed_request_count"] = export.get("completed_requests")
    export["overall_usage_prompt_cache_read_pct"] = export.get("overall_usage_prompt_cache_read_%")
    return export


def _to_ms(metrics: dict[str, Any], name: str) -> float:
    unit = str(dig(metrics, name, "unit"))
    if unit not in _TO_MS:
        raise unknown(f"{name}.unit", unit, _TO_MS)
    return _TO_MS[unit]


def _streamed(metrics: dict[str, Any], config: Any) -> bool:
    """Without streaming, GenAI-Perf gives the whole latency as the TTFT."""
    first = number(metrics, "time_to_first_token", "avg")
    one_token = number(metrics, "output_sequence_length", "avg") == 1
    apart = one_token or first != number(metrics, "request_latency", "avg")
    return dig(config, "endpoint", "streaming") is not False and first is not None and apart


def _add_load(found: Found, config: Any) -> None:
    """The last phase is the one profiled; warm-up comes before it."""
    load = (
        dig(config, "phases", -1)
        or dig(config, "loadgen")
        or dig(config, "perf_analyzer", "stimulus")
        or config
    )
    rate, limit = number(load, "rate") or number(load, "request_rate"), number(load, "concurrency")
    if rate or limit:
        found.add_load(rate, limit)

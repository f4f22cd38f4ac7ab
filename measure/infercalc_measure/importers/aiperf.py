"""The exports of AIPerf and of GenAI-Perf before it, as JSON or CSV.

Our TPOT is their `inter_token_latency`. AIPerf's `inter_chunk_latency` is our `itl`.
"""

import math
import re
from typing import Any

from infercalc_calc.traffic.workload import PERCENTILES
from infercalc_intake.errors import unknown
from infercalc_measure.importers.tool_result import LIMIT_BINDS, ONE_LOAD, ToolResult, dig, number
from infercalc_measure.loads import in_flight

CSV_MARKER = "Metric"
ROUNDING = 1.05

_TIMINGS = {
    "ttft": "time_to_first_token",
    "tpot": "inter_token_latency",
    "itl": "inter_chunk_latency",
    "latency": "request_latency",
}
_TO_MS = {"ns": 1e-6, "us": 1e-3, "ms": 1.0, "s": 1e3, "sec": 1e3}
_LOAD_KEYS = ("type", "concurrency", "rate", "users", "smoothness")
_RAMPS = ("concurrency_ramp", "prefill_ramp", "rate_ramp", "rate_series")
_EVENLY_SPACED = ("constant", "user_centric")
_LABEL = re.compile(r"(.*?)(?: \(([^()]*)\))?", re.DOTALL)


def is_export(record: dict[str, Any]) -> bool:
    return isinstance(dig(record.get("records", record), "request_latency"), dict)


def read(export: dict[str, Any]) -> ToolResult:
    """One run."""
    metrics, config = export.get("records", export), export.get("input_config")
    found = ToolResult({"source": "aiperf", "stat": "mean"})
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
    _add_speculation(found, metrics)
    _add_load(found, config)
    if isinstance(urls := dig(config, "endpoint", "urls"), list):
        found.replicas = len(set(map(str, urls)))
    if export.get("is_complete") is False or export.get("was_cancelled") is True:
        found.skipped = "AIPerf marks the run as cancelled or incomplete. Run it again"
    return found


def is_aggregate(record: dict[str, Any]) -> bool:
    return dig(record, "metrics", "request_latency_avg") is not None


def read_aggregate(aggregate: dict[str, Any]) -> ToolResult:
    """The means over several runs of one load, which are kept as `<metric>_<statistic>`."""
    metrics: dict[str, Any] = {}
    for key, figure in aggregate["metrics"].items():
        name, _, statistic = key.rpartition("_")
        metrics.setdefault(name, {"unit": dig(figure, "unit")})[statistic] = dig(figure, "mean")
    found = read(aggregate | {"records": metrics})
    if runs := number(aggregate, "metadata", "num_profile_runs"):
        found.notes.append(f"the mean of {runs:g} runs")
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
    export["spec_decode_acceptance_length"] = export.get("acceptance_length")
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


def _add_speculation(found: ToolResult, metrics: dict[str, Any]) -> None:
    weighted = number(metrics, "spec_decode_token_weighted_acceptance_length", "avg")
    length = weighted or number(metrics, "spec_decode_acceptance_length", "avg")
    if length and length > 1:
        drafted = number(metrics, "spec_decode_draft_tokens", "avg")
        steps = number(metrics, "spec_decode_steps", "avg")
        found.add(accept_length=length)
        found.add(draft_tokens=round(drafted / steps, 1) if drafted and steps else None)


def _add_load(found: ToolResult, config: Any) -> None:
    phases = dig(config, "phases")
    profiled = [p for p in phases if not _is_warm_up(p)] if isinstance(phases, list) else []
    load = (
        dig(profiled, -1)
        or dig(config, "loadgen")
        or dig(config, "perf_analyzer", "stimulus")
        or config
    )
    if len({repr([dig(phase, key) for key in _LOAD_KEYS]) for phase in profiled}) > 1:
        found.skipped = f"its results span {len(profiled)} phases of different loads. {ONE_LOAD}"
    for ramp in filter(None, (dig(load, key) for key in _RAMPS)):
        seconds = number(ramp, "duration") if isinstance(ramp, dict) else None
        found.add_ramp(seconds or math.inf)
    rate = number(load, "rate") or number(load, "request_rate")
    limit = number(load, "concurrency") or number(load, "users")
    if dig(config, "subcommand") == "analyze":
        rate, limit = _swept_load(found, dig(config, "analyze", "sweep_parameters"), rate, limit)
    arrivals = dig(load, "type") or dig(load, "arrival_pattern") or dig(load, "request_rate_mode")
    if arrivals == "fixed_schedule":
        found.add_replay(limit)
    elif rate or limit:
        smoothness = number(load, "smoothness") or number(load, "arrival_smoothness") or 1
        found.add_load(rate, limit, math.inf if arrivals in _EVENLY_SPACED else smoothness)


def _is_warm_up(phase: Any) -> bool:
    named = dig(phase, "kind") or dig(phase, "name")
    return named == "warmup" or dig(phase, "exclude_from_results") is True


def _swept_load(
    found: ToolResult, swept: Any, rate: float | None, limit: float | None
) -> tuple[float | None, float | None]:
    """`genai-perf analyze` saves one `stimulus` for every level, so the results must tell it.

    Users are the requests in flight, which a run's start and end leave a little short. With no
    `step`, the sweep takes powers of two.
    """
    if dig(swept, "request_rate"):
        return found.fields.get("requests_s"), None
    if swept and not dig(swept, "concurrency"):
        return rate, limit
    if not 0 < (busy := in_flight(found.fields)) < math.inf:
        return None, None
    power = 2.0 ** math.ceil(math.log2(max(busy / ROUNDING, 1)))
    is_power = not dig(swept, "concurrency", "step") and busy >= LIMIT_BINDS * power
    return None, power if is_power else max(1, round(busy))

"""GuideLLM's reports: JSON of either layout, and the CSV with three header rows.

Our TPOT is its `inter_token_latency_ms`. Its `time_per_output_token_ms` can include TTFT.
"""

import math
from datetime import UTC, datetime
from typing import Any

from infercalc_calc.traffic.workload import PERCENTILES
from infercalc_intake.errors import InputError
from infercalc_intake.text import parse_json
from infercalc_measure.importers.tool_result import ToolResult, dig, number

CSV_MARKER = "Run Info"
FEW_CUT_OFF = 0.1  # of the requests, up to which the others give the throughput

_TIMINGS = {
    "ttft": ("time_to_first_token_ms", 1),
    "tpot": ("inter_token_latency_ms", 1),
    "latency": ("request_latency", 1e3),
}
_OVER_ALL_REQUESTS = {
    "output_tok_s": "output_tokens_per_second",
    "mean_concurrency": "request_concurrency",
}
"""Requests that the time limit cut off loaded the server too, and `successful` omits them."""

_CSV_METRICS = {
    "time_to_first_token_ms": ("time to first token", "successful ms"),
    "inter_token_latency_ms": ("inter token latency", "successful ms"),
    "request_latency": ("request latency", "successful sec"),
    "requests_per_second": ("server throughput", "successful requests/sec"),
    "request_concurrency": ("server throughput", "successful concurrency"),
    "prompt_token_count": ("token metrics", "successful input tokens"),
    "output_token_count": ("token metrics", "successful output tokens"),
    "output_tokens_per_second": ("token throughput", "successful output tokens/sec"),
}
_CSV_PERCENTILES = ("p001", "p01", "p05", "p10", "p25", "p50", "p75", "p90", "p95", "p99", "p999")
_LAST_SECOND = 2**32


def is_report(record: dict[str, Any]) -> bool:
    return isinstance(record.get("benchmarks"), list)


def read(benchmark: Any) -> ToolResult:
    """One of a report's `benchmarks`: one level of load."""

    def metric(name: str, *statistic: str) -> float | None:
        return number(benchmark, "metrics", name, "successful", *statistic)

    found = ToolResult({"source": "guidellm", "stat": "mean"})
    totals = dig(benchmark, "metrics", "request_totals") or dig(benchmark, "request_totals")
    cut_off = number(totals, "incomplete")
    found.add_counts(number(totals, "successful"), number(totals, "errored"), cut_off)
    for ours, (theirs, to_ms) in _TIMINGS.items():
        tails = {f"p{p}": metric(theirs, "percentiles", f"p{p}") for p in PERCENTILES}
        tails["p50"] = metric(theirs, "median")
        found.add_timing(ours, {"mean": metric(theirs, "mean"), **tails}, to_ms)
    for side, theirs in (("input", "prompt_token_count"), ("output", "output_token_count")):
        found.add_lengths(side, metric(theirs, "mean"), metric(theirs, "std_dev"))
    found.add(model=dig(benchmark, "worker", "backend_model"))
    found.add(
        model=dig(benchmark, "config", "backend", "model"),
        requests_s=metric("requests_per_second", "mean"),
        cached_share=_cached_share(dig(benchmark, "requests", "successful")),
        duration_s=number(benchmark, "duration"),
    )
    few_cut_off = (cut_off or 0) <= FEW_CUT_OFF * found.fields.get("requests", 0)
    for ours, theirs in _OVER_ALL_REQUESTS.items():
        total = number(benchmark, "metrics", theirs, "total", "mean")
        found.add(**{ours: total or (metric(theirs, "mean") if few_cut_off else None)})
    started = dig(benchmark, "start_time")
    is_unix_time = isinstance(started, int | float) and 0 < started < _LAST_SECOND
    found.add_date(datetime.fromtimestamp(started, UTC) if is_unix_time else started)
    _add_load(found, dig(benchmark, "config", "strategy") or dig(benchmark, "args", "strategy"))
    return found


def _cached_share(requests: Any) -> float | None:
    """From the requests that the report keeps, which may be a sample."""
    counts = [
        (number(request, "cached_tokens"), number(request, "prompt_tokens"))
        for request in (requests if isinstance(requests, list) else ())
    ]
    told = [(cached, prompt) for cached, prompt in counts if cached is not None and prompt]
    prompts = sum(prompt for _, prompt in told)
    return sum(cached for cached, _ in told) / prompts if prompts else None


def csv_benchmarks(rows: list[list[str]]) -> list[dict[str, Any]]:
    """The CSV's rows in the layout of the JSON."""
    if len(rows) < 4:
        raise InputError("GuideLLM's CSV has three header rows and then results. Use its JSON.")
    headings = [tuple(cell.casefold() for cell in cells) for cells in zip(*rows[:3], strict=False)]
    return [_csv_benchmark(dict(zip(headings, row, strict=False))) for row in rows[3:]]


def _csv_benchmark(cells: dict[tuple[str, ...], str]) -> dict[str, Any]:
    def embedded(*heading: str) -> Any:
        return parse_json(cells.get(heading) or "null", " / ".join(heading))

    def distribution(group: str, name: str) -> dict[str, Any]:
        tails = embedded(group, name, "percentiles")
        known = isinstance(tails, list) and len(tails) == len(_CSV_PERCENTILES)
        return {
            "mean": cells.get((group, name, "mean")),
            "median": cells.get((group, name, "median")),
            "std_dev": cells.get((group, name, "std dev")),
            "percentiles": dict(zip(_CSV_PERCENTILES, tails, strict=True)) if known else {},
        }

    kind, _, amount = cells.get(("benchmark", "strategy", ""), "").partition("@")
    amount_is = {"concurrent": "streams", "throughput": "max_concurrency"}.get(kind, "rate")
    outcomes = ("successful", "errored", "incomplete")
    counts = {name: cells.get(("request counts", name, "")) for name in outcomes}
    return {
        "config": {
            "strategy": {"type_": kind, amount_is: amount.removeprefix("unlimited")},
            "backend": embedded("run info", "backend", ""),
        },
        "request_totals": counts,
        "metrics": {k: {"successful": distribution(*at)} for k, at in _CSV_METRICS.items()},
        "duration": cells.get(("timings", "duration", "sec")),
        "start_time": cells.get(("timings", "start time", "")),
    }


def _add_load(found: ToolResult, strategy: Any) -> None:
    limit = number(strategy, "max_concurrency")
    found.add_ramp(number(strategy, "rampup_duration"))
    match dig(strategy, "type_"):
        case "synchronous":
            found.add_load(None, 1)
        case "concurrent" if streams := number(strategy, "streams"):
            found.add_load(None, streams)
        case "throughput":
            found.add_load(None, limit)
        case "poisson" | "constant" as kind if rate := number(strategy, "rate"):
            found.add_load(rate, limit, math.inf if kind == "constant" else 1)

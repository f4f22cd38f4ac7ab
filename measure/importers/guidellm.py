"""GuideLLM's reports: JSON of either layout, and the CSV with three header rows.

Our TPOT is its `inter_token_latency_ms`. Its `time_per_output_token_ms` can include TTFT.
"""

from datetime import UTC, datetime
from typing import Any

from calc.workload import PERCENTILES
from intake.errors import InputError
from intake.text import parse_json
from measure.importers.found import Found, dig, number

CSV_MARKER = "Run Info"

_TIMINGS = {
    "ttft": ("time_to_first_token_ms", 1),
    "tpot": ("inter_token_latency_ms", 1),
    "latency": ("request_latency", 1e3),
}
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


def read(benchmark: Any) -> Found:
    """One of a report's `benchmarks`: one level of load."""

    def metric(name: str, *statistic: str) -> float | None:
        return number(benchmark, "metrics", name, "successful", *statistic)

    found = Found({"source": "guidellm", "stat": "mean"})
    totals = dig(benchmark, "metrics", "request_totals") or dig(benchmark, "request_totals")
    found.add_counts(number(totals, "successful"), number(totals, "errored"))
    for ours, (theirs, to_ms) in _TIMINGS.items():
        tails = {f"p{p}": metric(theirs, "percentiles", f"p{p}") for p in PERCENTILES}
        tails["p50"] = metric(theirs, "median")
        found.add_timing(ours, {"mean": metric(theirs, "mean"), **tails}, to_ms)
    for side, theirs in (("input", "prompt_token_count"), ("output", "output_token_count")):
        found.add_lengths(side, metric(theirs, "mean"), metric(theirs, "std_dev"))
    found.add(model=dig(benchmark, "worker", "backend_model"))
    found.add(
        model=dig(benchmark, "config", "backend", "model"),
        output_tok_s=metric("output_tokens_per_second", "mean"),
        requests_s=metric("requests_per_second", "mean"),
        mean_concurrency=metric("request_concurrency", "mean"),
        duration_s=number(benchmark, "duration"),
    )
    started = dig(benchmark, "start_time")
    is_unix_time = isinstance(started, int | float) and 0 < started < _LAST_SECOND
    found.add_date(datetime.fromtimestamp(started, UTC) if is_unix_time else started)
    _add_load(found, dig(benchmark, "config", "strategy") or dig(benchmark, "args", "strategy"))
    return found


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
    counts = {name: cells.get(("request counts", name, "")) for name in ("successful", "errored")}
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


def _add_load(found: Found, strategy: Any) -> None:
    limit = number(strategy, "max_concurrency")
    match dig(strategy, "type_"):
        case "synchronous":
            found.add_load(None, 1)
        case "concurrent" if streams := number(strategy, "streams"):
            found.add_load(None, streams)
        case "throughput":
            found.add_load(None, None)
        case "poisson" | "constant" as kind if rate := number(strategy, "rate"):
            found.add_load(rate, limit)
            if kind == "constant":
                found.notes.append("arrivals were evenly spaced, not Poisson")

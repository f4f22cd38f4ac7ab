"""The report of one stage of inference-perf, llm-d's benchmark tool. Its times are in seconds.

Our TPOT is its `time_per_output_token`. The normalized one includes the TTFT.
"""

from typing import Any

from infercalc_calc.traffic.workload import PERCENTILES
from infercalc_measure.importers.tool_result import ONE_LOAD, ToolResult, dig, number

_TIMINGS = {
    "ttft": "time_to_first_token",
    "tpot": "time_per_output_token",
    "itl": "inter_token_latency",
    "latency": "request_latency",
}
_STATISTICS = {"mean": "mean"} | {f"p{p}": f"p{p}" for p in PERCENTILES} | {"p50": "median"}


def is_stage(record: dict[str, Any]) -> bool:
    return "load_summary" in record and "successes" in record


def read(stage: dict[str, Any]) -> ToolResult:
    """One stage."""
    found, served = ToolResult({"source": "inference-perf", "stat": "mean"}), stage["successes"]
    found.add_counts(number(served, "count"), number(stage, "failures", "count"))
    for ours, theirs in _TIMINGS.items():
        timing = dig(served, "latency", theirs)
        statistics = {key: number(timing, name) for key, name in _STATISTICS.items()}
        found.add_timing(ours, statistics, to_ms=1e3)
    found.add_lengths("input", number(served, "prompt_len", "mean"), None)
    found.add_lengths("output", number(served, "output_len", "mean"), None)
    found.add(
        output_tok_s=number(served, "throughput", "output_tokens_per_sec"),
        requests_s=number(served, "throughput", "requests_per_sec"),
        duration_s=number(stage, "load_summary", "send_duration"),
    )
    load = stage["load_summary"]
    rate = number(load, "achieved_rate") or number(load, "requested_rate")
    if users := number(load, "concurrency"):
        found.add_load(None, users)
    elif rate:
        found.add_load(rate, None)
    else:
        found.skipped = f"it sums up all the stages. {ONE_LOAD}, or give the stages' own reports"
    return found

"""The summary that `evalscope perf` saves. Its times are in seconds."""

from typing import Any

from infercalc_measure.importers.tool_result import ToolResult, number
from infercalc_measure.loads import in_flight

USERS_BUSY = 0.5
"""The summary omits `--rate`. With fewer of its users in flight than this, one held the load."""

_TIMINGS = {
    "ttft": "Average time to first token (s)",
    "tpot": "Average time per output token (s)",
    "latency": "Average latency (s)",
}


def is_summary(record: dict[str, Any]) -> bool:
    return "Succeed requests" in record and "Number of concurrency" in record


def read(summary: dict[str, Any]) -> ToolResult:
    """One run."""
    found = ToolResult({"source": "evalscope", "stat": "mean"})
    found.add_counts(number(summary, "Succeed requests"), number(summary, "Failed requests"))
    for ours, theirs in _TIMINGS.items():
        found.add_timing(ours, {"mean": number(summary, theirs)}, to_ms=1e3)
    for side in ("input", "output"):
        found.add_lengths(side, number(summary, f"Average {side} tokens per request"), None)
    found.add(
        output_tok_s=number(summary, "Output token throughput (tok/s)"),
        requests_s=number(summary, "Request throughput (req/s)"),
        duration_s=number(summary, "Time taken for tests (s)"),
    )
    users = number(summary, "Number of concurrency") or 0
    if users > 0 and in_flight(found.fields) >= USERS_BUSY * users:
        found.add_load(None, users)
    return found

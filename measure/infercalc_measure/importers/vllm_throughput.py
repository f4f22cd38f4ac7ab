"""What `vllm bench throughput` saves: requests that were all queued at once, and their tokens."""

from typing import Any

from infercalc_measure.importers.tool_result import ToolResult, number


def is_result(record: dict[str, Any]) -> bool:
    return {"elapsed_time", "num_requests", "total_num_tokens"} <= record.keys()


def read(record: dict[str, Any]) -> ToolResult:
    """One run. The file adds prompts and answers together."""
    found = ToolResult({"source": "vllm-bench-throughput", "engine": "vllm"})
    requests, seconds = number(record, "num_requests") or 0, number(record, "elapsed_time") or 0
    found.add_counts(requests if seconds > 0 else 0, None)
    if not found.skipped:
        found.add(duration_s=seconds, requests_s=requests / seconds)
        found.request_tokens = (number(record, "total_num_tokens") or 0) / requests
        found.add_load(None, None)
    return found

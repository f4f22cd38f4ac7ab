"""`vllm bench serve` and SGLang's serving benchmark, which share most of their keys.

Their `tpot` is ours. Their `itl` is the gaps between chunks, pooled over requests.
"""

import math
from typing import Any

from infercalc_calc.traffic.workload import PERCENTILES
from infercalc_measure.importers import sglang
from infercalc_measure.importers.tool_result import ToolResult, number
from infercalc_measure.loads import in_flight
from infercalc_measure.measurement import lengths

PACED_PEAK, PACED_MEAN = 0.5, 0.08
"""Of the requests that an unlimited rate puts in flight. A lower peak or mean rules it out."""

_INFINITY = ("inf", "infinity")
_METRICS = {
    "ttft": "ttft",
    "tpot": "tpot",
    "itl": "itl",
    "e2el": "latency",
    "e2e_latency": "latency",
}


def is_result(record: dict[str, Any]) -> bool:
    return "total_output_tokens" in record and "completed" in record


def read(record: dict[str, Any]) -> ToolResult:
    """One run. Requested lengths are ignored: only the totals tell what was sent."""
    is_sglang = "total_output_tokens_retokenized" in record
    found = ToolResult({"source": "sglang-bench" if is_sglang else "vllm-bench"})
    completed, duration = number(record, "completed"), number(record, "duration")
    found.add_counts(completed, _failed(record))
    if found.skipped or not completed:
        found.skipped = "no request succeeded"
        return found
    found.add(model=record.get("model_id"), tp=record.get("tp"))
    found.add(output_tok_s=number(record, "output_throughput"), duration_s=duration)
    found.add(requests_s=completed / duration if duration else None)
    found.add(mean_concurrency=number(record, "concurrency") if is_sglang else None)
    found.add(goodput_requests_s=number(record, "request_goodput"))
    found.add(goodput_requests_s=number(record, "request_goodput:"))
    found.add_date(record.get("date"))
    _add_lengths(found, record, completed)
    _add_timings(found, record)
    _add_load(found, record)
    _add_speculation(found, record)
    if isinstance(server := record.get("server_info"), dict):
        found.add(**sglang.setup(server))
        if (replicas := sglang.replicas(server)) > 1:
            found.skipped = f"it covers {replicas:g} replicas, and a measurement is of one"
    return found


def _failed(record: dict[str, Any]) -> float | None:
    if (failed := number(record, "failed")) is not None:
        return failed
    if isinstance(errors := record.get("errors"), list):
        return sum(map(bool, errors))
    sent = number(record, "num_prompts")
    return max(0, sent - (number(record, "completed") or 0)) if sent else None


def _add_lengths(found: ToolResult, record: dict[str, Any], completed: float) -> None:
    inputs, outputs = record.get("input_lens"), record.get("output_lens")
    if isinstance(inputs, list) and isinstance(outputs, list):
        pairs = [(number(a) or 0, number(b) or 0) for a, b in zip(inputs, outputs, strict=False)]
        if answered := [pair for pair in pairs if min(pair) >= 1]:  # a failed request holds zeros
            found.add(**lengths("input", [pair[0] for pair in answered]))
            found.add(**lengths("output", [pair[1] for pair in answered]))
    for side in ("input", "output"):
        if total := number(record, f"total_{side}_tokens"):
            found.add(**{f"{side}_tokens": total / completed})


def _add_timings(found: ToolResult, record: dict[str, Any]) -> None:
    for theirs, ours in _METRICS.items():
        keys = ["mean", *(f"p{p}" for p in PERCENTILES)]
        statistics = {key: number(record, f"{key}_{theirs}_ms") for key in keys}
        statistics["p50"] = number(record, f"median_{theirs}_ms") or statistics["p50"]
        found.add_timing(ours, statistics, to_ms=1)
    get = found.fields.get
    found.add(stat="mean")
    if not get("ttft_ms") and get("ttft_p50_ms"):
        found.add(ttft_ms=get("ttft_p50_ms"), stat="median")
    decoding_ms = get("latency_ms", 0) - get("ttft_ms", math.inf)
    if not get("tpot_ms") and decoding_ms > 0 and get("output_tokens", 0) > 1:
        found.add(tpot_ms=decoding_ms / (found.fields["output_tokens"] - 1))
        found.notes.append("TPOT derived from the mean latency and TTFT")


def _add_load(found: ToolResult, record: dict[str, Any]) -> None:
    if record.get("ramp_up_strategy"):
        found.add_ramp(math.inf)
    elif "request_rate" in record or "max_concurrency" in record:
        limit = _bound(record, "max_concurrency")
        if record.get("request_rate") == "trace" or _was_paced(found, record, limit):
            found.add_replay(limit)
        else:
            even = str(record.get("burstiness")).casefold() in _INFINITY
            shape = math.inf if even else number(record, "burstiness") or 1
            found.add_load(_bound(record, "request_rate"), limit, shape)


def _was_paced(found: ToolResult, record: dict[str, Any], limit: float | None) -> bool:
    """`--self-timed` saves an unlimited rate, so only its few requests in flight show a replay."""
    if _bound(record, "request_rate"):
        return False
    unpaced = min(limit or math.inf, number(record, "completed") or 0)
    peak = number(record, "max_concurrent_requests") or math.inf
    whole = "latency_ms" in found.fields or {"ttft_ms", "tpot_ms"} <= found.fields.keys()
    mean = in_flight(found.fields) if whole else 0
    return peak < PACED_PEAK * unpaced or 0 < mean < PACED_MEAN * unpaced


def _bound(record: dict[str, Any], key: str) -> float | None:
    unbounded = str(record.get(key)).casefold() in (*_INFINITY, "none", "not set")
    return None if unbounded else number(record, key)


def _add_speculation(found: ToolResult, record: dict[str, Any]) -> None:
    """vLLM's acceptance rate is accepted ÷ drafted tokens, which gives the length of a draft."""
    length = number(record, "spec_decode_acceptance_length") or number(record, "accept_length")
    if length and length > 1:
        percent = number(record, "spec_decode_acceptance_rate")
        found.add(accept_length=length)
        found.add(draft_tokens=round(100 * (length - 1) / percent, 1) if percent else None)

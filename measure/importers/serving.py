"""`vllm bench serve` and SGLang's serving benchmark, which share most of their keys.

Their `tpot` is ours. Their `itl` is the gaps between chunks, pooled over requests.
"""

import math
from typing import Any

from calc.workload import PERCENTILES
from measure.importers.found import Found, number
from measure.measurement import lengths

_METRICS = {
    "ttft": "ttft",
    "tpot": "tpot",
    "itl": "itl",
    "e2el": "latency",
    "e2e_latency": "latency",
}


def is_result(record: dict[str, Any]) -> bool:
    return "total_output_tokens" in record and "completed" in record


def read(record: dict[str, Any]) -> Found:
    """One run. Requested lengths are ignored: only the totals tell what was sent."""
    is_sglang = "total_output_tokens_retokenized" in record
    found = Found({"source": "sglang-bench" if is_sglang else "vllm-bench"})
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
    if isinstance(server := record.get("server_info"), dict):
        _add_server(found, server)
    if (accepted := number(record, "accept_length") or 0) > 1:
        found.add(noisy=True)
        found.notes.append(f"noisy: speculative decoding gave {accepted:.2f} tokens a step")
    return found


def _failed(record: dict[str, Any]) -> float | None:
    if (failed := number(record, "failed")) is not None:
        return failed
    if isinstance(errors := record.get("errors"), list):
        return sum(map(bool, errors))
    sent = number(record, "num_prompts")
    return max(0, sent - (number(record, "completed") or 0)) if sent else None


def _add_lengths(found: Found, record: dict[str, Any], completed: float) -> None:
    inputs, outputs = record.get("input_lens"), record.get("output_lens")
    if isinstance(inputs, list) and isinstance(outputs, list):
        pairs = [(number(a) or 0, number(b) or 0) for a, b in zip(inputs, outputs, strict=False)]
        if answered := [pair for pair in pairs if min(pair) >= 1]:  # a failed request holds zeros
            found.add(**lengths("input", [pair[0] for pair in answered]))
            found.add(**lengths("output", [pair[1] for pair in answered]))
    for side in ("input", "output"):
        if total := number(record, f"total_{side}_tokens"):
            found.add(**{f"{side}_tokens": total / completed})


def _add_timings(found: Found, record: dict[str, Any]) -> None:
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


def _add_load(found: Found, record: dict[str, Any]) -> None:
    if "request_rate" not in record and "max_concurrency" not in record:
        return
    limit = _bound(record, "max_concurrency")
    if record.get("request_rate") == "trace":
        found.add_load(found.fields.get("requests_s"), limit)
        found.notes.append("arrivals replayed from a trace")
    else:
        found.add_load(_bound(record, "request_rate"), limit)
    burstiness = number(record, "burstiness") if found.fields["load"] == "open" else None
    if burstiness not in (None, 1):
        found.notes.append(f"arrivals were not Poisson: burstiness {burstiness:g}")


def _bound(record: dict[str, Any], key: str) -> float | None:
    unbounded = str(record.get(key)).casefold() in ("inf", "infinity", "none", "not set")
    return None if unbounded else number(record, key)


def _add_server(found: Found, server: dict[str, Any]) -> None:
    """A few of SGLang's arguments, by name: the others can hold keys."""
    tp, replicas = number(server, "tp_size") or 1, number(server, "dp_size") or 1
    groups = number(server, "attn_dp_size") or (server.get("enable_dp_attention") and replicas) or 1
    if replicas > 1 and not server.get("enable_dp_attention"):
        found.skipped = f"it covers {replicas:g} replicas, and a measurement is of one"
    step_tokens = number(server, "chunked_prefill_size") or 0
    found.add(
        engine="sglang",
        engine_version=server.get("version"),
        model=server.get("model_path"),
        weight_dtype=server.get("quantization"),
        kv_dtype=server.get("kv_cache_dtype") if server.get("kv_cache_dtype") != "auto" else None,
        tp=tp / groups,
        dp=groups,
        pp=number(server, "pp_size"),
        ep=number(server, "ep_size"),
        max_num_seqs=number(server, "max_running_requests"),
        max_num_batched_tokens=step_tokens if step_tokens > 0 else None,
        graphs=False if server.get("disable_cuda_graph") else None,
    )

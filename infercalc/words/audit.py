"""An audit's verdict and warnings, and the check of a logged pool, in words."""

from collections.abc import Callable, Mapping
from typing import Any

from infercalc import formatting as show
from infercalc.words.estimate import plural
from infercalc_measure.audit.health import Met, is_idle, is_short_of_cache, targets_met
from infercalc_measure.audit.settings import Goals
from infercalc_measure.audit.traffic import Traffic

NEARLY_IDLE = 0.05  # of what a lone replica holds
POOLS_AGREE = 0.1
_TARGETS = {"ttft_ms": "TTFT", "tpot_ms": "TPOT", "latency_ms": "latency"}
_Shown = Mapping[str, tuple[str, Callable[[Any], str]]]
LOAD: _Shown = {
    "duration_s": ("Seconds covered", show.number),
    "replicas": ("Replicas", show.count),
    "rate": ("Requests/s", show.number),
    "peak_to_average": ("Peak ÷ average", show.number),
    "input_tokens": ("Input tokens", show.number),
    "output_tokens": ("Output tokens", show.number),
    "prefix_share": ("Cache hits", show.percent),
    "running": ("Running", show.number),
    "waiting": ("Waiting", show.number),
    "kv_usage": ("KV pool in use", show.percent),
    "preemptions": ("Preemptions", show.count),
    "error_rate": ("Failed", show.percent),
    "accept_length": ("Accepted length", show.number),
}
SPEED: _Shown = {
    "input_tok_s": ("Input tokens/s", show.number),
    "output_tok_s": ("Output tokens/s", show.number),
    "ttft_ms": ("TTFT", show.ms),
    "ttft_p95_ms": ("TTFT p95", show.ms),
    "tpot_ms": ("TPOT", show.ms),
    "tpot_p95_ms": ("TPOT p95", show.ms),
    "latency_ms": ("Latency", show.ms),
    "mbu": ("MBU", show.percent),
    "mfu": ("MFU", show.percent),
    "kv_tokens": ("KV pool, tokens", show.count),
}


def figure_rows(result: Mapping[str, Any], figures: _Shown) -> list[dict[str, str]]:
    """Those of the figures that were measured or predicted, with both side by side."""
    return [
        {"figure": label, "measured": shown(result[name]), "predicted": shown(predicted)}
        for name, (label, shown) in figures.items()
        if (predicted := result.get(f"predicted_{name}")) or result[name] is not None
    ]


def verdict(
    whole: Traffic, busy: Traffic, goals: Goals, sizing: tuple[float | None, int | None] | None
) -> tuple[str, str]:
    """A word or two, and the reason. `sizing` is what one replica holds, and how many it takes."""
    if is_idle(whole):
        return "idle", "No request ended. Audit a period with traffic."
    (holds, needed), replicas = sizing or (None, None), round(busy.replicas)
    size = f" The traffic needs {plural(needed, 'replica')}, and has {replicas}." if needed else ""
    if sizing and not needed:
        size = " No number of these replicas is predicted to meet the targets."
    for traffic in (busy, whole):
        if is_short_of_cache(traffic):
            return "short of cache", _cache_reason(traffic) + size
    for traffic in (busy, whole):
        if traffic.has_backlog:
            return "saturated", _queue_reason(traffic) + size
    if missed := [_TARGETS[k] for k, met in targets_met(busy, goals).items() if met is Met.NO]:
        reason = f"It misses the target for {' and '.join(missed)} at p{goals.percentile:g}.{size}"
        return "saturated" if needed else "misses targets", reason
    calm = "No queue builds up, and nothing shows a lack of cache."
    if needed and needed < replicas:
        return "oversized", calm + size
    if holds and needed == 1 and (used := (busy.offered_rate or 0) / holds) < NEARLY_IDLE:
        return "oversized", (
            f"The traffic takes {show.percent(used)} of what its one replica holds. Smaller "
            "hardware may do: save this traffic as a scenario, and plan for it."
        )
    return "healthy", calm + size


def _cache_reason(traffic: Traffic) -> str:
    did = traffic.activity
    signs = [
        f"The KV pool was {did.kv_usage:.0%} full on average." if did.kv_usage else "",
        f"There were {show.count(did.preemptions)} preemptions." if did.preemptions else "",
        "An 8-bit cache, narrower weights or more devices would give it room.",
    ]
    return " ".join(filter(None, signs))


def _queue_reason(traffic: Traffic) -> str:
    did = traffic.activity
    signs = [
        f"On average {show.number(traffic.waiting)} requests waited while "
        f"{show.number(traffic.running)} ran.",
        f"The mean wait was {show.ms(1e3 * did.queue_time.mean)}." if did.queue_time else "",
        f"The queue grew by {show.count(traffic.queue_growth)}." if traffic.queue_growth else "",
        f"It turned away {show.count(did.rejected)}." if did.rejected else "",
    ]
    return " ".join(filter(None, signs))


def warnings(
    result: Mapping[str, Any], whole: Traffic, disturbed: int, assumed: list[str]
) -> list[str]:
    found = [f"{each[0].upper()}{each[1:]}." for each in assumed]
    if not whole.duration_s and (disturbed or not is_idle(whole)):
        cause = "A server restarted between the scrapes" if disturbed else "There is one scrape"
        found.append(
            f"{cause}, so the lengths and latencies are those since start-up, and no rate is "
            "known. For rates and predictions, give two scrapes with no restart between them."
        )
    elif disturbed:
        found.append(
            f"Servers started or stopped in {plural(disturbed, 'interval')} between scrapes, "
            "which the figures leave out."
        )
    if whole.activity.requests is None and not is_idle(whole):
        found.append(
            "These metrics do not count requests. For lengths, MBU and predictions, give one of "
            "--output-tokens, --input-tokens and --rate."
        )
    elif not (whole.counts_requests or is_idle(whole)) and whole.activity.prefix_share is None:
        found.append(
            "These metrics leave cached tokens out of the prompts. If the server reuses any, "
            "give both --input-tokens and --output-tokens."
        )
    if (ranks := whole.activity.ranks) > 1 and result["dp"] == 1:
        found.append(
            f"Each of a server's {ranks} data-parallel ranks is taken for a replica. If they "
            f"share their experts, give --dp {ranks} and --ep."
        )
    if doubt := pool_doubt(result):
        found.append(doubt)
    return found


def unused(hints: list[str]) -> list[str]:
    return [
        f"The metrics count requests, so --{name.replace('_', '-')} was not used." for name in hints
    ]


def pool_doubt(row: Mapping[str, Any]) -> str | None:
    """A start-up log's bytes say more than its tokens, which engines count in their own ways."""
    for name, shown in (("kv_pool_bytes_per_device", show.size), ("kv_tokens", _tokens)):
        theirs, ours = row.get(name), row.get(f"predicted_{name}")
        if theirs and ours is not None and abs(ours / theirs - 1) > POOLS_AGREE:
            return (
                f"The server's KV pool has {shown(theirs)}, and we predict {shown(ours)}. Check "
                "the hardware, tp and the formats, and whether other processes use the device."
            )
    return None


def pool_verdict(row: Mapping[str, Any]) -> str:
    """What a start-up log's row comes to."""
    if row["kv_tokens_error"] is None and row["kv_pool_bytes_per_device_error"] is None:
        return "The log has no figure that we predict. For llama-server, start it with `-lv 4`."
    return pool_doubt(row) or f"The logged KV pool is within {POOLS_AGREE:.0%} of ours."


def _tokens(count: float) -> str:
    return f"{show.count(count)} tokens"

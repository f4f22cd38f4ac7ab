"""What the metrics alone show to be wrong with a fleet."""

from enum import Enum

from infercalc_measure.audit.settings import Goals
from infercalc_measure.audit.traffic import Traffic

FULL_CACHE = 0.9
MANY_PREEMPTED = 0.01  # of the requests


class Met(Enum):
    """A histogram's buckets are wide, and a target may lie inside the one that decides."""

    YES, NO, UNKNOWN = range(3)


def is_idle(traffic: Traffic) -> bool:
    did = traffic.activity
    return not (did.output_tokens or did.prompt_tokens or did.requests or traffic.waiting)


def is_short_of_cache(traffic: Traffic) -> bool:
    did = traffic.activity
    preempts = (did.preemptions or 0) > MANY_PREEMPTED * max(did.requests or 0, 1)
    return preempts or (did.kv_usage or 0) >= FULL_CACHE


def targets_met(traffic: Traffic, goals: Goals) -> dict[str, Met]:
    """For each target. With no buckets, a mean above the target is taken for a miss."""
    did, met = traffic.activity, dict.fromkeys(goals.targets, Met.UNKNOWN)
    for name, times in (("ttft_ms", did.ttft), ("tpot_ms", did.tpot), ("latency_ms", did.latency)):
        if times and name in met:
            target_s = goals.targets[name] / 1e3
            low, high = times.bounds(goals.percentile)
            if high <= target_s:
                met[name] = Met.YES
            elif low >= target_s or times.mean > target_s:
                met[name] = Met.NO
    return met

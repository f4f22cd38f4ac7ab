"""How many replicas an audited traffic needs: a plan, corrected by what the server showed."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from infercalc.api.estimate import estimate_in
from infercalc.api.plan import plan_in
from infercalc_calc.estimate.deploy import Context
from infercalc_calc.inputs.estimate import ReplicaInputs
from infercalc_measure.audit.health import Met, targets_met
from infercalc_measure.audit.settings import Goals
from infercalc_measure.audit.traffic import Traffic

_PINNED = (
    *("model", "hardware", "engine", "engine_version", "weight_dtype", "kv_dtype"),
    *("tp", "pp", "ep", "dp", "gpu_memory_utilization", "max_num_seqs", "max_num_batched_tokens"),
)
_WITHOUT_DRAFTS = {"draft_tokens": 0, "accept_length": None}


class Sizing(NamedTuple):
    """Both are None where no number of these replicas would meet the targets."""

    capacity_rate: float | None
    replicas: int | None


def size_fleet(context: Context, setup: Mapping[str, Any], busy: Traffic, goals: Goals) -> Sizing:
    """For the traffic of the busy period, which must be complete."""
    served, offered = (busy.rate or 0) / busy.replicas, busy.offered_rate or 0
    met = set(targets_met(busy, goals).values())
    holds = _planned_rate(context, setup, busy, goals)
    if busy.has_backlog:  # so it served all that it could
        holds = holds and min(holds, served) if goals.targets else served
    elif met <= {Met.YES}:
        holds = max(holds or 0, served)
    elif holds and Met.NO in met:  # so it needs at least one more
        holds = min(holds, offered / (round(busy.replicas) + 1) * (1 + goals.headroom))
    if not holds:
        return Sizing(None, None)
    working = math.ceil(round(offered * (1 + goals.headroom) / holds, 6))
    return Sizing(holds, max(working, 1) + goals.spare_replicas)


def _planned_rate(
    context: Context, setup: Mapping[str, Any], busy: Traffic, goals: Goals
) -> float | None:
    """The requests a second that one replica holds within the targets.

    A replica at half the predicted speed is the predicted one on a clock that runs at half speed:
    it meets twice the rate, and half the targets.
    """
    replica = ReplicaInputs.among(setup) | _WITHOUT_DRAFTS | {"max_model_len": None}
    batch = {"concurrency": max(round(busy.batch), 1)}
    predicted = estimate_in(context, replica | busy.lengths() | batch)
    tpot_ms = busy.times().get("tpot_ms")
    speed = min(predicted["tpot_ms"] / tpot_ms, 1) if tpot_ms and predicted["tpot_ms"] else 1
    report = plan_in(
        context,
        {name: predicted[name] for name in _PINNED}
        | busy.lengths()
        | {name: target * speed for name, target in goals.targets.items()}
        | {"rate": (busy.offered_rate or 0) / speed, "percentile": goals.percentile},
    )
    rates = [row["capacity_rate"] for row in (*report["plans"], *report["unpriced"])]
    return max(rates) * speed if rates else None

"""Which plan is the best once the uncertainty of its prediction is counted."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

Row = Mapping[str, Any]


def expected(low: float, middle: float, high: float) -> float:
    """The mean from the 10th, 50th and 90th percentiles (Swanson's rule; Hurst et al., 2000)."""
    return 0.3 * low + 0.4 * middle + 0.3 * high


def recommended(plans: Sequence[Row], is_reverse: bool) -> int:
    """The place of the plan with the least expected total, or the most expected traffic.

    An unmeasured device must win even at the slow end of its range. Where some plans were replayed,
    the choice is among those.
    """
    costs = [_traffic_forgone(plan) for plan in plans] if is_reverse else _bills(plans)
    scores = [
        high if plan["basis"] == "unmeasured" else expected(low, middle, high)
        for plan, (low, middle, high) in zip(plans, costs, strict=True)
    ]
    return min(
        range(len(plans)), key=lambda place: ("replay_requests" not in plans[place], scores[place])
    )


def _traffic_forgone(plan: Row) -> tuple[float, float, float]:
    return -plan["fleet_rate_high"], -plan["fleet_rate"], -plan["fleet_rate_low"]


def _bills(plans: Sequence[Row]) -> list[tuple[float, float, float]]:
    """If a plan would miss its targets at the slow end, another has to be bought besides."""
    ends = [
        [plan[f"usd_total{end}"] or math.inf for end in ("_low", "", "_high")] for plan in plans
    ]
    fallback = min((high for *_, high in ends if high < math.inf), default=0)
    return [
        (low, middle, high if high < math.inf else middle + fallback) for low, middle, high in ends
    ]

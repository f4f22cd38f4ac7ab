"""One plan looked at more closely: its latency against load, and its replay."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from calc.arrays import stack, take
from calc.plan.check import curve_rates, replayed_tails, requests_for
from calc.plan.demand import TARGETS
from calc.prepared import Context, Prepared, prepare
from calc.scenario import Scenario
from calc.table import estimate_columns
from calc.traffic.trace import Trace
from calc.workload import Workload
from infercalc.export import plain
from intake.text import Progress
from intake.values import validated

_ON_CURVE = (
    *(name.replace("_", f"_{point}_") for name in TARGETS for point in ("p50", "tail")),
    "output_tok_s",
    "running",
)


def scenario_of(plan: Mapping[str, Any]) -> dict[str, Any]:
    """The inputs of `estimate` that reproduce one replica of a plan, at the peak."""
    return {name: plan[name] for name in Scenario.model_fields if plan.get(name) is not None}


def _replica(context: Context, plan: Mapping[str, Any]) -> tuple[Prepared, Workload]:
    scenario = validated(Scenario, scenario_of(plan))
    prepared = prepare(scenario, context, is_open=True, cached=scenario.prefix_share > 0)
    return prepared, scenario.workload(scenario.max_model_len)


def load_curve(context: Context, plan: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Median and tail latencies from nearly idle to nearly overloaded, a row for each rate.

    `rate` is one replica's, and `fleet_peak_rate` that of all the working replicas.
    """
    prepared, workload = _replica(context, plan)
    rates = curve_rates(prepared.case, workload)
    which = np.zeros(len(rates), np.intp)
    load = take(stack([workload]), which)._replace(rate=rates)
    found = estimate_columns([prepared], which, load, np.full(len(rates), plan["percentile"]))
    columns = {
        "rate": rates,
        "fleet_peak_rate": rates * (plan["replicas"] - plan["spare_replicas"]),
        **{name: found[name] for name in _ON_CURVE},
    }
    return [{name: plain(v[row]) for name, v in columns.items()} for row in range(len(rates))]


def replay_plan(
    context: Context,
    plan: Mapping[str, Any],
    busy: Trace | None = None,
    progress: Progress | None = None,
    seed: int = 0,
) -> dict[str, Any]:
    """One replica at the peak, request by request: a trace's busy period, or seeded draws."""
    prepared, workload = _replica(context, plan)
    requests = requests_for(workload, plan["running"], busy, seed)
    tails = replayed_tails(
        prepared.case, requests, plan["prefix_share"], plan["percentile"], progress
    )
    reached = {name: 1e3 * seconds for name, seconds in zip(TARGETS, tails, strict=True)}
    return {
        "replay_requests": len(requests.arrival_s),
        **{f"replay_{name.replace('_', '_tail_')}": value for name, value in reached.items()},
        "replay_meets_targets": all(
            value <= (plan[f"target_{name}"] or np.inf) for name, value in reached.items()
        ),
    }

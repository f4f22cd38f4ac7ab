"""One plan looked at more closely: its day, its latency against load, and its replay."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from infercalc.columns.plan import replay_columns
from infercalc.export import plain
from infercalc_calc.arrays import stack, take
from infercalc_calc.budget.budget import Budget
from infercalc_calc.estimate.deploy import Context, PricedDeployment
from infercalc_calc.estimate.scenario import deploy_under_load
from infercalc_calc.estimate.table import estimate_columns
from infercalc_calc.fleet.demand import TARGETS
from infercalc_calc.fleet.placement import keeping
from infercalc_calc.fleet.replay import replay_fleet
from infercalc_calc.inputs.budget import HOURS_PER_DAY
from infercalc_calc.inputs.estimate import EstimateInputs
from infercalc_calc.inputs.kinds import Routing
from infercalc_calc.serving.open import MAX_UTILISATION
from infercalc_calc.serving.pools import open_loop
from infercalc_calc.traffic.trace import Trace
from infercalc_calc.traffic.workload import Workload
from infercalc_intake.values import validated

CURVE_POINTS = 24
_ON_CURVE = (
    *(name.replace("_", f"_{point}_") for name in TARGETS for point in ("p50", "tail")),
    "output_tok_s",
    "running",
)


def scenario_of(plan: Mapping[str, Any]) -> dict[str, Any]:
    """The inputs of `estimate` that reproduce one replica of a plan, at the peak."""
    return {name: plan[name] for name in EstimateInputs.model_fields if plan.get(name) is not None}


def by_hour(plan: Mapping[str, Any], budget: Budget) -> list[dict[str, Any]]:
    """Each hour of a service's day or week in its first month, and the fleet that it needs.

    `load` is in users where the question was, and otherwise in requests a second.
    """
    question, fixed = budget.question, budget.pool.fleets[0]
    curve = question.load_curve if question.hourly_load else [1.0] * HOURS_PER_DAY
    working = np.resize(budget.pool.working[0], len(curve)).tolist()
    fleets = (keeping(question, count, fixed.replica_devices, fixed.price) for count in working)
    mean = question.users or plan["fleet_rate"]
    return [
        {"hour": hour, "load": mean * share, "replicas": x.replicas, "instances": x.instances}
        for hour, (share, x) in enumerate(zip(curve, fleets, strict=True))
    ]


def _replica(context: Context, plan: Mapping[str, Any]) -> tuple[PricedDeployment, Workload]:
    scenario = validated(EstimateInputs, scenario_of(plan))
    return deploy_under_load(scenario, context)[:2]


def load_curve(context: Context, plan: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Median and tail latencies from nearly idle to nearly overloaded, a row for each rate.

    `rate` is one replica's, and `fleet_peak_rate` that of all the working replicas.
    """
    priced, workload = _replica(context, plan)
    most = open_loop(priced.predictor.station, workload).capacity
    rates = np.unique([*np.linspace(0.02, MAX_UTILISATION, CURVE_POINTS) * most, workload.rate])
    which = np.zeros(len(rates), np.intp)
    load = take(stack([workload]), which)._replace(rate=rates)
    found = estimate_columns([priced], which, load, np.full(len(rates), plan["percentile"]))
    columns = {
        "rate": rates,
        "fleet_peak_rate": rates * (plan["replicas"] - plan["spare_replicas"]),
        **{name: found[name] for name in _ON_CURVE},
    }
    return [{name: plain(v[row]) for name, v in columns.items()} for row in range(len(rates))]


def replay_plan(
    context: Context, plan: Mapping[str, Any], busy: Trace | None = None
) -> dict[str, Any]:
    """The fleet at the peak, request by request: a trace's busy period, or seeded draws."""
    priced, workload = _replica(context, plan)
    workload = workload._replace(arrival_cv=plan["fleet_arrival_cv"])
    busy = busy and busy.with_longer_prompts(round(priced.deployment.images.tokens))
    working, routing = plan["replicas"] - plan["spare_replicas"], Routing(plan["routing"])
    return replay_columns(
        plan, replay_fleet(priced.predictor.station, workload, working, routing, busy)
    )

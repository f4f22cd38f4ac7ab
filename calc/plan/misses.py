"""Where no plan meets the targets: what comes closest, and what to relax."""

import math
from typing import Any

import numpy as np

from calc.cost import HOURS_PER_MONTH
from calc.plan import capacity
from calc.plan.demand import TARGETS
from calc.plan.fleet import prices, within_limits
from calc.plan.search import Option, Search, shortlist
from calc.scenario import Setup

SHOWN = 5
ROOM = 1.15  # over an idle replica's tails, so that it can carry some load
_NAMES = {"hardware", "tp", "pp", "ep", "dp", "engine", "weight_dtype", "kv_dtype"}


def closest(search: Search) -> list[dict[str, Any]]:
    """For each of a few devices, `relax`: the inputs to change for it to give a plan."""
    priced = [each for each in search.over_limit if each.is_priced]
    if over := priced or search.over_limit:
        by_devices = not search.question.budget_usd_per_month
        over.sort(key=lambda each: (each.fleet.devices * by_devices, each.fleet.usd_per_hour))
        return [_over_limit(search, option) for option in shortlist(over)[:SHOWN]]
    return _too_slow(search) if search.candidates.setups else []


def _over_limit(search: Search, option: Option) -> dict[str, Any]:
    question, fleet, relax = search.question, option.fleet, {}
    if not within_limits(question.model_copy(update={"budget_usd_per_month": None}), fleet):
        relax["devices"] = fleet.devices
    if not within_limits(question.model_copy(update={"devices": None}), fleet):
        relax["budget_usd_per_month"] = math.ceil(fleet.usd_per_hour * HOURS_PER_MONTH)
    return {**option.setup.model_dump(include=_NAMES), "relax": relax}


def _too_slow(search: Search) -> list[dict[str, Any]]:
    """Ranked by how far an idle replica is from the targets; devices with a price come first."""
    found, demand = search.candidates, search.demand
    idle = capacity.tails_at(found.cases(), demand, capacity.LEAST_RATE)
    distance = capacity.overshoot(idle, demand.targets).max(axis=0)
    best: dict[str, tuple[bool, dict[str, Any]]] = {}
    for row in np.argsort(distance, kind="stable").tolist():
        setup = found.setups[found.which[row]].setup
        if setup.hardware in best or not 1 < distance[row] < math.inf:
            continue
        reached = dict(zip(TARGETS, (1e3 * idle[:, row]).tolist(), strict=True))
        miss = {
            **setup.model_dump(include=_NAMES),
            **{f"idle_{name}": value for name, value in reached.items()},
            "relax": {
                name: _rounded_up(value * ROOM)
                for name, value in reached.items()
                if value * ROOM > (getattr(demand, name) or math.inf)
            },
        }
        best[setup.hardware] = not _is_priced(search, setup), miss
    return [miss for _, miss in sorted(best.values(), key=lambda pair: pair[0])][:SHOWN]


def _is_priced(search: Search, setup: Setup) -> bool:
    catalog, devices = search.context.catalog, setup.tp * setup.pp * setup.dp
    ways = prices(search.question, catalog, catalog.find(setup.hardware), devices)
    return ways[0].usd_per_device_hour is not None


def _rounded_up(value: float) -> float:
    """To two significant digits."""
    decimals = 1 - math.floor(math.log10(value))
    return round(math.ceil(value * 10.0**decimals) / 10.0**decimals, decimals)

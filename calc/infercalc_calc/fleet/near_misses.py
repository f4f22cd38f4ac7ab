"""Where there is no plan: the changes that give one. Each has been tried."""

import math
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import numpy as np

from infercalc_calc.fleet.capacity import LEAST_RATE, ROOM
from infercalc_calc.fleet.demand import TARGETS
from infercalc_calc.fleet.search import Option, Search
from infercalc_calc.fleet.sizing import within_limits

SHOWN, MOST_TRIED = 3, 6  # devices
LOOSENINGS = (1, 1.5, 2.5)  # times the least that an idle replica needs
_NAMES = {"hardware", "tp", "pp", "ep", "dp", "engine", "weight_dtype", "kv_dtype"}

Answer = Callable[[dict[str, Any]], Search]
"""Answers the question again, with some inputs changed."""


def closest(search: Search, answer: Answer) -> list[dict[str, Any]]:
    """For each of a few devices, `relax`: the inputs to change, and the setup that then serves."""
    if search.demand.refuses_too_many or not search.candidates.setups:
        return []
    over, idle = _fewest_first(search), _idle_ms(search)
    devices = dict.fromkeys([*(each.setup.hardware for each in over), *idle])
    tried = (
        _mended(search, device, idle[device], answer) for device in islice(devices, MOST_TRIED)
    )
    return list(islice(filter(None, tried), SHOWN))


def _usable(search: Search) -> list[Option]:
    return [each for each in search.over_limit if each.is_priced or not search.needs_price]


def _idle_ms(search: Search) -> dict[str, dict[str, float]]:
    """By device, the idle tails of its replica that comes nearest to the targets, nearest first."""
    found = search.candidates
    replicas = search.replicas(range(len(found.which)))
    tails, distance = replicas.tails(LEAST_RATE, 1), replicas.overshoot(LEAST_RATE, 1).max(axis=0)
    priced = [search.prices(each.setup)[0].usd_per_device_hour for each in found.setups]
    nearest: dict[str, dict[str, float]] = {}
    for row in np.argsort(distance, kind="stable").tolist():
        if priced[found.which[row]] or not search.needs_price:
            reached = dict(zip(TARGETS, (1e3 * tails[:, row]).tolist(), strict=True))
            nearest.setdefault(found.priced(row).setup.hardware, reached)
    return nearest


def _mended(
    search: Search, device: str, idle: dict[str, float], answer: Answer
) -> dict[str, Any] | None:
    """Looser targets if they give a plan within the user's limits, and else higher limits too."""
    only: dict[str, Any] = {"hardware": (device,)}
    past_limits = []
    for targets in _looser_targets(search, idle):
        again = answer(only | targets)
        if again.plans:
            return _miss(again, targets, idle)
        past_limits += [targets | _limits_for(again, each) for each in _fewest_first(again)[:1]]
    for relax in past_limits:
        if (again := answer(only | relax)).plans:
            return _miss(again, relax, idle)
    return None


def _looser_targets(search: Search, idle: dict[str, float]) -> Iterator[dict[str, float]]:
    """No change at all where an idle replica meets them with room to spare."""
    given = {name: target for name in TARGETS if (target := getattr(search.demand, name))}
    is_in_reach = all(idle[name] * ROOM <= target for name, target in given.items())
    for loosening in LOOSENINGS[:1] if is_in_reach and _usable(search) else LOOSENINGS:
        needed = {name: idle[name] * ROOM * loosening for name in given}
        yield {name: _rounded_up(ms) for name, ms in needed.items() if given[name] < ms < math.inf}


def _fewest_first(search: Search) -> list[Option]:
    by_devices = not search.question.budget_usd_per_month
    return sorted(
        _usable(search), key=lambda x: (x.fleet.devices * by_devices, x.fleet.usd_per_month)
    )


def _limits_for(search: Search, option: Option) -> dict[str, float]:
    question, fleet, relax = search.question, option.fleet, dict[str, float]()
    if not within_limits(question.model_copy(update={"budget_usd_per_month": None}), fleet):
        relax["devices"] = fleet.devices
    if not within_limits(question.model_copy(update={"devices": None}), fleet):
        relax["budget_usd_per_month"] = math.ceil(fleet.usd_per_month)
    return relax


def _miss(again: Search, relax: dict[str, float], idle: dict[str, float]) -> dict[str, Any]:
    too_slow = {f"idle_{name}": ms for name, ms in idle.items() if relax.keys() & set(TARGETS)}
    return {**again.plans[0].setup.model_dump(include=_NAMES), **too_slow, "relax": relax}


def _rounded_up(value: float) -> float:
    """To two significant digits."""
    decimals = 1 - math.floor(math.log10(value))
    return round(math.ceil(value * 10.0**decimals) / 10.0**decimals, decimals)

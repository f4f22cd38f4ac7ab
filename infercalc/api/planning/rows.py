"""Options as rows that stand alone: one replica's estimate, then the fleet and its bill."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from calc.cautions import load_warnings, setup_warnings
from calc.cost import Price
from calc.plan import bill, capacity
from calc.plan.break_even import break_even, cheapest_api
from calc.plan.cautions import fleet_warnings, quality_warnings
from calc.plan.demand import TARGETS
from calc.plan.launch import launch
from calc.plan.ranges import range_columns
from calc.plan.search import Option, Search, cases_of
from calc.prepared import Prepared, prepare
from calc.table import estimate_columns, traffic_columns
from infercalc import __version__
from infercalc.export import plain

Row = dict[str, Any]

_PRICE_FACTS = (
    "instance",
    "price_as_of",
    "price_source",
    "usd_per_device_hour_min",
    "usd_per_device_hour_max",
)
_OWNED = ("purchase_usd_per_device", "lifetime_years", "usd_per_kwh")
_DISAGREES = "The prediction misses the targets at your replica_rate, so no tails are given."


def plan_rows(search: Search, options: list[Option], warnings: list[str]) -> list[Row]:
    """`warnings` are those of the whole question, which every row repeats."""
    if not options:
        return []
    setups = [_prepared(search, option) for option in options]
    parts = zip(
        options,
        setups,
        _estimates(search, options, setups),
        range_columns(search, options),
        strict=True,
    )
    return [plain(_row(search, *part, warnings)) for part in parts]


def _prepared(search: Search, option: Option) -> Prepared:
    """Priced at the rate that the fleet pays, so that `estimate` can be given the same."""
    price = option.fleet.price
    setup = option.setup.model_copy(update={"usd_per_device_hour": price.usd_per_device_hour})
    prepared = prepare(setup, search.context, is_open=True, cached=search.demand.prefix_share > 0)
    return replace(prepared, price=price)


def _estimates(search: Search, options: list[Option], setups: list[Prepared]) -> list[Row]:
    """One working replica at the peak, by the path that `estimate` takes."""
    demand, case = search.demand, cases_of(search.candidates, options)
    load = capacity.loads(demand, np.array([each.rate for each in options]), case)
    percentile = np.full(len(options), demand.percentile)
    columns = traffic_columns(load, percentile)
    columns |= estimate_columns(setups, np.arange(len(options)), load, percentile)
    most = np.array([each.capacity for each in options])
    columns["input_share"] = bill.input_share(
        case, load, columns["decode_step_ms"] / 1e3, columns["running"]
    )
    columns["binding_constraint"] = np.array(
        ["replica_rate"] * len(options)
        if search.question.replica_rate
        else capacity.binding_constraints(case, demand, most)
    )
    if demand.think_s is not None:
        average = np.array([_average_replica_rate(search, each) for each in options])
        columns["users"] = capacity.users_held(case, demand, average)
    listed = zip(*(values.tolist() for values in columns.values()), strict=True)
    return [dict(zip(columns, values, strict=True)) for values in listed]


def _average_replica_rate(search: Search, option: Option) -> float:
    return option.average_rate / (option.fleet.replicas - search.question.spare_replicas)


def _row(
    search: Search,
    option: Option,
    prepared: Prepared,
    replica: Row,
    ranges: Row,
    warnings: list[str],
) -> Row:
    question, demand, facts = search.question, search.demand, prepared.facts()
    found = [*warnings, *load_warnings(replica.pop("flags"))]
    share = replica.pop("input_share")
    if question.replica_rate and not _meets(search, replica):
        replica |= {name: None for name in replica if re.search(r"_(tail|p\d+)_ms", name)}
        found = [*warnings, _DISAGREES]
    api = cheapest_api(question, demand, prepared.deployment.model)
    started = launch(prepared.deployment, question.model)
    return {
        **prepared.inputs(),
        **replica,
        "kv_pool_bytes_per_device": facts["kv_pool_bytes_per_device"],
        "weight_bytes_per_device": facts["weight_bytes_per_device"],
        **_fleet(search, option, replica.get("users")),
        **{name: facts[name] for name in _PRICE_FACTS},
        **_terms(search, option.fleet.price),
        **bill.unit_costs(search, option, share),
        **ranges,
        **bill.energy(search, option, replica),
        **(break_even(question, demand, option, api) if api else {}),
        "frontier": option.is_frontier,
        "launch_command": started.command,
        "launch_note": started.note,
        "basis": prepared.basis,
        "profile": search.context.profile.name,
        "infercalc_version": __version__,
        "warnings": [
            *found,
            *quality_warnings(prepared.deployment),
            *fleet_warnings(option.fleet),
            *_setup_warnings(search, prepared),
        ],
    }


def _meets(search: Search, replica: Row) -> bool:
    tails = (replica.get(name.replace("_", "_tail_"), np.inf) for name in TARGETS)
    pairs = zip(tails, search.demand.targets, strict=True)
    return all(np.isfinite(tail) and tail <= 1e3 * target for tail, target in pairs)


def _fleet(search: Search, option: Option, replica_users: float | None) -> Row:
    question, demand, fleet = search.question, search.demand, option.fleet
    working = fleet.replicas - question.spare_replicas
    users = replica_users and replica_users * working
    return {
        **{f"target_{name}": getattr(demand, name) for name in TARGETS},
        "fleet_rate": option.average_rate,
        "fleet_peak_rate": option.rate * working,
        "fleet_output_tok_s": option.average_rate * demand.output_tokens,
        "average_input_tokens": demand.input_tokens,
        "average_output_tokens": demand.output_tokens,
        "peak_to_average": demand.peak_to_average,
        "users": demand.users or (int(users) if users and np.isfinite(users) else None),
        "think_s": demand.think_s,
        "capacity_rate": option.capacity,
        "headroom": question.headroom,
        "spare_replicas": question.spare_replicas,
        "replicas": fleet.replicas,
        "devices_per_replica": fleet.replica_devices,
        "devices": fleet.devices,
        "instances": fleet.instances if fleet.price.offer else None,
        "devices_billed": fleet.devices_billed,
    }


def _terms(search: Search, price: Price) -> Row:
    """The user's own terms, which the price and the energy rest on."""
    question = search.question
    terms = question.model_dump(include={"discount", "power_w", "pue"})
    if question.purchase_usd_per_device and price.usd_per_device_hour:
        terms |= question.model_dump(include=set(_OWNED)) | {"price_source": "owned"}
    return terms


def _setup_warnings(search: Search, prepared: Prepared) -> list[str]:
    """Those of `estimate`, less the ones about one replica's share of an instance."""
    alone = replace(prepared, price=Price(prepared.price.usd_per_device_hour))
    providers = search.question.provider
    if not prepared.price.usd_per_device_hour and providers:
        alone = replace(alone, setup=alone.setup.model_copy(update={"provider": providers[0]}))
    return setup_warnings(alone, search.context)

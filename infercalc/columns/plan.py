"""Options as rows that stand alone: one replica's estimate, the fleet and its bill."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from infercalc import __version__
from infercalc.columns.replica import replica_echo, replica_facts
from infercalc.export import plain
from infercalc.words.warnings import load_warnings, setup_warnings
from infercalc_calc.arrays import stack, take
from infercalc_calc.estimate.additions import with_image_tokens
from infercalc_calc.estimate.deploy import PricedDeployment, deploy
from infercalc_calc.estimate.price import Price
from infercalc_calc.estimate.table import Doubt, estimate_columns, traffic_columns
from infercalc_calc.fleet import bill
from infercalc_calc.fleet.break_even import break_even, cheapest_api
from infercalc_calc.fleet.cautions import fleet_warnings, host_cache_warnings, quality_warnings
from infercalc_calc.fleet.demand import TARGETS
from infercalc_calc.fleet.hits import Hits
from infercalc_calc.fleet.launch import launch, router_command
from infercalc_calc.fleet.ranges import range_columns
from infercalc_calc.fleet.search import Option, Search
from infercalc_calc.inputs.kinds import Routing
from infercalc_calc.serving.replay.requests import Replayed
from infercalc_calc.traffic.workload import PERCENTILES
from infercalc_calc.whatif.drafting import stops_paying_at

Row = dict[str, Any]

_READ_FIRST = (
    *("recommended", "model", "hardware", "devices", "replicas", "weight_dtype", "provider"),
    *("usd_per_month", "usd_per_m_output_tokens", "fleet_rate", "ttft_tail_ms", "tpot_tail_ms"),
)
_PRICE_FACTS = (
    "instance",
    *("region", "term_months", "upfront"),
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
    hits = _hits(search, options)
    setups = [_priced(search, *each) for each in zip(options, hits, strict=True)]
    parts = zip(
        options,
        setups,
        _estimates(search, options, setups, hits),
        range_columns(search, options),
        strict=True,
    )
    return [plain(_row(search, *part, warnings)) for part in parts]


def in_reading_order(row: Row) -> Row:
    """With the dozen columns that people read first at its head."""
    return {name: row[name] for name in _READ_FIRST} | row


def _hits(search: Search, options: list[Option]) -> list[Hits]:
    rates, working = np.array([(each.rate, search.working(each)) for each in options]).T
    found = search.replicas(each.row for each in options).hits(rates, working)
    return [take(found, place) for place in range(len(options))]


def _priced(search: Search, option: Option, hits: Hits) -> PricedDeployment:
    """Priced at the rate that the fleet pays, so that `estimate` can be given the same."""
    price = option.fleet.price
    setup = option.setup.model_copy(update={"usd_per_device_hour": price.usd_per_device_hour})
    if hits.token_load_s:
        setup = setup.model_copy(update={"kv_load_us": 1e6 * float(hits.token_load_s)})
    priced = deploy(setup, search.context, is_open=True, cached=search.demand.prefix_share > 0)
    return replace(priced, price=price)


def _estimates(
    search: Search, options: list[Option], setups: list[PricedDeployment], hits: list[Hits]
) -> list[Row]:
    """One working replica at the peak, by the path that `estimate` takes."""
    demand, rows = search.demand, [each.row for each in options]
    predictor, replicas = search.predictors(rows), search.replicas(rows)
    working = np.array([search.working(each) for each in options])
    load = stack([demand.workload(each.rate, search.working(each)) for each in options])
    load = stack(hits).applied(predictor.station, load)[1]
    percentile = np.full(len(options), demand.percentile)
    images = np.array([each.deployment.images.tokens for each in setups])
    columns = traffic_columns(with_image_tokens(load, -images), percentile)
    columns |= estimate_columns(setups, np.arange(len(options)), load, percentile)
    columns["cache_hit_rate"] = np.asarray(load.prefix_share)
    most = np.array([each.capacity for each in options])
    columns["input_share"] = bill.input_share(
        predictor, load, columns["decode_step_ms"] / 1e3, columns["running"]
    )
    columns["binding_constraint"] = np.array(
        ["replica_rate"] * len(options)
        if search.question.replica_rate
        else replicas.binding_constraints(most, working)
    )
    if demand.think_s is not None:
        average = np.array([each.average_rate for each in options]) / working
        columns["users"] = replicas.users_held(average, working)
    listed = zip(*(values.tolist() for values in columns.values()), strict=True)
    return [dict(zip(columns, values, strict=True)) for values in listed]


def _row(
    search: Search,
    option: Option,
    priced: PricedDeployment,
    replica: Row,
    ranges: Row,
    warnings: list[str],
) -> Row:
    question, demand, facts = search.question, search.demand, replica_facts(priced)
    found = [*warnings, *load_warnings(replica.pop("flags"))]
    if option.pace or not question.replicas:  # its range says what the slow end would take
        found = [each for each in found if each not in load_warnings(Doubt.NEAR_OVERLOAD)]
    share = replica.pop("input_share")
    if question.replica_rate and not _meets(search, replica):
        replica |= {name: None for name in replica if re.search(r"_(tail|p\d+)_ms", name)}
        found = [*warnings, _DISAGREES]
    api = cheapest_api(question, demand, priced.deployment.model)
    started = launch(priced.deployment, question.model)
    row = {
        **replica_echo(priced),
        **replica,
        "kv_pool_bytes_per_device": facts["kv_pool_bytes_per_device"],
        "weight_bytes_per_device": facts["weight_bytes_per_device"],
        "adapter_bytes_per_device": facts["adapter_bytes_per_device"],
        "image_tokens": facts["image_tokens"],
        **_fleet(search, option, replica.get("users")),
        **{name: facts[name] for name in _PRICE_FACTS},
        **_terms(search, option.fleet.price),
        **bill.unit_costs(search, option, share),
        **ranges,
        **bill.energy(search, option, replica),
        **(break_even(question, demand, option, api) if api else {}),
        "frontier": option.is_frontier,
        "recommended": False,
        "advice": [],
        "launch_command": started.command,
        **_pools_and_drafts(search, priced),
        "launch_note": " ".join(filter(None, [started.note, _routing_note(search, option)]))
        or None,
        "basis": priced.basis,
        "profile": search.context.profile.name,
        "infercalc_version": __version__,
        "warnings": [
            *found,
            *quality_warnings(priced.deployment),
            *host_cache_warnings(priced.deployment),
            *fleet_warnings(option.fleet),
            *_setup_warnings(search, priced),
        ],
    }
    if option.pace and option.pace.replayed_requests:
        replayed = option.pace.replayed_requests
        return row | {"replay_requests": replayed, "replay_meets_targets": option.meets_targets}
    if option.replayed is None:
        return row
    settled = {} if question.replica_rate else _percentiles(option.replayed, row)
    if search.demand.reuse:
        settled["cache_hit_rate"] = option.replayed.hit_rate
    return row | settled | replay_columns(row, option.replayed)


def _pools_and_drafts(search: Search, priced: PricedDeployment) -> Row:
    setup, found = priced.setup, dict[str, Any]()
    if priced.prefill and setup.prefill_workers:
        workers = setup.prefill_workers, setup.decode_workers or 1
        found["prefill_launch_command"] = launch(priced.prefill, search.question.model).command
        found["router_command"] = router_command(
            priced.deployment.engine, search.demand.routing, *workers
        )
    if setup.draft_tokens:
        found["stops_paying_at_concurrency"] = stops_paying_at(
            priced.predictor, search.demand.workload()
        )
    return found


def replay_columns(plan: Mapping[str, Any], replayed: Replayed) -> Row:
    reached = _tails_ms(replayed, plan["percentile"] / (1 - plan["too_long_share"]))
    return {
        "replay_requests": len(replayed.ttft),
        **{f"replay_{name.replace('_', '_tail_')}": value for name, value in reached.items()},
        "replay_meets_targets": all(
            value <= (plan[f"target_{name}"] or np.inf) for name, value in reached.items()
        ),
    }


def _percentiles(replayed: Replayed, plan: Row) -> Row:
    """A fleet that the replay sized states the replay's percentiles, and not the formulas'."""
    points = {f"p{each}": each for each in PERCENTILES} | {"tail": plan["percentile"]}
    return {
        name.replace("_", f"_{point}_"): value
        for point, percentile in points.items()
        for name, value in _tails_ms(replayed, percentile).items()
    }


def _tails_ms(replayed: Replayed, percentile: float) -> dict[str, float]:
    return {
        name: 1e3 * float(x) for name, x in zip(TARGETS, replayed.tails(percentile), strict=True)
    }


def _routing_note(search: Search, option: Option) -> str | None:
    if (
        option.pace
        or search.working(option) == 1
        or (routing := search.demand.routing) is Routing.RANDOM
    ):
        return None
    if routing is Routing.PREFIX:
        return "The plan needs routing by prefix; a plain Kubernetes Service is random."
    return (
        f"The plan needs {routing} routing of each request; a plain Kubernetes Service is random."
    )


def _meets(search: Search, replica: Row) -> bool:
    tails = (replica.get(name.replace("_", "_tail_"), np.inf) for name in TARGETS)
    pairs = zip(tails, search.demand.targets, strict=True)
    return all(np.isfinite(tail) and tail <= 1e3 * target for tail, target in pairs)


def _fleet(search: Search, option: Option, replica_users: float | None) -> Row:
    question, demand, fleet = search.question, search.demand, option.fleet
    working = search.working(option)
    users = replica_users and replica_users * working
    return {
        **{f"target_{name}": getattr(demand, name) for name in TARGETS},
        "meets_targets": option.meets_targets,
        "too_long_share": demand.too_long_share,
        "routing": str(demand.routing),
        "fleet_arrival_cv": demand.arrival_cv,
        "fleet_rate": option.average_rate,
        "fleet_peak_rate": option.rate * working,
        "fleet_output_tok_s": option.average_rate * demand.output_tokens,
        "average_input_tokens": demand.input_tokens,
        "average_output_tokens": demand.output_tokens,
        "peak_to_average": demand.peak_to_average,
        "users": demand.users or (int(users) if users and np.isfinite(users) else None),
        "think_s": demand.think_s,
        "turns": demand.turns,
        "capacity_rate": option.capacity,
        "headroom": question.headroom,
        "spare_replicas": fleet.spares,
        "replicas": fleet.replicas,
        "devices_per_replica": fleet.replica_devices,
        "devices": fleet.devices,
        "instances": fleet.instances if fleet.price.offer or fleet.price.is_owned else None,
        "devices_billed": fleet.devices_billed,
    }


def _terms(search: Search, price: Price) -> Row:
    """The user's own terms, which the price and the energy rest on."""
    question = search.question
    terms = question.model_dump(include={"discount", "power_w", "pue"})
    if question.purchase_usd_per_device and price.usd_per_device_hour:
        terms |= question.model_dump(include=set(_OWNED)) | {"price_source": "owned"}
    return terms


def _setup_warnings(search: Search, priced: PricedDeployment) -> list[str]:
    """Those of `estimate`, less the ones about one replica's share of an instance."""
    alone = replace(priced, price=Price(priced.price.usd_per_device_hour))
    providers = search.question.provider
    if not priced.price.usd_per_device_hour and providers:
        alone = replace(alone, setup=alone.setup.model_copy(update={"provider": providers[0]}))
    return setup_warnings(alone, search.context)

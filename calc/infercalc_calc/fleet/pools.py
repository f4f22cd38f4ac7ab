"""Systems of a prefill and a decode pool, as further candidates of a search.

Every candidate is tried in each role. The best in each make a system, in a few sizes.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from infercalc_calc.arrays import Array, take
from infercalc_calc.estimate.deploy import Context, PricedDeployment, deploy
from infercalc_calc.fleet.candidates import Candidates
from infercalc_calc.fleet.demand import Demand
from infercalc_calc.inputs.plan import PlanInputs
from infercalc_calc.model.speculation import Speculation
from infercalc_calc.serving.open import OpenLoop, Tails
from infercalc_calc.serving.pools import as_decoded, as_prefilled
from infercalc_calc.serving.station import Station

PREFILL_SHARE, DECODE_SHARE = 0.85, 0.1  # of the TTFT target, once the handoff has had its time
MOST_WORKERS = 64  # in a pool behind one router
_SIZES = (1, 2, 4, 8)  # times the fewest systems
_ROOMIER = ((1.1, 1), (1.1, 1.1))  # times the prefill and the decode workers of the largest
_FOR_MISSES = ((1.5, 1), (2.5, 1), (4, 1))  # since the roles are sized as if every prefix hit


class _Roles(NamedTuple):
    """By candidate: the requests a second that one worker holds in each role."""

    prefill: Array
    decode: Array
    devices: Array
    answer_s: Array


def pooled_setups(
    question: PlanInputs, demand: Demand, context: Context, found: Candidates
) -> list[PricedDeployment]:
    """For each device, precision, engine and draft length. Without a price only if it is named."""
    kinds = defaultdict(list)
    for row, place in enumerate(found.which):
        priced = found.setups[place]
        is_wanted = priced.price.usd_per_device_hour or question.hardware or question.is_reverse
        if is_wanted and priced.deployment.engine.router and priced.setup.pp == 1:
            setup = priced.setup
            kinds[
                setup.hardware, setup.weight_dtype, setup.kv_dtype, setup.engine, setup.draft_tokens
            ].append(row)
    if not kinds:
        return []
    rows = np.concatenate(list(kinds.values()))
    roles, start, systems = _roles(take(found.predictors.station, rows), demand), 0, []
    for own in kinds.values():
        for prefill, decode, workers in _systems(
            question, demand, take(roles, slice(start, start + len(own)))
        ):
            setup = found.setup(own[decode]).model_copy(
                update=_joined(found, own[prefill], own[decode], workers)
            )
            systems.append(deploy(setup, context, is_open=True, cached=demand.prefix_share > 0))
        start += len(own)
    return [each for each in systems if not each.cannot_start]


def _roles(station: Station, demand: Demand) -> _Roles:
    """Each pool is taken to have a few workers, among which the router evens out the gaps."""
    targets, percentile, load = demand.targets, demand.served_percentile, demand.workload(working=2)
    ttft = np.minimum(targets.ttft, targets.latency / 4) - station.coefficients.handoff_s
    prefilling = OpenLoop(station._replace(speculation=Speculation()), as_prefilled(load))
    scheduler = station.scheduler._replace(prefills=0.0, mixes_prefill=1.0)
    decoding = OpenLoop(station._replace(scheduler=scheduler), as_decoded(load))
    idle = decoding.tails([percentile], 0.0)[0]
    slot_wait = idle.ttft + 3 * idle.tpot + DECODE_SHARE * ttft
    return _Roles(
        prefill=np.asarray(
            prefilling.highest_rate(Tails(PREFILL_SHARE * ttft, np.inf, np.inf), percentile)
        ),
        decode=np.asarray(
            decoding.highest_rate(
                Tails(slot_wait, targets.tpot, 0.85 * targets.latency), percentile
            )
        ),
        devices=np.asarray(station.devices),
        answer_s=np.asarray(idle.tpot * load.output_tokens),
    )


def _systems(
    question: PlanInputs, demand: Demand, roles: _Roles
) -> Iterator[tuple[int, int, tuple[int, int]]]:
    """The candidate that prefills, the one that decodes, and how many of each one system has."""
    if not (roles.prefill.any() and roles.decode.any()):
        return
    rate = _fleet_rate(question, demand, roles)
    with np.errstate(divide="ignore"):
        needed = [rate / each for each in (roles.prefill, roles.decode)]
    prefill, decode = (
        int(np.lexsort((each * roles.devices, np.ceil(each) * roles.devices))[0]) for each in needed
    )
    workers = needed[0][prefill], needed[1][decode]
    fewest = math.ceil(max(workers) / MOST_WORKERS)
    sizes = {
        (math.ceil(workers[0] / fewest / n), math.ceil(workers[1] / fewest / n)) for n in _SIZES
    }
    largest = max(sizes)
    for more in (*_ROOMIER, *_FOR_MISSES * bool(demand.reuse)):
        sizes.add((math.ceil(more[0] * largest[0]), math.ceil(more[1] * largest[1])))
    for size in sorted(sizes):
        yield prefill, decode, size


def _fleet_rate(question: PlanInputs, demand: Demand, roles: _Roles) -> float:
    """At the peak and its headroom. In a reverse question, about what the devices could hold."""
    if question.is_reverse:
        devices_each = sum(
            1 / np.max(each / roles.devices) for each in (roles.prefill, roles.decode)
        )
        return float(0.8 * (question.devices or MOST_WORKERS) / devices_each)
    cycle_s = (demand.think_s or 0) + float(np.min(roles.answer_s))
    rate = demand.users / cycle_s if demand.users else demand.rate or 0
    return rate * demand.peak_to_average * (1 + question.headroom)


def _joined(
    found: Candidates, prefill: int, decode: int, workers: tuple[int, int]
) -> dict[str, Any]:
    """The step limit that matters is the prefill pool's, and the batch limit the decode pool's."""
    worker = found.setup(prefill)
    return {
        **{f"prefill_{name}": getattr(worker, name) for name in ("tp", "dp", "ep")},
        "prefill_workers": workers[0],
        "decode_workers": workers[1],
        "max_num_batched_tokens": max(
            found.limits[prefill].max_num_batched_tokens, found.limits[decode].max_num_seqs
        ),
    }

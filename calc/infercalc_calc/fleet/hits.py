"""The cache hits that a replica gets at its rate, as plain inputs of the formulas."""

from typing import NamedTuple

import numpy as np

from infercalc_calc.arrays import Real
from infercalc_calc.fleet.demand import Demand
from infercalc_calc.inputs.kinds import Routing
from infercalc_calc.memory.tiers import Tiers, load_with_wait, tiers
from infercalc_calc.serving.cycle import Service, pool_slots
from infercalc_calc.serving.station import Station
from infercalc_calc.traffic.reuse import Reuse
from infercalc_calc.traffic.sessions import Sessions
from infercalc_calc.traffic.workload import Workload

_LONGEST_WAIT_S = 60.0  # counted for a prefix whose request is queued, so that overload is finite


class Hits(NamedTuple):
    prefix_share: Real
    miss_share: Real
    token_load_s: Real = 0.0  # the wait for the host's tier, spread over all prompt tokens

    def applied(self, station: Station, workload: Workload) -> tuple[Station, Workload]:
        shares = workload._replace(prefix_share=self.prefix_share, miss_share=self.miss_share)
        return station.with_loading(self.token_load_s), shares


def tiers_of(station: Station, demand: Demand) -> Tiers:
    """With separate pools, those of a prefill worker."""
    length = demand.peak_input_tokens + demand.peak_output_tokens
    host_bytes = 1e9 * (demand.kv_offload_gb or 0)
    own, prefilling = (
        tiers(worker.footprint, worker.pool_bytes, host_bytes / worker.worker_devices, length)
        for worker in (station, station.prefill_worker if station.prefill_pool else station)
    )
    return Tiers(
        *(np.where(station.is_pooled, *pair) for pair in zip(prefilling, own, strict=True))
    )


def caches_of(station: Station) -> Real:
    """Each data-parallel group of each worker that prefills has a cache of its own."""
    prefilling = station.prefill_worker if station.prefill_pool else station
    return station.prefix_holders * np.where(station.is_pooled, prefilling.groups, station.groups)


def hits_at(
    station: Station,
    demand: Demand,
    reuse: Reuse,
    rate: Real,
    working: Real,
    service: Service | None,
) -> Hits:
    """Sessions have the part of the pool that the running requests of a `service` leave free.

    The gaps of a log include the time that requests ran, so there they are counted already.
    """
    room, own_caches = tiers_of(station, demand), caches_of(station)
    rate, caches = rate / own_caches, np.ceil(np.maximum(working, 1) - 1e-9) * own_caches
    if demand.routing is Routing.PREFIX:  # a session meets only one
        caches = np.ones_like(caches)
    in_use, requests = 0.0 * rate, rate
    if service and isinstance(reuse.source, Sessions):
        running, waiting_s = service.running, np.minimum(service.ttft, _LONGEST_WAIT_S)
        in_use = room.pool_tokens * np.minimum(running / pool_slots(station, demand.workload()), 1)
        in_use = np.where(station.is_pooled, 0, in_use)  # they run elsewhere
        latency_s = running / np.maximum(rate * own_caches, 1e-12)
        requests = rate * (reuse.source.idle_s(latency_s, caches) + waiting_s)
    in_pool, (hits, misses) = (
        reuse.shares(tokens - in_use, requests, caches)
        for tokens in (room.pool_tokens, room.all_tokens)
    )
    prompt = demand.peak_input_tokens
    load_s = load_with_wait((hits - in_pool[0]) * prompt * room.token_load_s, rate)
    return Hits(hits, misses, load_s / prompt)

"""Serving request by request: several replicas of a station on one clock, behind a router."""

import heapq
import math
from collections.abc import Callable, Sequence

import numpy as np

from infercalc_calc.arrays import take
from infercalc_calc.inputs.kinds import Routing
from infercalc_calc.memory.shards import sequence_bytes
from infercalc_calc.serving.pools import handoff_seconds
from infercalc_calc.serving.replay.requests import Replayed, Requests, check_count
from infercalc_calc.serving.replay.step_times import StepTimes
from infercalc_calc.serving.replay.worker import Request, Worker
from infercalc_calc.serving.station import Station
from infercalc_calc.traffic.trace import NEXT_TO_NONE


class _Run:
    """Some requests as a station's workers take them, and the times that they get."""

    def __init__(self, station: Station, requests: Requests) -> None:
        check_count(count := len(requests.arrival_s))
        arrival, inputs, outputs, cached = (np.asarray(each, float) for each in requests[:4])
        inputs, outputs = np.maximum(inputs, 1), np.maximum(np.round(outputs), 1)
        new = np.maximum(np.round(inputs - cached), 1)
        pool = max(float(station.usable_pool(inputs.mean() + outputs.mean())), 1) * station.groups
        room = sequence_bytes(station.footprint, station.reserved_tokens(inputs, outputs)) / pool
        scheduler, held = station.scheduler, 1 / max(float(np.mean(room)), 1e-12)
        self.microbatches = int(max(min(scheduler.microbatches, scheduler.max_sequences, held), 1))
        self._slots = int(scheduler.max_sequences // self.microbatches)
        self._station, self._times = station, StepTimes(station, inputs, new, outputs)
        ready = arrival + station.front_end_seconds(inputs)
        columns = (np.arange(count), ready, inputs, new, outputs, self.microbatches * room)
        rows = zip(*(np.asarray(each).tolist() for each in columns), strict=True)
        self.requests = [Request(*row) for row in rows]
        self.arrival_s: list[float] = arrival.tolist()
        self._outputs, self._tokens_s = outputs, [(0.0, 0.0)] * count
        self._prompts = inputs, cached

    def worker(self, then: Callable[[float], None] | None = None) -> Worker:
        """`then` is told the time at which each of its requests ends."""

        def finished(request: Request, first_s: float, last_s: float) -> None:
            self._tokens_s[request.place] = first_s, last_s
            if then:
                then(last_s)

        return Worker(self._station, self._times, self._slots, finished)

    def result(self) -> Replayed:
        arrival, (first, last) = np.array(self.arrival_s), np.array(self._tokens_s).T
        tpot = (last - first) / np.where(self._outputs > 1, self._outputs - 1, np.nan)
        return Replayed(arrival, first - arrival, tpot, last - arrival, *self._prompts)


class _Links:
    """From the hosts' memory to the devices. Each group of a replica loads one prefix at a time."""

    def __init__(self, replicas: int, groups: int) -> None:
        self._free_s = [[-math.inf] * groups for _ in range(replicas)]

    def loaded(self, request: Request, replica: int, load_s: float) -> Request:
        links = self._free_s[replica]
        ready_s = max(links[0], request.ready_s) + load_s
        heapq.heapreplace(links, ready_s)
        return request._replace(ready_s=ready_s)


def replay(
    station: Station,
    requests: Requests,
    replicas: int = 1,
    routing: Routing = Routing.ROUND_ROBIN,
    seed: int = 0,
) -> Replayed:
    """Requests arrive at their own times. A replica's microbatches take turns at its requests.

    Routing by prefix sends a request that hits to its home, or to a random replica where that is
    not known, and one that misses to the least loaded.
    """
    if station.prefill_workers:
        return _replay_pools(station, requests, replicas, routing, seed)
    run = _Run(station, requests)
    fleet = [[run.worker() for _ in range(run.microbatches)] for _ in range(replicas)]
    drawn = np.random.default_rng(seed).integers(replicas, size=len(run.requests)).tolist()
    by_load = np.full(len(drawn), routing is Routing.LEAST_LOADED)
    if routing is Routing.PREFIX:
        by_load = requests.cached_tokens < NEXT_TO_NONE * requests.input_tokens
        drawn = np.where(requests.home >= 0, requests.home % replicas, drawn).astype(int).tolist()
    is_drawn = routing in (Routing.RANDOM, Routing.PREFIX)
    loads = np.broadcast_to(requests.load_s, len(drawn)).tolist()
    taken, links = [0] * replicas, _Links(replicas, int(station.groups))
    for request, now in zip(run.requests, run.arrival_s, strict=True):
        chosen = drawn[request.place] if is_drawn else request.place % replicas
        if by_load[request.place]:
            chosen = _least_loaded(fleet, now, chosen)
        worker = fleet[chosen][taken[chosen] % run.microbatches]
        worker.advance(now)
        load_s = loads[request.place]
        worker.add(links.loaded(request, chosen, load_s) if load_s else request)
        taken[chosen] += 1
    for replica in fleet:
        for worker in replica:
            worker.advance(math.inf)
    return run.result()


def _replay_pools(
    station: Station, requests: Requests, systems: int, routing: Routing, seed: int
) -> Replayed:
    """The prefill pool first, and then the decode pool, with the requests as they are handed on."""
    prefill, decode = (
        each._replace(prefill_workers=0) for each in (station.prefill_worker, station)
    )
    prompts = requests._replace(output_tokens=np.ones(len(requests.arrival_s)))
    prefilled = replay(prefill, prompts, systems * int(station.prefill_workers), routing, seed)
    before = prefilled.ttft + handoff_seconds(station, requests.input_tokens)
    order = np.argsort(requests.arrival_s + before, kind="stable")
    lengths = requests.input_tokens, requests.output_tokens, requests.input_tokens
    handed_on = take(Requests(requests.arrival_s + before, *lengths), order)
    onward = Routing.LEAST_LOADED if routing is Routing.PREFIX else routing
    decoded = replay(decode, handed_on, systems * int(station.decode_workers), onward, seed)
    decoded = take(decoded, np.argsort(order))
    return prefilled._replace(
        ttft=before + decoded.ttft, tpot=decoded.tpot, latency=before + decoded.latency
    )


def _least_loaded(fleet: Sequence[Sequence[Worker]], now: float, turn: int) -> int:
    """The replica with the fewest requests in flight. Among equals they take turns."""
    loads = []
    for replica in fleet:
        for worker in replica:
            worker.advance(now)
        loads.append(sum(worker.in_flight for worker in replica))
    return min(range(len(fleet)), key=lambda each: (loads[each], (each - turn) % len(fleet)))


def replay_closed(station: Station, requests: Requests, users: int) -> Replayed:
    """`users` start together on one replica, and each sends the next request when theirs ends."""
    run = _Run(station, requests._replace(arrival_s=np.zeros(len(requests.arrival_s))))
    microbatches = min(run.microbatches, users)

    def serve(own: list[Request], own_users: int) -> None:
        def send(now: float) -> None:
            if own:
                request = own.pop()
                run.arrival_s[request.place] = now
                worker.add(request._replace(ready_s=now + request.ready_s))

        worker = run.worker(then=send)
        for _ in range(own_users):
            send(0.0)
        worker.advance(math.inf)

    for turn in range(microbatches):
        serve(run.requests[turn::microbatches][::-1], len(range(turn, users, microbatches)))
    return run.result()

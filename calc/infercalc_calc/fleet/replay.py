"""A fleet at one rate, request by request: from a log's busy period, or from seeded draws.

Of a large fleet only a few replicas are played, with the requests that the router would send them.
"""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from infercalc_calc.arrays import Index, Real, take
from infercalc_calc.fleet.demand import Demand
from infercalc_calc.fleet.hits import caches_of, tiers_of
from infercalc_calc.inputs.kinds import Routing
from infercalc_calc.serving.pools import open_loop
from infercalc_calc.serving.replay import replay
from infercalc_calc.serving.replay.cache import POOLED_FROM, find_prefixes
from infercalc_calc.serving.replay.requests import Replayed, Requests, draw_cached, draw_requests
from infercalc_calc.serving.station import Station
from infercalc_calc.traffic.prompts import Prompts
from infercalc_calc.traffic.reuse import Reuse
from infercalc_calc.traffic.routing import routed_arrival_cv
from infercalc_calc.traffic.sessions import Sessions
from infercalc_calc.traffic.trace import Trace
from infercalc_calc.traffic.workload import Workload

FEWEST_DRAWS, MOST_REQUESTS = 4000, 20_000
MOST_PLAYED = 16  # replicas
DRAWN_TURNOVERS, LOGGED_TURNOVERS = 30, 6  # times that the running requests are all replaced
WARM_UP_TURNOVERS = 2
FEWEST_SESSIONS = 40


def replay_fleet(
    station: Station,
    workload: Workload,
    working: int,
    routing: Routing,
    busy: Trace | None,
    seed: int = 0,
) -> Replayed:
    """`workload` has the rate of one working replica, and the `arrival_cv` of the whole fleet."""
    running = max(float(open_loop(station, workload).means().running), 1)
    if busy is None:
        return _drawn(station, workload, working, routing, running, seed)
    if busy.paths:  # its cached tokens are an unlimited cache's, so the workload's are drawn
        busy = replace(busy, cached_tokens=None)
    return _logged(station, workload, working, routing, running, busy, seed)


def replay_cached(
    station: Station,
    workload: Workload,
    working: int,
    demand: Demand,
    reuse: Reuse,
    busy: Trace | None,
    seed: int = 0,
) -> Replayed:
    """The same, with each request's hit found in the caches of the replica that it is sent to.

    The hits of `workload` only tell how long the replay must be, and how long a turn takes.
    """
    routing, source, rate = demand.routing, reuse.source, float(workload.rate)
    running = float(open_loop(station, workload).means().running)
    latency_s, running = running / rate, max(running, 1)
    look_up = partial(_looked_up, station, demand, reuse, seed)
    if not isinstance(source, Sessions):
        assert busy is not None  # the prompts are its own
        found = look_up(source, working, rate * working / busy.mean_rate)
        busy = replace(busy, cached_tokens=found.cached_tokens.astype(np.int64))
        return _logged(
            station, workload, working, routing, running, busy, seed, found.load_s, found.home
        )
    played, count = _draws(working, running)
    sessions = max(count // source.turns, min(FEWEST_SESSIONS, MOST_REQUESTS // source.turns))
    replicas = played if routing is Routing.PREFIX else working
    real_s = sessions * source.turns / (rate * replicas)
    period_s = max(real_s, source.shortest_period_s(latency_s))
    found = look_up(source.draw(sessions, period_s, latency_s, seed), replicas, period_s / real_s)
    longest = float(station.scheduler.max_tokens)
    share = _share(workload, working, played, routing)._replace(input_cv=0.0)
    drawn = draw_requests(share, len(found.arrival_s), longest, seed)
    outputs = np.clip(drawn.output_tokens, 1, np.maximum(longest - found.input_tokens, 1))
    requests = found._replace(arrival_s=drawn.arrival_s, output_tokens=outputs)
    return replay(station, requests, played, routing, seed).steady()


def _looked_up(
    station: Station,
    demand: Demand,
    reuse: Reuse,
    seed: int,
    prompts: Prompts,
    replicas: int,
    copies: float,
) -> Requests:
    """The requests after the warm-up, of traffic that is `copies` times these prompts."""
    caches, room = replicas * int(caches_of(station)), tiers_of(station, demand)
    homes, after = prompts.homes(caches, demand.routing, seed), slice(prompts.warm_up, None)
    found = find_prefixes(reuse.own_part(prompts), homes, caches, room, copies)
    inputs = prompts.input_tokens[after]
    hits = np.random.default_rng(seed).random(len(inputs)) >= reuse.misses
    return Requests(
        arrival_s=prompts.arrival_s[after],
        input_tokens=inputs,
        output_tokens=prompts.output_tokens[after],
        cached_tokens=np.minimum(reuse.common * inputs + found.cached, inputs) * hits,
        load_s=found.loaded * room.token_load_s * hits,
        home=homes[after].astype(float) if copies < POOLED_FROM else -1,
    )


def _played(working: int, requests_each: float) -> int:
    return int(np.clip(MOST_REQUESTS // requests_each, 1, min(working, MOST_PLAYED)))


def _draws(working: int, running: float) -> tuple[int, int]:
    """The replicas to play, and the requests to draw for them."""
    played = _played(working, DRAWN_TURNOVERS * running)
    return played, int(np.clip(DRAWN_TURNOVERS * running * played, FEWEST_DRAWS, 2 * MOST_REQUESTS))


def _share(workload: Workload, working: int, played: int, routing: Routing) -> Workload:
    return workload._replace(
        rate=workload.rate * played,
        arrival_cv=routed_arrival_cv(workload.arrival_cv, working / played, routing),
    )


def _drawn(
    station: Station, workload: Workload, working: int, routing: Routing, running: float, seed: int
) -> Replayed:
    played, count = _draws(working, running)
    share = _share(workload, working, played, routing)
    requests = draw_requests(share, count, float(station.scheduler.max_tokens), seed)
    return replay(station, requests, played, routing, seed).steady()


def _logged(
    station: Station,
    workload: Workload,
    working: int,
    routing: Routing,
    running: float,
    busy: Trace,
    seed: int,
    load_s: Real = 0.0,
    home: Real = -1,
) -> Replayed:
    """The busy period goes round in a loop, so that its first request meets a fleet under load.

    Whole laps are judged, and several where one is short against a request's life. Requests that
    the engine refuses for their length are left out.
    """
    laps = math.ceil(LOGGED_TURNOVERS * running * working / len(busy))
    judged, margin = laps * len(busy), math.ceil(WARM_UP_TURNOVERS * running * working)
    played = (
        _played(working, (judged + 2 * margin) / working) if judged > MOST_REQUESTS else working
    )
    random = np.random.default_rng(seed)
    places = _sent_to(played, working, routing, judged + margin * 3 // 2, random) - margin
    lap, place = np.divmod(places, len(busy))
    arrival_s = (
        (lap * busy.duration_s + busy.arrival_s[place]) * busy.mean_rate / (workload.rate * working)
    )
    place = (place + lap * played * (played < working)) % len(busy)  # so that all get their turn
    inputs, outputs = (
        busy.input_tokens[place].astype(float),
        busy.output_tokens[place].astype(float),
    )
    cached = (
        draw_cached(workload, inputs, random)
        if busy.cached_tokens is None
        else busy.cached_tokens[place]
    )
    fits = inputs + outputs <= station.scheduler.max_tokens
    load_s, home = (np.broadcast_to(each, len(busy))[place] for each in (load_s, home))
    holders = working * station.prefix_holders
    home = np.where((home >= 0) & (played == working), (home + lap) % holders, -1)
    requests = take(Requests(arrival_s, inputs, outputs, cached.astype(float), load_s, home), fits)
    counted = ((places >= 0) & (places < judged))[fits]
    return take(replay(station, requests, played, routing, seed), counted)


def _sent_to(
    played: int, working: int, routing: Routing, count: int, random: np.random.Generator
) -> Index:
    """Of `count` requests, the places of those that go to the first `played` replicas."""
    rounds = min(math.ceil(count / working), 3 * MOST_REQUESTS)
    if routing in (Routing.RANDOM, Routing.PREFIX):
        return np.cumsum(random.geometric(played / working, rounds * played)) - 1
    return (working * np.arange(rounds)[:, None] + np.arange(played)).ravel()

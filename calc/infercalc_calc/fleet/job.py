"""A job: so many requests by a deadline, on machines that are rented for each run."""

import math
from collections.abc import Sequence

import numpy as np

from infercalc_calc.arrays import take
from infercalc_calc.estimate.deploy import Context
from infercalc_calc.estimate.price import HOURS_PER_MONTH, SECONDS_PER_MONTH, Fleet, Price
from infercalc_calc.fleet.ceiling import check_replica_rate
from infercalc_calc.fleet.demand import Demand
from infercalc_calc.fleet.pace import Pace, cold_start_s
from infercalc_calc.fleet.placement import keeping, placed
from infercalc_calc.fleet.search import Option, Search, shortlist, unsearched
from infercalc_calc.fleet.sizing import cheapest, given_fleet
from infercalc_calc.inputs.plan import PlanInputs
from infercalc_calc.serving.closed import closed_loop
from infercalc_calc.serving.replay import replay
from infercalc_calc.serving.replay.requests import draw_requests
from infercalc_calc.traffic.lengths import longest_among
from infercalc_calc.traffic.workload import Load
from infercalc_intake.text import Progress

REPLAYED_PLANS = 3
MOST_REQUESTS, MOST_PLAYED = 12_000, 8  # in one replay, and its replicas
_MOST_ROUNDS = 3
_ALIKE = 0.2  # shares of a run that differ by less are served at the same pace


def hours_allowed(question: PlanInputs) -> float:
    """The deadline, or the time until the next run if that is sooner."""
    return min(question.deadline_h or math.inf, HOURS_PER_MONTH / question.runs_per_month)


def hours_per_run(requests: float, fleet: Fleet, pace: Pace) -> float:
    """With no failure, the spares work too."""
    return pace.hours(requests, fleet.replicas)


def job_fleet(
    question: PlanInputs, requests: float, pace: Pace, devices: int, ways: Sequence[Price]
) -> Fleet | None:
    """The cheapest fleet that ends a run in time, with its headroom, if any does."""
    working = pace.replicas_for(requests, hours_allowed(question), question.headroom)
    if question.replicas:
        fleets = [given_fleet(question, devices, ways, working or 1)]
    elif working:
        fleets = [_filled(question, working, devices, price, requests) for price in ways]
    else:
        return None
    return cheapest(
        fleet
        if fleet.price.is_committed
        else fleet._replace(
            hours_per_month=question.runs_per_month * hours_per_run(requests, fleet, pace)
        )
        for fleet in fleets
    )


def _filled(
    question: PlanInputs, working: int, devices: int, price: Price, requests: float
) -> Fleet:
    """Devices that are paid for anyway shorten the run, and with it the bill."""
    least = keeping(question, working, devices, price)
    room = min(least.filled().replicas, (question.devices or math.inf) / devices, requests)
    full = placed(question, math.floor(room), devices, price)
    return full if full.replicas > least.replicas and full.instances == least.instances else least


def search_job(question: PlanInputs, demand: Demand, context: Context) -> Search:
    """Each layout with the batch limits that get the most done by the deadline."""
    found = unsearched(question, demand, context)
    candidates = found.candidates
    if not candidates.setups or (demand.refuses_too_many and not question.replicas):
        return found
    if question.replica_rate:
        check_replica_rate(
            found.predictors([0]), demand, question.replica_rate, candidates.setup(0)
        )
    paces, hours, best = job_paces(found), hours_allowed(question), dict[int, int]()
    for row in sorted(
        range(len(paces)), key=lambda row: -paces[row].most_requests(hours, question.headroom)
    ):
        best.setdefault(candidates.which[row], row)
    return found.ranked(_options(found, {row: paces[row] for row in best.values()}))


def job_paces(search: Search) -> list[Pace]:
    """By the formulas, for every candidate. The last answer ends on a nearly idle replica."""
    question, demand, found = search.question, search.demand, search.candidates
    station, answer = found.predictors.station, demand.output_tokens
    full = closed_loop(station, demand.workload()._replace(load=Load.SATURATED))
    longest = answer * longest_among(
        np.minimum(full.running, question.requests or 1), demand.output_cv
    )
    longest = np.minimum(longest, demand.max_model_len - demand.input_tokens)
    drain = longest * station.token_seconds(1.0, demand.input_tokens + longest / 2)
    rates = np.broadcast_to(question.replica_rate or full.throughput / answer, len(found.which))
    starts = [cold_start_s(question, each.deployment) for each in found.setups]
    cv = max(demand.input_cv, demand.output_cv)
    figures = zip(found.which, rates.tolist(), np.asarray(drain).tolist(), strict=True)
    return [Pace(starts[which], rate, drain_s, cv) for which, rate, drain_s in figures]


def _options(search: Search, paces: dict[int, Pace]) -> list[Option]:
    """A row's speeds are those at the highest rate at which a replica's queue stays short."""
    question, requests, options = search.question, search.question.requests or 0, []
    average = requests * question.runs_per_month / SECONDS_PER_MONTH
    allowed, largest = hours_allowed(question), requests * max(question.growth)
    usable = search.replicas(paces).usable_rates.tolist()
    for (row, pace), most in zip(paces.items(), usable, strict=True):
        setup = search.candidates.setup(row)
        if largest > requests and not pace.replicas_for(largest, allowed, question.headroom):
            continue
        if fleet := job_fleet(question, requests, pace, setup.devices, search.prices(setup)):
            in_time = pace.is_in_time(requests, fleet.working, allowed, question.headroom)
            option = Option(setup, row, pace.rate, fleet, min(pace.rate, most), average, pace=pace)
            hours = hours_per_run(requests, fleet, pace)
            options.append(option._replace(latency=hours, meets_targets=in_time))
    return options


def settle_job(search: Search, progress: Progress = lambda _: None) -> Search:
    """With the best plans sized by a replay of a few replicas' shares of a run."""
    if search.question.replica_rate:
        return search
    while True:
        best = shortlist(search.plans or search.over_limit)[:REPLAYED_PLANS]
        due = next((x for x in best if x.pace and not x.pace.replayed_requests), None)
        if due is None:
            return search
        progress(best.index(due) / len(best))
        others = [each for each in (*search.options, *search.over_limit) if each.row != due.row]
        search = search.ranked([*others, *_replayed(search, due)])


def _replayed(search: Search, option: Option) -> list[Option]:
    """A corrected pace may change the fleet, and so each replica's share. Empty if it is late.

    A share that is too large to play is cut short. Such a replay has too much of its time in the
    drain to prove a higher rate, so it can only lower it.
    """
    requests, last = search.question.requests or 1, 0
    for _ in range(_MOST_ROUNDS):
        assert option.pace
        share = min(math.ceil(requests / option.fleet.replicas), MOST_REQUESTS)
        if math.isclose(share, last, rel_tol=_ALIKE):
            break
        played = min(MOST_REQUESTS // share, MOST_PLAYED)
        seconds = _mean_seconds(search, option.row, share, played)
        slower = seconds / option.pace.serving_s(share)
        pace = option.pace.slower(max(slower, 1) if share == MOST_REQUESTS else slower)
        resized = _options(search, {option.row: pace._replace(replayed_requests=share * played)})
        if not resized:
            return []
        option, last = resized[0], share
    return [option]


def _mean_seconds(search: Search, row: int, share: int, replicas: int) -> float:
    """Until a replica that is handed its whole share at once has written the last answer."""
    station, count = take(search.candidates.predictors.station, row), share * replicas
    drawn = draw_requests(search.demand.workload(1), count, float(station.scheduler.max_tokens))
    ended = replay(station, drawn._replace(arrival_s=np.zeros(count)), replicas).latency
    return float(ended.reshape(share, replicas).max(axis=0).mean())

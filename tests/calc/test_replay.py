"""The replay against schedules worked by hand from the step model."""

import numpy as np
import pytest

from infercalc.api.context import make_context
from infercalc_calc.estimate.deploy import deploy
from infercalc_calc.inputs.estimate import ReplicaInputs
from infercalc_calc.inputs.kinds import Routing
from infercalc_calc.serving.closed import closed_loop
from infercalc_calc.serving.cycle import slots
from infercalc_calc.serving.replay import replay
from infercalc_calc.serving.replay.requests import MAX_REQUESTS, Requests, draw_requests
from infercalc_calc.step.work import Batch
from infercalc_calc.traffic.routing import routed_arrival_cv
from infercalc_calc.traffic.workload import Load, Workload
from infercalc_intake.errors import InputError


def llama(**settings):
    setup = ReplicaInputs(model="meta-llama/Llama-3.1-8B-Instruct", hardware="a10g", **settings)
    return deploy(setup, make_context()).predictor.station


def requests(*rows, cached=0):
    return Requests(*np.array(rows, dtype=float).T, np.full(len(rows), cached))


def test_drawn_requests_have_the_workloads_moments():
    workload = Workload(Load.OPEN, 1, 4.0, 900, 120, 0.8, 0.5, 2.0)
    drawn = draw_requests(workload, 20000, seed=3)
    samples = (np.diff(drawn.arrival_s), drawn.input_tokens, drawn.output_tokens)
    assert [x.mean() for x in samples] == pytest.approx([0.25, 900, 120], rel=0.005)
    assert [x.std() / x.mean() for x in samples] == pytest.approx([2, 0.8, 0.5], rel=0.04)
    assert np.array_equal(drawn[:4], draw_requests(workload, 20000, seed=3)[:4])
    assert not np.array_equal(drawn, draw_requests(workload, 20000, seed=4))


def test_a_lone_request_takes_its_steps_one_by_one():
    station = llama(max_num_batched_tokens=1000)
    c = station.coefficients
    chunks = [Batch(0, 0, 1000, 500), Batch(0, 0, 1000, 1500), Batch(0, 0, 500, 2250, 1)]
    prefill = sum(station.step(chunk).seconds for chunk in chunks)
    decoding = station.step(Batch(1, 2500 + np.arange(1, 400))).seconds
    seen = replay(station, requests((7, 2500, 400)))
    assert seen.ttft[0] == pytest.approx(c.request_s + 2500 * c.prompt_token_s + prefill, rel=0.01)
    assert seen.tpot[0] == pytest.approx(decoding.mean(), rel=0.005)
    assert seen.latency[0] == pytest.approx(seen.ttft[0] + decoding.sum(), rel=0.005)


def test_a_cached_prefix_is_not_computed():
    cold, warm = (replay(llama(), requests((0, 4000, 2), cached=n)).ttft[0] for n in (0, 3000))
    assert 0.25 < warm / cold < 0.35


@pytest.mark.parametrize(("engine", "rides"), [("vllm", True), ("sglang", False)])
def test_a_decode_rides_with_a_prompt_or_pauses(engine, rides):
    station = llama(engine=engine, max_num_batched_tokens=100)
    steady = station.coefficients._replace(step_s=100.0, host_overlap=0.0, decode_wait=0.0)
    seen = replay(station._replace(coefficients=steady), requests((0, 50, 31), (450, 1000, 1)))
    assert seen.tpot[0] * 30 == pytest.approx(3000 if rides else 4000, rel=0.01)
    assert seen.ttft[1] == pytest.approx(50 + 1000, rel=0.01)
    assert np.isnan(seen.tpot[1])


@pytest.mark.parametrize("limit", [3, None])
def test_requests_past_the_limit_or_the_pool_wait_in_order(limit):
    station = llama(max_num_seqs=limit)
    held = int(slots(station, Workload(Load.OPEN, 1, 1, 4000, 1000)))
    seen = replay(station, requests(*[(0, 4000, 1000)] * (held + 2)))
    assert np.all(np.diff(seen.ttft) >= 0)
    assert seen.ttft[held - 1] < seen.latency.min() < seen.ttft[held]


def test_a_request_too_long_for_the_pool_runs_alone():
    seen = replay(llama(), requests((0, 100, 50), (0.1, 120_000, 5), (1, 100, 50)))
    assert seen.ttft[2] + 1 > seen.latency[1] + 0.1


def test_an_endless_queue_is_served_at_saturations_rate():
    station = llama(max_num_seqs=16)
    workload = Workload(Load.SATURATED, 1, 1e6, 500, 200, 0.1, 0.1)
    seen = replay(station, draw_requests(workload, 1500))
    expected = closed_loop(station, workload).throughput
    assert 1500 * 200 / seen.latency.max() == pytest.approx(expected, rel=0.1)


def test_littles_law():
    seen = replay(llama(), draw_requests(Workload(Load.OPEN, 1, 1.0, 500, 200, 1, 1), 3000))
    ends, moments = np.sort(seen.arrival_s + seen.latency), np.arange(300, 2700)
    present = np.searchsorted(seen.arrival_s, moments) - np.searchsorted(ends, moments)
    assert present.mean() == pytest.approx(1.0 * seen.steady().latency.mean(), rel=0.05)


def test_a_pipeline_serves_two_requests_at_once():
    pair = requests((0, 2000, 1), (0, 2000, 1))
    assert np.ptp(replay(llama(pp=2), pair).ttft) == 0
    assert np.ptp(replay(llama(), pair).ttft) > 0


def test_a_request_may_have_no_tokens():
    seen = replay(llama(), requests((0, 3000, 1), (50, 0, 0)))
    assert seen.ttft[0] > seen.ttft[1] > 0
    assert seen.steady().tails(95).tpot == 0


def test_too_many_requests_are_refused():
    with pytest.raises(InputError, match="1,000,000 requests"):
        draw_requests(Workload(Load.OPEN, 1, 1, 1, 1), MAX_REQUESTS + 1)


def test_round_robin_gives_each_replica_every_nth_request():
    drawn = draw_requests(Workload(Load.OPEN, 1, 3.0, 500, 200, 1, 1), 300)
    second = Requests(*(column[1::3] for column in drawn[:4]))
    shared, alone = replay(llama(), drawn, 3), replay(llama(), second)
    assert shared.latency[1::3] == pytest.approx(alone.latency, rel=0.02)


def test_the_least_loaded_replica_is_the_one_that_is_free():
    """The third request's turn falls on the replica that is still busy with the first."""
    three = requests((0, 100, 2000), (0.1, 100, 2), (5, 100, 2))
    turns, free = (replay(llama(max_num_seqs=1), three, 2, each) for each in list(Routing)[:2])
    assert free.ttft[2] < 1 < 30 < turns.ttft[2]


def test_a_better_router_gives_a_shorter_tail():
    drawn = draw_requests(Workload(Load.OPEN, 1, 5.0, 1000, 100, 0.5, 0.5), 4000)
    p95 = {each: replay(llama(), drawn, 4, each).steady().tails(95).ttft for each in Routing}
    assert p95[Routing.ROUND_ROBIN] < 0.8 * p95[Routing.RANDOM]
    assert p95[Routing.LEAST_LOADED] < 0.95 * p95[Routing.RANDOM]


@pytest.mark.parametrize("arrival_cv", [0.3, 1, 3])
def test_a_routed_stream_has_the_spread_that_the_formulas_take(arrival_cv):
    arrivals = draw_requests(
        Workload(Load.OPEN, 1, 1, 1, 1, arrival_cv=arrival_cv), 200_000
    ).arrival_s
    chosen = np.random.default_rng(0).integers(5, size=len(arrivals)) == 0
    for routing, own in ((Routing.ROUND_ROBIN, arrivals[::5]), (Routing.RANDOM, arrivals[chosen])):
        gaps = np.diff(own)
        assert gaps.std() / gaps.mean() == pytest.approx(
            routed_arrival_cv(arrival_cv, 5, routing), rel=0.03
        )


def test_the_requests_that_miss_the_cache_make_the_tail():
    workload = Workload(Load.OPEN, 1, 0.02, 8000, 10, prefix_share=0.85)
    even, mixed = (
        replay(llama(), draw_requests(workload._replace(miss_share=share), 1000)).tails(95).ttft
        for share in (0, 0.1)
    )
    assert mixed == pytest.approx(replay(llama(), requests((0, 8000, 10))).ttft[0], rel=0.03)
    assert mixed > 4 * even

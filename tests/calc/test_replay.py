"""The replay against schedules worked by hand from the step model."""

import numpy as np
import pytest

from calc.prepared import prepare
from calc.replay import MAX_REQUESTS, Requests, draw_requests, replay
from calc.scenario import Setup
from calc.serving import admitted, closed_loop
from calc.step import step
from calc.work import Batch
from calc.workload import Load, Workload
from infercalc.api.context import make_context
from intake.errors import InputError


def llama(**settings):
    setup = Setup(model="meta-llama/Llama-3.1-8B-Instruct", hardware="a10g", **settings)
    case = prepare(setup, make_context()).case
    return case.replica, case.coefficients


def requests(*rows):
    return Requests(*np.array(rows, dtype=float).T)


def test_drawn_requests_have_the_workloads_moments():
    workload = Workload(Load.OPEN, 1, 4.0, 900, 120, 0.8, 0.5, 2.0)
    drawn = draw_requests(workload, 20000, seed=3)
    samples = (np.diff(drawn.arrival_s), drawn.input_tokens, drawn.output_tokens)
    assert [x.mean() for x in samples] == pytest.approx([0.25, 900, 120], rel=0.005)
    assert [x.std() / x.mean() for x in samples] == pytest.approx([2, 0.8, 0.5], rel=0.04)
    assert np.array_equal(drawn, draw_requests(workload, 20000, seed=3))
    assert not np.array_equal(drawn, draw_requests(workload, 20000, seed=4))


def test_a_lone_request_takes_its_steps_one_by_one():
    replica, c = llama(max_num_batched_tokens=1000)
    chunks = [Batch(0, 0, 1000, 500), Batch(0, 0, 1000, 1500), Batch(0, 0, 500, 2250, 1)]
    prefill = sum(step(replica, c, chunk).seconds for chunk in chunks)
    decoding = step(replica, c, Batch(1, 2500 + np.arange(1, 400))).seconds
    seen = replay(replica, c, requests((7, 2500, 400)))
    assert seen.ttft[0] == pytest.approx(c.request_s + 2500 * c.prompt_token_s + prefill, rel=0.01)
    assert seen.tpot[0] == pytest.approx(decoding.mean(), rel=0.005)
    assert seen.latency[0] == pytest.approx(seen.ttft[0] + decoding.sum(), rel=0.005)


def test_a_cached_prefix_is_not_computed():
    cold, warm = (replay(*llama(), requests((0, 4000, 2)), share).ttft[0] for share in (0, 0.75))
    assert 0.25 < warm / cold < 0.35


@pytest.mark.parametrize(("engine", "rides"), [("vllm", True), ("sglang", False)])
def test_a_decode_rides_with_a_prompt_or_pauses(engine, rides):
    replica, c = llama(engine=engine, max_num_batched_tokens=100)
    steady = c._replace(step_s=100.0)
    seen = replay(replica, steady, requests((0, 50, 31), (450, 1000, 1)))
    assert seen.tpot[0] * 30 == pytest.approx(3000 if rides else 4000, rel=0.01)
    assert seen.ttft[1] == pytest.approx(50 + 1000, rel=0.01)
    assert np.isnan(seen.tpot[1])


@pytest.mark.parametrize("limit", [3, None])
def test_requests_past_the_limit_or_the_pool_wait_in_order(limit):
    replica, c = llama(max_num_seqs=limit)
    held = int(admitted(replica, c, 4000, 1000))
    seen = replay(replica, c, requests(*[(0, 4000, 1000)] * (held + 2)))
    assert np.all(np.diff(seen.ttft) >= 0)
    assert seen.ttft[held - 1] < seen.latency.min() < seen.ttft[held]


def test_a_request_too_long_for_the_pool_runs_alone():
    seen = replay(*llama(), requests((0, 100, 50), (0.1, 120_000, 5), (1, 100, 50)))
    assert seen.ttft[2] + 1 > seen.latency[1] + 0.1


def test_an_endless_queue_is_served_at_saturations_rate():
    replica = llama(max_num_seqs=16)
    workload = Workload(Load.SATURATED, 1, 1e6, 500, 200, 0.1, 0.1)
    seen = replay(*replica, draw_requests(workload, 1500))
    expected = closed_loop(*replica, workload).throughput
    assert 1500 * 200 / seen.latency.max() == pytest.approx(expected, rel=0.1)


def test_littles_law():
    seen = replay(*llama(), draw_requests(Workload(Load.OPEN, 1, 1.0, 500, 200, 1, 1), 3000))
    ends, moments = np.sort(seen.arrival_s + seen.latency), np.arange(300, 2700)
    present = np.searchsorted(seen.arrival_s, moments) - np.searchsorted(ends, moments)
    assert present.mean() == pytest.approx(1.0 * seen.steady().latency.mean(), rel=0.05)


def test_a_pipeline_serves_two_requests_at_once():
    pair = requests((0, 2000, 1), (0, 2000, 1))
    assert np.ptp(replay(*llama(pp=2), pair).ttft) == 0
    assert np.ptp(replay(*llama(), pair).ttft) > 0


def test_a_traces_whole_numbers_may_come_in_any_order():
    trace = Requests(np.array([50.0, 0.0]), np.array([0, 3000]), np.array([0, 1]))
    told = []
    seen = replay(*llama(), trace, progress=lambda *counts: told.append(counts))
    assert seen.arrival_s.tolist() == [0, 50]
    assert seen.ttft[0] > seen.ttft[1]
    assert seen.steady().tails(95).tpot == 0
    assert told == [(2, 2)]


def test_too_much_work_is_refused():
    with pytest.raises(InputError, match="1,000,000 requests"):
        draw_requests(Workload(Load.OPEN, 1, 1, 1, 1), MAX_REQUESTS + 1)
    with pytest.raises(InputError, match="max_num_batched_tokens"):
        replay(*llama(max_num_batched_tokens=1), requests((0, 1e7, 1)))

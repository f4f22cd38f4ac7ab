"""The formulas against textbook queues and the replay, and the properties that plans rest on."""

import math

import numpy as np
import pytest

from benchmarks.queueing_accuracy import SETUPS, grid, rate_ratios, real_runs, tail_errors
from calc.arrays import stack, take
from calc.prepared import prepare
from calc.queueing import Tails, capacity, highest_rate, open_loop, tails
from calc.queueing.waits import all_busy, single_server
from calc.replay import Requests, draw_requests, replay
from calc.scenario import Setup
from calc.serving import closed_loop
from calc.workload import Load, Workload
from infercalc import estimate
from infercalc.api.context import make_context

NONE = math.inf


def engine(**setup):
    case = prepare(Setup(**setup), make_context()).case
    return case.replica, case.coefficients


def servers(count):
    """Steps of one second whatever they carry: `count` servers, and a second for each token."""
    replica, c = engine(model="openai-community/gpt2", hardware="h100-sxm", max_num_seqs=count)
    return replica, c._replace(step_s=1.0, request_s=0.0)


def traffic(rate, outputs, **spreads):
    return Workload(Load.OPEN, 1, rate, 8, outputs, **spreads)


def exponential(workload, count):
    requests = draw_requests(workload, count)
    outputs = np.random.default_rng(1).geometric(1 / workload.output_tokens, count)
    return Requests(requests.arrival_s, requests.input_tokens, outputs)


def erlang_c(count, offered):
    full = offered**count / math.factorial(count) / (1 - offered / count)
    return full / (full + sum(offered**k / math.factorial(k) for k in range(count)))


@pytest.fixture(scope="module")
def rows():
    points = list(grid(120, seed=7))
    return tuple(stack([point[field] for point in points]) for field in range(3))


@pytest.mark.parametrize("load", [0.3, 0.7])
def test_one_slot_and_fixed_lengths_is_m_d_1(load):
    one, workload = servers(1), traffic(load / 20, 20)
    wait = load * 20 / (2 * (1 - load))
    seen = replay(*one, draw_requests(workload, 20000)).steady()
    assert seen.ttft.mean() == pytest.approx(wait + 1, rel=0.06)
    assert open_loop(*one, workload).ttft == pytest.approx(wait + 1, rel=0.02)


@pytest.mark.parametrize("slots", [2, 4, 16])
@pytest.mark.parametrize("load", [0.3, 0.5, 0.8])
def test_steps_that_grow_with_the_batch_are_limited_processor_sharing(slots, load):
    """As on a CPU. The number present is that of M/M/1, and the first `slots` of them run."""
    replica, c = servers(slots)
    workload = traffic(load / 200, 200, output_cv=1.0)
    running = sum(load**n for n in range(1, slots + 1))
    found = open_loop(replica, c._replace(step_s=0.0, sequence_s=1.0), workload)
    assert found.tpot == pytest.approx(running / load, rel=0.05)


def test_one_slot_and_exponential_lengths_is_m_m_1():
    one, workload = servers(1), traffic(0.6 / 30, 30, output_cv=1.0)
    wait_p95, sojourn = 75 * math.log(0.6 / 0.05), 30 / (1 - 0.6)
    seen = replay(*one, exponential(workload, 20000)).steady()
    assert seen.latency.mean() == pytest.approx(sojourn, rel=0.06)
    assert seen.tails(95).ttft == pytest.approx(wait_p95 + 1, rel=0.08)
    assert open_loop(*one, workload).ttft + 29 == pytest.approx(sojourn, rel=0.02)
    [p95] = tails(*one, workload, [95])
    assert p95.ttft == pytest.approx(wait_p95 + 1, rel=0.03)
    assert p95.latency == pytest.approx(sojourn * math.log(20), rel=0.05)


def test_four_slots_wait_as_erlang_says():
    four, workload = servers(4), traffic(3 / 100, 100, output_cv=1.0)
    wait = erlang_c(4, 3) * 100 / (4 - 3)
    seen = replay(*four, exponential(workload, 20000)).steady()
    assert np.mean(seen.ttft > 2.05) == pytest.approx(erlang_c(4, 3), abs=0.03)
    assert open_loop(*four, workload).ttft == pytest.approx(wait + 1.5, rel=0.04)


@pytest.mark.parametrize("count", [1, 2, 5, 20, 100])
@pytest.mark.parametrize("load", [0.4, 0.7, 0.95])
def test_the_chance_of_waiting_is_erlangs(count, load):
    assert all_busy(count, load, 0, 1, 0) == pytest.approx(erlang_c(count, count * load), rel=0.02)


@pytest.mark.parametrize("arrival_cv2", [0.25, 4])
def test_gamma_arrivals_wait_as_in_gi_m_1(arrival_cv2):
    root = 0.5
    for _ in range(500):
        root = (1 + arrival_cv2 * (1 - root) / 0.6) ** (-1 / arrival_cv2)
    wait = single_server(0.6, 1.0, 1.0, arrival_cv2)
    assert (wait.chance, wait.mean) == pytest.approx((root, 1 / (1 - root)), rel=0.05)


def test_tails_match_the_replay():
    ttft, tpot, latency = np.median(abs(tail_errors(grid(40, seed=5), effort=0.3)[:, 1]), axis=0)
    assert ttft <= 0.15
    assert tpot <= 0.10
    assert latency <= 0.10


def test_the_highest_rate_is_near_the_replays():
    loads, ratios = rate_ratios(grid(5, seed=6), effort=0.2)
    assert 0.9 <= np.median(ratios[loads > 0.3]) <= 1.02


def test_real_runs_below_saturation_are_near(reference):
    light = [run for run in real_runs(reference) if run[0]["engine"] == "sglang"][:3]
    for inputs, measured in light:
        result = estimate(**inputs)
        for name in ("ttft_p50_ms", "latency_p50_ms"):
            assert result[name] == pytest.approx(measured[name], rel=0.4)


@pytest.mark.parametrize("setup", SETUPS, ids=lambda setup: setup["hardware"])
def test_overload_is_the_closed_loops_saturation(setup):
    replica, workload = engine(**setup), Workload(Load.OPEN, 1, 1e6, 500, 200)
    saturated = closed_loop(*replica, workload._replace(load=Load.SATURATED))
    overloaded = open_loop(*replica, workload)
    assert np.array(overloaded[1:]) == pytest.approx(np.array(saturated[1:]), rel=0.04)
    assert overloaded.ttft == math.inf
    assert tails(*replica, workload, [50]) == [(math.inf,) * 3]


def test_a_lone_request_is_served_as_one_client_is():
    replica, workload = engine(**SETUPS[0]), Workload(Load.OPEN, 1, 1e-6, 2000, 300)
    alone = closed_loop(*replica, workload._replace(load=Load.CLOSED))
    assert open_loop(*replica, workload)[:2] == pytest.approx(np.array(alone[:2]), rel=0.02)
    assert tails(*replica, workload, [99])[0][:2] == pytest.approx(np.array(alone[:2]), rel=0.02)


def test_means_are_consistent(rows):
    workload, mean = rows[2], open_loop(*rows)
    assert mean.throughput == pytest.approx(workload.rate * workload.output_tokens)
    assert np.all(mean.tpot >= mean.decode_step)
    in_flight = workload.rate * (mean.ttft + mean.tpot * (workload.output_tokens - 1))
    assert np.median(mean.running / in_flight) == pytest.approx(1, abs=0.05)


def test_tails_rise_with_the_percentile_and_the_rate(rows):
    replica, c, workload = rows
    most = capacity(*rows)
    found = np.array(
        [
            tails(replica, c, workload._replace(rate=load * most), [50, 90, 95, 99])
            for load in np.linspace(0.001, 0.9, 19)
        ]
    )
    assert np.isfinite(found).all()
    assert np.all(np.diff(found, axis=1) >= 0)
    assert np.all(found[:, :, 2] >= found[:, :, 0])
    of_peak = found / np.maximum.accumulate(found)
    assert np.mean(of_peak >= 0.999) > 0.99
    assert of_peak[:, 1:].min() > 0.9  # the formulas dip a little where prompts begin to bunch


def test_spread_and_bursts_lengthen_the_tails():
    replica, workload = engine(**SETUPS[0]), Workload(Load.OPEN, 1, 4.0, 2000, 300)

    def p95(**changes):
        return tails(*replica, workload._replace(**changes), [95])[0]

    assert p95(arrival_cv=0.0).ttft < p95().ttft < p95(arrival_cv=3.0).ttft
    assert p95(prefix_share=0.8).ttft < p95().ttft < p95(input_cv=1.0).ttft
    assert p95(output_cv=1.0).latency > 2 * p95().latency


@pytest.mark.parametrize(
    "targets", [(1, 0.05, NONE), (0.3, NONE, NONE), (NONE, 0.03, NONE), (NONE, NONE, 10)]
)
def test_targets_hold_up_to_the_highest_rate(rows, targets):
    replica, c, workload = rows
    rate = highest_rate(*rows, Tails(*targets), 95)
    assert np.sum(rate > 0) > 30

    def meets(at):
        found = tails(replica, c, workload._replace(rate=at), [95])[0]
        return np.all(np.transpose(found) <= targets, axis=1)

    for share in (0.05, 0.3, 0.6, 0.9, 1):
        assert meets(share * rate)[rate > 0].all()
    bound = (rate > 0.05 * capacity(*rows)) & (
        rate < 0.9 * highest_rate(*rows, Tails(*[NONE] * 3), 95)
    )
    assert np.mean(meets(1.1 * rate)[bound]) < 0.05


def test_tighter_targets_never_raise_the_rate(rows):
    scales = (NONE, 30, 3, 1.01, 1, 0.3, 1e-4)
    rates = [highest_rate(*rows, Tails(scale, 0.05 * scale, 20 * scale), 95) for scale in scales]
    assert np.all(np.diff(rates, axis=0) <= 0)
    assert np.all((rates[0] > 0) & (rates[0] <= 0.95 * capacity(*rows)))
    assert not rates[-1].any()


def test_a_row_gives_the_same_alone_as_among_thousands(rows):
    many = [take(record, np.arange(2200) % 120) for record in rows]
    together = np.array(tails(*many, [np.linspace(50, 99, 2200)])[0])
    alone = tails(*(take(record, 2199 % 120) for record in rows), [99])[0]
    assert np.ndim(alone.ttft) == 0
    assert together[:, -1] == pytest.approx(np.array(alone), rel=1e-4)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("limits", [{}, {"max_num_seqs": 1}, {"max_num_batched_tokens": 1}])
def test_the_widest_inputs_give_numbers(limits):
    replica = engine(**SETUPS[1], **limits)
    axes = ([1, 2000, 1e8], [1, 1.5, 1e8], [0, 10], [0, 10], [0, 1, 10], [0, 0.99])
    workload = Workload(Load.OPEN, 1, 0, *(axis.ravel() for axis in np.meshgrid(*axes)))
    for load in (0, 0.5, 0.999):
        at = workload._replace(rate=load * capacity(*replica, workload))
        assert np.isfinite(open_loop(*replica, at)).all()
        assert np.isfinite(tails(*replica, at, [50, 99.9])).all()

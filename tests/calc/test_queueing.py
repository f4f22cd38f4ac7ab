"""The formulas against textbook queues and the replay, and the properties that plans rest on."""

import math

import numpy as np
import pytest

from benchmarks.queueing_accuracy import SETUPS, grid, rate_ratio, tail_ratios
from infercalc.api.context import make_context
from infercalc_calc.arrays import stack, take
from infercalc_calc.estimate.deploy import deploy
from infercalc_calc.inputs.estimate import ReplicaInputs
from infercalc_calc.serving.closed import closed_loop
from infercalc_calc.serving.open import OpenLoop, Tails, waits
from infercalc_calc.serving.replay import replay, replay_closed
from infercalc_calc.serving.replay.requests import draw_requests
from infercalc_calc.traffic.workload import Load, Workload

NONE = math.inf


def engine(**setup):
    return deploy(ReplicaInputs(**setup), make_context()).predictor.station


def with_coefficients(station, **changes):
    return station._replace(coefficients=station.coefficients._replace(**changes))


def servers(count):
    """Steps of one second whatever they carry: `count` servers, and a second for each token."""
    station = engine(model="openai-community/gpt2", hardware="h100-sxm", max_num_seqs=count)
    return with_coefficients(station, step_s=1.0, request_s=0.0, host_overlap=0.0, decode_wait=0.0)


def traffic(rate, outputs, **spreads):
    return Workload(Load.OPEN, 1, rate, 8, outputs, **spreads)


def exponential(workload, count):
    requests = draw_requests(workload, count)
    outputs = np.random.default_rng(1).geometric(1 / workload.output_tokens, count)
    return requests._replace(output_tokens=outputs)


def erlang_c(count, offered):
    full = offered**count / math.factorial(count) / (1 - offered / count)
    return full / (full + sum(offered**k / math.factorial(k) for k in range(count)))


@pytest.fixture(scope="module")
def rows():
    points = list(grid(120, seed=7))
    return tuple(stack([point[field] for point in points]) for field in range(2))


@pytest.mark.parametrize("load", [0.3, 0.7])
def test_one_slot_and_fixed_lengths_is_m_d_1(load):
    one, workload = servers(1), traffic(load / 20, 20)
    wait = load * 20 / (2 * (1 - load))
    seen = replay(one, draw_requests(workload, 20000)).steady()
    assert seen.ttft.mean() == pytest.approx(wait + 1, rel=0.06)
    assert OpenLoop(one, workload).means().ttft == pytest.approx(wait + 1, rel=0.03)


@pytest.mark.parametrize("slots", [2, 4, 16])
@pytest.mark.parametrize("load", [0.3, 0.5, 0.8])
def test_steps_that_grow_with_the_batch_are_limited_processor_sharing(slots, load):
    """As on a CPU. The number present is that of M/M/1, and the first `slots` of them run."""
    station = with_coefficients(servers(slots), step_s=0.0, sequence_s=1.0)
    workload = traffic(load / 200, 200, output_cv=1.0)
    running = sum(load**n for n in range(1, slots + 1))
    found = OpenLoop(station, workload).means()
    assert found.tpot == pytest.approx(running / load, rel=0.08)


def test_one_slot_and_exponential_lengths_is_m_m_1():
    one, workload = servers(1), traffic(0.6 / 30, 30, output_cv=1.0)
    wait_p95, sojourn = 75 * math.log(0.6 / 0.05), 30 / (1 - 0.6)
    seen = replay(one, exponential(workload, 20000)).steady()
    assert seen.latency.mean() == pytest.approx(sojourn, rel=0.06)
    assert seen.tails(95).ttft == pytest.approx(wait_p95 + 1, rel=0.08)
    assert OpenLoop(one, workload).means().ttft + 29 == pytest.approx(sojourn, rel=0.02)
    [p95] = OpenLoop(one, workload).tails([95])
    assert p95.ttft == pytest.approx(wait_p95 + 1, rel=0.03)
    assert p95.latency == pytest.approx(sojourn * math.log(20), rel=0.05)


def test_four_slots_wait_as_erlang_says():
    four, workload = servers(4), traffic(3 / 100, 100, output_cv=1.0)
    wait = erlang_c(4, 3) * 100 / (4 - 3)
    seen = replay(four, exponential(workload, 20000)).steady()
    assert np.mean(seen.ttft > 2.05) == pytest.approx(erlang_c(4, 3), abs=0.03)
    assert OpenLoop(four, workload).means().ttft == pytest.approx(wait + 1.5, rel=0.04)


@pytest.mark.parametrize("count", [1, 2, 5, 20, 100])
@pytest.mark.parametrize("load", [0.4, 0.7, 0.95])
def test_the_chance_of_waiting_is_erlangs(count, load):
    assert waits.chance_all_slots_taken(count, load, 1, 1) == pytest.approx(
        erlang_c(count, count * load), rel=0.02
    )


@pytest.mark.parametrize("arrival_cv2", [0.25, 4])
def test_gamma_arrivals_wait_as_in_gi_m_1(arrival_cv2):
    root = 0.5
    for _ in range(500):
        root = (1 + arrival_cv2 * (1 - root) / 0.6) ** (-1 / arrival_cv2)
    load = waits.equivalent_load(0.6, arrival_cv2, 1.0)
    found = load, waits.wait_if_busy(1.0, 1.0, load, math.inf)
    assert found == pytest.approx((root, 1 / (1 - root)), rel=0.06)


def test_tails_match_the_replay():
    ratios = np.array([tail_ratios(point, 2000)[1] for point in grid(40, seed=5)])
    ttft, tpot, latency = np.median(abs(ratios - 1), axis=0)
    assert ttft <= 0.15
    assert tpot <= 0.10
    assert latency <= 0.10


@pytest.mark.parametrize("setup", SETUPS[:5], ids=lambda setup: setup["hardware"])
def test_the_highest_rate_is_near_the_replays(setup):
    """The targets are the tails that a replay gives at three quarters of the capacity."""
    station, workload = engine(**setup), Workload(Load.OPEN, 1, 0, 1000, 250, 0.9, 0.7)
    workload = workload._replace(rate=0.75 * OpenLoop(station, workload).capacity)
    assert 0.8 <= rate_ratio((station, workload), 3000) <= 1.05


@pytest.mark.parametrize("setup", SETUPS, ids=lambda setup: setup["hardware"])
def test_overload_is_the_closed_loops_saturation(setup):
    """Users who are never in step are like arrivals from a queue."""
    station, workload = engine(**setup), Workload(Load.OPEN, 1, 1e6, 500, 200)
    station = station._replace(coefficients=station.coefficients._replace(lockstep=0, bunching=0))
    saturated = closed_loop(station, workload._replace(load=Load.SATURATED))
    overloaded = OpenLoop(station, workload).means()
    assert np.array(overloaded[2:5]) == pytest.approx(np.array(saturated[2:5]), rel=0.1)
    assert overloaded.tpot >= 0.9 * saturated.tpot  # it stays at its worst, just short of overload
    assert overloaded.ttft == math.inf
    assert OpenLoop(station, workload).tails([50]) == [(math.inf,) * 3]


def test_a_lone_request_is_served_as_one_client_is():
    station, workload = engine(**SETUPS[0]), Workload(Load.OPEN, 1, 1e-6, 2000, 300)
    alone = closed_loop(station, workload._replace(load=Load.CLOSED))
    assert OpenLoop(station, workload).means()[:2] == pytest.approx(np.array(alone[:2]), rel=0.02)
    assert OpenLoop(station, workload).tails([99])[0][:2] == pytest.approx(
        np.array(alone[:2]), rel=0.02
    )


@pytest.mark.parametrize("load", [0.5, 2])
def test_throughput_is_what_a_replay_delivers_below_and_above_capacity(load):
    four, workload = servers(4), traffic(load * 4 / 20, 20)
    requests = draw_requests(workload, 2000)
    seen = replay(four, requests)
    delivered = requests.output_tokens.sum() / (seen.arrival_s + seen.latency).max()
    assert OpenLoop(four, workload).means().throughput == pytest.approx(delivered, rel=0.03)


def test_means_are_consistent(rows):
    workload, mean = rows[1], OpenLoop(*rows).means()
    assert np.all(mean.tpot >= mean.decode_step)
    in_flight = workload.rate * (mean.ttft + mean.tpot * (workload.output_tokens - 1))
    assert np.median(mean.running / in_flight) == pytest.approx(1, abs=0.05)


def test_tails_rise_with_the_percentile_and_the_rate(rows):
    station, workload = rows
    most = OpenLoop(*rows).capacity
    found = np.array(
        [
            OpenLoop(station, workload._replace(rate=load * most)).tails([50, 90, 95, 99])
            for load in np.linspace(0.001, 0.9, 19)
        ]
    )
    assert np.isfinite(found).all()
    assert np.all(np.diff(found, axis=1) >= 0)
    assert np.all(found[:, :, 2] >= found[:, :, 0])
    of_peak = found / np.maximum.accumulate(found)
    assert of_peak.min() > 0.99


def test_spread_and_bursts_lengthen_the_tails():
    station, workload = engine(**SETUPS[0]), Workload(Load.OPEN, 1, 4.0, 2000, 300)

    def p95(**changes):
        return OpenLoop(station, workload._replace(**changes)).tails([95])[0]

    assert p95(arrival_cv=0.0).ttft < p95().ttft < p95(arrival_cv=3.0).ttft
    assert p95(prefix_share=0.8).ttft < p95().ttft < p95(input_cv=1.0).ttft
    assert p95(output_cv=1.0).latency > 2 * p95().latency


@pytest.mark.parametrize(
    "targets", [(1, 0.05, NONE), (0.3, NONE, NONE), (NONE, 0.03, NONE), (NONE, NONE, 10)]
)
def test_targets_hold_up_to_the_highest_rate(rows, targets):
    station, workload = rows
    rate = OpenLoop(*rows).highest_rate(Tails(*targets), 95)
    assert np.sum(rate > 0) > 30

    def meets(at):
        found = OpenLoop(station, workload._replace(rate=at)).tails([95])[0]
        return np.all(np.transpose(found) <= targets, axis=1)

    for share in (0.05, 0.3, 0.6, 0.9, 1):
        assert meets(share * rate)[rate > 0].all()
    bound = (rate > 0.05 * OpenLoop(*rows).capacity) & (
        rate < 0.9 * OpenLoop(*rows).highest_rate(Tails(*[NONE] * 3), 95)
    )
    assert np.mean(meets(1.1 * rate)[bound]) < 0.05


def test_tighter_targets_never_raise_the_rate(rows):
    scales = (NONE, 30, 3, 1.01, 1, 0.3, 1e-4)
    rates = [
        OpenLoop(*rows).highest_rate(Tails(scale, 0.05 * scale, 20 * scale), 95) for scale in scales
    ]
    assert np.all(np.diff(rates, axis=0) <= 0)
    assert np.all((rates[0] > 0) & (rates[0] <= 0.95 * OpenLoop(*rows).capacity))
    assert not rates[-1].any()


def test_a_row_gives_the_same_alone_as_among_thousands(rows):
    many = [take(record, np.arange(2200) % 120) for record in rows]
    together = np.array(OpenLoop(*many).tails([np.linspace(50, 99, 2200)])[0])
    alone = OpenLoop(*(take(record, 2199 % 120) for record in rows)).tails([99])[0]
    assert np.ndim(alone.ttft) == 0
    assert together[:, -1] == pytest.approx(np.array(alone), rel=1e-4)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("limits", [{}, {"max_num_seqs": 1}, {"max_num_batched_tokens": 1}])
def test_the_widest_inputs_give_numbers(limits):
    station = engine(**SETUPS[1], **limits)
    axes = ([1, 2000, 1e8], [1, 1.5, 1e8], [0, 10], [0, 10], [0, 1, 10], [0, 0.99])
    workload = Workload(Load.OPEN, 1, 0, *(axis.ravel() for axis in np.meshgrid(*axes)))
    for load in (0, 0.5, 0.999):
        at = workload._replace(rate=load * OpenLoop(station, workload).capacity)
        assert np.isfinite(OpenLoop(station, at).means()).all()
        assert np.isfinite(OpenLoop(station, at).tails([50, 99.9])).all()


@pytest.mark.parametrize("load", [0.6, 1.5, 3])
def test_a_short_run_at_a_rate_is_what_its_replay_gives(load):
    station = engine(**SETUPS[2])
    workload = Workload(Load.OPEN, 1, 0, 500, 200, 0.3, 0.3, requests=200)
    workload = workload._replace(rate=load * OpenLoop(station, workload).capacity)
    runs = [replay(station, draw_requests(workload, 200, seed=seed)) for seed in range(20)]
    seconds = np.mean([(run.arrival_s + run.latency).max() for run in runs])
    found = OpenLoop(station, workload).means()
    assert found.throughput == pytest.approx(200 * 200 / seconds, rel=0.06)
    assert found.tpot == pytest.approx(np.mean([run.tpot for run in runs]), rel=0.08)
    assert found.ttft == pytest.approx(np.mean([run.ttft for run in runs]), rel=0.3)


@pytest.mark.parametrize("requests", [64, 128])
def test_a_short_closed_loop_is_what_its_replay_gives(requests):
    """All 64 users start at once, so the first prompts wait for each other.

    The replay has no noise, so its users fall out of step at once where real ones are slow to.
    """
    station = with_coefficients(engine(**SETUPS[0]), stay_in_step=0.05)
    workload = Workload(Load.CLOSED, 64, 1, 2000, 200, requests=requests)
    run = replay_closed(station, draw_requests(workload, requests), 64)
    found = closed_loop(station, workload)
    assert found.ttft == pytest.approx(run.ttft.mean(), rel=0.35)
    assert found.throughput == pytest.approx(
        requests * 200 / (run.arrival_s + run.latency).max(), rel=0.1
    )
    assert found.ttft > 1.5 * closed_loop(station, workload._replace(requests=NONE)).ttft

"""Plans from logs, against a plain replay of the whole log that the tests set up themselves."""

import json

import numpy as np
import pytest

import infercalc
from infercalc.api.plan import scenario_of
from infercalc_calc.estimate.deploy import deploy
from infercalc_calc.fleet import replay as fleet_replay
from infercalc_calc.fleet.referee import least_passing
from infercalc_calc.inputs.estimate import EstimateInputs
from infercalc_calc.inputs.kinds import Routing
from infercalc_calc.serving.replay import replay
from infercalc_calc.serving.replay.requests import Requests, draw_requests
from infercalc_calc.traffic.readers import read_trace
from infercalc_calc.traffic.workload import Load, Workload

MODEL = "meta-llama/Llama-3.1-8B-Instruct"
QUESTION = {"hardware": "h100-sxm", "tp": 1, "ttft_ms": 1000, "tpot_ms": 50}


def log_of(requests):
    rows = (
        ",".join(f"{x:.6f}".rstrip("0").rstrip(".") for x in row)
        for row in zip(*requests[:4], strict=True)
    )
    return "\n".join(["time_s,prompt_tokens,output_tokens,cached_tokens", *rows]).encode()


def drawn(rate, count, input_tokens=3000, **shape):
    requests = draw_requests(
        Workload(Load.OPEN, 1, rate, input_tokens, 100, 0.8, 0.5, **shape), count
    )
    return requests._replace(cached_tokens=np.floor(requests.cached_tokens))


@pytest.fixture(scope="module")
def bursty():
    return log_of(drawn(40, 1500, arrival_cv=4))


def passes(context, plan, log, replicas):
    """The busy period, a tenth faster, three times over; the middle one counts."""
    station = deploy(EstimateInputs(**scenario_of(plan)), context).predictor.station
    busy = read_trace(log).busy_period()
    arrivals = np.concatenate([busy.arrival_s + lap * busy.duration_s for lap in range(3)]) / 1.1
    lengths = (
        np.tile(each, 3) for each in (busy.input_tokens, busy.output_tokens, busy.cached_tokens)
    )
    run = replay(station, Requests(arrivals, *lengths), replicas, Routing(plan["routing"]))
    ttft, tpot = (
        np.nanpercentile(each[len(busy) : -len(busy)], 95) for each in (run.ttft, run.tpot)
    )
    return ttft <= 1.03 and tpot <= 0.0515


def is_the_smallest(context, plan, log):
    fewer = plan["replicas"] - max(2, round(0.1 * plan["replicas"]) + 1)
    return passes(context, plan, log, plan["replicas"]) and (
        fewer < 1 or not passes(context, plan, log, fewer)
    )


@pytest.mark.parametrize("routing", ["round-robin", "least-loaded"])
def test_a_bursty_log_gets_the_smallest_fleet_that_passes(context, bursty, routing):
    [plan] = infercalc.plan(MODEL, trace=bursty, routing=routing, **QUESTION)
    assert plan["replay_meets_targets"]
    assert plan["ttft_tail_ms"] == plan["replay_ttft_tail_ms"] <= 1000
    assert plan["replicas"] > 3
    assert is_the_smallest(context, plan, bursty)


@pytest.mark.parametrize(
    "name",
    [
        *("azure/code-2023.csv", "azure/code-hour.csv", "azure/conv-2023.csv"),
        *(
            "mooncake/conversation.jsonl",
            "mooncake/conversation-hour.jsonl.gz",
            "mooncake/synthetic.jsonl.gz",
        ),
    ],
)
def test_real_logs(context, reference, name):
    log = reference / "formats" / name
    [plan] = infercalc.plan(
        MODEL, trace=log, **QUESTION | {"hardware": "b200", "tp": 4 if "moon" in name else 1}
    )
    assert is_the_smallest(context, plan, log)
    assert plan["too_long_share"] == 0 or plan["max_model_len"] == 131072


def test_a_logs_fleet_is_judged_as_it_was_found(bursty):
    [plan] = infercalc.plan(MODEL, trace=bursty, **QUESTION)
    verdicts = [
        infercalc.plan(MODEL, trace=bursty, replicas=plan["replicas"] + more, **QUESTION)[0][
            "meets_targets"
        ]
        for more in (-1, 0, 1)
    ]
    assert verdicts == [False, True, True]


def test_the_most_traffic_for_some_devices_is_what_needs_them(bursty):
    [most] = infercalc.plan(MODEL, trace=bursty, devices=6, **QUESTION)
    same, more = (
        infercalc.plan(MODEL, trace=bursty, rate=most["fleet_rate"] * x, **QUESTION)[0]
        for x in (0.99, 1.1)
    )
    assert same["devices"] == 6 < more["devices"]


def test_without_its_replay_a_log_is_only_its_figures(cli, bursty, tmp_path):
    (log := tmp_path / "log.csv").write_bytes(bursty)
    [plan] = cli(
        "plan", "--model", MODEL, "--hardware", "b200", "--trace", log, "--no-replay", "--json"
    ).json()
    assert "replay_requests" not in plan
    assert plan["fleet_arrival_cv"] > 3


def test_a_saved_log_gives_the_same_plan_without_its_file(bursty, tmp_path):
    [plan] = infercalc.plan(MODEL, trace=bursty, save=tmp_path / "saved.json", **QUESTION)
    [again] = infercalc.plan(scenario=tmp_path / "saved.json")
    assert again | {"warnings": []} == plan | {"warnings": []}  # some are about the log itself
    [changed] = infercalc.plan(scenario=tmp_path / "saved.json", input_cv=0)
    assert "replay_requests" not in changed


def test_a_damaged_busy_period_is_named(bursty, tmp_path):
    infercalc.plan(MODEL, trace=bursty, save=tmp_path / "saved.json", **QUESTION)
    saved = json.loads((tmp_path / "saved.json").read_text())
    saved["workloads"][0]["busy_period"]["input_tokens"].pop()
    with pytest.raises(infercalc.InputError, match="equally long"):
        infercalc.plan(scenario=json.dumps(saved).encode())


@pytest.mark.parametrize("replays", [True, False])
def test_long_prompts_that_miss_the_cache_are_not_averaged_away(replays):
    """A tenth of the prompts take over a second, even on an idle replica."""
    workload = Workload(Load.OPEN, 1, 2, 40_000, 50, prefix_share=0.88, miss_share=0.1)
    requests = draw_requests(workload, 600)
    log = log_of(requests._replace(cached_tokens=np.floor(requests.cached_tokens)))
    assert infercalc.estimate(MODEL, "h100-sxm", input_tokens=40_000)["ttft_ms"] > 1000
    assert infercalc.plan(MODEL, trace=log, replay=replays, **QUESTION) == []
    assert infercalc.plan(MODEL, trace=log, replay=replays, percentile=80, **QUESTION)


@pytest.mark.parametrize("routing", list(Routing))
def test_a_few_replicas_stand_for_a_large_fleet(context, monkeypatch, routing):
    station = deploy(EstimateInputs(model=MODEL, hardware="h100-sxm"), context).predictor.station
    busy, workload = read_trace(log_of(drawn(200, 12_000))), Workload(Load.OPEN, 1, 5, 3000, 100)
    whole = fleet_replay.replay_fleet(station, workload, 40, routing, busy)
    monkeypatch.setattr(fleet_replay, "MOST_REQUESTS", 4000)
    part = fleet_replay.replay_fleet(station, workload, 40, routing, busy)
    assert len(part.ttft) < len(whole.ttft) / 3
    ratios = np.divide(part.tails(90), whole.tails(90))
    # Among fewer replicas, the least loaded is not as idle.
    assert np.all((ratios > 0.9) & (ratios < (1.4 if routing is Routing.LEAST_LOADED else 1.12)))


@pytest.mark.parametrize("guess", [1, 7, 40, 500])
@pytest.mark.parametrize("least", [1, 2, 39, 100, 101])
def test_the_search_finds_the_least_that_passes(guess, least):
    assert least_passing(lambda n: n >= least, guess, 1, 100) == (least if least <= 100 else None)

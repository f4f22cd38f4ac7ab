"""The hits that a plan grants: for sessions, for a log's prefixes, and with a CPU cache."""

import json
import random

import numpy as np
import pytest

import infercalc
from infercalc.api.plan import scenario_of
from infercalc_calc.estimate.deploy import deploy
from infercalc_calc.inputs.estimate import ReplicaInputs
from infercalc_calc.serving.replay import replay
from infercalc_calc.serving.replay.requests import Requests
from infercalc_calc.traffic.sessions import Sessions

MODEL = "meta-llama/Llama-3.1-8B-Instruct"
FLEET = {"hardware": "h100-sxm", "tp": 1, "max_num_seqs": 64, "max_num_batched_tokens": 8192}
CHATS = {"input_tokens": 4000, "output_tokens": 100, "turns": 9, "replicas": 4, "rate": 8}


def judged(**inputs):
    return infercalc.plan(MODEL, **FLEET | CHATS | inputs)[0]


def hits(**inputs):
    return judged(**inputs)["cache_hit_rate"]


@pytest.fixture(scope="module")
def log():
    """Two hundred conversations at a time, which come faster in the second half."""
    draw, fresh = random.Random(0), iter(range(10**9))
    going, rows, now = [[] for _ in range(200)], [], 0.0
    for number in range(2400):
        which, now = draw.randrange(200), now + draw.expovariate(1 if number < 1200 else 3)
        ids = going[which] = going[which] * (draw.random() > 0.2) + [next(fresh), next(fresh)]
        lengths = {"input_length": 512 * len(ids), "output_length": 50}
        rows.append({"timestamp": round(1000 * now), **lengths, "hash_ids": ids})
    return "\n".join(map(json.dumps, rows)).encode()


def test_drawn_sessions_have_the_lengths_that_were_asked_for():
    inputs = Sessions(9, 20, 4000, 0.9, 100, 1e9).draw(500, 3600, 2).input_tokens
    assert (inputs.mean(), inputs.std() / inputs.mean()) == pytest.approx((4000, 0.9), rel=0.03)


def test_with_room_to_spare_only_the_new_part_of_each_turn_is_computed():
    plan = judged(think_s=1)  # prompts of 1 to 9 parts: 9 are new, of 45
    assert (plan["cache_hit_rate"], plan["routing"]) == (pytest.approx(0.8, abs=0.005), "prefix")
    assert "routing by prefix" in plan["launch_note"]


def test_long_pauses_lose_hits_that_more_replicas_or_a_cpu_cache_win_back():
    few, many = hits(think_s=300), hits(think_s=300, replicas=32)
    assert few < 0.5 < many < 0.8
    assert hits(think_s=300, kv_offload_gb=5000) == pytest.approx(0.8, abs=0.01)
    assert hits(think_s=300, kv_offload_gb=10) == few  # it repeats what the pool holds


@pytest.mark.parametrize("routing", ["round-robin", "random", "least-loaded"])
def test_a_second_turn_finds_its_first_on_one_replica_in_four(routing):
    assert hits(turns=2, think_s=1, routing=routing) == pytest.approx(1 / 3 / 4, abs=0.01)


@pytest.mark.parametrize("routing", ["prefix", "round-robin", "least-loaded"])
@pytest.mark.parametrize(
    "more", [{"think_s": 120}, {"think_s": 600, "kv_offload_gb": 200}, {"think_s": 0, "rate": 30}]
)
def test_the_formulas_hit_rate_is_that_of_the_replay(routing, more):
    plan = judged(routing=routing, replay=True, **more)
    assert plan["cache_hit_rate"] == pytest.approx(plan["prefix_share"], abs=0.03)
    assert plan["cache_hit_rate"] != plan["prefix_share"]


def test_a_stated_share_is_a_system_prompt_at_a_rate_and_sessions_for_users():
    stated = {"prefix_share": 0.9, "turns": None}
    assert hits(**stated) == 0.9
    users = stated | {"rate": None, "users": 4000, "think_s": 600}
    assert hits(**users) < 0.3
    assert hits(**users | {"users": 20}) == pytest.approx(0.9, abs=0.01)
    assert hits(**users | {"turns": 1}) == 0.9


def test_a_share_that_is_not_granted_costs_replicas_and_is_named(ask):
    question = {"rate": None, "users": 8000, "think_s": 120, "prefix_share": 0.9}
    question |= {"input_tokens": 8000, "ttft_ms": 2000}
    held, granted = ask(**question), ask(**question, turns=1)
    assert held["best"]["devices"] > granted["best"]["devices"]
    assert held["best"]["ttft_tail_ms"] <= 2000
    assert "where 90% could be reused" in held["verdict"]


def test_what_a_share_has_beyond_its_sessions_always_hits():
    assert hits(prefix_share=0.9, think_s=1e6) == pytest.approx(0.5, abs=0.01)  # 0.5 + 0.5 × 0.8
    assert hits(prefix_share=0.4, think_s=1) == pytest.approx(0.4, abs=0.005)
    assert hits(prefix_share=0) == 0


def test_an_agents_row_gives_estimate_the_same_speeds():
    [plan] = infercalc.plan(
        MODEL, use_case="agent", rate=2, think_s=200, kv_offload_gb=900, **FLEET
    )
    again = infercalc.estimate(**scenario_of(plan))
    for name in ("ttft_ms", "ttft_tail_ms", "tpot_ms", "tpot_tail_ms"):
        assert again[name] == pytest.approx(plan[name])
    at_once = infercalc.estimate(**scenario_of(plan) | {"kv_load_us": None})
    assert plan["kv_load_us"] > 0.5
    assert plan["ttft_ms"] - at_once["ttft_ms"] == pytest.approx(45 * plan["kv_load_us"])


def test_loads_from_the_host_queue_for_its_link(context):
    station = deploy(ReplicaInputs(model=MODEL, hardware="h100-sxm"), context).predictor.station
    together = Requests(*np.tile([[0.0], [1000], [1], [999]], 3), load_s=2.0)
    assert replay(station, together).ttft == pytest.approx([2, 4, 6], abs=0.2)


@pytest.mark.parametrize(
    ("engine", "flags"),
    [
        ("vllm", "--kv-offloading-size 186.265"),
        ("sglang", "--enable-hierarchical-cache --hicache-size 100"),
    ],
)
def test_the_cpu_cache_is_in_the_launch_command_and_read_back(engine, flags):
    command = judged(engine=engine, tp=2, kv_offload_gb=200)["launch_command"]
    assert flags in command
    assert infercalc.estimate(command=command, hardware="h100-sxm")["kv_offload_gb"] == 200


def test_an_engine_whose_cpu_cache_is_not_modelled_gets_no_plan():
    plans = infercalc.plan(MODEL, rate=1, engine="trtllm", kv_offload_gb=100, **FLEET)
    assert not plans
    assert "kv_offload_gb" in plans.reason


def test_a_logs_hits_depend_on_the_fleet(log):
    def plan(**more):
        return infercalc.plan(MODEL, trace=log, **FLEET | more)[0]

    one, four = plan(replicas=1), plan(replicas=4)
    scattered = plan(replicas=4, routing="round-robin")
    assert max(one["cache_hit_rate"], scattered["cache_hit_rate"]) < four["cache_hit_rate"] - 0.15
    for each in (one, four, scattered):
        assert each["cache_hit_rate"] == pytest.approx(each["prefix_share"], abs=0.03)
    more_users = plan(replicas=4, rate=4 * one["fleet_rate"])
    assert more_users["cache_hit_rate"] == pytest.approx(one["cache_hit_rate"], abs=0.03)
    assert plan(replicas=1, prefix_share=0)["cache_hit_rate"] == 0
    assert plan(replicas=1, prefix_share=0.8)["cache_hit_rate"] < 0.7


@pytest.mark.parametrize("replays", [True, False])
def test_a_saved_log_keeps_its_prefixes(log, tmp_path, replays):
    path, question = tmp_path / "scenario.json", FLEET | {"ttft_ms": 1000, "replay": replays}
    plans = infercalc.plan(MODEL, trace=log, save=path, **question)
    assert plans[0]["cache_hit_rate"] > 0
    assert infercalc.plan(scenario=path) == plans
    stated = infercalc.plan(MODEL, trace=log, prefix_share=0.8, **question)
    assert infercalc.plan(scenario=path, prefix_share=0.8) == stated
    damaged = json.loads(path.read_text())
    damaged["workloads"][0]["busy_period"]["before"]["paths"]["request"][-1] = 10**6
    with pytest.raises(infercalc.InputError, match="Save it again"):
        infercalc.plan(scenario=json.dumps(damaged).encode())


def test_a_log_has_its_own_sessions(log):
    with pytest.raises(infercalc.InputError, match="turns: a trace"):
        infercalc.plan(MODEL, trace=log, turns=4)


def test_with_separate_pools_the_prefill_workers_keep_the_prefixes():
    asked = {"hardware": "h100-sxm", "tp": 1, "turns": 9, "think_s": 1, "rate": 20, "pools": "any"}
    plans = infercalc.plan(MODEL, input_tokens=4000, tpot_ms=15, ttft_ms=2000, **asked, replay=True)
    [pooled] = (plan for plan in plans if plan["prefill_workers"])
    assert pooled["cache_hit_rate"] == pytest.approx(0.8, abs=0.03)  # 9 new parts, of 45
    assert pooled["replay_meets_targets"]

"""Wide layouts, speculation and separate pools: by hand, in replay, and against public reports."""

import shlex

import numpy as np
import pytest

import infercalc
from benchmarks.whole_systems import figures
from infercalc.api.context import make_context
from infercalc.api.plan import replay_plan, scenario_of
from infercalc_calc.estimate.deploy import deploy
from infercalc_calc.inputs.estimate import ReplicaInputs
from infercalc_calc.serving.pools import open_loop
from infercalc_calc.serving.replay import replay
from infercalc_calc.serving.replay.requests import draw_requests
from infercalc_calc.step.exchange import places_reached
from infercalc_calc.step.work import Batch
from infercalc_calc.traffic.workload import Load, Workload

R1, LLAMA = "deepseek-ai/DeepSeek-R1-0528", "meta-llama/Llama-3.1-70B-Instruct"
POOLS = {"tp": 4, "prefill_tp": 2, "prefill_workers": 3, "decode_workers": 2, "weight_dtype": "fp8"}


def station(model, hardware, **setup):
    return deploy(
        ReplicaInputs(model=model, hardware=hardware, **setup), make_context()
    ).predictor.station


def test_published_whole_systems_are_within_half_again():
    assert [
        name for name, predicted, real in figures() if not 1 / 1.5 < predicted / real < 1.5
    ] == []


def test_latent_attention_is_near_its_kernel():
    """One layer, 128 sequences of 4,096 tokens, on an H800: 0.29 ms (kernels_more.csv)."""
    step = station(R1, "h800", dp=32, ep=32, engine="sglang").step(Batch(128 * 32, 4096))
    assert step.attention.seconds / 61 == pytest.approx(0.29e-3, rel=0.3)


@pytest.mark.parametrize(
    ("hardware", "ranks", "micros"), [("h100-sxm", 32, 406), ("gb200", 32, 73)]
)
def test_the_all_to_all_is_near_its_kernels(hardware, ranks, micros):
    """128 tokens a rank, there and back, with nothing to hide behind."""
    wide = station(R1, hardware, dp=ranks, ep=ranks)
    wide = wide._replace(coefficients=wide.coefficients._replace(exchange_overlap=0))
    assert wide.step(Batch(128 * ranks, 100)).communication / 58 == pytest.approx(
        micros * 1e-6, rel=0.35
    )


def test_the_nodes_that_a_token_reaches_are_those_of_a_draw():
    nodes = np.random.default_rng(0).integers(4, size=(20_000, 8))
    assert np.mean([len(set(row) - {0}) for row in nodes.tolist()]) == pytest.approx(
        places_reached(4, 8), rel=0.01
    )


@pytest.mark.parametrize(("ranks", "each"), [(64, 4), (72, 4), (144, 2)])
def test_spare_experts_fill_every_rank(ranks, each):
    weights = [
        infercalc.estimate(R1, "h800", dp=n, ep=n)["weight_bytes_per_device"] for n in (ranks, 256)
    ]
    assert weights[0] - weights[1] == pytest.approx((each - 1) * 58 * 3 * 7168 * 2048, rel=0.01)


def test_too_many_spare_experts_are_refused():
    with pytest.raises(infercalc.InputError, match="ep: 200"):
        infercalc.estimate(R1, "h800", dp=200, ep=200)


def test_attention_groups_prefill_side_by_side():
    load = {"load": "saturated", "input_tokens": 20_000, "output_tokens": 100, "prefix_share": 0.99}
    half, whole = (
        infercalc.estimate(R1, "h200-sxm", dp=n, ep=n, **load)["output_tok_s"] for n in (64, 128)
    )
    assert whole > 1.7 * half


def test_a_second_node_costs_each_collective_its_latency():
    """Reported: 23.1 ms on 16 H100 (tenstorrent/tt-inference-server#356)."""
    found = infercalc.estimate(R1, "h100-sxm", tp=16, engine="sglang", date="2025-07")
    assert found["tpot_ms"] == pytest.approx(23.1, rel=0.25)


def test_a_pipeline_overlaps_a_prompts_chunks():
    """Reported: 1.9 times as fast on eight A100 (llama.cpp#6017)."""
    setup = {"engine": "llama.cpp", "input_tokens": 2048, "load": "static"}
    one, eight = (
        infercalc.estimate("meta-llama/Llama-2-7b-hf", "a100-sxm-80gb", pp=n, **setup)
        for n in (1, 8)
    )
    assert 1.5 < one["ttft_ms"] / eight["ttft_ms"] < 3


def test_an_accepted_length_is_another_way_to_give_the_rate():
    by_rate, by_length = (
        infercalc.estimate(R1, "b200", tp=8, draft_tokens=2, **given)
        for given in ({"acceptance_rate": 0.5}, {"accept_length": 1 + 0.5 + 0.25})
    )
    assert by_length["tpot_ms"] == pytest.approx(by_rate["tpot_ms"], rel=1e-3)
    assert by_length["draft_kind"] == "mtp"


def test_a_draft_models_weights_and_cache_are_counted():
    draft = "meta-llama/Llama-3.2-1B-Instruct"
    plain, drafted = (
        infercalc.estimate(LLAMA, "b200", draft_tokens=n, draft_model=draft) for n in (0, 3)
    )
    more = {
        name: drafted[name] - plain[name]
        for name in ("weight_bytes_per_device", "sequence_bytes_per_device")
    }
    assert more["weight_bytes_per_device"] == pytest.approx(1.236e9 * 2, rel=0.01)
    assert more["sequence_bytes_per_device"] == 1280 * 2 * 16 * 8 * 64 * 2
    assert drafted["tpot_ms"] < plain["tpot_ms"]


def test_deepseeks_mtp_module_has_its_published_size():
    plain, drafted = (
        infercalc.estimate(R1, "mi355x", tp=4, draft_tokens=n)["weight_bytes_per_device"]
        for n in (0, 1)
    )
    assert 4 * (drafted - plain) == pytest.approx(11.6e9, rel=0.08)


@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        ({"draft_tokens": 2, "accept_length": 3.5}, "accept_length"),
        ({"draft_tokens": 2, "draft_kind": "model"}, "draft_model"),
        ({"draft_kind": "medusa"}, "draft_kind"),
        ({"decode_workers": 2}, "prefill_workers"),
        ({"prefill_workers": 1, "prefill_tp": 3}, "prefill_tp: 3"),
    ],
)
def test_what_is_not_clear_is_refused(inputs, words):
    with pytest.raises(infercalc.InputError, match=words):
        infercalc.estimate(LLAMA, "h100-sxm", **{"tp": 4} | inputs)


@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        ({"draft_tokens": 2, "draft_kind": "mtp"}, "no MTP module"),
        ({"prefill_workers": 1, "prefill_tp": 1}, "a prefill worker is"),
        ({"prefill_workers": 1, "engine": "llama.cpp"}, "no separate"),
    ],
)
def test_what_cannot_run_does_not_start(inputs, words):
    assert words in infercalc.estimate(LLAMA, "h100-sxm", tp=4, **inputs)["cannot_start"]


@pytest.mark.parametrize("users", [1, 8, 200, 5000])
def test_pools_obey_littles_law_and_decode_unhindered(users):
    found = infercalc.estimate(LLAMA, "h100-sxm", concurrency=users, input_tokens=4000, **POOLS)
    assert found["devices"] == 3 * 2 + 2 * 4
    assert found["requests_s"] * found["latency_ms"] / 1e3 == pytest.approx(users)
    assert found["tpot_ms"] == pytest.approx(found["decode_step_ms"], rel=0.05)
    assert found["ttft_ms"] > found["prefill_ms"]
    assert found["output_tok_s"] < found["ceiling_tok_s"]


def test_idle_pools_give_the_same_ttft_however_long_the_answer():
    short, long = (
        infercalc.estimate(LLAMA, "h100-sxm", concurrency=4, output_tokens=n, **POOLS)["ttft_ms"]
        for n in (500, 30_000)
    )
    assert long == pytest.approx(short, rel=0.1)


def test_a_sweep_may_mix_pools_with_replicas():
    frame = infercalc.sweep(
        model=LLAMA, hardware="h200-sxm", tp=2, rate=[1, 3], prefill_workers=[None, 2]
    )
    for row in frame.to_dict("records"):
        workers = None if np.isnan(row["prefill_workers"]) else row["prefill_workers"]
        alone = infercalc.estimate(
            LLAMA, "h200-sxm", tp=2, rate=row["rate"], prefill_workers=workers
        )
        assert row["ttft_p95_ms"] == pytest.approx(alone["ttft_p95_ms"])


@pytest.mark.parametrize("load", [0.3, 0.75])
@pytest.mark.parametrize(
    ("model", "setup"),
    [
        (LLAMA, POOLS),
        (R1, {"dp": 8, "ep": 8, "prefill_workers": 2, "max_num_batched_tokens": 2048}),
    ],
)
def test_pools_are_what_their_replay_gives(model, setup, load):
    pools, workload = (
        station(model, "h200-sxm", **setup),
        Workload(Load.OPEN, 1, 0, 4000, 200, 0.3, 0.5),
    )
    workload = workload._replace(rate=load * float(open_loop(pools, workload).capacity))
    [found] = open_loop(pools, workload).tails([90])
    seen = replay(pools, draw_requests(workload, 3000)).steady().tails(90)
    assert found.ttft == pytest.approx(seen.ttft, rel=0.4)
    assert found.tpot == pytest.approx(seen.tpot, rel=0.12)


def tpot_by_formula_and_replay(replica, workload):
    [found] = open_loop(replica, workload).tails([50])
    return found.tpot, replay(replica, draw_requests(workload, 2000)).steady().tails(50).tpot


def test_evenly_spaced_prompts_each_pause_decoding_for_a_step_of_their_own():
    """An expert model's prompt step is mostly launches, which prompts that come together share."""
    replica = station("Qwen/Qwen3-30B-A3B", "h200-sxm", engine="sglang")
    poisson = Workload(Load.OPEN, 1, 7, 1000, 250, 0, 0)
    even, replayed = tpot_by_formula_and_replay(replica, poisson._replace(arrival_cv=0))
    assert even == pytest.approx(replayed, rel=0.15)
    assert even > 1.3 * tpot_by_formula_and_replay(replica, poisson)[0]


def test_in_replay_attention_groups_take_chunks_of_their_prompts_side_by_side():
    replica = station("openai/gpt-oss-120b", "l40s", dp=8, ep=8, max_num_batched_tokens=512)
    found, replayed = tpot_by_formula_and_replay(
        replica, Workload(Load.OPEN, 1, 4, 6000, 200, 0, 0)
    )
    assert replayed == pytest.approx(found, rel=0.2)


@pytest.fixture(scope="module")
def plans():
    return infercalc.plan(
        R1,
        use_case="chat",
        rate=300,
        hardware="b200",
        engine="vllm,sglang",
        pools="any",
        draft_tokens="0,2",
        all_plans=True,
    )


def test_pools_stand_beside_the_best_single_pool():
    listed = infercalc.plan(R1, use_case="chat", rate=300, hardware="b200", pools="any")
    assert sorted(bool(plan["prefill_workers"]) for plan in listed) == [False, True]
    [single] = infercalc.plan(R1, use_case="chat", rate=300, hardware="b200")
    assert listed[0]["usd_per_hour"] < single["usd_per_hour"]


def test_a_pooled_plan_holds_in_replay_and_is_reproduced_by_estimate(plans):
    plan = next(each for each in plans if each["prefill_workers"])
    again = infercalc.estimate(**scenario_of(plan))
    assert again["ttft_tail_ms"] == pytest.approx(plan["ttft_tail_ms"], rel=1e-3)
    assert again["devices"] * plan["replicas"] == plan["devices"]
    assert replay_plan(make_context(), plan)["replay_meets_targets"]


@pytest.mark.parametrize("engine", ["vllm", "sglang"])
def test_each_pool_and_the_router_have_a_command(plans, engine):
    plan = next(
        x for x in plans if x["prefill_workers"] and x["engine"] == engine and x["draft_tokens"]
    )
    decode, prefill = (
        infercalc.estimate(command=plan[name], hardware="b200")
        for name in ("launch_command", "prefill_launch_command")
    )
    assert (decode["dp"], decode["draft_tokens"], decode["draft_kind"]) == (plan["dp"], 2, "mtp")
    assert (prefill["tp"], prefill["dp"]) == (plan["prefill_tp"], plan["prefill_dp"])
    assert any(word in plan["prefill_launch_command"] for word in ("kv_producer", "mode prefill"))
    words = shlex.split(plan["router_command"])
    assert (words.count("--prefill"), words.count("--decode")) == (
        plan["prefill_workers"],
        plan["decode_workers"],
    )


def test_drafting_stops_paying_where_the_plan_says():
    asked = {
        "hardware": "h100-sxm",
        "tp": 1,
        "input_tokens": 64,
        "output_tokens": 64,
        "acceptance_rate": 0.5,
    }
    [plan] = infercalc.plan("Qwen/Qwen3-8B", rate=20, draft_tokens=3, **asked)

    def gain(users):
        plain, drafted = (
            infercalc.estimate(
                "Qwen/Qwen3-8B", **asked, concurrency=users, load="static", draft_tokens=n
            )
            for n in (0, 3)
        )
        return plain["tpot_ms"] / drafted["tpot_ms"]

    assert (
        gain(plan["stops_paying_at_concurrency"] - 5)
        > 1
        > gain(plan["stops_paying_at_concurrency"] + 5)
    )

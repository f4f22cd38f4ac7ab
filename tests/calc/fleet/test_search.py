import math
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from infercalc.api.estimate import estimate_in
from infercalc.api.plan import load_curve, replay_plan, scenario_of
from infercalc_calc.arrays import stack, take
from infercalc_calc.estimate.deploy import deploy
from infercalc_calc.estimate.load import workload_of
from infercalc_calc.estimate.predict import memory_columns
from infercalc_calc.fleet.candidates import SEQUENCE_LIMITS, STEP_TOKEN_LIMITS
from infercalc_calc.inputs.estimate import EstimateInputs
from infercalc_calc.serving.open import CAUTION, MAX_UTILISATION, OpenLoop
from infercalc_intake.errors import InputError

LARGE = "meta-llama/Llama-3.1-70B-Instruct"


def cheapest_by_brute_force(context, plan, rate, hardware):
    """Every layout, pair of limits, count of replicas and offer, each prepared and judged alone."""
    names, setups = ("hardware", "tp", "max_num_seqs", "max_num_batched_tokens"), []
    for values in product(hardware, (1, 2, 4, 8), SEQUENCE_LIMITS, STEP_TOKEN_LIMITS):
        scenario = EstimateInputs(**scenario_of(plan) | dict(zip(names, values, strict=True)))
        priced = deploy(scenario, context)
        if (
            values[2] <= values[3]
            and memory_columns(priced.predictor, workload_of(scenario))["starts"]
        ):
            setups.append(priced)
    which, counts = np.array(list(product(range(len(setups)), range(1, 25)))).T
    predictor = take(stack([each.predictor for each in setups]), which)
    turns = workload_of(scenario)._replace(rate=1.1 * rate / counts, arrival_cv=counts**-0.5)
    loop = OpenLoop(predictor.station, turns)
    [found] = loop.tails([95], turns.rate / CAUTION)  # as docs/queueing.md states
    meets = 1e3 * found.ttft <= plan["target_ttft_ms"]
    meets &= 1e3 * found.tpot <= plan["target_tpot_ms"]
    meets &= turns.rate <= MAX_UTILISATION * loop.capacity
    return min(
        math.ceil(replicas / (offer.devices // setup.tp)) * offer.usd_per_instance_hour
        for setup, replicas in zip(
            [setups[i].setup for i in which[meets]], counts[meets], strict=True
        )
        for offer in context.catalog.offers(setup.hardware, "lambda")
        if offer.devices >= setup.tp
    )


@pytest.mark.parametrize(
    ("changes", "rate"),
    [({}, 60), ({"tpot_ms": 8}, 25), ({"model": LARGE, "ttft_ms": 1000, "tpot_ms": 50}, 9)],
)
def test_the_search_agrees_with_brute_force(context, best, changes, rate):
    hardware = ["h100-sxm", "a100-sxm-40gb"]
    plan = best(hardware=hardware, provider="lambda", rate=rate, **changes)
    # The highest rate is found to within a percent, which can cost a replica at the very edge.
    least, most = (cheapest_by_brute_force(context, plan, rate * x, hardware) for x in (1, 1.01))
    assert least - 1e-6 <= plan["usd_per_hour"] <= most + 1e-6


@settings(max_examples=20)
@given(
    model=st.sampled_from(["Qwen/Qwen3-8B", "Qwen/Qwen3-30B-A3B", LARGE]),
    unit=st.sampled_from(["rate", "rate", "users"]),
    amount=st.integers(1, 400),
    ttft_ms=st.floats(100, 3000),
    tpot_ms=st.floats(10, 100),
    spread=st.sampled_from([0, 0.3, 1]),
    harder=st.sampled_from(["amount", "ttft_ms", "tpot_ms", "percentile"]),
    factor=st.floats(1.001, 2),
)
def test_asking_for_more_never_lowers_the_bill(
    ask, model, unit, amount, ttft_ms, tpot_ms, spread, harder, factor
):
    inputs = {"rate": None, unit: amount, "ttft_ms": ttft_ms, "tpot_ms": tpot_ms}
    inputs |= {"model": model, "hardware": "h100-sxm,l40s", "input_cv": spread, "output_cv": spread}
    change = {
        "amount": {unit: math.ceil(amount * factor)},
        "ttft_ms": {"ttft_ms": ttft_ms / factor},
        "tpot_ms": {"tpot_ms": tpot_ms / factor},
        "percentile": {"percentile": 100 - 5 / factor},
    }[harder]
    easy, hard = (
        min((plan["usd_per_hour"] for plan in ask(**each)["plans"]), default=math.inf)
        for each in (inputs, inputs | change)
    )
    assert hard >= easy


def test_every_plan_meets_its_targets_and_is_reproduced_by_estimate(context, ask):
    report = ask(
        model="Qwen/Qwen3-30B-A3B",
        hardware="h100-sxm,mi300x,tpu-v6e",
        weight_dtype="bf16,fp8",
        prefix_share=0.2,
        latency_ms=6000,
        all_plans=True,
    )
    bills = [plan["usd_per_hour"] for plan in report["plans"]]
    assert bills == sorted(bills)
    assert {plan["dp"] > 1 for plan in report["plans"]} == {True, False}
    for plan in report["plans"][::3]:
        again = estimate_in(context, scenario_of(plan))
        assert again["fits"]
        for name in ("ttft_tail_ms", "tpot_tail_ms", "latency_tail_ms", "ttft_ms", "output_tok_s"):
            assert again[name] == pytest.approx(plan[name], rel=1e-4)
        if plan["devices"] == plan["devices_billed"]:
            cost = again["usd_per_m_output_tokens"]
            assert plan["usd_per_m_output_tokens"] == pytest.approx(cost)
    for plan, metric in product(report["plans"], ("ttft", "tpot", "latency")):
        assert plan[f"{metric}_tail_ms"] <= plan[f"target_{metric}_ms"]


def test_the_catalog_is_listed_once_a_device_with_the_unpriced_apart(ask):
    report = ask(hardware=None)
    priced, unpriced = ([row["hardware"] for row in report[key]] for key in ("plans", "unpriced"))
    assert len(set(priced + unpriced)) == len(priced + unpriced) > 30
    assert "rtx-4090" in unpriced
    assert all(row["usd_per_hour"] is None for row in report["unpriced"])
    assert {row["weight_dtype"] for row in report["plans"]} == {"bf16"}
    assert {
        row["basis"]
        for row in report["plans"] + report["unpriced"]
        if "inferentia" in row["hardware"]
    } == {"unmeasured"}


def test_the_frontier_is_what_nothing_beats(ask):
    plans = ask(hardware="h100-sxm,l40s,b200", all_plans=True)["plans"]
    points = [(plan["usd_per_hour"], plan["latency_tail_ms"]) for plan in plans]
    for plan, (cost, latency) in zip(plans, points, strict=True):
        beaten = any(c <= cost and t <= latency and (c, t) != (cost, latency) for c, t in points)
        assert plan["frontier"] != beaten


def test_the_slow_end_needs_a_larger_fleet(best):
    plan = best(rate=500)
    assert plan["replicas_low"] < plan["replicas"] < plan["replicas_high"]
    assert plan["usd_per_hour_low"] < plan["usd_per_hour"] < plan["usd_per_hour_high"]


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"ttft_ms": 1e5, "tpot_ms": 12, "max_num_seqs": 256}, "tpot_ms"),
        ({"ttft_ms": 100, "tpot_ms": None}, "ttft_ms"),
        ({"ttft_ms": None, "tpot_ms": None, "latency_ms": 4000}, "latency_ms"),
        ({"ttft_ms": None, "tpot_ms": None, "max_num_seqs": 8}, "max_num_seqs"),
        ({"ttft_ms": None, "tpot_ms": None, "gpu_memory_utilization": 0.25}, "kv_memory"),
    ],
)
def test_the_binding_constraint(best, changes, expected):
    assert best(tp=1, **changes)["binding_constraint"] == expected


@pytest.mark.parametrize(
    "changes",
    [{"ttft_ms": 5}, {"tpot_ms": 0.5}, {"budget_usd_per_month": 100}, {"devices": 1}],
)
def test_what_it_says_to_relax_gives_a_plan(ask, changes):
    report = ask(**changes)
    assert report["plans"] == []
    relax = report["closest"][0]["relax"]
    assert relax.keys() == changes.keys()
    assert ask(**relax)["plans"]


def test_only_what_can_run_is_offered(ask):
    report = ask(hardware="mi300x,h100-sxm,v100", engine="trtllm", rate=1)
    assert [plan["hardware"] for plan in report["plans"]] == ["h100-sxm"]
    assert "does not run" in report["left_out"]["mi300x"]
    assert "fp8" in ask(hardware="v100", weight_dtype="fp8")["verdict"]


def test_a_huge_model_spans_nodes_and_a_mac_cannot_hold_it(ask, best):
    huge = {"model": "meta-llama/Llama-3.1-405B-Instruct", "ttft_ms": None, "tpot_ms": None}
    plan = best(**huge, rate=1)
    assert plan["tp"] == 8
    assert plan["pp"] > 1
    assert "nodes" in plan["launch_note"]
    assert "do not fit" in ask(**huge, hardware="m2-ultra")["verdict"]


def test_the_most_traffic_for_some_devices_is_what_needs_them(best):
    most = best(rate=None, devices=16)
    assert most["devices"] == 16
    assert best(rate=most["fleet_rate"])["devices"] == 16
    assert best(rate=most["fleet_rate"] * 1.01)["devices"] > 16


def test_the_most_traffic_for_a_budget_is_what_costs_it(best):
    hardware = "h100-sxm,b200,l40s"
    most = best(rate=None, budget_usd_per_month=20_000, hardware=hardware)
    assert most["usd_per_month"] <= 20_000
    assert best(rate=most["fleet_rate"] * 1.01, hardware=hardware)["usd_per_month"] > 20_000


def test_owned_devices_need_no_price(best):
    plan = best(rate=None, devices=4, hardware="rtx-4090")
    assert plan["fleet_rate"] > 0
    assert plan["usd_per_hour"] is None


def test_users_obey_littles_law(best):
    plan = best(rate=None, users=3000, think_s=10)
    assert plan["fleet_rate"] * (10 + plan["latency_ms"] / 1e3) == pytest.approx(3000, rel=0.01)


def test_a_plan_holds_in_replay_and_half_its_fleet_does_not(context, best):
    plan = best(rate=200)
    assert replay_plan(context, plan)["replay_meets_targets"]
    assert not replay_plan(context, plan | {"rate": 2 * plan["rate"]})["replay_meets_targets"]


def test_the_curve_passes_through_the_plan(context, best):
    plan = best()
    curve = load_curve(context, plan)
    at_plan = next(point for point in curve if point["rate"] == plan["rate"])
    assert at_plan["ttft_tail_ms"] == pytest.approx(plan["ttft_tail_ms"])
    assert at_plan["fleet_peak_rate"] == pytest.approx(100)
    assert curve[0]["tpot_tail_ms"] < plan["tpot_tail_ms"] < curve[-1]["tpot_tail_ms"]


def test_explicit_inputs_win_over_a_use_case(ask):
    demand = ask(use_case="reasoning", output_tokens=None, tpot_ms=None)["demand"]
    assert (demand["input_tokens"], demand["output_tokens"], demand["ttft_ms"]) == (1000, 4000, 500)


def test_max_model_len_has_room_for_the_long_requests(ask):
    draw = np.random.default_rng(0).lognormal
    variance = math.log(2)  # a cv of 1
    lengths = sum(mean * draw(-variance / 2, variance**0.5, 100_000) for mean in (1000, 200))
    limit = ask(input_cv=1, output_cv=1)["demand"]["max_model_len"]
    assert 0 < np.mean(lengths > limit) < 0.001
    refused = ask(input_cv=1, output_cv=1, max_model_len=4096)["demand"]["too_long_share"]
    assert refused == pytest.approx(np.mean(lengths > 4096), rel=0.15)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"rate": None}, "rate: give the traffic"),
        ({"users": 5}, "either rate or users"),
        ({"hardware": "h100-sxm,h1000"}, "hardware: 'h1000'"),
        ({"engine": "transformers"}, "not a server"),
        ({"provider": "acme", "ttft_ms": 1}, "provider: 'acme'"),
        ({"use_case": "poetry"}, "Choose from: chat"),
        ({"input_tokens": "200k"}, "the model's context"),
        ({"replica_rate": 5, "hardware": None}, "replica_rate"),
        ({"tp": 3}, "tp: 3"),
        ({"headroom": 10}, "headroom"),
        ({"api_usd_per_m_input": 1}, "together"),
        ({"ttft": 5}, "Nearest: ttft_ms"),
    ],
)
def test_bad_questions_name_the_field(ask, changes, message):
    with pytest.raises(InputError, match=message):
        ask(**changes)

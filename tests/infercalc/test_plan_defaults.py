"""With no flag to ask for it, a plan is one that would work, or a refusal with the cause."""

import numpy as np
import pytest

import infercalc
from infercalc_calc.traffic.readers import read_trace

QWEN, LLAMA_70B = "Qwen/Qwen3-32B", "meta-llama/Llama-3.3-70B-Instruct"
CHAT = {"model": QWEN, "use_case": "chat"}


def test_mean_lengths_alone_leave_room_for_real_traffic(reference):
    trace = read_trace(reference / "formats/azure/conv-2023.csv")
    question = {"model": QWEN, "hardware": "h100-sxm", "rate": 200, "ttft_ms": 2000, "tpot_ms": 60}
    means = {"input_tokens": trace.input_tokens.mean(), "output_tokens": trace.output_tokens.mean()}
    spreads = {
        "input_cv": trace.input_tokens.std() / means["input_tokens"],
        "output_cv": trace.output_tokens.std() / means["output_tokens"],
    }
    guessed, known = (infercalc.plan(**question, **means, **more)[0] for more in ({}, spreads))
    assert guessed["devices"] == pytest.approx(known["devices"], rel=0.06)
    assert np.mean(trace.input_tokens + trace.output_tokens > guessed["max_model_len"]) < 0.001


def test_requests_past_the_context_miss_their_targets(cli):
    question = ("plan", "--model", "meta-llama/Meta-Llama-3-70B", "--hardware", "h200-sxm")
    result = cli(*question, "--use-case", "reasoning", "--rate", 14)
    assert result.code == 1
    assert "13.1% of requests are longer than the model's context" in result.out + result.err


def test_a_few_refused_requests_leave_less_room_for_slow_ones():
    question = {**CHAT, "hardware": "h100-sxm", "rate": 500, "tp": 2, "max_model_len": 8192}
    none, some = (infercalc.plan(**question, too_long_share=s)[0] for s in (0, 0.045))
    assert some["capacity_rate"] < none["capacity_rate"]
    assert infercalc.plan(**question, too_long_share=0.06) == []


def test_a_target_that_an_idle_replica_barely_meets_is_out_of_reach(cli):
    question = ("plan", "--model", QWEN, "--hardware", "l40s", "--use-case", "retrieval")
    result = cli(*question, "--rate", 10, "--replay")
    assert result.code == 1
    assert "out of reach" in result.out + result.err


@pytest.mark.parametrize("hardware", ["h100-sxm", "a100-sxm-80gb"])
def test_a_plan_that_was_replayed_has_passed(hardware):
    plans = infercalc.plan(QWEN, hardware=hardware, use_case="code", rate=60, replay=True)
    assert plans[0]["replay_ttft_tail_ms"] <= 1000
    assert plans[0]["replay_tpot_tail_ms"] <= 40


@pytest.mark.parametrize("price", [{"usd_per_device_hour": 2}, {"purchase_usd_per_device": 30_000}])
@pytest.mark.parametrize("hardware", [None, "h100-sxm,b200"])
def test_one_price_needs_one_device(price, hardware):
    with pytest.raises(infercalc.InputError, match="price of one device"):
        infercalc.plan(**CHAT, rate=20, hardware=hardware, **price)


@pytest.mark.parametrize(
    ("limit", "status"),
    [
        (("--devices", 2), 1),
        (("--devices", 5), 0),
        (("--budget-usd-per-month", 1500), 1),
        (("--budget-usd-per-month", "20k"), 0),
    ],
)
def test_a_limit_holds_for_all_workloads_together(cli, faults, limit, status):
    scenario = faults / "scenario-five-models.json"
    result = cli("plan", "--scenario", scenario, "--hardware", "l40s", *limit, "--json")
    assert (result.code, len(result.json())) == (status, 0 if status else 5)
    assert ("together" in result.err) == bool(status)


@pytest.mark.parametrize(("hardware", "sold_together"), [("b200", 8), ("mi300x", 8), ("l40s", 1)])
def test_devices_are_bought_as_they_are_sold(hardware, sold_together):
    question = {"weight_dtype": "fp8", "rate": 12, "input_tokens": 3000, "output_tokens": 400}
    plan = infercalc.plan(
        LLAMA_70B, hardware=hardware, purchase_usd_per_device=50_000, **question, usd_per_kwh=0
    )[0]
    assert plan["devices_billed"] == -(-plan["devices"] // sold_together) * sold_together
    assert plan["usd_per_month"] * 48 == pytest.approx(plan["devices_billed"] * 50_000)


@pytest.mark.parametrize(
    ("lengths", "cause"),
    [((3000, 400), "19.% of the peak FLOP/s"), ((10, 20_000), "% of the peak (bandwidth|FLOP)")],
)
def test_a_measured_rate_past_the_hardwares_ceiling_is_refused(lengths, cause):
    question = {"hardware": "a100-sxm-80gb", "tp": 4, "devices": 24, "replica_rate": 5, "rate": 25}
    with pytest.raises(infercalc.InputError, match=cause):
        infercalc.plan(LLAMA_70B, **question, input_tokens=lengths[0], output_tokens=lengths[1])


def test_where_only_a_price_is_missing_that_is_the_advice(cli):
    question = ("plan", "--model", QWEN, "--use-case", "chat", "--rate", 5, "--hardware", "h20")
    unpriced = cli(*question, "--devices", 8)
    assert "give usd_per_device_hour" in unpriced.out + unpriced.err
    assert "raise devices" not in unpriced.out + unpriced.err
    assert cli(*question, "--devices", 8, "--usd-per-device-hour", 1).code == 0


def test_k_is_a_thousand_but_for_tokens():
    question = {**CHAT, "hardware": "h100-sxm"}
    plan = infercalc.plan(**question, users="10k", input_tokens="1k")[0]
    assert (plan["users"], plan["input_tokens"]) == (10_000, 1024)
    spelt, whole = (infercalc.plan(**question, budget_usd_per_month=b) for b in ("20k", 20_000))
    assert spelt == whole != []

import subprocess
import sys

import pytest

import infercalc
from infercalc_calc.inputs.estimate import EstimateInputs

LLAMA = "meta-llama/Llama-3.1-70B-Instruct"
FLAGS = ("estimate", "--model", LLAMA, "--hardware", "h100-sxm")


def warned(result, words):
    return any(words in warning for warning in result["warnings"])


def test_the_command_and_python_agree(cli):
    run = cli(*FLAGS, "--tp", 4, "--concurrency", "1,024", "--input-tokens", "2k", "--json")
    assert run.code == 0
    assert run.json() == infercalc.estimate(
        LLAMA, "h100-sxm", tp=4, concurrency=1024, input_tokens=2048
    )


def test_a_result_holds_the_inputs_that_reproduce_it():
    first = infercalc.estimate(LLAMA, "NVIDIA H200", tp=2, weight_dtype="FP8", concurrency=16)
    again = infercalc.estimate(**{name: first[name] for name in EstimateInputs.model_fields})
    for name in ("ttft_ms", "tpot_ms", "kv_tokens", "usd_per_m_output_tokens"):
        assert again[name] == first[name]


def test_cost_is_the_whole_bill_over_output_tokens():
    result = infercalc.estimate(LLAMA, "h100-sxm", tp=4, concurrency=32, usd_per_device_hour=2.25)
    assert (result["usd_per_hour"], result["usd_per_month"]) == (9, 6570)
    assert result["usd_per_m_output_tokens"] * result["output_tok_s"] == pytest.approx(2500)


def test_the_default_price_is_the_cheapest_named_one_that_can_host_the_replica():
    one, four = (infercalc.estimate("Qwen/Qwen3-4B", "l4", tp=tp) for tp in (1, 4))
    assert (one["provider"], one["instance"], one["price_as_of"]) == (
        "gcp",
        "g2-standard-4",
        "2026-07-30",
    )
    assert (four["instance"], four["usd_per_hour"]) == ("g2-standard-48", 4.0017)


def test_no_price_is_never_zero(cli):
    result = infercalc.estimate(LLAMA, "mi325x")
    assert result["usd_per_hour"] is result["usd_per_m_output_tokens"] is None
    assert "no price" in cli("estimate", "--model", LLAMA, "--hardware", "mi325x").out


def test_a_model_that_does_not_fit_gets_an_answer_whose_remedies_work(cli):
    result = infercalc.estimate(LLAMA, "h100-sxm")
    assert not result["fits"]
    assert result["tpot_ms"] is result["usd_per_m_output_tokens"] is None
    assert result["short_bytes_per_device"] / 2**30 == pytest.approx(
        131.4 + 3.8 + 0.4 - 77.8, abs=0.5
    )
    assert {"tp": 2} in result["remedies"]
    assert all(infercalc.estimate(LLAMA, "h100-sxm", **fix)["fits"] for fix in result["remedies"])
    run = cli(*FLAGS)
    assert run.code == 0
    assert "does not fit" in run.out


def test_users_past_the_pool_queue():
    few, many = (
        infercalc.estimate(LLAMA, "h100-sxm", tp=4, input_tokens=16_000, concurrency=users)
        for users in (100, 200)
    )
    assert many["starts"]
    assert not many["fits"]
    assert "has room for only" in many["verdict"]
    assert many["output_tok_s"] == pytest.approx(few["output_tok_s"])
    assert many["ttft_ms"] > 2 * few["ttft_ms"]


@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        ({"weight_dtype": "nf4", "engine_version": "0.19.0"}, "bitsandbytes"),
        ({"tp": 8, "input_tokens": 200_000}, "past the model's context"),
        ({"tp": 8, "engine": "trtllm"}, "Memory overhead is an estimate"),
    ],
)
def test_doubtful_results_say_so(inputs, words):
    assert warned(infercalc.estimate(LLAMA, "h100-sxm", **inputs), words)


@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        ({"tp": 4, "rate": 1000}, "It is overloaded"),
        ({"tp": 2}, "vLLM starts only with a max_model_len of at most 4"),
        ({"tp": 4, "rate": 1, "input_cv": 2, "max_model_len": 2000}, "would be refused"),
    ],
)
def test_what_is_certain_is_in_the_verdict(inputs, words):
    assert words in infercalc.estimate(LLAMA, "h100-sxm", **inputs)["verdict"]


def test_a_rate_near_capacity_is_warned_of():
    most = infercalc.estimate(LLAMA, "h100-sxm", tp=4, load="saturated")["requests_s"]
    near, half = (infercalc.estimate(LLAMA, "h100-sxm", tp=4, rate=most * k) for k in (0.9, 0.4))
    assert not near["overloaded"]
    assert warned(near, "Near overload")
    assert not warned(half, "Near overload")


def test_ranges_widen_away_from_the_measurements():
    results = [
        infercalc.estimate("Qwen/Qwen3-4B", each) for each in ("h100-sxm", "mi210", "inferentia2")
    ]
    assert [each["basis"] for each in results] == ["measured nearby", "extrapolated", "unmeasured"]
    near, far, unknown = (each["tpot_ms_high"] / each["tpot_ms"] for each in results)
    assert near < far <= unknown


def test_the_nearest_measurement_is_the_same_run_where_there_is_one():
    inputs = {"tp": 4, "concurrency": 32, "input_tokens": 1024, "output_tokens": 128}
    first = infercalc.estimate("Qwen/Qwen3-32B", "h100-sxm", **inputs)["nearest"][0]
    assert {name: first[name] for name in inputs} == inputs
    assert first["url"].startswith("https://")


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (
            ("--tp", 3),
            "tp: 3 does not divide this model's attention heads evenly. Use one of: 1, 2, 4, 8",
        ),
        (("--ep", 2), "ep: 2 needs experts"),
        (("--cp", 2), "cp: 2"),
        (("--pp", 81), "pp: 81"),
        (("--concurrency", -4), "concurrency"),
        (("--concurrency", "1e30"), "concurrency"),
        (("--input-tokens", "nan"), "input_tokens"),
        (("--engine", "vlm"), "vllm"),
        (("--load", "heavy"), "saturated"),
        (("--rate", 2, "--concurrency", 2), "not both"),
        (("--gpu-memory-utilization", 90), "gpu_memory_utilization"),
        (("--hardware", "a100"), "a100-sxm-80gb"),
        (("--provider", "awz"), "aws"),
        (("--profile", "missing.json"), "profile"),
    ],
)
def test_bad_input_gets_one_message(cli, flags, words):
    run = cli(*FLAGS, *flags, "--json")
    assert (run.code, run.out) == (2, "")
    assert words in run.err
    assert len(run.err.splitlines()) == 1


def test_an_estimate_loads_nothing_heavy():
    code = (
        "import sys, infercalc.cli.estimate; infercalc.estimate('Qwen/Qwen3-8B', 'l40s');"
        "print({'pandas', 'scipy', 'torch', 'streamlit', 'transformers'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"

"""The working, read as a person would: the printed numbers must give the printed result."""

import math
import re

import pytest

import infercalc
from infercalc.api.context import make_context
from infercalc.api.plan import plan_in
from infercalc.words.working import plan_working, working

LLAMA, LARGE = "meta-llama/Llama-3.1-8B-Instruct", "meta-llama/Llama-3.1-70B-Instruct"
UNITS = {
    "GiB": 2**30,
    "B": 1,
    "GB": 1e9,
    "GB/s": 1e9,
    "TFLOP": 1e12,
    "TFLOP/s": 1e12,
    "ms": 1e-3,
    "s": 1,
    "tokens/s": 1,
    "requests/s": 1,
}
SIGNS = {"×": "*", "÷": "/", "−": "-", "⌊": "floor(", "⌋": ")", "⌈": "ceil(", "⌉": ")"}


def value_of(printed):
    text = re.sub(r"(?<=\d),(?=\d)|\$", "", printed).replace("%", "/100")
    text = re.sub(r"([\d.]+) ([A-Za-z/]+)", lambda m: f"({m[1]} * {UNITS[m[2]]})", text)
    names = {"floor": math.floor, "ceil": math.ceil, "max": max, "__builtins__": {}}
    return eval(text.translate(str.maketrans(SIGNS)), names)


def check(steps_by_key, result):
    for key, steps in steps_by_key.items():
        for step in steps:
            assert value_of(step.numbers) == pytest.approx(value_of(step.result), rel=3e-3), step
        if result[key]:
            reported = result[key] / 1e3 if key.endswith("_ms") else result[key]
            assert value_of(steps[-1].result) == pytest.approx(reported, rel=1e-3), key


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"concurrency": 32},
        {"concurrency": 5000},
        {"concurrency": 16, "load": "static"},
        {"concurrency": 2000, "load": "static"},
        {"load": "saturated"},
        {"rate": 5, "input_cv": 0.5, "output_cv": 0.5},
        {"rate": 0.01},
        {"rate": 500},
        {"concurrency": 8, "output_tokens": 1},
        {"concurrency": 8, "prefix_share": 0.8},
        {"concurrency": 8, "draft_tokens": 3},
        {"concurrency": 64, "model": LARGE, "tp": 4, "pp": 2},
        {"concurrency": 64, "model": "deepseek-ai/DeepSeek-R1-0528", "dp": 16, "ep": 16},
        {"concurrency": 4, "model": "openai/gpt-oss-20b", "engine": "sglang"},
        {"hardware": "rtx-4090", "engine": "llama.cpp", "weight_dtype": "q4_k_m"},
        {"model": LARGE},
        {"concurrency": 64, "prefill_workers": 2, "decode_workers": 3},
        {"concurrency": 8, "adapters": 4},
        {"concurrency": 8, "draft_tokens": 3, "accept_length": 2.5},
        {"concurrency": 8, "requests": 40},
        {"concurrency": 8, "model": "Qwen/Qwen2.5-VL-7B-Instruct", "images": 2},
    ],
    ids=str,
)
def test_an_estimates_working_multiplies_out(changes):
    result = infercalc.estimate(**{"model": LLAMA, "hardware": "h100-sxm", **changes})
    check(working(result), result)


def test_most_users_multiplies_out_to_the_very_user():
    small = "layers=2,hidden=256,heads=4,vocab=1000"  # so many users that any rounding shows
    result = infercalc.estimate(small, "h100-sxm", input_tokens=8, output_tokens=8)
    assert result["max_concurrency"] > 1e5
    assert value_of(working(result)["max_concurrency"][-1].numbers) == result["max_concurrency"]


def test_every_headline_of_a_running_replica_has_its_working():
    steps = working(infercalc.estimate(LLAMA, "h100-sxm", concurrency=8))
    headlines = "max_concurrency ttft_ms tpot_ms output_tok_s ceiling_tok_s mbu mfu"
    assert set(steps) == {*headlines.split(), "usd_per_month", "usd_per_m_output_tokens"}


def test_a_wrong_figure_would_show():
    result = infercalc.estimate(LLAMA, "h100-sxm", concurrency=8)
    [step] = working(result | {"mbu": result["mbu"] / 2})["mbu"]
    assert value_of(step.numbers) == pytest.approx(2 * value_of(step.result), rel=3e-3)


@pytest.mark.parametrize(
    "question",
    [
        {"rate": 200, "tpot_ms": 40, "peak_to_average": 2, "spare_replicas": 1},
        {"users": 2000, "discount": 0.3},
        {"devices": 16, "tpot_ms": 40, "spare_replicas": 2, "peak_to_average": 1.5},
    ],
    ids=str,
)
def test_a_plans_working_multiplies_out(question):
    report = plan_in(make_context(), {"model": LLAMA, "hardware": "h100-sxm,a10g", **question})
    assert report["plans"]
    for plan in report["plans"]:
        check(plan_working(plan, report["demand"]), plan)

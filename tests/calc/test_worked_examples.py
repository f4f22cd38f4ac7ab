"""Published worked examples, chiefly from Databricks' "LLM Inference Performance Engineering"."""

import json

import pytest

import infercalc
from infercalc_calc.step import roofline


def static(model, hardware="a100-sxm-80gb", **inputs):
    return infercalc.estimate(model, hardware, load="static", **inputs)


def test_seven_billion_parameters_in_14_ms_use_half_of_2_tb_s():
    assert roofline.mbu(7e9 * 2, 14e-3, 2e12) == pytest.approx(0.5)


def test_llama_7b_cache_grows_with_users_and_weights_do_not():
    one, four = (
        static("huggyllama/llama-7b", concurrency=users, input_tokens=2000, output_tokens=48)
        for users in (1, 4)
    )
    assert one["kv_needed_bytes_per_device"] == 1_073_741_824 == 32 * 33_554_432
    assert four["kv_needed_bytes_per_device"] == 4 * 1_073_741_824
    assert four["weight_bytes_per_device"] == one["weight_bytes_per_device"] == 2 * 6_738_415_616
    assert four["decode_weight_bytes"] == one["decode_weight_bytes"]


def test_100_ms_a_token_is_10_tokens_a_second(tmp_path):
    """One user of a device so slow that reading the weights alone takes 100 ms."""
    weights_gb = 2 * (6_738_415_616 - 32_000 * 4096) / 1e9  # the input embedding is not read
    slow = {"id": "slow", "memory_gb_nominal": 80, "bandwidth_gb_s": 10 * weights_gb}
    catalog = tmp_path / "slow.json"
    catalog.write_text(json.dumps(slow | {"fp16_tflops": 100}))
    result = static("huggyllama/llama-7b", "slow", input_tokens=1, output_tokens=2, catalog=catalog)
    assert result["ceiling_tok_s"] == pytest.approx(10, rel=0.001)
    assert 5 < result["user_tok_s"] < 10


@pytest.mark.parametrize("hardware", ["a100-sxm-40gb", "a100-sxm-80gb"])
def test_512_more_input_tokens_cost_mpt_7b_less_than_8_more_output_tokens(hardware):
    def latency(prompt, answer):
        inputs = {"input_tokens": prompt, "output_tokens": answer}
        return static("mosaicml/mpt-7b", hardware, **inputs)["latency_ms"]

    assert latency(512, 64) < latency(1024, 64) < latency(512, 72)


@pytest.mark.parametrize(
    ("small", "large", "size_ratio", "published"),
    [
        ("mosaicml/mpt-7b", "mosaicml/mpt-30b-chat", 4.5, 2.5),
        ("meta-llama/Llama-2-13b-hf", "meta-llama/Llama-2-70b-hf", 5.3, 2),
    ],
)
def test_latency_grows_less_than_size_once_fixed_costs_weigh(small, large, size_ratio, published):
    """The published ratios are approached with wide tensor parallelism, and not on few devices."""

    def ratio(tp):
        inputs = {"tp": tp, "input_tokens": 512, "output_tokens": 64}
        return static(large, **inputs)["latency_ms"] / static(small, **inputs)["latency_ms"]

    assert ratio(8) < ratio(2) < size_ratio
    assert 0.8 * published < ratio(8) < (published + size_ratio) / 2 + 0.3


def test_the_same_tokens_are_bound_by_prefill_or_by_decode():
    reading, writing = (
        static("meta-llama/Llama-3.1-8B-Instruct", concurrency=8, input_tokens=i, output_tokens=o)
        for i, o in ((2000, 20), (20, 2000))
    )
    assert reading["ttft_ms"] > 0.7 * reading["latency_ms"]
    assert writing["ttft_ms"] < 0.01 * writing["latency_ms"]
    assert (reading["prefill_limit"], writing["decode_limit"]) == ("compute", "bandwidth")

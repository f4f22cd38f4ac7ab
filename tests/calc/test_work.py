"""Bytes and FLOPs against hand counts and a simulation."""

import json

import numpy as np
import pytest

import infercalc
from infercalc_calc.step.work import experts_touched

LLAMA = "meta-llama/Llama-3.1-8B-Instruct"


def test_a_decode_step_reads_all_but_the_input_table_and_the_cache_at_mean_length():
    result = infercalc.estimate(
        LLAMA, "h100-sxm", concurrency=4, input_tokens=900, output_tokens=200
    )
    assert result["decode_weight_bytes"] == 2 * (8_030_261_248 - 128_256 * 4096)
    assert result["decode_kv_bytes"] == 4 * 1000 * 131_072
    assert result["ceiling_tok_s"] == pytest.approx(4 * 3350e9 / 15.534e9, rel=1e-3)
    assert result["mbu"] == pytest.approx(15.534e9 / result["tpot_ms"] / 3350e6, rel=1e-3)
    assert result["ridge_flops_per_byte"] == pytest.approx(295.2, abs=0.1)


def test_prefill_flops_are_twice_the_parameters_plus_causal_attention():
    result = infercalc.estimate(LLAMA, "h100-sxm", input_tokens=8192)
    layers, head = 2 * 6_979_321_856 * 8192, 2 * 128_256 * 4096
    attention = 32 * 2 * 8192**2 * 32 * 128
    assert result["prefill_flops"] == pytest.approx(layers + head + attention)


def test_a_text_step_reads_no_vision_tower_and_only_its_windows():
    result = infercalc.estimate(
        "google/gemma-3-27b-it", "h200-sxm", input_tokens=9900, output_tokens=200
    )
    assert result["decode_weight_bytes"] == 2 * 27_009_346_304
    assert result["decode_kv_bytes"] == (10 * 10_000 + 52 * 1024) * 8192


def test_one_token_reads_only_its_own_experts():
    result = infercalc.estimate("mistralai/Mixtral-8x7B-v0.1", "h200-sxm")
    assert result["decode_weight_bytes"] / 2 == pytest.approx(12.9e9 - 32_000 * 4096, rel=0.005)


@pytest.mark.parametrize(("experts", "active", "tokens"), [(8, 2, 3), (128, 8, 20), (256, 8, 64)])
def test_experts_touched_matches_drawing_them(experts, active, tokens):
    draws = np.random.default_rng(0).random((300, tokens, experts)).argsort()[..., :active]
    drawn = np.mean([len(np.unique(step)) for step in draws])
    assert experts_touched(experts, active, tokens) == pytest.approx(drawn, rel=0.02)


def test_cards_that_take_turns_cannot_pass_their_share_of_the_peak():
    result = infercalc.estimate("meta-llama/Meta-Llama-3-70B", "l40s", engine="llama.cpp", pp=4)
    assert 0.15 < result["mbu"] < 0.25


def test_weight_only_formats_save_bytes_and_not_flops():
    wide, packed, fp8 = (
        infercalc.estimate(LLAMA, "a100-sxm-80gb", weight_dtype=name, input_tokens=4096)
        for name in ("bf16", "int4", "fp8")
    )
    assert packed["tpot_ms"] < 0.7 * wide["tpot_ms"]
    assert packed["prefill_ms"] > 0.95 * wide["prefill_ms"]
    assert fp8["peak_tflops"] == 312


@pytest.mark.parametrize(("family", "all_reduces"), [("qwen3", 2), ("olmo2", 3)])
def test_a_norm_over_all_heads_costs_each_layer_a_third_all_reduce(tmp_path, family, all_reduces):
    def communication_ms(model_type):
        sizes = {"hidden_size": 512, "intermediate_size": 2048, "num_hidden_layers": 4}
        heads = {"num_attention_heads": 4, "num_key_value_heads": 4, "vocab_size": 1000}
        config = tmp_path / f"{model_type}.json"
        config.write_text(json.dumps({"model_type": model_type, **sizes, **heads}))
        return infercalc.estimate(str(config), "h100-sxm", tp=2)["step_communication_ms"]

    ratio = communication_ms(family) / communication_ms("llama")
    assert ratio == pytest.approx(all_reduces / 2, rel=0.01)

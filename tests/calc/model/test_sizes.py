from dataclasses import replace

import numpy as np
import pytest

from infercalc_calc.model import sizes
from infercalc_calc.model.load import load_model
from infercalc_calc.model.parts import Role
from infercalc_calc.model.presets import preset_ids


def test_llama_7b_caches_a_gibibyte_at_2048_tokens(kv):
    assert kv(load_model("huggyllama/llama-7b"), 2048) == 1_073_741_824


def test_deepseek_r1_caches_70272_bytes_a_token(kv):
    assert kv(load_model("deepseek-ai/DeepSeek-R1-0528"), 1) == 70_272


@pytest.mark.parametrize(
    ("name", "billions"),
    [("Mixtral-8x7B", 12.9), ("Qwen3-235B-A22B", 22.2), ("DeepSeek-R1-0528", 37.5)],
)
def test_active_parameters_are_the_published(name, billions):
    active = sizes.params_active(load_model(name).architecture)
    assert active == pytest.approx(billions * 1e9, rel=0.01)


def test_the_presets_that_have_no_reference_row():
    assert sizes.params_total(load_model("distilgpt2").architecture) == 81_912_576
    assert sizes.params_total(load_model("gpt-3").architecture) == pytest.approx(174.6e9, rel=1e-3)


def test_the_cache_takes_arrays_and_never_shrinks(kv):
    lengths = np.array([0, 1, 127, 128, 129, 4096, 4097, 10**6])
    for name in preset_ids():
        held = kv(load_model(name), lengths)
        assert held[0] == 0 and held[1] > 0 and (np.diff(held) >= 0).all(), name


def test_recurrent_state_is_in_32_bits_and_convolution_state_in_16():
    model = load_model("Qwen3-Next-80B-A3B")
    layer = 32 * 128 * 128 * 4 + 8192 * 4 * 2
    assert sizes.state_bytes(model.architecture, model.precision) == 36 * layer


def test_a_shape_can_be_cut_down_and_hashed(tiny):
    shape = load_model(tiny).architecture
    one_layer = replace(shape, groups=(replace(shape.groups[0], count=1),))
    assert one_layer == load_model({**tiny, "num_hidden_layers": 1}).architecture
    assert len({load_model(tiny), load_model(tiny)}) == 1


def test_keys_and_values_split_no_further_than_their_heads(tiny):
    weights = load_model(tiny).architecture.weights
    limited = [w for w in weights if w.role is Role.MIXER and w.max_split == 2]
    assert sum(w.params for w in limited) == 2 * 2 * 128 * 256


def test_latent_attention_costs_more_a_pair_in_decode_than_in_prefill():
    latent, indexer = load_model("DeepSeek-V3.2").architecture.groups[0].mixer.caches
    [dense] = load_model("DeepSeek-R1").architecture.groups[0].mixer.caches
    assert (dense.decode_flops, dense.prefill_flops) == (278_528, 81_920)
    assert latent.prefill_flops == 278_528  # tokens that an indexer picks are never expanded
    assert (latent.span, latent.max_split, indexer.indexer) == (2048, 1, True)

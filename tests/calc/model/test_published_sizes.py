"""Models whose files or published sizes say what the reading must give."""

import pytest

import infercalc
from infercalc_calc.model.load import load_model


@pytest.mark.parametrize(
    ("model", "weight_dtype", "size"),
    [
        ("Nemotron-3-Nano", "q4_k_m", 24.66e9),
        ("Nemotron-3-Nano", "iq4_xs", 18.13e9),
        ("gpt-oss-20b", "q8_0", 11.27 * 2**30),
        ("gpt-oss-20b", "q4_k_m", 11 * 2**30),
    ],
)
def test_gguf_files(model, weight_dtype, size):
    found = infercalc.model(model, weight_dtype=weight_dtype)["weight_bytes"]
    assert found == pytest.approx(size, rel=0.02)


@pytest.mark.parametrize("weight_dtype", ["q8_0", "fp16"])
def test_gpt_oss_fits_a_16_gb_card_under_every_gguf_name(weight_dtype):
    setup = {"engine": "llama.cpp", "weight_dtype": weight_dtype}
    assert infercalc.estimate("gpt-oss-20b", "rtx-4080", **setup)["fits"]


def test_mistrals_own_layout(faults):
    model = load_model(faults / "mistral-params.json")
    assert (model.architecture.params(), model.warnings) == (7_241_732_096, ())


def test_kimi_k3(reference):
    model = load_model(reference / "configs" / "moonshotai--Kimi-K3.json")
    assert (model.architecture.params(), model.warnings) == (pytest.approx(2.8e12, rel=0.01), ())


def test_the_thinker_is_not_said_to_be_left_out(faults):
    assert "thinker" not in " ".join(load_model(faults / "qwen3-omni.json").warnings)


def test_sizes_taken_from_the_family_are_named():
    bare = {"model_type": "llama", "hidden_size": 4096, "num_hidden_layers": 32}
    (warning,) = load_model(bare | {"num_attention_heads": 32}).warnings
    assert "intermediate_size=11008, vocab_size=32000, num_key_value_heads=32" in warning

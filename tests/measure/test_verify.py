"""The reader against transformers, family by family, at sizes that build in a moment."""

import json
import sys
from dataclasses import fields

import pytest
from transformers import CONFIG_MAPPING, AutoConfig

from infercalc_calc.model import sizes
from infercalc_calc.model.config.families import from_transformers
from infercalc_calc.model.load import load_config, load_model
from infercalc_calc.model.precision import WIDE
from infercalc_intake.errors import InputError
from infercalc_measure.verify import count

FAMILIES = """
afmoe apertus bailing_hybrid cohere2 deepseek_v32 exaone4 falcon falcon_h1 gemma2 gemma3n_text
gemma4_text glm4 gpt_bigcode gpt_neo gpt_oss jamba kimi_linear lfm2 llama4_text mamba2 minicpm3
minimax olmo_hybrid phi phimoe qwen2_moe qwen3_next smollm3 stablelm starcoder2 zamba2
""".split()  # noqa: SIM905


def compare(config, tolerance):
    ours, theirs = load_model(config).architecture, count(config)
    assert sizes.params_text(ours) == pytest.approx(theirs.params_text, rel=tolerance)
    for context in (100, 32768):
        assert sizes.kv_bytes(ours, WIDE["bf16"], context) == 2 * theirs.kv_values(context)
    return ours, theirs


def test_the_oracle_against_a_hand_count():
    counted = count(
        load_config("layers=2,hidden=64,heads=4,kv_heads=2,intermediate=96,vocab=50,window=8")
    )
    assert counted.params_total == 2 * (3 * 64 * 64 + 3 * 64 * 96 + 128) + 2 * 3200 + 64
    assert (counted.kv_values(5), counted.kv_values(1000)) == (2 * 64 * 5, 2 * 64 * 8)


@pytest.mark.parametrize("model_type", FAMILIES)
def test_families(model_type):
    """Per-layer lists are left to each side's own defaults."""
    config = json.loads(AutoConfig.for_model(model_type).to_json_string())
    layers = config.get("num_hidden_layers", 0)
    if layers > 8 and model_type not in ("zamba2", "gemma3n_text"):
        listed = [key for key, value in config.items() if isinstance(value, list)]
        config = {k: v for k, v in config.items() if k not in (*listed, "per_layer_config")}
        config["num_hidden_layers"] = 8
    compare(config, tolerance=1e-5)


@pytest.mark.parametrize(
    ("model_type", "stated"),
    [
        (
            "opt",
            {"word_embed_proj_dim": 512, "do_layer_norm_before": False, "num_attention_heads": 8},
        ),
        ("qwen2", {"use_sliding_window": True, "max_window_layers": 3}),
        ("falcon", {"new_decoder_architecture": True, "num_attention_heads": 8, "num_kv_heads": 2}),
        ("llama", {"attention_bias": True, "mlp_bias": True, "head_dim": 48}),
        ("granitemoehybrid", {"num_local_experts": 0, "layer_types": ["mamba", "attention"] * 2}),
        ("nemotron_h", {"hybrid_override_pattern": "M*E-", "moe_latent_size": 256}),
        ("gpt_bigcode", {"n_head": 8, "n_embd": 1024, "n_layer": 4, "multi_query": False}),
        ("glm_moe_dsa", {"index_topk_freq": 4}),
    ],
)
def test_fields_that_defaults_leave_off(model_type, stated):
    compare({"model_type": model_type, "hidden_size": 1024, "num_hidden_layers": 4, **stated}, 0)


def test_a_vision_tower_is_counted_apart():
    ours, theirs = compare(load_config("base=gemma-3-4b-it,layers=6"), tolerance=0)
    assert sizes.params_total(ours) == theirs.params_total > theirs.params_text


def test_the_shipped_defaults_are_those_of_the_config_classes():
    for model_type, defaults in from_transformers()["defaults"].items():
        if model_type in CONFIG_MAPPING:
            own = {field.name: field.default for field in fields(CONFIG_MAPPING[model_type])}
            shared = {key: own[key] for key in defaults if key in own}
            assert json.loads(json.dumps(shared)).items() <= defaults.items(), model_type


def test_remote_code_is_never_run():
    config = {"model_type": "chatglm", "auto_map": {"AutoConfig": "configuration.Config"}}
    with pytest.raises(InputError, match="never run"):
        count(config)


def test_without_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(InputError, match=r"infercalc\[measure\]"):
        count({"model_type": "gpt2"})

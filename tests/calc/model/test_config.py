"""What the reader refuses, what it warns of, and that damage never gets past it."""

import json
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from infercalc_calc.model import sizes
from infercalc_calc.model.config.families import records
from infercalc_calc.model.config.names import NAMES
from infercalc_calc.model.describe import describe_layers
from infercalc_calc.model.load import load_model
from infercalc_calc.model.presets import preset_config, preset_ids
from infercalc_intake.errors import InputError


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"num_hidden_layers": 10**9}, "past the limit"),
        ({"hidden_size": 10**11, "head_dim": 10**6}, "the limit"),
        ({"hidden_size": None}, "hidden_size"),
        ({"hidden_size": "256"}, "hidden_size must be a whole number"),
        ({"vocab_size": -5}, "vocab_size"),
        ({"num_key_value_heads": 8}, "exceeds"),
        ({"num_experts": 4, "num_experts_per_tok": 5}, "exceeds"),
        ({"tie_word_embeddings": "false"}, "without quotes"),
        ({"model_type": "t5"}, "encoder-decoder"),
        ({"model_type": "new", "is_encoder_decoder": True}, "encoder-decoder"),
        ({"model_type": "roberta"}, "encoder-only"),
        ({"model_type": "new", "architectures": ["NewForMaskedLM"]}, "encoder-only"),
        ({"peft_type": "LORA"}, "base model"),
    ],
)
def test_refusals(tiny, change, message):
    with pytest.raises(InputError, match=message):
        load_model({**tiny, **change})


def test_a_bare_model_type_is_not_filled_in_from_defaults():
    with pytest.raises(InputError, match="hidden_size"):
        load_model({"model_type": "llama"})


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"model_type": "next_month"}, "next_month"),
        ({"kv_compression_ratio": 4}, "kv_compression_ratio"),
        ({"num_memory_layers": 3}, "num_memory_layers"),
        ({"layer_types": ["full_attention", "holographic"]}, "holographic"),
        ({"architectures": ["LlamaForSequenceClassification"]}, "generates no text"),
        ({"vision_config": {"backbone": "x"}}, "vision_config"),
        ({"num_experts": 8}, "num_experts_per_tok"),
    ],
)
def test_doubts_are_named(tiny, change, named):
    assert named in " ".join(load_model({**tiny, **change}).warnings)


def test_harmless_fields_raise_no_alarm(tiny):
    extras = {"attention_dropout": 0.1, "rope_theta": 1e6, "unsloth_fixed": True, "use_mla": False}
    assert not load_model({**tiny, **extras, "num_nextn_predict_layers": 1}).warnings


@pytest.mark.parametrize(
    "name", ["DeepSeek-R1-0528", "GLM-4.5-Air", "gpt-oss-20b", "Qwen3.5-35B-A3B"]
)
def test_an_unknown_family_is_read_from_its_fields(reference, name, kv):
    path = next((reference / "configs").glob(f"*--{name}.json"))
    config = json.loads(path.read_text("utf-8"))
    config = {"tie_word_embeddings": False, **config.get("text_config", config)}
    guessed, known = (
        load_model({**config, "model_type": "new", "architectures": []}),
        load_model(path),
    )
    expected = sizes.params_text(known.architecture)
    assert sizes.params_text(guessed.architecture) == pytest.approx(expected, rel=0.001)
    assert kv(guessed, 32768) == kv(known, 32768)
    assert guessed.warnings


@pytest.mark.parametrize(("version", "tied"), [("4.45.0", True), ("5.1.0", False)])
def test_a_wrapper_and_its_decoder_that_disagree_on_the_tie(tiny, version, tied):
    wrapper = {"model_type": "llava", "tie_word_embeddings": False, "transformers_version": version}
    model = load_model({**wrapper, "text_config": {**tiny, "tie_word_embeddings": True}})
    assert model.architecture.tied is tied


def test_yarn_stretches_the_context(tiny):
    scaling = {"type": "yarn", "factor": 4.0, "original_max_position_embeddings": 32768}
    config = {**tiny, "max_position_embeddings": 32768, "rope_scaling": scaling}
    assert load_model(config).max_context == 131072


def sound(config, kv):
    """A result whose sizes are finite and not negative, or an InputError."""
    try:
        model = load_model(config)
    except InputError:
        return True
    shape = model.architecture
    found = [
        sizes.params_active(shape),
        sizes.weight_bytes(shape, model.precision),
        sizes.state_bytes(shape, model.precision),
        kv(model, 1000),
    ]
    return describe_layers(shape) and all(math.isfinite(size) and size >= 0 for size in found)


@settings(max_examples=400)
@given(st.data())
def test_a_damaged_config_gives_a_result_or_an_input_error(junk, kv, data):
    config = section = preset_config(data.draw(st.sampled_from(preset_ids())))
    while (inner := [v for v in section.values() if isinstance(v, dict)]) and data.draw(
        st.booleans()
    ):
        section = data.draw(st.sampled_from(inner))
    section[data.draw(st.sampled_from([*section, *NAMES]))] = data.draw(junk)
    assert sound(config, kv)


def test_no_family_breaks_on_another_familys_fields(tiny, kv):
    assert [name for name in records() if not sound({**tiny, "model_type": name}, kv)] == []

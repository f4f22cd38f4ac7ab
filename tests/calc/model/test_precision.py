import pytest

from infercalc_calc.model import sizes
from infercalc_calc.model.load import load_model
from infercalc_calc.model.parts import Role
from infercalc_calc.model.precision import KV_DTYPES, WEIGHT_DTYPES
from infercalc_intake.errors import InputError

MATRICES, REST = 1_179_648, 513_280
ATTENTION, ONE_LAYER, HEAD = 393_216, 589_824, 256_000


def size(model, weight_dtype=None):
    return sizes.weight_bytes(model.architecture, model.weight_precision(weight_dtype))


def tensors(bits, kind, group=None, activations=False, targets=("Linear",), **rest):
    weights = {"num_bits": bits, "type": kind, "group_size": group, "symmetric": True}
    inputs = {"num_bits": bits, "type": kind} if activations else None
    group = {"targets": list(targets), "weights": weights, "input_activations": inputs}
    return {"quant_method": "compressed-tensors", "config_groups": {"g": group}, **rest}


@pytest.mark.parametrize(
    ("scheme", "name", "bits", "compute"),
    [
        ({"quant_method": "awq", "bits": 4, "group_size": 128}, "int4", 4.15625, "bf16"),
        ({"quant_method": "gptq", "bits": 4, "group_size": 32}, "int4", 4.625, "bf16"),
        ({"quant_method": "gptq", "bits": 8, "group_size": -1}, "int8", 8, "bf16"),
        ({"quant_method": "fp8"}, "fp8", 8, "fp8"),
        ({"quant_method": "modelopt", "quant_algo": "NVFP4"}, "nvfp4", 4.5, "fp4"),
        ({"quant_method": "bitsandbytes", "load_in_4bit": True}, "nf4", 4.5, "bf16"),
        ({"load_in_4bit": True, "bnb_4bit_use_double_quant": True}, "nf4", 4.127, "bf16"),
        ({"quant_method": "bitsandbytes", "load_in_8bit": True}, "int8", 8, "bf16"),
        (tensors(8, "int", activations=True), "w8a8", 8, "int8"),
        (tensors(8, "float"), "fp8", 8, "bf16"),
        (tensors(4, "int", 128), "int4", 4.125, "bf16"),
        (tensors(4, "float", 32, activations=True), "mxfp4", 4.25, "fp4"),
    ],
)
def test_schemes(tiny, scheme, name, bits, compute):
    model = load_model({**tiny, "quantization_config": scheme})
    assert (model.precision.name, model.precision.format(Role.DENSE).compute) == (name, compute)
    assert size(model) == pytest.approx(MATRICES * bits / 8 + REST * 2, rel=1e-3)
    assert not model.warnings


@pytest.mark.parametrize(
    ("pattern", "wide"),
    [
        ("self_attn", ATTENTION),
        ("model.layers.*.self_attn", ATTENTION),
        ("*self_attn*", ATTENTION),
        ("re:.*self_attn.*", ATTENTION),
        ("model.layers.0", ONE_LAYER),
        ("model.layers.1.*", ONE_LAYER),
        (r"re:model\.layers\.1\..*", ONE_LAYER),
        (r"re:model\.layers\.[1-5]\.self_attn.*", ATTENTION / 2),
        ("model.layers.0.mlp.down_proj", 512 * 256),
        ("model.layers.0.self_attn.q_*", 256 * 256),
        ("mlp.gate", 0),
        ("re:.*mlp.gate$", 0),
        ("model.layers.10", 0),
        ("vision_tower.encoder.layers.0.self_attn.q_proj", 0),
    ],
)
def test_modules_that_stay_wide(tiny, pattern, wide):
    model = load_model({**tiny, "quantization_config": tensors(8, "float", ignore=[pattern])})
    assert size(model) == pytest.approx(MATRICES + wide + 2 * REST, rel=1e-3)


def test_only_named_targets_are_narrowed(tiny):
    scheme = tensors(8, "float", targets=["re:.*self_attn.*", "lm_head"])
    saved = 2 * (MATRICES + REST) - size(load_model({**tiny, "quantization_config": scheme}))
    assert saved == pytest.approx(ATTENTION + HEAD, rel=1e-3)


@pytest.mark.parametrize("pattern", ["re:(.*)*x", "re:(", "re:" + "(.|.)" * 40])
def test_patterns_that_cannot_be_matched_are_named(tiny, pattern):
    model = load_model({**tiny, "quantization_config": tensors(8, "float", ignore=[pattern])})
    assert "not applied" in model.warnings[0]


def test_gptq_skips_what_its_dynamic_rules_exclude(tiny):
    scheme = {"quant_method": "gptq", "bits": 8, "group_size": -1, "dynamic": {"-:.*attn.*": {}}}
    model = load_model({**tiny, "quantization_config": scheme})
    assert size(model) == pytest.approx(MATRICES + ATTENTION + 2 * REST, rel=1e-3)


def test_a_scheme_for_the_cache_alone(tiny):
    scheme = {"quantization": {"quant_algo": None, "kv_cache_quant_algo": "FP8"}}
    model = load_model({**tiny, "quantization_config": scheme})
    assert (model.precision.name, model.kv_dtype, model.warnings) == ("bf16", "fp8", ())


def test_an_unknown_scheme_is_named(tiny):
    model = load_model({**tiny, "quantization_config": {"quant_method": "torchao"}})
    assert "torchao" in model.unknown_precision


def test_qwen3_32b_takes_18_gib_under_awq_either_way():
    assert size(load_model("Qwen3-32B-AWQ")) / 2**30 == pytest.approx(18.0, abs=0.05)
    assert size(load_model("Qwen3-32B"), "AWQ") / 2**30 == pytest.approx(18.0, abs=0.05)


@pytest.mark.parametrize(
    ("name", "bits"),
    [
        ("q2_k", 3.16),
        ("q3_k_m", 4.0),
        ("q4_k_m", 4.89),
        ("q5_k_m", 5.7),
        ("q6_k", 6.56),
        ("q8_0", 8.5),
    ],
)
def test_gguf_types_give_llama_cpps_published_bits_a_weight(name, bits):
    assert 8 * size(load_model("Meta-Llama-3-8B"), name) / 8_030_261_248 == pytest.approx(
        bits, rel=0.005
    )


def test_rows_too_short_for_k_quants_fall_back_to_wider_types():
    bits = 8 * size(load_model("SmolLM2-135M"), "q4_k_m") / 134_515_008
    assert bits == pytest.approx(6.17, rel=0.01)


def test_naming_the_checkpoints_format_keeps_its_wide_modules():
    model = load_model("Kimi-K2.5")
    assert model.weight_precision("int4").format(Role.MIXER).name == "bf16"
    assert size(model, "bf16") == 2 * 1_026_879_353_328


def test_a_32_bit_checkpoint_is_served_at_16(tiny):
    model = load_model({**tiny, "torch_dtype": "float32"})
    assert (size(model), size(model, "float32")) == (2 * 1_692_928, 4 * 1_692_928)


def test_the_cache_is_set_apart_from_the_weights():
    model = load_model("Qwen3-235B-A22B-FP8")
    assert [model.kv_format(name).bits for name in (None, "fp8_e4m3", "q8_0")] == [16, 8, 8.5]


def test_every_listed_name_works_and_others_are_refused(tiny):
    model = load_model(tiny)
    assert [model.weight_precision(name).name for name in WEIGHT_DTYPES] == list(WEIGHT_DTYPES)
    assert [model.kv_format(name).name for name in KV_DTYPES] == list(KV_DTYPES)
    with pytest.raises(InputError, match="weight_dtype"):
        model.weight_precision("fp7")
    with pytest.raises(InputError, match="kv_dtype"):
        model.kv_format("awq")

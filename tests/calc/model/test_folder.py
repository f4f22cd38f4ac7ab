import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from infercalc_calc.model import sizes
from infercalc_calc.model.load import load_model
from infercalc_calc.model.parts import Role
from infercalc_intake.errors import InputError


@pytest.fixture
def folder(tmp_path, tiny):
    (tmp_path / "config.json").write_text(json.dumps(tiny))
    return tmp_path


def size(model):
    return round(sizes.weight_bytes(model.architecture, model.precision))


def typed(shapes, dtype="BF16"):
    return {name: (dtype, shape) for name, shape in shapes.items()}


def test_a_checkpoint_that_transformers_saved(tmp_path, tiny):
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM

    config = AutoConfig.for_model(**{**tiny, "model_type": "qwen2", "tie_word_embeddings": True})
    built = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    built.save_pretrained(tmp_path, max_shard_size="1MB")
    model = load_model(tmp_path)
    assert size(model) == model.checkpoint_bytes == 2 * built.num_parameters()
    assert not model.warnings


def test_packed_weights_and_their_scales_are_summed(folder, tiny_shapes, write_safetensors):
    (folder / "quantize_config.json").write_text('{"bits": 4, "group_size": 128}')
    tensors = {}
    for name, shape in tiny_shapes.items():
        if "proj" in name:
            stem, (rows, columns) = name.removesuffix("weight"), shape
            tensors[stem + "qweight"] = ("I32", (columns // 8, rows))
            tensors[stem + "scales"] = ("F16", (columns // 128, rows))
            tensors[stem + "qzeros"] = ("I32", (columns // 128, rows // 8))
            tensors[stem + "g_idx"] = ("I32", (columns,))
        else:
            tensors[name] = ("F16", shape)
    stored = write_safetensors(folder / "model.safetensors", tensors)
    model = load_model(folder)
    assert (size(model), model.precision.name, model.warnings) == (stored, "int4", ())


def test_unusual_names_still_give_exact_bytes(folder, tiny_shapes, write_safetensors):
    renamed = {f"w{number}": shape for number, shape in enumerate(tiny_shapes.values())}
    stored = write_safetensors(folder / "model.safetensors", typed(renamed))
    model = load_model(folder)
    assert (size(model), model.precision.format(Role.HEAD).bits) == (stored, 16)


def test_nvidias_file_beside_the_config(folder):
    scheme = {"quant_algo": "FP8", "exclude_modules": ["lm_head", "model.layers.0*"]}
    (folder / "hf_quant_config.json").write_text(json.dumps({"quantization": scheme}))
    assert size(load_model(folder)) == pytest.approx(2 * 1_692_928 - 589_824, rel=1e-3)


def test_speculative_layers_and_second_copies_are_not_loaded(
    folder, tiny_shapes, write_safetensors
):
    extra = {"model.layers.2.mlp.up_proj.weight": (512, 256), "mtp.fc.weight": (256, 512)}
    stored = write_safetensors(folder / "model.safetensors", typed(tiny_shapes | extra))
    write_safetensors(folder / "consolidated.safetensors", typed(tiny_shapes))
    model = load_model(folder)
    assert (size(model), model.checkpoint_bytes) == (2 * 1_692_928, stored)


def test_32_bit_files_are_served_at_16(folder, tiny_shapes, write_safetensors):
    stored = write_safetensors(folder / "model.safetensors", typed(tiny_shapes, "F32"))
    model = load_model(folder)
    assert (size(model), model.checkpoint_bytes) == (stored // 2, stored)
    assert model.precision.name == "bf16"


def test_files_that_contradict_the_config_win_with_a_warning(
    folder, tiny_shapes, write_safetensors
):
    stored = write_safetensors(folder / "model.safetensors", typed(tiny_shapes, "F8_E4M3"))
    model = load_model(folder)
    assert size(model) == stored and "belong together" in model.warnings[0]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("model.safetensors", "version https://git-lfs.github.com/spec/v1\n", "is it downloaded"),
        ("model-00001-of-00002.safetensors", "", "1 of 2"),
        ("model.safetensors.index.json", '{"weight_map": {"a": "gone.safetensors"}}', "missing"),
        ("model.safetensors.index.json", '{"weight_map": {"a": "../x"}}', "own folder"),
    ],
)
def test_an_unfinished_download_falls_back_on_the_config(folder, name, content, message):
    (folder / name).write_text(content)
    model = load_model(folder)
    assert size(model) == 2 * 1_692_928 and message in model.warnings[0]


def test_a_folder_with_no_model(tmp_path):
    with pytest.raises(InputError, match=r"no config\.json"):
        load_model(tmp_path)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(data=st.data())
def test_a_damaged_header_still_gives_a_model(folder, tiny_shapes, write_safetensors, damage, data):
    path = folder / "model.safetensors"
    write_safetensors(path, typed(tiny_shapes))
    path.write_bytes(damage(data, path.read_bytes()))
    model = load_model(folder)
    assert model.warnings or size(model) == pytest.approx(2 * 1_692_928, rel=0.05)

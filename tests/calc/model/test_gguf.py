import gguf
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from infercalc_calc.model import sizes
from infercalc_calc.model.load import load_model, load_upload
from infercalc_intake.errors import InputError

KEYS = {
    "block_count": 2,
    "context_length": 2048,
    "embedding_length": 256,
    "feed_forward_length": 512,
    "attention.head_count": 4,
    "attention.head_count_kv": 2,
}


@pytest.fixture
def shapes(tiny_shapes):
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, 2)
    return {names.get_name(k, try_suffixes=(".weight",)): v for k, v in tiny_shapes.items()}


@pytest.fixture
def path(tmp_path, shapes, write_gguf):
    return write_gguf(tmp_path / "tiny.gguf", "llama", KEYS, shapes)


def size(model):
    return round(sizes.weight_bytes(model.architecture, model.precision))


def test_shape_and_bytes_are_those_that_the_gguf_package_reads(path, tiny):
    model = load_model(path)
    assert model.architecture == load_model(tiny).architecture
    assert size(model) == sum(tensor.n_bytes for tensor in gguf.GGUFReader(path).tensors)
    assert (model.precision.name, model.max_context, model.warnings) == ("q8_0", 2048, ())


def test_the_header_alone_is_enough(path):
    header = path.read_bytes()[: gguf.GGUFReader(path).data_offset]
    assert size(load_upload(header)) == size(load_model(path.parent))


def test_any_shard_stands_for_all(path, tmp_path, shapes, write_gguf):
    write_gguf(tmp_path / "split.gguf", "llama", KEYS, shapes, split_max_tensors=8)
    assert size(load_model(tmp_path / "split-00002-of-00003.gguf")) == size(load_model(path))
    with pytest.raises(InputError, match="several GGUF files"):
        load_model(tmp_path)
    with pytest.raises(InputError, match="one shard"):
        load_upload((tmp_path / "split-00001-of-00003.gguf").read_bytes())
    (tmp_path / "split-00003-of-00003.gguf").unlink()
    with pytest.raises(InputError, match="00003-of-00003"):
        load_model(tmp_path / "split-00001-of-00003.gguf")


def test_a_family_brings_its_pattern_of_windows(tmp_path, shapes, write_gguf, kv):
    keys = {**KEYS, "attention.sliding_window": 16, "attention.key_length": 64}
    model = load_model(write_gguf(tmp_path / "g.gguf", "gemma2", keys, shapes))
    assert kv(model, 100) == (16 + 100) * 2 * 128 * 2


def test_experts(tmp_path, shapes, write_gguf, tiny):
    routed = {name: shape for name, shape in shapes.items() if "ffn_" not in name or "norm" in name}
    for layer in range(2):
        routed[f"blk.{layer}.ffn_gate_inp.weight"] = (4, 256)
        for matrix in ("gate", "up", "down"):
            routed[f"blk.{layer}.ffn_{matrix}_exps.weight"] = (4, 512, 256)
    keys = {**KEYS, "expert_count": 4, "expert_used_count": 2}
    model = load_model(write_gguf(tmp_path / "m.gguf", "llama", keys, routed))
    mixtral = {**tiny, "model_type": "mixtral", "num_local_experts": 4}
    assert (model.architecture, model.warnings) == (load_model(mixtral).architecture, ())


def test_a_hybrid_caches_only_where_it_attends(tmp_path, shapes, write_gguf, kv):
    hybrid = {k: v for k, v in shapes.items() if not k.startswith("blk.0.attn_") or "norm" in k}
    hybrid["blk.0.shortconv.in_proj.weight"] = (768, 256)
    hybrid["blk.0.shortconv.conv.weight"] = (256, 3)
    hybrid["blk.0.shortconv.out_proj.weight"] = (256, 256)
    keys = {**KEYS, "attention.head_count_kv": [0, 2], "shortconv.l_cache": 3}
    model = load_model(write_gguf(tmp_path / "h.gguf", "lfm2", keys, hybrid))
    assert (kv(model, 1), model.warnings) == (2 * 128 * 2, ())
    assert sizes.state_bytes(model.architecture, model.precision) == 256 * 3 * 2


def test_metadata_that_contradict_the_tensors_are_doubted(tmp_path, shapes, write_gguf):
    path = write_gguf(tmp_path / "x.gguf", "llama", {**KEYS, "feed_forward_length": 64}, shapes)
    assert "in doubt" in load_model(path).warnings[0]


def test_an_encoder_is_refused(tmp_path, shapes, write_gguf):
    with pytest.raises(InputError, match="encoder"):
        load_model(write_gguf(tmp_path / "b.gguf", "nomic-bert", KEYS, shapes))


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=150)
@given(data=st.data())
def test_a_damaged_header_gives_a_model_or_an_input_error(path, damage, data):
    whole = path.read_bytes()
    start, end = whole.index(b"t0"), whole.index(b"t4999") + 5
    parts = [whole[:start], whole[start:end], whole[end : end + 1500]]
    hit = data.draw(st.sampled_from([0, 2]))
    parts[hit] = damage(data, parts[hit])
    try:
        model = load_upload(b"".join(parts))
    except InputError:
        return
    assert size(model) > 0

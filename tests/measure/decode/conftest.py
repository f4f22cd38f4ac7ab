import json

import pytest

TINY = {
    "model_type": "llama",
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "vocab_size": 256,
    "max_position_embeddings": 512,
    "tie_word_embeddings": True,
}
_EXPERTS = {"num_local_experts": 4, "num_experts_per_tok": 2}
FAMILIES = {
    "grouped queries": {},
    "a window that fills while decoding": {"model_type": "mistral", "sliding_window": 12},
    "a window shorter than the prompt": {"model_type": "olmo3", "sliding_window": 6},
    "experts": {"model_type": "mixtral", **_EXPERTS},
    "sinks, and experts with biases": {"model_type": "gpt_oss", "sliding_window": 6, **_EXPERTS},
    "capped scores": {"model_type": "gemma2", "sliding_window": 6, "head_dim": 16},
    "chunks": {
        "model_type": "llama4_text",
        "attention_chunk_size": 6,
        "head_dim": 16,
        "intermediate_size_mlp": 128,
    },
    "recurrent layers": {
        "model_type": "qwen3_next",
        "layer_types": ["linear_attention", "full_attention"],
        "linear_num_key_heads": 2,
        "linear_num_value_heads": 2,
        "num_experts": 16,
        "moe_intermediate_size": 32,
    },
}


@pytest.fixture(params=FAMILIES)
def family(request):
    """What sets one kind of model apart from the tiny one."""
    return {"pad_token_id": 0, "eos_token_id": 1} | FAMILIES[request.param]


@pytest.fixture
def tiny(tmp_path):
    """`tiny(num_hidden_layers=4)` is the path of a small config."""

    def write(**changes):
        path = tmp_path / "tiny" / "config.json"
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(TINY | changes))
        return path

    return write


@pytest.fixture(autouse=True)
def light_probes(request, monkeypatch):
    """On a CPU the probes run in full only by hand: here they are small and brief."""
    pytest.importorskip("transformers")
    torch = pytest.importorskip("torch")
    if request.node.get_closest_marker("gpu"):
        if not torch.cuda.is_available():
            pytest.skip("there is no GPU")
        return
    monkeypatch.setattr("infercalc_measure.decode.probes.BUFFER_BYTES", 2**22)
    monkeypatch.setattr("infercalc_measure.decode.probes.LONG_ENOUGH_S", 0)


@pytest.fixture
def traced_only(monkeypatch):
    """torch.compile traces the step, but generates no code: far quicker, and the same logic."""
    monkeypatch.setattr("infercalc_measure.decode.steps.COMPILE_BACKEND", "eager")


@pytest.fixture
def build(tiny):
    """`build(model_type="mistral")` is a small model with random weights, on the CPU."""
    from infercalc_measure.decode import weights
    from infercalc_measure.decode.device import open_device

    def model(**changes):
        config = weights.text_config(str(tiny(initializer_range=0.2, **changes)))
        return weights.random_model(config, "fp32", open_device("cpu"))

    return model

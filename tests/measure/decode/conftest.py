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
    monkeypatch.setattr("measure.decode.probes.BUFFER_BYTES", 2**22)
    monkeypatch.setattr("measure.decode.probes.LONG_ENOUGH_S", 0)


@pytest.fixture
def traced_only(monkeypatch):
    """torch.compile traces the step, but generates no code: far quicker, and the same logic."""
    monkeypatch.setattr("measure.decode.steps.COMPILE_BACKEND", "eager")


@pytest.fixture
def build(tiny):
    """`build(model_type="mistral")` is a small model with random weights, on the CPU."""
    from measure.decode import weights
    from measure.decode.device import open_device

    def model(**changes):
        config = weights.text_config(str(tiny(initializer_range=0.2, **changes)))
        return weights.random_model(config, "fp32", open_device("cpu"))

    return model

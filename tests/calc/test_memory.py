"""Memory per device: against logs, hand counts, and properties that must always hold."""

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import infercalc
from infercalc_calc.memory.shards import rank_params
from infercalc_calc.model.layout import Layout, expert_degrees, tensor_degrees
from infercalc_calc.model.load import load_model
from infercalc_calc.model.parts import Role
from infercalc_calc.model.presets import preset_ids

GIB = 2**30
models = st.sampled_from(preset_ids())
engines = st.sampled_from(["vllm", "sglang", "trtllm", "llama.cpp", "transformers"])


@pytest.mark.parametrize(
    ("model", "tokens"),
    [("meta-llama/Llama-3.1-8B-Instruct", 476_016), ("google/gemma-3-27b-it", 36_560)],
)
def test_tokens_that_vllm_logged(model, tokens):
    """From the llm-d planner's logs; Gemma's windows are counted as full and its layers padded."""
    setup = {"engine_version": "0.19.0", "gpu_memory_utilization": 0.95, "max_model_len": 8192}
    result = infercalc.estimate(model, "h100-sxm", **setup)
    assert result["kv_tokens"] == pytest.approx(tokens, rel=0.04)


def test_windows_hold_more_users_than_the_log_implies():
    result = infercalc.estimate(
        "google/gemma-3-27b-it", "h200-sxm", max_model_len="32k", date="2026-03"
    )
    assert result["max_concurrency"] > 4 * result["kv_tokens"] / 32_768


def test_qwen3_32b_at_32k_on_two_l40s_holds_two_users():
    """44.5 GiB × 0.9, less 30.5 of weights and 1.1 of overhead, leaves 8.4; a user takes 4."""
    assert (
        infercalc.estimate("Qwen/Qwen3-32B", "l40s", tp=2, max_model_len="32k", date="2026-03")[
            "max_concurrency"
        ]
        == 2
    )


@pytest.mark.parametrize(
    ("model", "layout", "bytes_a_token"),
    [
        ("Qwen/Qwen3-235B-A22B", {"tp": 4}, 192_512 / 4),
        ("Qwen/Qwen3-235B-A22B", {"tp": 8}, 192_512 / 4),  # four KV heads, stored twice
        ("Qwen/Qwen3-235B-A22B", {"tp": 8, "cp": 2}, 192_512 / 8),
        ("deepseek-ai/DeepSeek-R1-0528", {"tp": 8}, 70_272),  # the latent, whole on every rank
        ("deepseek-ai/DeepSeek-R1-0528", {"tp": 8, "cp": 8}, 70_272 / 8),
        ("deepseek-ai/DeepSeek-R1-0528", {"tp": 8, "pp": 2}, 70_272 * 31 / 61),
    ],
)
def test_cache_on_one_device(model, layout, bytes_a_token):
    result = infercalc.estimate(model, "b200", input_tokens=768, output_tokens=256, **layout)
    assert result["sequence_bytes_per_device"] == pytest.approx(1024 * bytes_a_token)


def test_data_parallel_attention_trades_copied_weights_for_an_uncopied_cache():
    tensor, data = (
        infercalc.estimate("deepseek-ai/DeepSeek-R1-0528", "b200", **layout)
        for layout in ({"tp": 8}, {"dp": 8, "ep": 8})
    )
    assert data["devices"] == tensor["devices"] == 8
    assert 12 < (data["weight_bytes_per_device"] - tensor["weight_bytes_per_device"]) / GIB < 18
    assert data["max_concurrency"] > 5 * tensor["max_concurrency"]


@given(models, st.data())
def test_shards_add_up_to_the_whole_plus_the_copies(model, data):
    architecture = load_model(model).architecture
    tp, dp = (
        data.draw(st.sampled_from(tensor_degrees(architecture, 16))),
        data.draw(st.integers(1, 3)),
    )
    ep = data.draw(st.sampled_from(expert_degrees(architecture, tp * dp)))
    shards = tp * dp * sum(rank_params(architecture, Layout(tp=tp, dp=dp, ep=ep)).values())
    copies = sum(
        part.params * (dp * max(1, tp / part.max_split) - 1)
        for part in architecture.weights
        if part.role is not Role.EXPERTS
    )
    assert shards == pytest.approx(architecture.params() + copies)


@given(
    models,
    engines,
    st.integers(1, 10**6),
    st.integers(0, 10**5),
    st.integers(1, 999),
    st.integers(0, 99),
)
def test_memory_never_falls_as_context_or_users_grow(model, engine, tokens, longer, users, more):
    needed = infercalc.sweep(
        model=model,
        hardware="b200",
        engine=engine,
        input_tokens=[tokens, tokens + longer],
        concurrency=[users, users + more],
    )["kv_needed_bytes_per_device"].tolist()
    assert needed[0] <= min(needed[1:3]) <= max(needed[1:3]) <= needed[3]


@given(models, engines, st.sampled_from(["l40s", "h200-sxm", "b300"]), st.integers(1, 40_000))
def test_the_reported_maximum_fits_and_one_more_does_not(model, engine, hardware, tokens):
    def estimate(**inputs):
        inputs = {"input_tokens": tokens, "output_tokens": 1, **inputs}
        return infercalc.estimate(model, hardware, engine=engine, weight_dtype="int4", **inputs)

    most = estimate()["max_concurrency"]
    assume(0 < most < 10**7)
    assert estimate(concurrency=most)["fits"]
    crowded = estimate(concurrency=most + 1)
    assert not crowded["fits"]
    if 1 < (longest := crowded["longest_context"]) < (load_model(model).max_context or 0):
        assert estimate(concurrency=most + 1, input_tokens=longest - 1)["fits"]
        assert not estimate(concurrency=most + 1, input_tokens=longest)["fits"]


@given(models, engines)
def test_the_parts_fill_the_allowed_memory(model, engine):
    result = infercalc.estimate(model, "b300", engine=engine)
    assume(result["starts"])
    parts = ("weight", "activation", "graph", "communication", "runtime", "kv_pool")
    used = sum(result[f"{part}_bytes_per_device"] for part in parts)
    assert used == pytest.approx(result["allowed_bytes_per_device"], abs=6)
    assert used <= result["device_bytes"] + 6


def test_llama_cpp_gives_every_request_a_whole_slot():
    """A slot of 8,192 tokens is 1 GiB, however short the request."""
    inputs = {"engine": "llama.cpp", "max_model_len": 8192, "input_tokens": 100}
    result = infercalc.estimate("meta-llama/Llama-3.1-8B-Instruct", "h100-sxm", **inputs)
    assert result["max_concurrency"] == result["kv_pool_bytes_per_device"] // GIB

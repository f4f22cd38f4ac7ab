"""Will it start, and for how many users? Against the engines' logs and their sources' rules."""

import csv
import statistics

import pytest

import infercalc
from benchmarks.memory_accuracy import read_logs
from infercalc.api.context import make_context
from infercalc_calc.estimate.deploy import deployment_of
from infercalc_calc.inputs.estimate import ReplicaInputs
from infercalc_calc.model.presets import preset_ids
from infercalc_measure import published

GIB, MIB = 2**30, 2**20
LLAMA, GEMMA3, GEMMA4 = "Llama-3.1-8B-Instruct", "gemma-3-27b-it", "gemma-4-26B-A4B"
QWEN35, OSS = "Qwen3.5-35B-A3B", "gpt-oss-120b"


def estimate(model, hardware="h100-sxm", **inputs):
    return infercalc.estimate(str(model), hardware, **inputs)


@pytest.fixture(scope="module")
def logs(reference):
    return read_logs(reference / "engine_memory.csv", reference / "engine_memory_more.csv")


def test_pools_are_near_the_logged_ones(logs):
    errors = [abs(log.pool_error()) for log in logs if not log.failed]
    assert statistics.median(errors) <= 0.03
    assert sum(error <= 0.1 for error in errors) >= 38
    weights = [abs(log.weight_error()) for log in logs if log.row["weights_gib_per_gpu"]]
    assert statistics.median(weights) <= 0.01


def test_no_logged_failure_starts(logs):
    assert [log.starts for log in logs if log.failed] == [False]


def contradictions(rows, models):
    context, found = make_context(), set()
    for row in rows:
        inputs = {k: v for k, v in row.items() if v and k in ReplicaInputs.model_fields}
        if row.get("prefill_workers"):  # a pool may hold spare copies of experts
            inputs["ep"] = 1
        if model := models.get(row.get("same_shape_as") or row["model"]):
            deployment = deployment_of(ReplicaInputs(**inputs | {"model": model}), context)
            found.add(deployment.obstacle and (row["id"], deployment.obstacle))
    assert found
    return found - {None}


def test_no_support_rule_contradicts_a_shipped_measurement():
    assert not contradictions(published.published_rows(), {name: name for name in preset_ids()})


@pytest.mark.parametrize("name", ["serving_more.csv", "open_loop.csv", "large_models.csv"])
def test_nor_one_of_the_reference(reference, name):
    rows = csv.DictReader((reference / name).read_text("utf-8").splitlines())
    configs = {path.stem.replace("--", "/"): str(path) for path in reference.glob("configs/*")}
    assert not contradictions(rows, configs)


def test_the_default_is_the_newest_known_release_at_the_newest_measured_speed():
    for engine, newest in [("vllm", "0.35.0"), ("sglang", "1.0.1"), ("trtllm", "1.2.1")]:
        default = estimate("Qwen3-32B", engine=engine)
        assert default == estimate("Qwen3-32B", engine=engine, engine_version=newest)
    assert (
        default["tpot_ms"]
        == estimate("Qwen3-32B", engine=engine, engine_version="1.3.0")["tpot_ms"]
    )
    assert (
        estimate("Qwen3-32B")["kv_tokens"]
        > 1.5 * estimate("Qwen3-32B", date="2026-03")["kv_tokens"]
    )


@pytest.mark.parametrize(
    ("inputs", "expected"),
    [
        ({"engine_version": "0.20.0"}, {"graph_bytes_per_device": 0}),
        ({"engine_version": "0.8.2", "hardware": "l4"}, {"max_num_seqs": 1024}),
        ({"hardware": "tpu-v6e"}, {"max_num_batched_tokens": 1024}),
        ({"model": GEMMA4, "hardware": "a100-sxm-80gb"}, {"max_num_batched_tokens": 2496}),
        ({"engine": "sglang"}, {"gpu_memory_utilization": pytest.approx(0.83, abs=0.005)}),
        ({"engine": "sglang", "hardware": "l4"}, {"max_num_batched_tokens": 4096}),
        ({"hardware": "v100-32gb"}, {"engine": "llama.cpp"}),
        ({"model": "gpt-oss-20b", "hardware": "m4-max"}, {"engine": "llama.cpp", "fits": True}),
    ],
)
def test_defaults_follow_the_release_and_the_device(inputs, expected):
    result = estimate(**{"model": LLAMA} | inputs)
    assert {name: result[name] for name in expected} == expected


def test_vllm_counts_graphs_since_0_21():
    assert estimate(LLAMA, engine_version="0.21.0")["graph_bytes_per_device"] > 0.4 * GIB


def test_vllm_0_8_needs_fewer_sequences_on_small_cards():
    setup = {"tp": 2, "weight_dtype": "int8", "graphs": False, "max_model_len": 4096}
    setup |= {"model": "Qwen2.5-32B", "hardware": "rtx-3090", "engine_version": "0.8.2"}
    assert [estimate(**setup, max_num_seqs=count)["starts"] for count in (None, 8)] == [False, True]


def test_vllm_without_chunked_prefill_profiles_the_whole_length():
    short, long = (estimate(LLAMA, engine_version="0.4.0", max_model_len=n) for n in (8192, 32768))
    assert long["activation_bytes_per_device"] > 3 * short["activation_bytes_per_device"]


def test_sglang_leaves_more_for_an_encoder_and_for_larger_graphs():
    usual, text, many = (
        estimate(GEMMA3, engine="sglang", **more)
        for more in ({}, {"text_only": True}, {"max_num_seqs": 1024})
    )
    share = "gpu_memory_utilization"
    assert many[share] < usual[share] < 0.92 * text[share]
    assert many["graph_bytes_per_device"] > usual["graph_bytes_per_device"]


SGLANG = {"engine": "sglang", "gpu_memory_utilization": 0.88}
HYBRID = {"model": QWEN35, "weight_dtype": "fp8"}


@pytest.mark.parametrize(
    ("inputs", "users"),
    [
        (SGLANG | {"model": GEMMA3, "tp": 4, "max_model_len": 17_000}, 27),
        (SGLANG | {"model": OSS, "hardware": "h200-sxm", "max_model_len": 9216}, 106),
        (SGLANG | HYBRID | {"max_model_len": 1280}, 54),
        (SGLANG | {"model": "Llama-3.3-70B", "hardware": "mi300x", "max_model_len": 9192}, 4),
        ({"engine": "trtllm", "model": GEMMA3, "tp": 4, "max_model_len": 17_000}, 27),
        ({"engine": "trtllm", "model": OSS, "hardware": "h200-sxm", "max_model_len": 9216}, 107),
    ],
)
def test_users_as_the_engines_divide_their_pools(inputs, users):
    assert estimate(**inputs)["max_concurrency"] == pytest.approx(users, rel=0.08)


FULL = {"gpu_memory_utilization": 0.95}


@pytest.mark.parametrize(
    ("inputs", "key", "logged", "within"),
    [
        (
            FULL | {"model": LLAMA, "weight_dtype": "fp32", "engine_version": "0.19.0"},
            *("kv_tokens", 175_296, 0.02),
        ),
        (
            FULL | {"model": OSS, "engine_version": "0.11.0", "max_num_batched_tokens": 1024},
            *("kv_pool_bytes_per_device", 1.71 * GIB, 0.1),
        ),
        (
            FULL
            | {"model": "Llama-2-7b-hf", "hardware": "a10", "engine": "trtllm", "date": "2023-10"}
            | {"max_num_seqs": 25, "max_model_len": 4096},
            *("kv_tokens", 10_718, 0.05),
        ),
        (
            {"model": GEMMA4, "hardware": "dgx-spark", "weight_dtype": "int4", "max_num_seqs": 32}
            | {"engine_version": "0.25.1", "gpu_memory_utilization": 0.85, "max_model_len": "256k"},
            *("kv_tokens", 3_875_400, 0.03),
        ),
    ],
)
def test_logged_pools(inputs, key, logged, within):
    assert estimate(**inputs)[key] == pytest.approx(logged, rel=within)


def test_a_draft_layer_has_weights_and_a_cache():
    setup = {"weight_dtype": "nvfp4", "engine_version": "0.25.1", "gpu_memory_utilization": 0.85}
    setup |= {"max_num_seqs": 32, "max_model_len": 262_144, "draft_tokens": 3}
    result = estimate(QWEN35, "dgx-spark", **setup)
    assert result["weight_bytes_per_device"] / GIB == pytest.approx(23.45, rel=0.02)
    assert result["kv_tokens"] == pytest.approx(3_366_051, rel=0.05)


def test_vllm_profiles_the_largest_video(faults):
    setup = {"date": "2025-05", "gpu_memory_utilization": 0.3, "max_model_len": 128_000}
    result = estimate(faults / "qwen2.5-vl-3b.json", "a100-sxm-80gb", **setup)
    assert (result["kv_pool_bytes_per_device"], result["starts"]) == (0, False)
    assert {"text_only": True} in result["remedies"]


GGUF = {"engine": "llama.cpp", "weight_dtype": "q4_k_m", "hardware": "rtx-5090"}
EXPERTS = {"model": "Qwen3-30B-A3B", "tp": 2}


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        ({"model": "DeepSeek-V4-Flash", "engine_version": "0.19.0"}, "needs vLLM 0.20.0"),
        ({"model": GEMMA4, "engine": "sglang", "engine_version": "0.5.10"}, "needs SGLang 0.5.11"),
        ({"model": QWEN35}, "max_num_seqs is 1,024, and may not exceed"),
        (FULL | {"model": "gpt-oss-20b", "engine_version": "0.19.0"}, "captures its graphs after"),
        (GGUF | {"model": GEMMA3, "max_num_seqs": 23, "max_model_len": 3072}, "take 19.4 GiB"),
        ({"model": GEMMA4, "max_num_batched_tokens": 2048}, "at least 2,496"),
        ({"engine": "sglang", "kv_dtype": "int8"}, "no int8 cache"),
        ({"engine": "trtllm", "kv_dtype": "int8"}, "no int8 cache"),
        ({"kv_dtype": "fp32"}, "wider than the activations"),
        ({"model": "gemma-3-4b-it", "hardware": "t4"}, "not in fp16"),
        ({"engine": "vllm", "hardware": "v100-32gb"}, "no longer built"),
        ({"weight_dtype": "nf4"}, "no longer serves nf4"),
        (GGUF | {"max_num_seqs": 257}, "at most 256"),
        (EXPERTS | {"dp": 2, "ep": 2}, "either 1 or tp × dp"),
        (EXPERTS | {"dp": 2, "engine": "trtllm"}, "tp of 1"),
        ({"engine": "trtllm", "weight_dtype": "nf4"}, "does not serve nf4"),
        ({"engine": "trtllm", "weight_dtype": "fp8", "hardware": "a100-sxm-80gb"}, "no kernels"),
    ],
)
def test_what_the_engine_refuses_does_not_start(inputs, cause):
    result = estimate(**{"model": LLAMA} | inputs)
    assert cause in result["cannot_start"]
    assert (result["starts"], result["fits"], result["tpot_ms"]) == (False, False, None)


@pytest.mark.parametrize("inputs", [{"model": QWEN35}, HYBRID | {"engine": "trtllm"}])
def test_recurrent_states_need_a_lower_sequence_limit(inputs):
    result = estimate(**inputs)
    assert not result["starts"]
    assert {"max_num_seqs": 256} in result["remedies"]


def test_llama_cpp_keeps_a_32_bit_state_for_each_draft():
    """Its log has 1,280 MiB of cache and 188.44 of state. The draft layer's cache adds 128."""
    result = estimate(QWEN35, **GGUF, max_model_len=65_536, max_num_seqs=1, draft_tokens=2)
    assert result["sequence_bytes_per_device"] / MIB == pytest.approx(1468.44 + 128, abs=0.01)


def test_an_old_gguf_file_caches_every_head(faults):
    setup = {"engine": "llama.cpp", "max_model_len": 32_768, "max_num_seqs": 1}
    result = estimate(faults / "deepseek-v2-lite-2024.gguf", "rtx-3090", **setup)
    assert result["sequence_bytes_per_device"] == 8640 * MIB
    assert result["max_concurrency"] <= 1


def test_a_mac_says_which_memory_it_means():
    largest, small = (
        estimate("Qwen3-32B", id, weight_dtype="q4_k_m") for id in ("m4-pro", "m4-pro-24gb")
    )
    assert "M4 Pro (64 GB) fits" in largest["verdict"]
    assert "M4 Pro (24 GB) does not fit" in small["verdict"]
    speeds = {estimate("Qwen3-4B", id)["tpot_ms"] for id in ("m4-pro", "m4-pro-24gb")}
    assert len(speeds) == 1

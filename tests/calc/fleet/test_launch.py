import shlex

import pytest

from infercalc_calc.estimate.deploy import deployment_of
from infercalc_calc.fleet.launch import launch
from infercalc_calc.inputs.estimate import ReplicaInputs

SMALL, EXPERTS = "Qwen/Qwen3-8B", "Qwen/Qwen3-30B-A3B"
LIMITS = {
    "max_model_len": 4096,
    "max_num_seqs": 64,
    "max_num_batched_tokens": 2048,
    "gpu_memory_utilization": 0.9,
}
WIDE = {"model": EXPERTS, "tp": 2, "dp": 2, "ep": 4, "kv_dtype": "fp8"}


@pytest.fixture
def started(context):
    def start(named=None, **changes):
        setup = ReplicaInputs(**{"model": SMALL, "hardware": "h100-sxm"} | LIMITS | changes)
        return launch(deployment_of(setup, context), named or setup.model)

    return start


@pytest.mark.parametrize(
    ("changes", "command"),
    [
        (
            WIDE | {"weight_dtype": "fp8"},
            f"vllm serve {EXPERTS} --tensor-parallel-size 2 --data-parallel-size 2 "
            "--enable-expert-parallel --quantization fp8_per_tensor --kv-cache-dtype fp8 "
            "--max-model-len 4096 "
            "--max-num-seqs 64 --max-num-batched-tokens 2048 --gpu-memory-utilization 0.9",
        ),
        (
            WIDE | {"engine": "sglang"},
            f"sglang serve --model-path {EXPERTS} --tp-size 4 --ep-size 4 --attn-dp-size 2 "
            "--kv-cache-dtype fp8_e4m3 --context-length 4096 --max-running-requests 128 "
            "--chunked-prefill-size 4096 --mem-fraction-static 0.9",
        ),
        (
            {"engine": "trtllm", "weight_dtype": "fp8", "tp": 2, "pp": 2},
            f"trtllm-serve FP8_CHECKPOINT --tokenizer {SMALL} --tp_size 2 --pp_size 2 "
            "--max_seq_len 4096 --max_batch_size 64 --max_num_tokens 2048 "
            "--kv_cache_free_gpu_memory_fraction 0.9 --extra_llm_api_options /dev/stdin <<< '"
            '{"enable_chunked_prefill": true, '
            '"cuda_graph_config": {"max_batch_size": 64, "enable_padding": true}, '
            '"scheduler_config": {"capacity_scheduler_policy": "MAX_UTILIZATION"}}'
            "'",
        ),
        (
            {"engine": "llama.cpp", "weight_dtype": "q4_k_m", "kv_dtype": "q8_0"},
            f"llama-server -m Q4_K_M_CHECKPOINT.gguf --alias {SMALL} -ngl 999 -sm none "
            "-c 262144 -np 64 -b 2048 -ctk q8_0 -ctv q8_0",
        ),
    ],
)
def test_each_engine_gets_its_own_flags(started, changes, command):
    assert started(**changes).command == command


def test_a_format_that_needs_its_own_checkpoint_never_names_the_wide_one(started):
    found = started(weight_dtype="int4")
    assert found.command.startswith("vllm serve INT4_CHECKPOINT ")
    assert "int4" in found.note
    assert started(model="Qwen/Qwen3-32B-AWQ") == (
        started(model="Qwen/Qwen3-32B-AWQ").command,
        None,
    )


def test_a_chip_without_bf16_is_told_to_use_fp16(started):
    assert "--dtype float16" in started(hardware="t4").command


def test_an_old_sglang_gets_its_old_flags(started):
    command = started(**WIDE, engine="sglang", engine_version="0.5.12").command
    assert "--dp-size 2 --enable-dp-attention" in command


@pytest.mark.parametrize("name", ["/models/my model", "/m/$(date); 'x'", "/m/a\nb"])
def test_a_name_stays_one_word(started, name):
    assert shlex.split(started(name).command)[2] == name


def test_a_loose_name_becomes_the_id_and_a_config_its_folder(started):
    assert shlex.split(started("qwen3-8b").command)[2] == SMALL
    assert shlex.split(started("-x/config.json").command)[2] == "./-x"


def test_flags_that_would_fail_or_do_something_else_are_not_printed(started):
    assert "--gpu-memory-utilization" not in started(gpu_memory_utilization=None).command
    assert "--kv-cache-dtype int8_per_token_head" in started(kv_dtype="int8").command
    assert "-sm tensor --device CUDA0,CUDA1 " in started(engine="llama.cpp", tp=2).command
    assert "-sm layer --device CUDA0,CUDA1 " in started(engine="llama.cpp", pp=2).command
    assert "--kv_cache_dtype" not in started(engine="trtllm", kv_dtype="fp8").command


def test_remote_code_is_mentioned_but_never_switched_on(started):
    found = started(model="MiniMaxAI/MiniMax-M2.5")
    assert "--trust-remote-code" in found.note
    assert "--trust-remote-code" not in found.command

"""`--command`: engines' own command lines as people write them, and plans read back."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import infercalc
from infercalc_calc.engines.command import read_command

MODEL, EXPERTS = "Qwen/Qwen3-8B", "Qwen/Qwen3-30B-A3B"
KEY = "sk-Secret123"


def estimate(command, **beside):
    return infercalc.estimate(command=command, **{"hardware": "h100-sxm"} | beside)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (f"vllm serve {MODEL} -tp 2 --max_model_len=32k", {"tp": 2, "max_model_len": 32_000}),
        (
            f"$ vllm serve --enforce-eager {MODEL} --max-model-len 8K",
            {"graphs": False, "max_model_len": 8192},
        ),
        (f"vllm serve {MODEL}", {"max_model_len": 40_960, "input_tokens": 1024}),
        (
            f"#!/bin/bash\n# it's ours\nexport N=4\nM={MODEL}\nCUDA_VISIBLE_DEVICES=0,1 nohup "
            '/opt/bin/vllm serve "$M" \\ \r\n  --max-num-seqs ${N} \\\n  -tp ${TP:-2} # two\n'
            "  --kv-cache-dtype fp8_e5m2 --dtype half 2>&1 | tee log &",
            {"max_num_seqs": 4, "tp": 2, "kv_dtype": "fp8", "weight_dtype": "fp16"},
        ),
        (
            "docker run --rm --gpus '\"device=0\"' --name llama-server -p 8000:8000 "
            f"vllm/vllm-openai:v0.11.0 --model {MODEL} -q fp8",
            {"engine": "vllm", "engine_version": "v0.11.0", "weight_dtype": "fp8"},
        ),
        (
            "python3 -m vllm.entrypoints.openai.api_server --model Qwen/Qwen3-32B-AWQ --dtype half",
            {"model": "Qwen/Qwen3-32B-AWQ", "weight_dtype": "int4"},
        ),
        (
            f"""vllm serve {MODEL} --speculative-config '{{"num_speculative_tokens": 3}}' """
            "--enable-lora --lora-modules a=/a b=/b c=/c",
            {"draft_tokens": 3, "adapters": 3, "max_loras": 1},
        ),
        (
            "docker run lmsysorg/sglang:v0.5.9-cu130 bash -c 'python3 -m sglang.launch_server "
            f"--model {EXPERTS} --tp 4 --dp 2 --enable-dp-attention --max-running-requests 64'",
            {
                "model": EXPERTS,
                "tp": 2,
                "dp": 2,
                "max_num_seqs": 32,
                "engine_version": "v0.5.9-cu130",
            },
        ),
        (
            f"trtllm-serve serve {MODEL} --tp_size 2 --max_batch_size 8",
            {"tp": 2, "max_num_seqs": 8},
        ),
        (
            "./llama-server -m /gone/Qwen3-8B-Q5_K_M.gguf -c 16384 -np 4 -fa -ngl 99 -ts 1,1",
            {"weight_dtype": "q5_k_m", "max_model_len": 4096, "max_num_seqs": 4, "pp": 2},
        ),
        (
            "docker run -e LLAMA_ARG_CTX_SIZE=2048 ghcr.io/ggml-org/llama.cpp:server-cuda-b7000 "
            "-hf unsloth/Qwen3-8B-GGUF",
            {"weight_dtype": "q4_k_m", "max_model_len": 2048, "engine": "llama.cpp"},
        ),
    ],
)
def test_commands_as_people_write_them(line, expected):
    result, expected = estimate(line), {"model": MODEL} | expected
    assert {name: result[name] for name in expected} == expected
    assert not [warning for warning in result["warnings"] if "Not modelled" in warning]


def test_a_mounted_folder_is_read_on_the_host(tmp_path):
    (tmp_path / "lr=1e-5").mkdir()
    (tmp_path / "lr=1e-5" / "config.json").write_text(
        json.dumps({"model_type": "gpt2", "n_embd": 768, "n_layer": 2})
    )
    line = f"docker run -v {tmp_path}:/models:ro vllm/vllm-openai /models/lr=1e-5"
    (plan,) = infercalc.plan(command=line, hardware="l4", rate=1, input_tokens=100, output_tokens=9)
    assert plan["launch_command"].startswith(f"vllm serve {tmp_path}/lr=1e-5 ")


def test_flags_beside_it_win():
    line = "vllm serve /gone -tp 2 -ep --max-num-seqs $N"
    result = estimate(line, model=EXPERTS, tp=4, max_num_seqs=9)
    assert (result["model"], result["tp"], result["ep"], result["max_num_seqs"]) == (
        EXPERTS,
        4,
        4,
        9,
    )


def test_what_is_not_modelled_is_named():
    line = f"VLLM_USE_V1=0 vllm serve {MODEL} --port 1 --cpu-offload-gb 9 --config a.yaml -q hqq"
    named = "VLLM_USE_V1, --cpu-offload-gb, the file of --config, -q."
    assert estimate(line)["warnings"][0].endswith(named)
    assert "cuda_graph_config" in estimate(f"trtllm-serve {MODEL}")["warnings"][0]
    on_cpu = estimate("llama-server -m Qwen3-8B-Q8_0.gguf -np 1 -ngl 20")["warnings"]
    assert any("layers on the CPU" in warning for warning in on_cpu)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("ollama run qwen3", "command: it starts no server"),
        ("vllm serve 'oops", "command: a quotation mark"),
        ("vllm serve $MODEL", "model: the command names no model"),
        (f"vllm serve {MODEL} -tp $HOME", r"command: it does not set \$HOME"),
        (f"vllm serve {MODEL} -tp two", "command: -tp needs a whole number"),
        (f"vllm serve {MODEL} --max-model-len", "command: --max-model-len has no value"),
        (f"sglang serve --model {EXPERTS} --tp 4 --attn-dp-size 3", "do not divide 4 ranks"),
    ],
)
def test_bad_commands(line, message):
    with pytest.raises(infercalc.InputError, match=message):
        estimate(line)


@pytest.mark.parametrize(
    "line",
    [
        f"vllm serve {MODEL} --api-key {KEY} -{KEY}",
        f"HF_TOKEN={KEY} VLLM_API_KEY={KEY} vllm serve --api-key={KEY} {MODEL} --new-secret {KEY}",
        f"vllm serve --api-key {KEY} {KEY}",
        f"vllm serve --hf-token {KEY} '{MODEL}",
        f"KEY={KEY} vllm serve {MODEL} -tp $KEY",
        f"docker run -e HF_TOKEN={KEY} ours sglang serve --model {MODEL} --api-key -{KEY}",
    ],
)
def test_a_key_is_never_stored_or_printed(cli, tmp_path, home, line):
    run = tmp_path / "run.csv"
    run.write_text("concurrency,input_tokens,output_tokens,tpot_ms\n4,512,128,30\n")
    given = ("--command", line, "--hardware", "l40s", "--json")
    results = [cli("estimate", *given), cli("import", run, *given)]
    results.append(cli("plan", *given, "--rate", 1, "--save", tmp_path / "saved.json"))
    written = [path.read_text() for path in tmp_path.rglob("*") if path.is_file()]
    assert KEY not in "".join([*written, *(each.out + each.err for each in results)])


def test_it_is_never_run(tmp_path):
    estimate(f'touch {tmp_path}/a; vllm serve {MODEL} --host "$(touch {tmp_path}/b)"')
    assert not list(tmp_path.glob("[ab]"))


def test_import_takes_the_setup_from_it():
    run = b"concurrency,input_tokens,output_tokens,tpot_ms\n4,512,128,30\n"
    line = f"sglang serve --model-path {MODEL} --tp 2 --mem-fraction-static 0.7"
    (row,) = infercalc.import_files(run, command=line, hardware="l40s")
    assert (row["engine"], row["model"], row["tp"]) == ("sglang", MODEL, 2)
    assert row["gpu_memory_utilization"] == 0.7


WORDS = "-tp --dp -np -c -ts -sm --tp_size --enable-lora -ep --speculative-config <<< "
WORDS += "0 2 -1 x {} $A '' ; \n = 1e999 --dtype -ngl --chunked-prefill-size"


@given(
    st.sampled_from(["vllm serve", "sglang serve", "trtllm-serve", "llama-server"]),
    st.lists(st.sampled_from(WORDS.split(" ")), max_size=6),
)
def test_any_words_give_an_answer_or_an_input_error(program, words):
    try:
        assert estimate(" ".join([program, *words]), model=EXPERTS)["verdict"]
    except infercalc.InputError as error:
        assert ": " in str(error)


SETTINGS = (
    *("model", "engine", "tp", "pp", "ep", "dp", "weight_dtype", "kv_dtype", "max_model_len"),
    *("max_num_seqs", "max_num_batched_tokens", "gpu_memory_utilization", "adapters", "max_loras"),
    *("max_lora_rank", "text_only", "kv_pool_bytes_per_device"),
)
NARROW = {"weight_dtype": "bf16,fp8,int4", "kv_dtype": "bf16,fp8"}
ADAPTERS = {"model": MODEL, "adapters": 12, "max_loras": 6, "max_lora_rank": 32}


@pytest.mark.parametrize(
    "ask",
    [
        *({"engine": engine} | NARROW for engine in ("vllm", "sglang", "trtllm")),
        *({"engine": engine} | ADAPTERS for engine in ("vllm", "sglang")),
        {"engine": "vllm", "kv_dtype": "int8", "model": "google/gemma-4-26B-A4B"},
        {"engine": "vllm", "text_only": True, "model": "Qwen/Qwen3.5-35B-A3B"},
        {"engine": "sglang", "engine_version": "0.5.12"},
        {"engine": "llama.cpp", "weight_dtype": "q4_k_m,bf16", "kv_dtype": "fp16,q8_0"},
        {"engine": "llama.cpp", "weight_dtype": "q8_0", "tp": "2"},
    ],
)
def test_a_plans_command_reads_back_as_that_plan(ask):
    traffic = {"hardware": "h100-sxm", "rate": 20, "ttft_ms": 5000}
    plans = infercalc.plan(**{"model": EXPERTS} | traffic | ask, all_plans=True)
    assert plans
    version = {"engine_version": ask.get("engine_version")}
    for plan in plans:
        read = estimate(plan["launch_command"], **version)
        assert {name: read[name] for name in SETTINGS} == {name: plan[name] for name in SETTINGS}
        assert read["starts"]
        assert not read_command(plan["launch_command"]).warnings or version["engine_version"]
    (again,) = infercalc.plan(command=plans[0]["launch_command"], **traffic, **version)
    assert again["launch_command"] == plans[0]["launch_command"]
    assert again["usd_per_month"] == plans[0]["usd_per_month"]

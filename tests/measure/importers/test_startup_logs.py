from pathlib import Path

import pytest

import infercalc
from infercalc_measure.startup.recognise import read_startup

LOGS = Path(__file__).parents[2] / "fixtures" / "startup"
GIB = 2**30
MEMORY = ("kv_tokens", "kv_pool_bytes_per_device", "weight_bytes_per_device")


@pytest.mark.parametrize(
    ("engine", "logged"),
    [("vllm", (851_968, 52 * GIB, 7.51 * GIB)), ("sglang", (884_736, 54 * GIB, 7.55 * GIB))],
)
def test_a_logged_pool_is_set_beside_ours(cli, engine, logged):
    run = cli("import", LOGS / f"{engine}.log", "--hardware", "h100-sxm", "--json")
    [row] = run.json()
    assert (run.code, row["engine"], row["tp"], infercalc.runs()) == (0, engine, 2, [])
    assert [row[name] for name in MEMORY] == pytest.approx(logged)
    assert all(abs(row[f"{name}_error"]) < 0.05 for name in MEMORY)
    assert "sk-made-up" not in run.out + run.err


def test_another_device_is_noticed(cli):
    assert "Check the hardware" in cli("import", LOGS / "vllm.log", "--hardware", "l40s").out


def test_llama_servers_slots_take_the_predicted_bytes():
    model = "HuggingFaceTB/SmolLM2-135M-Instruct"
    [row] = infercalc.import_files(LOGS / "llama-server.log", hardware="l4", model=model)
    assert (row["kv_tokens"], row["max_num_seqs"], row["weight_dtype"]) == (2048, 2, "q8_0")
    pools = row["kv_pool_bytes_per_device"], row["predicted_kv_pool_bytes_per_device"]
    assert pools == (45 * 2**20, 45 * 2**20)


def test_older_and_newer_lines_of_vllm():
    old = read_startup(
        "INFO Initializing an LLM engine (v0.6.6) with config: model='a/b', max_seq_len=4096\n"
        "INFO Loading model weights took 14.9888 GB\nINFO # GPU blocks: 100, # CPU blocks: 2048\n"
    )
    assert (old.kv_tokens, old.setup["engine_version"]) == (1600, "0.6.6")
    assert old.weight_bytes == 14.9888 * GIB
    new = read_startup(
        "Available KV cache memory: 50.5 GiB\nExtended KV cache to 7000 blocks (54.5 GiB).\n"
        "GPU KV cache size: 448,000 tokens, Maximum concurrency for 8,192 tokens per request: 54x"
    )
    assert (new.kv_tokens, new.kv_pool_bytes) == (448_000, 54.5 * GIB)


@pytest.mark.parametrize("log", ["vllm.log", "sglang.log", "llama-server.log"])
@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n\r\n").encode("utf-16"),
        lambda text: ("Start of Tuesday\n" + text.replace("INFO", "\x1b[32mINFO\x1b[0m")).encode(),
        lambda text: (text.replace("2", "4") + text).encode(),  # an earlier start
        lambda text: text.lower().encode(),
    ],
)
def test_logs_as_people_save_them(log, saved):
    setup = {"hardware": "h100-sxm", "model": "meta-llama/Llama-3.1-8B-Instruct"}
    variant = saved((LOGS / log).read_text())
    assert infercalc.import_files(variant, **setup) == infercalc.import_files(LOGS / log, **setup)


def test_real_logs(reference):
    logs = reference / "formats" / "startup"
    wide, failed = infercalc.import_files(
        [*logs.glob("*llama8b*"), *logs.glob("*failed*")], hardware="h100-sxm"
    )
    assert (wide["kv_tokens"], failed["kv_tokens"]) == (175_296, 1_277_184)
    assert max(abs(wide["kv_tokens_error"]), abs(failed["kv_tokens_error"])) < 0.02
    assert ("error" in wide, "out of memory" in failed["error"]) == (False, True)
    gemma, laguna = (read_startup(next(logs.glob(n)).read_text()) for n in ("*gemma4*", "*laguna*"))
    assert (gemma.kv_tokens, gemma.setup["max_num_seqs"]) == (3_875_400, "32")
    assert (laguna.kv_tokens, laguna.weight_bytes) == (185_897, 67.56 * GIB)
    assert (laguna.setup["draft_tokens"], laguna.setup["max_num_seqs"]) == (15, 48)

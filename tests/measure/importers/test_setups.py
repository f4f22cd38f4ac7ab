"""What a tool's file says of the load and the setup reaches the stored run."""

import json
from pathlib import Path

import pytest

import infercalc

RUNS = Path(__file__).parents[2] / "fixtures" / "runs"
ON_H100 = {"model": "meta-llama/Llama-3.1-8B-Instruct", "hardware": "h100-sxm"}
ON_4090 = ON_H100 | {"hardware": "rtx-4090"}
LARGE = "meta-llama/Llama-3.1-70B-Instruct"
QWEN = {"model": "Qwen/Qwen3-235B-A22B", "hardware": "a100-pcie-40gb", "weight_dtype": "int4"}


def imported(file, stated=ON_H100):
    return infercalc.import_files(RUNS / file if isinstance(file, str) else file, **stated)


def edited(file, edit):
    document = json.loads((RUNS / file).read_text())
    edit(document)
    return json.dumps(document).encode()


def assert_has(row, **expected):
    assert row["added"], row["error"]
    for name, value in expected.items():
        assert row[name] == (
            pytest.approx(value, rel=0.01) if type(value) in (int, float) else value
        )


@pytest.mark.parametrize(
    ("file", "stated", "expected"),
    [
        ("guidellm-throughput-capped.json", ON_H100, {"load": "closed", "concurrency": 32}),
        ("guidellm-streams-cut-off.json", ON_H100, {"concurrency": 256, "output_tok_s": None}),
        ("guidellm-cached-prefix.json", ON_H100, {"cached_share": 0.97}),
        ("genai-perf-analyze.json", ON_H100, {"concurrency": 32}),
        ("aiperf-speculative.json", ON_H100, {"accept_length": 2.8, "mbu": 0.644, "noisy": True}),
        ("aiperf-four-servers.json", ON_H100, {"concurrency": 8, "output_tok_s": 989}),
        ("vllm-five-request-burst.txt", ON_H100, {"concurrency": 5, "requests_s": 0.14}),
        (
            "vllm-speculative.json",
            {"hardware": "h100-sxm"},
            {"draft_tokens": 3, "accept_length": 2.95, "mbu": 1.57 / 2.95, "noisy": False},
        ),
        ("vllm-eager-run.txt", ON_H100 | {"concurrency": 1, "graphs": "false"}, {"graphs": False}),
        ("sglang-attention-groups.json", {"hardware": "h200-sxm"}, {"dp": 8, "max_num_seqs": 32}),
        ("sglang-modelopt.json", {"hardware": "b200"}, {"weight_dtype": "nvfp4"}),
        ("llama-bench-row-split.md", ON_4090 | {"model": LARGE}, {"tp": 2, "pp": 1}),
        (
            "evalscope-summary.json",
            QWEN | {"tp": 4, "pp": 2},
            {"concurrency": 50, "ttft_ms": 2113, "tpot_ms": 64.8, "output_tok_s": 747},
        ),
    ],
)
def test_a_file_gives_the_run_that_it_describes(file, stated, expected):
    [row] = imported(file, stated)
    assert_has(row, **expected)


@pytest.mark.parametrize(
    ("file", "reasons"),
    [
        ("aiperf-two-phases.json", ["2 phases"]),
        ("aiperf-concurrency-ramp.json", ["ramped"]),
        ("aiperf-incomplete.json", ["incomplete"]),
        ("vllm-ramp-up.json", ["ramped"]),
        ("llama-bench-two-models.md", ["1.1 billion", "3.21 billion"]),
    ],
)
def test_a_result_that_is_no_run_of_the_setup_is_left_out(file, reasons):
    for row, reason in zip(imported(file), reasons, strict=True):
        assert reason in row["error"]
    assert infercalc.runs() == []


@pytest.mark.parametrize(
    ("phase", "expected"),
    [
        ({"type": "poisson", "rate": 15}, {"rate": 15, "arrival_cv": None}),
        ({"type": "constant", "rate": 15}, {"rate": 15, "arrival_cv": 0}),
        ({"type": "gamma", "rate": 15, "smoothness": 0.25}, {"rate": 15, "arrival_cv": 2}),
        ({"type": "fixed_schedule"}, {"rate": 15.46}),
        ({"concurrency": 32, "concurrency_ramp": {"duration": 5}}, {"concurrency": 32}),
    ],
)
def test_aiperfs_profiled_phase_gives_the_load(phase, expected):
    config = {"phases": [{"kind": "warmup", "concurrency": 1}, phase]}
    [row] = imported(edited("aiperf-four-servers.json", lambda d: d.update(input_config=config)))
    assert_has(row, **expected)


def test_guidellm_counts_the_requests_that_the_time_limit_cut_off():
    def add_totals(report):
        metrics = report["benchmarks"][0]["metrics"]
        metrics["output_tokens_per_second"]["total"] = {"mean": 8900}
        metrics["request_concurrency"]["total"] = {"mean": 255}

    [row] = imported(edited("guidellm-streams-cut-off.json", add_totals))
    assert_has(row, output_tok_s=8900, mean_concurrency=255, error_rate=0)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, {"load": "open", "rate": 200 / 41, "ttft_ms": 50}),
        ({"max_concurrency": 1000}, {"load": "open"}),
        ({"mean_tpot_ms": 30, "max_concurrent_requests": 60}, {"load": "open"}),
        ({"mean_ttft_ms": 15_000, "max_concurrent_requests": 200}, {"load": "saturated"}),
        ({"request_rate": 5, "burstiness": 0.25}, {"rate": 5, "arrival_cv": 2}),
        ({"request_rate": 5, "burstiness": float("inf")}, {"arrival_cv": 0}),
    ],
)
def test_vllms_arrivals_and_self_timed_replays(changes, expected):
    [row] = imported(edited("vllm-ramp-up.json", lambda d: d.update(changes, ramp_up_strategy="")))
    assert_has(row, **expected)


def test_vllms_console_tells_of_ramps_replays_and_speculation(sample):
    console = (RUNS / "vllm-five-request-burst.txt").read_bytes().replace(b"Request rate", b"")
    [ramp] = imported(b"Traffic ramp-up strategy: linear.\n" + console)
    assert "ramped" in ramp["error"]
    [replay] = imported(b"Self timing is set, using the timestamps.\n" + console)
    assert_has(replay, load="open", rate=5 / 35.5)
    [drafted] = imported(sample("console") + b"Acceptance rate (%): 40.00\nAcceptance length: 3.00")
    assert_has(drafted, accept_length=3, draft_tokens=5)


@pytest.mark.parametrize(
    ("server", "expected"),
    [
        ({"disable_decode_cuda_graph": True}, {"graphs": False}),
        ({"disable_cuda_graph": True}, {"graphs": False}),
        ({"disable_prefill_cuda_graph": True}, {"graphs": None}),
        ({"quantization": "compressed-tensors"}, {"weight_dtype": "bf16"}),
        (
            {"speculative_algorithm": "EAGLE", "speculative_num_draft_tokens": 4},
            {"draft_tokens": 3},
        ),
    ],
)
def test_sglangs_server_arguments(sample, server, expected):
    [row] = imported(sample("sglang", server_info=server))
    assert_has(row, **expected)


def test_llama_bench_runs_with_work_on_the_cpu_never_calibrate_the_gpu():
    *offloaded, fitted = imported("llama-bench-offloaded.json", ON_4090)
    for row, flag in zip(offloaded, ("-ngl 10", "-nkvo", "-ot", "-dev none"), strict=True):
        assert flag in row["error"]
    assert fitted["noisy"]
    with pytest.raises(infercalc.InputError, match="no row can be fitted"):
        infercalc.calibrate()


@pytest.mark.parametrize("changes", [{"n_gpu_layers": 0}, {"backends": "BLAS", "gpu_info": ""}])
def test_llama_benchs_cpu_runs_are_stored_only_for_a_cpu(sample, cpu, changes):
    file = sample("llama-bench", avg_ts=1.5, **changes)
    assert "ran on the CPU" in imported(file, ON_4090)[0]["error"]
    assert_has(imported(file, ON_4090 | {"hardware": "cpu"})[0], tp=1, pp=1)


def test_llama_bench_counts_only_the_cards_that_ran(sample):
    for row in imported("llama-bench-one-of-two-gpus.json", ON_4090):
        assert_has(row, tp=1, pp=1, mbu=0.693)
    mixed = {"gpu_info": "NVIDIA L4, NVIDIA GeForce RTX 4090"}
    for choice in (
        {"devices": "CUDA1"},
        {"tensor_split": "0.00/1.00"},
        {"split_mode": "none", "main_gpu": 1},
    ):
        [row] = imported(sample("llama-bench", **mixed, **choice), {"model": ON_4090["model"]})
        assert (row["hardware"], row["pp"]) == ("rtx-4090", 1)


def test_a_row_split_over_an_unknown_number_of_cards_asks_for_it():
    table = (RUNS / "llama-bench-row-split.md").read_bytes().replace(b"1.00/1.00", b"0.00")
    with pytest.raises(infercalc.InputError, match="Give --tp"):
        imported(table, ON_4090 | {"model": LARGE})


def test_llama_benchs_settings_are_kept():
    usual, small_batch, no_flash, _, mixed_cache = imported("llama-bench-settings.json", ON_4090)
    assert_has(usual, n_batch=2048, n_ubatch=512, flash_attn=True, max_num_batched_tokens=None)
    assert_has(small_batch, n_ubatch=16, max_num_batched_tokens=16)
    assert small_batch["predicted_ttft_ms"] > 2 * usual["predicted_ttft_ms"]
    assert (no_flash["flash_attn"], mixed_cache["noisy"]) == (False, True)


def test_the_tests_that_llama_bench_finished_before_a_crash_are_read():
    assert [row["added"] for row in imported("llama-bench-cut-short.json", ON_4090)] == [True] * 2

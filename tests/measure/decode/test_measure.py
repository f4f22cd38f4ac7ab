# ruff: noqa: E402
import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

torch = pytest.importorskip("torch")
pytest.importorskip("transformers")

from torch._dynamo.utils import counters

import infercalc
from infercalc_hardware.catalog import load_catalog
from infercalc_measure.decode import identity, logits, steps, sweep, weights
from infercalc_measure.decode.device import Device
from infercalc_measure.files import read_measurements

QUICK = {"device": "cpu", "input_tokens": 8, "output_tokens": 4, "repeats": 1}
FLAGS = ("--device", "cpu", "--input-tokens", 8, "--output-tokens", 4, "--repeats", 1)


def test_a_sweep_is_stored_and_stays_predictable_when_its_model_is_gone(tiny):
    config, seen = tiny(), []
    rows = infercalc.measure(
        config, concurrency="1,3", weight_dtype="fp32", progress=lambda *s: seen.append(s), **QUICK
    )
    assert [(row["load"], row["concurrency"], row["graphs"]) for row in rows] == [
        ("static", 1, False),
        ("static", 3, False),
    ]
    assert [step[:2] for step in seen] == [(0, 2), (0, 2), (1, 2), (2, 2)]
    row = rows[1]
    held, cache = 4 * 90_432, 3 * 10 * 2 * 2 * 32 * 4  # at 8 + 4 ÷ 2 tokens
    peak = load_catalog().find(row["hardware"]).bandwidth
    assert row["mbu"] == pytest.approx((held + cache) / (row["tpot_ms"] / 1e3) / peak, rel=0.02)
    assert row["memory_allocated_bytes"] == pytest.approx(held + cache * 16 / 10, rel=0.02)
    assert (row["engine"], row["peaks"], row["random_weights"]) == ("transformers", "probed", True)
    shutil.rmtree(config.parent)
    assert infercalc.runs() == rows


def test_real_weights_from_the_hub(cli):
    from huggingface_hub import hf_hub_download

    model = "HuggingFaceTB/SmolLM2-135M-Instruct"
    try:
        hf_hub_download(model, "config.json")
    except OSError as error:
        pytest.skip(f"the model cannot be fetched: {error}")
    [row] = cli("measure", "--model", model, "--concurrency", 1, *FLAGS, "--json").json()
    assert (row["model"], row["random_weights"]) == (model, False)
    width = {"fp32": 4, "bf16": 2}[row["weight_dtype"]]
    assert row["memory_allocated_bytes"] == pytest.approx(134_515_008 * width, rel=0.01)
    assert row["memory_predicted_bytes"] == pytest.approx(row["memory_allocated_bytes"], rel=0.05)


def test_a_probed_cpu_joins_the_catalog_under_an_id_that_lasts(cli):
    probed = cli("measure", "--probe", "--device", "cpu", "--threads", 1, "--json").json()
    assert probed["hardware"].startswith("cpu-") and probed["hardware"].endswith("-1t")
    entry = load_catalog().find(probed["hardware"])
    assert (entry.vendor, entry.bandwidth_gb_s) == ("CPU", probed["bandwidth_gb_s"])
    assert infercalc.estimate("HuggingFaceTB/SmolLM2-135M-Instruct", entry.id)["peaks"] == "probed"
    assert entry.id in cli("measure", "--probe", "--device", "cpu", "--threads", 1).out


def test_probed_peaks_are_kept_unless_the_machine_was_busy(tiny, monkeypatch):
    def peak_after_a_run(bandwidth, busy):
        monkeypatch.setattr("infercalc_measure.decode.probes.bandwidth", lambda _: bandwidth * 1e9)
        monkeypatch.setattr("infercalc_measure.decode.watch.crowded", lambda *_: None)
        monkeypatch.setattr(identity, "gpu_in_use", lambda _: busy)
        [row] = infercalc.measure(tiny(), concurrency=1, **QUICK)
        return load_catalog().find(row["hardware"]).bandwidth_gb_s

    runs = [(5, "busy"), (20, None), (30, None)]
    assert [peak_after_a_run(*run) for run in runs] == [5, 20, 20]


def test_contention_marks_the_run(tiny, monkeypatch):
    monkeypatch.setattr("infercalc_measure.decode.watch.SHORTEST_WATCH_S", 0)
    monkeypatch.setattr(
        "infercalc_measure.decode.watch._others_cpu_seconds", iter(range(0, 10**9, 10**6)).__next__
    )
    [row] = infercalc.measure(tiny(), concurrency=1, **QUICK)
    assert row["noisy"]
    assert "other work" in row["note"]


def test_a_point_predicted_not_to_fit_is_refused_and_the_others_run(cli, tiny):
    sizes = ("--concurrency", "4096", "--input-tokens", "2M,2", "--output-tokens", 2)
    result = cli("measure", "--model", tiny(), "--device", "cpu", *sizes, "--json")
    refused, ran = result.json()
    assert (result.code, refused["tpot_ms"], ran["tpot_ms"] > 0) == (1, None, True)
    assert "predicted not to fit" in result.err


@pytest.mark.parametrize(
    ("trouble", "code"),
    [(torch.OutOfMemoryError, 1), (AssertionError, 1), (KeyError, 1), (KeyboardInterrupt, 130)],
)
def test_no_finished_point_is_lost(cli, tiny, monkeypatch, trouble, code):
    real = steps.Decoder.prefill

    def prefill(self, prompt):
        if len(prompt) == 2:
            raise trouble
        return real(self, prompt)

    monkeypatch.setattr(steps.Decoder, "prefill", prefill)
    assert cli("measure", "--model", tiny(), "--concurrency", "1,2,3", *FLAGS).code == code
    assert [row["concurrency"] for row in infercalc.runs()] == ([1, 3] if code == 1 else [1])


def test_a_lost_gpu_fails_the_points_that_are_left_and_keeps_the_others(tiny, monkeypatch):
    real = steps.Decoder.prefill

    def sticky(*_):
        raise RuntimeError("CUDA error: an illegal memory access was encountered")

    def prefill(self, prompt):
        if len(prompt) == 2:
            monkeypatch.setattr(Device, "kind", "cuda")
            for call in ("synchronize", "empty_cache"):
                monkeypatch.setattr(torch.cuda, call, sticky)
            monkeypatch.setattr(torch.compiler, "reset", sticky)
            sticky()
        return real(self, prompt)

    monkeypatch.setattr(steps.Decoder, "prefill", prefill)
    kept, failed, left = infercalc.measure(tiny(), concurrency="1,2,3", **QUICK)
    assert "illegal memory access" in failed["error"]
    assert "left the GPU unusable" in left["error"]
    assert [row["tpot_ms"] for row in infercalc.runs()] == [kept["tpot_ms"]]


def test_a_failed_probe_ends_only_a_sweep_that_has_no_other_peaks(tiny, monkeypatch):
    def fail(_):
        raise RuntimeError("CUBLAS_STATUS_NOT_SUPPORTED")

    monkeypatch.setattr("infercalc_measure.decode.probes.flops", fail)
    [row] = infercalc.measure(tiny(), concurrency=1, hardware="h100-sxm", **QUICK)
    assert (row["probed_tflops"], "the probes failed" in row["note"]) == (None, True)
    with pytest.raises(infercalc.InputError, match=r"probing .* failed: CUBLAS"):
        infercalc.measure(tiny(), concurrency=1, **QUICK)


def test_a_model_that_must_run_as_it_comes_says_so(tiny):
    bloom = tiny(model_type="bloom", n_layer=2, n_head=4)
    [row] = infercalc.measure(bloom, concurrency=1, **QUICK)
    assert "transformers' own cache" in row["note"]


def test_a_step_split_over_several_graphs_says_so(tiny, traced_only, monkeypatch):
    real = steps.Decoder.compile

    def compile_in_parts(self):
        counters["inductor"]["cudagraph_partitions"] += 2
        real(self)

    assert "one graph" not in infercalc.measure(tiny(), graphs=True, **QUICK)[0]["note"]
    monkeypatch.setattr(steps.Decoder, "compile", compile_in_parts)
    assert "one graph" in infercalc.measure(tiny(), graphs=True, **QUICK)[0]["note"]


@pytest.mark.parametrize("graphs", [False, True])
def test_a_step_with_wrong_logits_is_not_recorded(tiny, traced_only, monkeypatch, graphs):
    monkeypatch.setattr(steps.InPlaceDecoder, "step", lambda self, tokens: self.prefill(tokens))
    with pytest.raises(infercalc.InputError, match="logits differ"):
        infercalc.measure(tiny(initializer_range=0.2), concurrency=1, graphs=graphs, **QUICK)
    assert infercalc.runs() == []


def test_a_model_too_big_is_extrapolated_from_two_depths(tiny, monkeypatch):
    real = sweep.time_point

    def one_millisecond_a_layer(model, *arguments):
        timed, layers = real(model, *arguments), len(model.model.layers)
        timed.fields.update(ttft_p50_ms=5 + layers, tpot_p50_ms=2 + layers)
        return timed

    monkeypatch.setattr(sweep, "time_point", one_millisecond_a_layer)
    monkeypatch.setattr("infercalc_measure.decode.device.Device.free_bytes", lambda _: 2**22)
    monkeypatch.setattr("infercalc_measure.decode.probes.bandwidth", lambda _: 1e10)
    deep = tiny(num_hidden_layers=100)
    with pytest.raises(infercalc.InputError, match="--extrapolate"):
        infercalc.measure(deep, concurrency=1, **QUICK)
    [row] = infercalc.measure(deep, concurrency=1, extrapolate=True, **QUICK)
    assert (row["ttft_ms"], row["tpot_ms"], row["extrapolated"]) == (105, 102, True)
    assert "from 4 and 8 of 100 layers" in row["note"]


def test_a_profiler_trace_is_written(tiny, tmp_path):
    infercalc.measure(tiny(), concurrency=1, profiler_traces=tmp_path / "traces", **QUICK)
    events = json.loads((tmp_path / "traces" / "eager-batch1-input8.json").read_text())
    assert "aten::argmax" in {event["name"] for event in events["traceEvents"]}


def test_a_checkpoints_own_code_is_never_run(cli, tiny):
    config = tiny(auto_map={"AutoModelForCausalLM": "own.Model", "AutoConfig": "own.Config"})
    (config.parent / "own.py").write_text("raise SystemExit(77)")
    assert cli("measure", "--model", config, "--concurrency", 1, *FLAGS).code == 0


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ([], "model: a value is needed"),
        (["--model", "no-such-model-9"], "model"),
        (["--model", "gpt2", "--concurrency", "0"], "concurrency"),
        (["--model", "gpt2", "--weight-dtype", "int4"], "weight_dtype"),
        (["--model", "gpt2", "--device", "tpu"], "device"),
        (
            ["--model", "gpt2", "--input-tokens", "2k", "--device", "cpu"],
            "positions for only 1,024",
        ),
        (["--model", "gpt2", "--probe"], "only the device"),
        (["--standard", "--concurrency", "2"], "standard sweep sets it"),
    ],
)
def test_bad_input(cli, arguments, complaint):
    result = cli("measure", *arguments)
    assert result.code == 2
    assert complaint in result.err


def test_the_standard_sweep_on_a_cpu_with_real_compilation(cli, tiny, tmp_path):
    out = tmp_path / "standard.csv"
    result = cli("measure", "--standard", "--device", "cpu", "--model", tiny(), "--csv", out)
    assert result.code == 0, result.err
    *eager, compiled = read_measurements(out)
    assert [run.graphs for run in eager] == [False] * 4
    assert compiled.graphs
    assert compiled.logit_error < 0.05


def on_two_ranks(model, tmp_path):
    model.save_pretrained(tmp_path / "checkpoint")
    with socket.socket() as spare:
        spare.bind(("127.0.0.1", 0))
        port = spare.getsockname()[1]
    launch = (
        f"-m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port}"
    )
    script = Path(__file__).with_name("two_ranks.py")
    return subprocess.run(
        [sys.executable, *launch.split(), script, tmp_path / "checkpoint"],
        env=os.environ | {"OMP_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
        timeout=240,
    )


def test_a_model_that_transformers_does_not_split_is_refused(build, monkeypatch):
    model = build()
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setattr(model, "prepare_distribute_model", lambda _: (None, None, None))
    monkeypatch.setattr(model, "maybe_distribute_model", lambda whole, *_: whole)
    with pytest.raises(infercalc.InputError, match="would not be tensor parallel"):
        weights._sharded(model)


def test_two_ranks_split_the_model_and_probe_their_link(build, tmp_path):
    model = build()
    finished = on_two_ranks(model, tmp_path)
    assert finished.returncode == 0, finished.stderr
    printed = json.loads(finished.stdout.splitlines()[-1])
    with torch.no_grad():
        whole = logits.forced_logits(steps.Decoder(model), torch.arange(8).reshape(1, 8), steps=2)
    torch.testing.assert_close(torch.tensor(printed["logits"]), whole, atol=1e-3, rtol=0)
    [row] = infercalc.runs()
    assert [row["id"]] == [each["id"] for each in printed["rows"]]
    assert (row["tp"], row["allreduce_gb_s"] > 0, row["mbu"] > 0) == (2, True, True)
    width = {"fp32": 4, "bf16": 2}[row["weight_dtype"]]
    assert row["memory_allocated_bytes"] < 0.7 * model.num_parameters() * width

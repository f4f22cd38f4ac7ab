import json
from pathlib import Path

import pandas as pd
import pytest

import infercalc
from infercalc_calc.inputs.estimate import EstimateInputs
from infercalc_hardware.catalog import save_additions
from infercalc_measure import gate, store
from infercalc_measure.measurement import Measurement
from infercalc_measure.published import published

RUNS = Path(__file__).parents[1] / "fixtures" / "runs"
LARGE, SMOL = "meta-llama/Llama-3.3-70B-Instruct", "HuggingFaceTB/SmolLM2-135M-Instruct"
RUN = {
    "model": "Qwen/Qwen3-8B",
    "hardware": "h100-sxm",
    "concurrency": 8,
    "input_tokens": 1024,
    "output_tokens": 256,
    "ttft_ms": 80,
    "tpot_ms": 8.5,
}
OPEN = {"load": "open", "concurrency": None}
UNTIMED = {"ttft_ms": None, "tpot_ms": None}
IMPOSSIBLE = [
    ({"tpot_ms": 0.0085}, "tpot_ms .* in seconds"),
    ({"ttft_ms": 0.08}, "ttft_ms .* in seconds"),
    ({"tpot_ms": 3}, "memory bandwidth .* tp .* speculative"),
    ({"tpot_ms": 3, "draft_tokens": 3, "accept_length": 1.1}, "memory bandwidth"),
    ({"input_tokens": 16000, "tpot_ms": 20}, "ttft_ms .* compute .* cached_share"),
    ({"concurrency": 256, "input_tokens": 1500}, "tpot_ms .* memory bandwidth"),
    ({**UNTIMED, "output_tok_s": 4500}, "output_tok_s .* memory bandwidth"),
    ({"model": LARGE, "hardware": "l40s", "tpot_ms": 400}, "needs 132 GiB a device, which has 4"),
    ({"load": "static", "concurrency": 1024, "tpot_ms": 900}, "cannot have fitted"),
    ({"tpot_ms": 40, "output_tok_s": 1000}, "8 user.s. get 199 .* prompts' tokens"),
    ({"output_tok_s": 114}, "one user's"),
    ({**OPEN, "rate": 1, "output_tok_s": 1280}, "asks for only 256"),
    ({"latency_ms": 2.2}, "latency in seconds"),
    ({"ttft_p50_ms": 90, "ttft_p99_ms": 60}, "swapped"),
    ({"draft_tokens": 1, "accept_length": 3}, "at most 2"),
]


def refusal(**changes):
    found = gate.refusals([Measurement(**RUN | changes)], gate.usual_context())
    return found[0].reason if found else None


@pytest.mark.parametrize(("changes", "cause"), IMPOSSIBLE)
def test_no_way_in_takes_a_run_that_cannot_be_true(changes, cause):
    row = RUN | changes
    with pytest.raises(infercalc.InputError, match=cause):
        infercalc.calibrate([row])
    checked = infercalc.validate([row])
    assert (checked["rows"][0]["refused"], checked["errors"]) == (True, [])
    [imported] = infercalc.import_files(json.dumps(row).encode())
    assert (imported["refused"], imported["added"]) == (True, False)
    assert gate.keep(Measurement(**row))["refused"]
    assert infercalc.runs() == []


@pytest.mark.parametrize(
    "changes",
    [
        {"tpot_ms": 4.4, "concurrency": 1},  # overclocked memory
        {"tpot_ms": 3, "draft_tokens": 3},
        {"tpot_ms": 3, "accept_length": 2.8},
        {"input_tokens": 16000, "cached_share": 0.9},
        {"concurrency": 4096, "ttft_ms": 200_000, "tpot_ms": 40},  # most users wait in a queue
        {"model": "Qwen/Qwen3-30B-A3B", "concurrency": 16, "tpot_ms": 4},  # a skewed router
        {"model": LARGE, "load": "static", "ttft_ms": 2000, "tpot_ms": 50, "extrapolated": True},
        {"model": "Qwen/Qwen3-32B", "hardware": "m4-pro", "ttft_ms": 9000, "tpot_ms": 400},
        {**OPEN, "rate": 1, "requests": 3, "output_tok_s": 600, "tpot_ms": 5},
    ],
)
def test_unusual_runs_that_can_be_true_pass(changes):
    assert refusal(**changes) is None


def test_only_a_small_model_can_beat_a_cpus_probed_bandwidth_by_much():
    figures = {"memory_gb_nominal": 64, "bandwidth_gb_s": 10, "fp32_tflops": 0.5}
    save_additions([{"id": "cpu", "peaks": "probed", **figures}])
    run = {"hardware": "cpu", "concurrency": 1, "ttft_ms": None}
    assert refusal(**run, model=SMOL, tpot_ms=8) is None  # 37 GB/s
    assert "bandwidth" in refusal(**run, tpot_ms=400)  # 38 GB/s


def test_every_published_row_passes():
    assert gate.refusals(published(), gate.usual_context()) == {}


def test_a_sheet_in_seconds_is_refused(cli):
    run = cli("import", RUNS / "sheet-seconds.csv")
    assert (run.code, infercalc.runs()) == (1, [])
    assert "line 2: refused: tpot_ms of 0.007 needs 65,274%" in run.err


def test_one_bad_row_of_a_sheet_keeps_no_other_out():
    rows = infercalc.import_files(RUNS / "sheet-one-bad-row.csv")
    assert [row["added"] for row in rows] == [True, True, True, False]
    assert infercalc.calibrate(rows)["ranges"] == infercalc.calibrate()["ranges"]


def test_a_tools_results_fall_together_when_their_setup_is_wrong(reference):
    file = reference / "formats/sglang/2024-llama70b-h200.jsonl"
    rows = infercalc.import_files(file, model=LARGE, hardware="h200-sxm")
    assert {row["refused"] for row in rows} == {True}
    with pytest.raises(infercalc.InputError, match="Check the model, hardware, tp"):
        infercalc.calibrate(rows)
    rows = infercalc.import_files(file, model=LARGE, hardware="h200-sxm", tp=4)
    assert {row["added"] for row in rows} == {True}


def test_a_stored_run_that_cannot_be_true_opens_is_marked_and_never_calibrates(cli):
    bad, good = store.save([Measurement(**RUN | {"tpot_ms": 0.0085}), Measurement(**RUN)])
    listed = cli("runs")
    assert listed.code == 0
    assert "8 users, refused" in listed.out
    assert f"{bad.id}: refused: tpot_ms" in listed.err
    rows = infercalc.runs()
    assert [(row["id"], row["tpot_ms"], row["refused"]) for row in rows] == [
        (bad.id, 0.0085, True),
        (good.id, 8.5, False),
    ]
    assert infercalc.calibrate()["profile"] == infercalc.calibrate([good])["profile"]


def test_a_run_too_tight_for_our_memory_model_is_kept_but_does_not_calibrate():
    tight = RUN | {"hardware": "t4", "concurrency": 1, "ttft_ms": 900, "tpot_ms": 90}
    [row] = infercalc.import_files(json.dumps(tight).encode())
    assert (row["added"], row["refused"]) == (True, False)
    with pytest.raises(infercalc.InputError, match="no room"):
        infercalc.calibrate()


def test_a_burst_filed_under_its_rate_is_predicted_as_a_burst():
    run = RUN | {"requests": 8}
    as_rate, as_users = infercalc.validate([run | OPEN | {"rate": 50}, run])["rows"]
    assert as_rate["predicted_tpot_ms"] == as_users["predicted_tpot_ms"]


def test_a_measurement_holds_every_input_of_an_estimate_that_changes_its_speed():
    prices = {"provider", "price_kind", "usd_per_device_hour"}
    lacking = EstimateInputs.model_fields.keys() - Measurement.model_fields.keys()
    host_cache = {"kv_offload_gb", "kv_load_us"}  # no tool reports the time of its loads
    assert lacking - host_cache == prices | {"percentile", "prefix_share"}  # read as `cached_share`


def test_a_dataframe_of_runs_passes_the_same_gate():
    rows = infercalc.validate(pd.DataFrame([RUN, RUN | {"tpot_ms": 0.0085}]))["rows"]
    assert [row["refused"] for row in rows] == [False, True]


def test_an_interrupted_import_says_that_nothing_was_stored(cli, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr("os.fsync", interrupt)
    run = cli("import", RUNS / "sheet-long-names.csv")
    assert (run.code, run.err, infercalc.runs()) == (130, "Interrupted. Nothing was stored.\n", [])

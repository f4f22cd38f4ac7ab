import json

import pytest

import infercalc
from infercalc import InputError

SETUP = {"model": "meta-llama/Llama-3.1-8B-Instruct", "hardware": "h100-sxm", "store": False}


def figures(row, names):
    return [row[name] for name in names.split()]


def test_inference_perf(faults):
    [row] = infercalc.import_files(faults / "inference-perf-stage.json", **SETUP)
    found = figures(row, "rate input_tokens output_tokens ttft_ms tpot_ms output_tok_s")
    assert found == pytest.approx([5, 1000, 250, 50, 8.2, 1230])


@pytest.mark.parametrize(
    "saved",
    [
        str.encode,
        lambda text: ("Tuesday\n" + text.upper()).replace("\n", "\r\n\r\n").encode("utf-16"),
        lambda text: text.replace("|", ";").replace(".", ",").encode(),
        lambda text: text.replace("|\n|   512", "|\nllama_perf: done\n|   512").encode(),
    ],
)
def test_llama_batched_bench(faults, saved):
    text = (faults / "llama-batched-bench.md").read_text()
    _, row = infercalc.import_files(saved(text), **SETUP)
    found = figures(row, "engine load concurrency input_tokens output_tokens ttft_ms n_ubatch")
    assert found == ["llama.cpp", "static", 32, 512, 32, 3440, 2048]
    assert row["tpot_ms"] == pytest.approx(47, abs=0.2)


def test_llama_batched_bench_with_a_shared_prompt_is_left_out():
    test = {"pp": 512, "tg": 32, "pl": 8, "t_pp": 0.1, "t_tg": 0.9, "is_pp_shared": 1}
    [row] = infercalc.import_files(json.dumps(test).encode(), **SETUP)
    assert "shared one prompt" in row["error"]


def test_vllm_bench_throughput_asks_for_the_split_of_its_tokens(faults):
    file = faults / "vllm-bench-throughput.json"
    with pytest.raises(InputError, match="736 tokens: give --input-tokens or --output-tokens"):
        infercalc.import_files(file, **SETUP)
    with pytest.raises(InputError, match="do not add up"):
        infercalc.import_files(file, input_tokens=512, output_tokens=128, **SETUP)
    [row] = infercalc.import_files(file, input_tokens=512, **SETUP)
    assert figures(row, "load output_tokens output_tok_s") == ["saturated", 224, 896]


def test_aiperfs_aggregate_of_several_runs(faults):
    file = faults / "aiperf-aggregate.json"
    with pytest.raises(InputError, match="give --input-tokens and --output-tokens"):
        infercalc.import_files(file, concurrency=8, **SETUP)
    [row] = infercalc.import_files(
        file, concurrency=8, input_tokens=512, output_tokens=256, **SETUP
    )
    assert figures(row, "ttft_ms tpot_ms latency_ms concurrency") == [30, 8, 2070, 8]


@pytest.mark.parametrize(
    ("name", "first"), [("sheet-not-available.csv", None), ("sheet-units-in-cells.csv", 37.9)]
)
def test_cells_as_people_type_them(faults, name, first):
    rows = infercalc.import_files(faults / name)
    assert [row["ttft_ms"] for row in rows] == [first, 178.5, 1278.5]


def test_another_unit_in_a_cell_is_refused(faults):
    text = (faults / "sheet-units-in-cells.csv").read_bytes().replace(b"178.5 ms", b"0.18 s")
    with pytest.raises(InputError, match="line 3: ttft_ms"):
        infercalc.import_files(text)

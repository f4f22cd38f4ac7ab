import pandas as pd
import pytest

import infercalc

RUN = {
    "model": "huggyllama/llama-7b",
    "hardware": "a100-sxm-80gb",
    "load": "static",
    "concurrency": 1,
}


def only_row(**fields):
    return infercalc.validate([{**RUN, **fields}])["rows"][0]


def test_measured_mbu_by_hand():
    """13.21 GB of weights, and 0.52 GB of cache at 1,000 tokens, in 14 ms, of 2,039 GB/s."""
    row = only_row(input_tokens=900, output_tokens=200, tpot_ms=14)
    assert row["mbu"] == pytest.approx(0.4813, abs=2e-4)
    assert (row["mbu_from"], row["peaks"]) == ("tpot", "datasheet")


def test_mbu_has_its_own_error():
    lengths = {"input_tokens": 900, "output_tokens": 200}
    runs = [RUN | lengths | {"tpot_ms": each} for each in (14, 20, 40)]
    result = infercalc.validate([*runs, RUN | lengths | {"ttft_ms": 90}])
    errors = sorted(abs(row["predicted_mbu"] / row["mbu"] - 1) for row in result["rows"][:3])
    mbu = next(row for row in result["errors"] if row["metric"] == "mbu")
    assert (mbu["group"], mbu["rows"]) == ("all", 3)
    assert mbu["median"] == pytest.approx(errors[1], abs=1e-4)


def test_a_throughput_gives_an_mbu_only_where_prefill_is_a_small_share():
    decoding = only_row(input_tokens=1, output_tokens=1998, output_tok_s=1000 / 14)
    assert (decoding["mbu"], decoding["mbu_from"]) == (
        pytest.approx(0.4813, abs=2e-4),
        "throughput",
    )
    assert only_row(input_tokens=2000, output_tokens=8, output_tok_s=30)["mbu"] is None


def test_published_rows_are_labelled_in_sample_and_none_passes_the_peak(cli, tmp_path):
    run = cli("validate", "--csv", tmp_path / "rows.csv")
    assert run.code == 0
    assert "in-sample" in run.out
    assert "publishers held out" in run.out
    rows = pd.read_csv(tmp_path / "rows.csv")
    assert len(rows) == 2282
    assert 0.5 < rows["mbu"].max() < 1


def test_filters(cli):
    rows = infercalc.validate(hardware="NVIDIA L40S", engine="TensorRT-LLM")["rows"]
    assert {(row["hardware"], row["engine"]) for row in rows} == {("l40s", "trtllm")}
    assert "no measurement has 'inferentia2'" in cli("validate", "--hardware", "inferentia2").err


def test_a_row_that_cannot_be_predicted_does_not_stop_the_others(cli, tmp_path):
    lines = ["model,hardware,concurrency,input_tokens,output_tokens,tpot_ms"]
    lines += [f"Qwen/Qwen3-8B,{hardware},1,100,100,25" for hardware in ("l41", "l40s")]
    (tmp_path / "rows.csv").write_text("\n".join(lines))
    run = cli("validate", tmp_path / "rows.csv", "--json")
    unknown, known = run.json()["rows"]
    assert run.code == 1
    assert "l40s" in unknown["error"]
    assert known["predicted_tpot_ms"] > 0

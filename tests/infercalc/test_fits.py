import pytest

import infercalc
from infercalc_calc.inputs.estimate import EstimateInputs


def by_name(rows):
    return {row["model"].partition("/")[2]: row for row in rows}


@pytest.mark.parametrize(
    ("hardware", "load"),
    [
        ("rtx-4090", {}),
        ("m4-pro-24gb", {"concurrency": 4, "max_model_len": "8k"}),
        ("h100-sxm", {"tp": 8, "rate": 1, "engine": "sglang"}),
        ("h100-mig-1g.10gb", {"images": 1}),
    ],
)
def test_each_row_is_an_estimate_that_fits(hardware, load):
    rows = infercalc.fits(hardware, **load)
    assert rows
    for row in rows:
        again = infercalc.estimate(**EstimateInputs.among(row))
        assert again["fits"]
        assert again.keys() == row.keys()
        assert again["max_concurrency"] == row["max_concurrency"]
        assert again["tpot_ms"] == pytest.approx(row["tpot_ms"])


def test_each_model_gets_the_best_precision_that_fits():
    rows = by_name(infercalc.fits("rtx-4090"))
    formats = [rows[f"Qwen3-{size}B"]["weight_dtype"] for size in (8, 14, 32)]
    assert formats == ["bf16", "fp8", "int4"]
    assert "Llama-3.3-70B-Instruct" not in rows
    crowded = by_name(infercalc.fits("rtx-4090", concurrency=64))
    assert crowded["Qwen3-8B"]["weight_dtype"] == "fp8"
    assert "Qwen3-32B" not in crowded


def test_the_answer_says_which_memory_it_means(cli):
    assert "m4-pro means 64 GB" in " ".join(cli("fits", "--hardware", "m4-pro").out.split())


@pytest.mark.parametrize(
    ("flags", "code", "message"),
    [
        (["--hardware", "a100"], 2, "ambiguous"),
        ([], 2, "hardware"),
        (["--hardware", "l4", "--engine", "vlm"], 2, "engine"),
        (["--hardware", "l4", "--concurrency", "100000"], 1, "No preset fits"),
    ],
)
def test_no_answer_says_why(cli, flags, code, message):
    result = cli("fits", *flags)
    assert (result.code, message in result.err) == (code, True)

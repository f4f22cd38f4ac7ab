import csv
import json
import subprocess
import sys

import pytest

import infercalc
from infercalc_calc.model.presets import preset_config

LLAMA = "huggyllama/llama-7b"


def test_json_is_what_the_api_returns(cli):
    printed = cli("model", LLAMA, "--context", "2k", "--json").json()
    assert printed == infercalc.model(LLAMA, context=2048)
    assert printed["params_total"] == printed["params_text"] == printed["params_active"]
    sizes = printed["weight_bytes"], printed["kv_bytes"], printed["state_bytes"]
    assert sizes == (13_476_831_232, 1_073_741_824, 0)


def test_weights_and_cache_are_set_apart():
    plain = infercalc.model(LLAMA)
    narrow_cache = infercalc.model(LLAMA, kv_dtype="fp8")
    narrow_weights = infercalc.model(LLAMA, weight_dtype="int4")
    assert narrow_cache["kv_bytes"] * 2 == plain["kv_bytes"] == narrow_weights["kv_bytes"]
    assert narrow_weights["weight_bytes"] < narrow_cache["weight_bytes"] == plain["weight_bytes"]


def test_the_table_and_the_csv(cli, tmp_path):
    done = cli("model", "gpt-oss-20b", "--context", 200_000, "--csv", tmp_path / "out.csv")
    assert done.code == 0 and "20,914,757,184" in done.out and "window 128" in done.out
    assert "past the model's longest, 131,072" in done.err
    with (tmp_path / "out.csv").open(encoding="utf-8-sig") as file:
        (row,) = csv.DictReader(file)
    assert (row["params_total"], row["weight_dtype"]) == ("20914757184", "mxfp4")


def test_with_no_model_the_presets_are_listed(cli):
    assert LLAMA in cli("model").out
    assert len(cli("model", "--json").json()) == 82


@pytest.mark.parametrize(
    ("arguments", "field"),
    [
        ([LLAMA, "--context", "0"], "context"),
        ([LLAMA, "--context", "long"], "context"),
        ([LLAMA, "--weight-dtype", "fp7"], "weight_dtype"),
        (["llama"], "could be"),
        (["--verify"], "name the model"),
    ],
)
def test_bad_input_exits_with_2(cli, arguments, field):
    done = cli("model", *arguments, "--json")
    assert (done.code, done.out) == (2, "") and field in done.err


def test_verify_agrees(cli):
    result = cli("model", "distilgpt2", "--verify", "--json").json()
    assert result["verified"] and result["transformers_params_text"] == 81_912_576
    assert result["transformers_kv_bytes"] == result["kv_bytes"]


def test_verify_names_a_difference(cli, tmp_path):
    config = {**preset_config("distilbert/distilgpt2"), "add_cross_attention": True}
    (tmp_path / "config.json").write_text(json.dumps(config))
    done = cli("model", tmp_path, "--verify")
    assert "differs" in done.out and "params_text is 81,912,576 here" in done.err


def test_a_preset_loads_nothing_heavy():
    script = "import sys, infercalc; infercalc.model('gpt2'); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"torch", "transformers", "huggingface_hub", "gguf", "pandas"} & set(loaded)

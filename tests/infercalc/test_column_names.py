"""Every reader of tables knows the same other names for a column, and refuses a near miss."""

from pathlib import Path

import pytest

import infercalc
from infercalc.export import to_csv

RUNS = Path(__file__).parents[1] / "fixtures" / "runs"
ROW = {
    "model": "Qwen/Qwen3-8B",
    "hardware": "h100-sxm",
    "concurrency": 8,
    "input_tokens": 1024,
    "output_tokens": 256,
    "tpot_ms": 9,
}
READERS = {
    "sweep": lambda row: infercalc.sweep(to_csv([row])).iloc[0],
    "import": lambda row: infercalc.import_files(to_csv([row]))[0],
    "validate a file": lambda row: infercalc.validate(to_csv([row]))["rows"][0],
    "validate rows": lambda row: infercalc.validate([row])["rows"][0],
}


@pytest.fixture(params=READERS)
def read(request):
    return READERS[request.param]


def renamed(name, heading, value):
    return {key: cell for key, cell in ROW.items() if key != name} | {heading: value}


@pytest.mark.parametrize(
    ("heading", "name", "value"),
    [
        ("tensor_parallel_size", "tp", 2),
        ("Num GPUs", "tp", 2),
        ("devices", "tp", 2),
        ("pipeline-parallel-size", "pp", 2),
        ("Quantization", "weight_dtype", "fp8"),
        ("kv_cache_dtype", "kv_dtype", "fp8"),
        ("GPU", "hardware", "h200-sxm"),
        ("Concurrent users", "concurrency", 16),
        ("max_concurrency", "concurrency", 16),
        ("ISL", "input_tokens", 512),
        ("output_len", "output_tokens", 64),
        ("num_speculative_tokens", "draft_tokens", 3),
    ],
)
def test_other_names(read, heading, name, value):
    assert read(renamed(name, heading, value))[name] == value


@pytest.mark.parametrize(
    ("heading", "name"),
    [
        ("concurency", "concurrency"),
        ("tensor_paralel_size", "tp"),
        ("weights_dtype", "weight_dtype"),
        ("draft_token", "draft_tokens"),
    ],
)
def test_a_near_miss_is_refused(read, heading, name):
    with pytest.raises(infercalc.InputError, match=f"'{heading}' is not known.* '{name}'"):
        read(renamed(name, heading, 2))


def test_a_time_in_another_unit_is_refused_but_another_percentile_is_only_unknown():
    with pytest.raises(infercalc.InputError, match="close to 'ttft_ms'"):
        infercalc.validate([ROW | {"TTFT (s)": 0.08}])
    [warning] = infercalc.validate([ROW | {"ttft_p75_ms": 80}])["warnings"]
    assert warning.endswith("ignored: ttft_p75_ms.")


@pytest.mark.parametrize("command", ["import", "validate", "calibrate"])
def test_an_unknown_column_is_reported_and_an_export_has_none(cli, tmp_path, command):
    sheet, export = tmp_path / "sheet.csv", tmp_path / "export.csv"
    sheet.write_bytes(to_csv([ROW | {"enforce_eager": True, "Comment": "first try"}]))
    assert "are ignored: enforce_eager." in cli(command, sheet).err
    cli("import", sheet, "--csv", export)
    again = cli(command, export)
    assert (again.code, "Warning" in again.err) == (0, False)


def test_a_count_of_gpus_is_divided_among_the_stages_and_must_agree_with_tp(read):
    assert read(ROW | {"num_gpus": 4, "pp": 2})["tp"] == 2
    try:
        complaint = read(ROW | {"num_gpus": 4, "tp": 2})["error"]
    except infercalc.InputError as error:
        complaint = str(error)
    assert "num_gpus: 4 is not tp × pp × dp" in complaint


def test_of_two_names_for_one_column_ours_is_read_and_the_other_reported():
    result = infercalc.validate([ROW | {"max_concurrency": 64}])
    assert result["rows"][0]["concurrency"] == 8
    assert result["warnings"][0].endswith("ignored: max_concurrency.")


def test_a_sheet_with_the_engines_names():
    rows = infercalc.import_files(RUNS / "sheet-long-names.csv")
    assert {(row["tp"], row["weight_dtype"]) for row in rows} == {(4, "fp8")}


def test_scenarios_with_other_names(cli):
    [row] = cli("estimate", "--from", RUNS / "scenarios-other-names.csv", "--json").json()
    names = ("weight_dtype", "tp", "kv_dtype", "concurrency", "input_tokens")
    assert [row[name] for name in names] == ["fp8", 2, "fp8", 64, 8000]


def test_a_rate_alone_is_an_open_load_and_beside_users_it_needs_the_load():
    assert READERS["import"](renamed("concurrency", "qps", 2))["load"] == "open"
    with pytest.raises(infercalc.InputError, match="both a rate and users"):
        READERS["import"](ROW | {"rate": 2})

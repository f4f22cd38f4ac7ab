import re

import pandas as pd

import infercalc

DEVICE = "id,memory_gb_nominal,bandwidth_gb_s,bf16_tflops\nx1,96,3000,800\n"


def test_the_list_is_the_apis_and_never_free(cli):
    devices = cli("hardware", "--json").json()
    assert devices == infercalc.hardware()
    assert len(devices) == 105
    assert all(device["usd_per_device_hour"] != 0 for device in devices)
    (line,) = (line for line in cli("hardware").out.splitlines() if line.startswith("h20 "))
    assert "no price" in line


def test_one_device_shows_its_provider_date_and_span(cli):
    out = cli("hardware", "NVIDIA H100 80GB HBM3").out
    assert re.search(
        r"\$2.50 a device-hour \(gcore, on-demand, 2026-09-27, \d+ months old\); "
        r"others up to \$15.98",
        out,
    )


def test_a_community_price_is_labelled(cli):
    assert cli("hardware", "4090", "--json").json()["usd_per_device_hour"] is None
    assert (
        "$0.34 a device-hour (runpod, community"
        in cli("hardware", "4090", "--provider", "runpod").out
    )


def test_an_ambiguous_name_is_bad_input(cli):
    result = cli("hardware", "a100")
    assert (result.code, result.out) == (2, "")
    assert "a100-pcie-80gb" in result.err


def test_a_file_for_one_run_then_stored_then_removed(cli, tmp_path):
    path = tmp_path / "mine.csv"
    path.write_text(DEVICE)
    assert cli("hardware", "x1", "--catalog", path, "--json").json()["bandwidth_gb_s"] == 3000
    assert cli("hardware", "x1").code == 2
    assert "x1" in cli("hardware", "--add", path).out
    assert "the user's file mine.csv" in cli("hardware", "x1").out
    assert cli("hardware", "--remove", "x1").code == 0
    assert cli("hardware", "x1").code == 2


def test_an_exported_list_is_a_catalog_without_its_derived_columns(cli, tmp_path):
    path = tmp_path / "all.csv"
    cli("hardware", "--csv", path)
    assert "from memory_bytes on" in cli("hardware", "--catalog", path).err
    pd.read_csv(path).loc[:, :"as_of"].to_csv(path)
    assert infercalc.hardware(catalog=path) == infercalc.hardware()

import contextlib
import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from infercalc_hardware.accelerator import Accelerator
from infercalc_hardware.catalog import (
    load_catalog,
    remove_additions,
    save_accelerator,
    save_additions,
    shipped_catalog,
)
from infercalc_hardware.offer import Offer
from infercalc_hardware.records import unit_slip
from infercalc_intake.errors import InputError

VERSION_1 = Path(__file__).parents[1] / "fixtures" / "stored" / "catalog-v1.json"
DEVICE = {"id": "x1", "memory_gb_nominal": 96, "bandwidth_gb_s": 3000, "bf16_tflops": 800}
PRICE = {"hardware": "h20", "provider": "acme", "usd_per_device_hour": 1.5, "as_of": "2026-12-01"}
SHEET = """Our machines

ID;Memory GB;Bandwidth GB/s;BF16 TFLOPS;Hardware;Provider;Devices;USD per device hour;Date;Notes
;;;;X1;Acme;8;2,50;01.12.2026;quoted
x1;96;3.000;800,5;;;;;;
"""


def test_one_sheet_may_hold_a_device_and_its_price(home):
    catalog = load_catalog().extended(SHEET.encode("utf-16"))
    assert (catalog.find("x1").bandwidth, catalog.find("x1").bf16_tflops) == (3e12, 800.5)
    (offer,) = catalog.offers("x1")
    assert (offer.usd_per_instance_hour, str(offer.as_of)) == (20, "2026-12-01")
    assert "x1" not in load_catalog().accelerators
    assert not home.exists()


def test_the_reference_files_are_valid_additions(reference):
    catalog = load_catalog(reference / "accelerators.csv").extended(reference / "prices.csv")
    assert len(catalog.accelerators) == len(shipped_catalog().accelerators)
    assert catalog.offers("h100-sxm")[0].provider == "gcore"
    assert catalog.offers("rtx-4090") == ()


def test_an_override_keeps_the_other_fields():
    device = load_catalog().extended([{"id": "H100-SXM", "bandwidth_gb_s": 3000}]).find("h100-sxm")
    assert (device.bandwidth_gb_s, device.fp8_tflops) == (3000, 1979)
    assert device.source.startswith("bandwidth_gb_s: entered by the user")


def test_new_memory_displaces_the_reported_figure():
    save_additions([{"id": "m4-max", "memory_gb_nominal": 64}])
    assert load_catalog().find("m4-max").memory_bytes == 48 * 2**30


@pytest.mark.parametrize(
    ("record", "message"),
    [
        (DEVICE | {"bandwidth_gb_s": 0}, "bandwidth_gb_s"),
        (DEVICE | {"bandwidth_gb_s": 3e12}, "bandwidth_gb_s"),
        (DEVICE | {"bandwidth_gb_s": 3.35}, "in TB/s, write 3350"),
        (DEVICE | {"bandwidth_gb_s": 3.35, "bf16_tflops": 0.989}, "in TB/s"),
        ({"id": "h100-sxm", "bandwidth_gb_s": 3.35}, "in TB/s"),
        (DEVICE | {"bandwidth_gb_s": 3350, "bf16_tflops": 0.989}, "in PFLOP/s, write 989"),
        (DEVICE | {"link": "NVLink", "link_gb_s_per_direction": 0.9}, "in TB/s, write 900"),
        (DEVICE | {"bf16_tflops": float("nan")}, "finite"),
        (DEVICE | {"bf16_tflops": None}, "at least one"),
        (DEVICE | {"memory_mib_reported": 96}, "units"),
        (DEVICE | {"fp8_tflop": 1}, "Nearest: fp8_tflops"),
        (DEVICE | {"link_gb_s_per_direction": 450}, "needs a link"),
        (DEVICE | {"usd_per_device_hour": 2}, "row of its own"),
        (PRICE | {"usd_per_device_hour": 0}, "greater than 0"),
        (PRICE | {"usd_per_instance_hour": 9}, "one of the two"),
        (PRICE | {"as_of": None}, "as_of: a value is needed"),
        (PRICE | {"hardware": "a100"}, "ambiguous"),
        ({"name": "x"}, "needs `id`"),
    ],
)
def test_one_bad_record_stores_nothing(record, message):
    with pytest.raises(InputError, match=f"record 2: .*{message}"):
        save_additions([DEVICE | {"id": "good"}, record])
    assert "good" not in load_catalog().accelerators


def test_no_shipped_device_looks_like_a_slip_in_units():
    assert not any(map(unit_slip, load_catalog().accelerators.values()))


def test_a_stored_slip_in_units_does_not_lock_the_catalog_and_can_be_corrected(home):
    home.mkdir()
    stored = {"format_version": 1, "accelerators": [{"id": "h20", "bandwidth_gb_s": 4}]}
    (home / "catalog.json").write_text(json.dumps(stored | {"prices": []}))
    assert "write 4000" in unit_slip(load_catalog().find("h20"))
    save_additions([{"id": "h20", "Memory bandwidth (GB/s)": 4000}])
    assert load_catalog().find("h20").bandwidth_gb_s == 4000


def test_a_newer_price_replaces_the_older():
    save_additions([PRICE])
    save_additions([PRICE | {"usd_per_device_hour": 2}])
    assert [offer.usd_per_device_hour for offer in load_catalog().offers("h20")] == [2]


def test_removing_restores_the_shipped_device():
    save_additions([{"id": "h20", "tdp_w": 1}, PRICE])
    remove_additions("H20")
    assert (load_catalog().find("h20").tdp_w, load_catalog().offers("h20")) == (500, ())
    with pytest.raises(InputError, match="no devices or prices"):
        remove_additions("h20")


def test_the_catalog_follows_the_home_folder(monkeypatch, tmp_path):
    save_accelerator(device := Accelerator(name="X", vendor="CPU", peaks="probed", **DEVICE))
    assert load_catalog().find("x1").peaks == device.peaks
    monkeypatch.setenv("INFERCALC_HOME", str(tmp_path / "other"))
    assert "x1" not in load_catalog().accelerators


def test_writers_at_once_lose_nothing():
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda n: save_additions([DEVICE | {"id": f"x{n}"}]), range(12)))
    assert len(load_catalog().accelerators) == len(shipped_catalog().accelerators) + 12


def test_a_stored_catalog_of_version_1(home):
    home.mkdir()
    shutil.copy(VERSION_1, home / "catalog.json")
    catalog = load_catalog()
    assert catalog.find("h100-sxm").tdp_w == 500
    assert catalog.find("Lab CPU @ 3.00GHz").peaks == "probed"
    assert catalog.offers("h20")[0].usd_per_device_hour == 1.5


@pytest.mark.parametrize(
    ("text", "message"), [('{"format_version": 2}', "Upgrade"), ('{"form', "not valid JSON")]
)
def test_a_store_that_cannot_be_read_is_not_overwritten(home, text, message):
    home.mkdir()
    (home / "catalog.json").write_text(text)
    for action in (load_catalog, lambda: save_additions([DEVICE])):
        with pytest.raises(InputError, match=message):
            action()
    assert (home / "catalog.json").read_text() == text


@given(st.sampled_from([SHEET, VERSION_1.read_text()]), st.integers(0, 700), st.text(';,"{[0-\n'))
def test_damaged_files_give_a_catalog_or_our_error(text, at, damage):
    with contextlib.suppress(InputError):
        shipped_catalog().extended((text[:at] + damage + text[at + 2 :]).encode())


@given(
    st.sampled_from([DEVICE, PRICE, {"id": "l4"}]),
    st.sampled_from([*Accelerator.model_fields, *Offer.model_fields, "usd_per_device_hour"]),
    st.none() | st.booleans() | st.floats() | st.integers() | st.text() | st.lists(st.integers()),
)
def test_any_value_gives_a_usable_catalog_or_our_error(record, field, value):
    with contextlib.suppress(InputError):
        catalog = shipped_catalog().extended(json.dumps([record | {field: value}]).encode())
        assert all(d.flops("bf16") > 0 < d.memory_bytes for d in catalog.accelerators.values())
        assert all(offer.usd_per_device_hour > 0 for offer in catalog.prices)

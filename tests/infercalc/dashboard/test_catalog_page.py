"""Catalog: prices with their terms, and adding and removing one's own."""

import json
import shlex

import pytest
from playwright.sync_api import expect

import infercalc
from infercalc.export import to_csv
from infercalc.formatting import gib, usd

LLAMA, LARGE = "meta-llama/Llama-3.1-8B-Instruct", "meta-llama/Llama-3.1-70B-Instruct"
DEVICE = {"id": "mine", "memory_gb_nominal": 48, "bandwidth_gb_s": 2000, "bf16_tflops": 400}
PRICES = [
    {"hardware": "mine", "provider": seller, "usd_per_device_hour": rate, "as_of": "2026-01-01"}
    for seller, rate in (("us", 2), ("them", 3))
]
TYPED = {"Id": "mine", "Memory, GB": "48", "Bandwidth, GB/s": "2000", "BF16 TFLOP/s, dense": "400"}


def test_a_reserved_price_shows_with_its_terms_and_the_commands_numbers(
    server, visit, cli, tmp_path
):
    tab = visit(server, "catalog", {"price_kind": "reserved"})
    device = cli("hardware", "h100-sxm", "--price-kind", "reserved", "--json").json()
    expect(tab.answer).to_contain_text(f"from {usd(device['usd_per_device_hour'])} a device-hour")
    expect(tab.answer).to_contain_text(f"{device['term_months']} months")
    for heading in ("Term, months", "Upfront", "Region"):
        expect(tab.page.get_by_test_id("stDataFrame").first).to_contain_text(heading)
    assert tab.download("offers.csv") == to_csv(device["offers"])
    command = shlex.split(tab.page.get_by_test_id("stCode").last.inner_text())[1:]
    assert cli(*command, "--csv", tmp_path / "cli.csv").code == 0
    assert tab.download("hardware.csv") == (tmp_path / "cli.csv").read_bytes()

    tab.page.get_by_text("Add your own device or price").click()
    tab.page.get_by_role("tab", name="Price").click()
    typed = {"Seller": "us", "USD a device-hour": "0.4", "Region": "eu-north"}
    for label, value in (typed | {"Kind (on-demand, spot...)": "reserved"}).items():
        tab.page.get_by_role("textbox", name=label, exact=True).fill(value)
    tab.press("Add the price")
    expect(tab.answer).to_contain_text("from $0.40 a device-hour (us reserved in eu-north")
    (tmp_path / "mine.json").write_bytes(tab.download("catalog.json"))
    mine = infercalc.hardware("h100-sxm", tmp_path / "mine.json", price_kind="reserved")
    assert (mine["usd_per_device_hour"], mine["region"]) == (0.4, "eu-north")
    tab.page.get_by_role("button", name="Remove this price").dblclick()
    expect(tab.answer).to_contain_text(f"from {usd(device['usd_per_device_hour'])} a device-hour")


def test_catalog_and_size_give_a_device_the_same_memory(app):
    page = app("Catalog")
    assert f"has {gib(infercalc.estimate(LLAMA, 'h100-sxm')['device_bytes'])} of" in page.answer
    assert f"driver reports {gib(infercalc.hardware('h100-sxm')['memory_bytes'])}" in page.words()


def test_one_stored_price_can_be_removed_and_put_back(app):
    infercalc.hardware(add=[DEVICE, *PRICES])
    page = app("Catalog", {"hardware": "mine", "provider": "them"})
    page.choose("Your prices for this device", 1).press("Remove this price")
    assert "Removed the price of mine: them on-demand at $3.00" in page.told
    assert [offer["provider"] for offer in infercalc.hardware("mine")["offers"]] == ["us"]
    assert "from $2.00" in page.answer
    assert "from $3.00" in page.press("Undo").answer


@pytest.mark.parametrize("trusted", [True, False])
def test_one_price_of_an_uploaded_file_can_be_removed(app, home, trusted):
    page = app("Catalog", trusted=trusted)
    page.upload("Devices and prices", "all.json", json.dumps([DEVICE, *PRICES]).encode())
    assert "from $3.00" in page.choose("Hardware", "mine").press("Remove this price").answer
    assert "no price for it" in page.press("Remove this price").answer
    assert "from $3.00" in page.press("Undo").answer
    assert not home.exists()


def add_device(page, typed):
    for label, value in typed.items():
        page.type(label, value, run=False)
    return page.press("Add the device")


@pytest.mark.parametrize(
    ("more", "told", "spreads"),
    [
        ({}, "8 to a node over PCIe 4", True),
        ({"Link (NVLink, PCIe...)": "NVLink", "Link GB/s, one way": "300"}, "over NVLink", True),
        ({"Devices a node": "1"}, "alone in its node", False),
    ],
)
def test_a_new_device_shares_a_node_unless_told_otherwise(app, more, told, spreads):
    page = add_device(app("Catalog"), TYPED | more)
    assert told in page.told
    assert ("tp 4" in page.open("Size", page.scenario | {"model": LARGE}).answer.lower()) == spreads


def test_a_bad_figure_is_named_by_its_field(app):
    page = add_device(app("Catalog"), TYPED | {"Bandwidth, GB/s": "fast"})
    assert page.errors.strip().startswith("Bandwidth, GB/s: ")
    assert "mine has" in add_device(page, TYPED).answer


@pytest.mark.parametrize(
    "link", [{"hardware": "x"}, {"provider": "x"}, {"price_kind": "x"}], ids=str
)
def test_a_refusal_leaves_the_list_of_devices(app, link):
    page = app("Catalog", link)
    assert page.errors.count("is not known") == 1
    assert "H100 SXM" in list(page.table("vendor")["name"])

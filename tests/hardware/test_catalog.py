import csv

import pytest

from infercalc_hardware.api_prices import api_offers
from infercalc_hardware.catalog import load_catalog
from infercalc_intake.errors import InputError


@pytest.fixture
def catalog():
    return load_catalog()


def test_every_figure_matches_the_reference(catalog, reference):
    files = [
        (reference / name).read_text() for name in ("accelerators.csv", "accelerators_more.csv")
    ]
    rows = [row for text in files for row in csv.DictReader(text.splitlines())]
    assert [row["id"] for row in rows] == [
        each for each in catalog.accelerators if "-mig-" not in each
    ]
    for row in rows:
        device = catalog.accelerators[row["id"]].model_dump()
        for name in row.keys() - {"driver_names", "source", "checked"}:
            value = device[name]
            assert value == (type(value)(row[name]) if row[name] else None)


def test_every_name_finds_its_own_device(catalog):
    for device in catalog.accelerators.values():
        assert device.source
        for name in (device.id, device.name, *device.driver_names):
            assert catalog.find(name.upper()) is device
    assert all(offer.hardware in catalog.accelerators for offer in catalog.prices)


@pytest.mark.parametrize("name", ["h2", "l40x", "sxm", "", "mi300"])
def test_a_part_of_a_name_finds_nothing(catalog, name):
    with pytest.raises(InputError, match="is not known"):
        catalog.find(name)


def test_an_ambiguous_name_lists_its_candidates(catalog):
    with pytest.raises(InputError, match=r"Choose from: a100-sxm-80gb, a100-pcie-80gb\."):
        catalog.find("A100 80GB")


@pytest.mark.parametrize(
    ("name", "gib"),
    [("h100-sxm", 79.6), ("l4", 22.5), ("m2-ultra", 144), ("m3-max", 96), ("tpu-v6e", 29.4)],
)
def test_usable_memory(catalog, name, gib):
    assert catalog.find(name).memory_bytes / 2**30 == pytest.approx(gib, abs=0.05)


def test_the_assumed_share_is_below_every_reported_one(catalog):
    for device in catalog.accelerators.values():
        unreported = device.model_copy(update={"memory_mib_reported": None})
        assert unreported.memory_bytes <= device.memory_bytes * 1.0001


def test_the_default_price_is_a_named_providers_on_demand(catalog):
    cheapest = catalog.offers("h100-sxm")[0]
    assert (cheapest.provider, cheapest.usd_per_device_hour) == ("gcore", 2.5)
    assert catalog.offers("l4")[0].provider == "gcp"
    assert catalog.offers("h100-sxm", "Lambda")[0].usd_per_device_hour == pytest.approx(4.59)
    assert catalog.offers("h100-sxm", price_kind="Spot")[0].provider == "azure"


def test_community_hosts_come_only_when_asked_for(catalog):
    assert catalog.offers("rtx-4090") == ()
    assert "community from $0.34" in catalog.no_price_reason("rtx-4090")
    assert [offer.kind for offer in catalog.offers("rtx-4090", "runpod")] == ["community"]
    assert [o.usd_per_device_hour for o in catalog.offers("h100-sxm", "runpod")] == [4.39]
    for asked in ({"provider": "runpod-community"}, {"price_kind": "community"}):
        assert catalog.offers("h100-sxm", **asked)[0].usd_per_device_hour == 2.69


@pytest.mark.parametrize("asked", [{"provider": "lamda"}, {"price_kind": "cheap"}])
def test_a_misspelt_filter_is_not_a_missing_price(catalog, asked):
    with pytest.raises(InputError, match="is not known"):
        catalog.offers("h100-sxm", **asked)


def test_api_prices():
    offers = api_offers("META-LLAMA/Llama-3.1-405B-Instruct")
    assert [(o.provider, o.usd_per_m_input) for o in offers] == [
        ("nebius", 1),
        ("fireworks", 3),
        ("gcp-vertex", 5),
    ]
    assert api_offers("meta-llama/Llama-3.1") == ()


def test_a_mig_slice_has_its_share_of_the_card(catalog):
    piece, card = catalog.find("NVIDIA H100 80GB HBM3 MIG 3g.40gb"), catalog.find("h100-sxm")
    assert (piece.memory_bytes / 2**30, piece.devices_per_node) == (39.5, 1)
    assert piece.bandwidth == pytest.approx(card.bandwidth / 2, rel=0.001)
    assert piece.bf16_tflops == pytest.approx(card.bf16_tflops * 60 / 132, rel=0.001)


def test_unified_memory_can_be_named_in_a_smaller_size(catalog):
    small = catalog.find("M4 Pro 24 GB")
    assert (small.id, small.title, small.memory_bytes) == (
        "m4-pro-24gb",
        "M4 Pro (24 GB)",
        16 * 2**30,
    )
    assert catalog.find("m4-pro-64gb") is catalog.find("m4-pro")
    for name, message in [("m4-pro-128gb", "at most 64 GB"), ("l4-12gb", "is not known")]:
        with pytest.raises(InputError, match=message):
            catalog.find(name)

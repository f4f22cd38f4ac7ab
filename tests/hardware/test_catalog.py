import csv

import pytest

from hardware.api_prices import api_offers
from hardware.catalog import load_catalog
from intake.errors import InputError


@pytest.fixture
def catalog():
    return load_catalog()


def test_every_figure_matches_the_reference(catalog, reference):
    with (reference / "accelerators.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [row["id"] for row in rows] == list(catalog.accelerators)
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
    assert (cheapest.provider, cheapest.usd_per_device_hour) == ("crusoe", 3.9)
    assert catalog.offers("l4")[0].provider == "aws"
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
    assert [(o.provider, o.usd_per_m_input) for o in offers] == [("nebius", 1), ("fireworks", 3)]
    assert api_offers("meta-llama/Llama-3.1") == ()

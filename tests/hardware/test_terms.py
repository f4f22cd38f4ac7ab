"""Commitments, regions, the age of a price, and what APIs charge."""

import csv
from datetime import date, timedelta

import pytest

import infercalc
from infercalc_calc.model.presets import preset_ids
from infercalc_hardware.api_prices import all_api_offers, api_offers
from infercalc_hardware.catalog import load_catalog, shipped_catalog


def test_every_reference_price_is_shipped(reference):
    shipped = {
        (o.key, o.usd_per_instance_hour, o.as_of, o.source) for o in shipped_catalog().prices
    }
    extended = shipped_catalog().extended(reference / "prices_more.csv").prices
    assert {(o.key, o.usd_per_instance_hour, o.as_of, o.source) for o in extended} == shipped
    assert len(extended) == len(shipped_catalog().prices) == 139 + 278
    with (reference / "api_prices_more.csv").open() as file:
        assert {row["source"] for row in csv.DictReader(file)} == {
            o.source for o in all_api_offers()
        }


def test_one_instance_keeps_each_of_its_terms():
    offers = load_catalog().offers("h100-sxm", "aws", "reserved")
    terms = {(o.term_months, o.upfront) for o in offers if o.instance == "p5.48xlarge"}
    assert terms == {(12, "none"), (36, "none"), (36, "all")}


def test_an_estimate_is_nobodys_price():
    assert infercalc.hardware("mi325x")["usd_per_device_hour"] is None
    with pytest.raises(infercalc.InputError, match="nobody's offer"):
        infercalc.plan("Qwen/Qwen3-8B", rate=1, price_kind="estimate")


@pytest.mark.parametrize(("days", "said"), [(20, None), (200, "6 months old")])
def test_an_old_price_says_so(cli, tmp_path, days, said):
    path, listed = tmp_path / "prices.csv", date.today() - timedelta(days)
    path.write_text(f"hardware,provider,usd_per_device_hour,as_of\nh20,acme,2,{listed}\n")
    model = ("--model", "Qwen/Qwen3-4B", "--hardware", "h20")
    for command in (("hardware", "h20"), ("estimate", *model), ("plan", *model, "--rate", 1)):
        out = cli(*command, "--catalog", path).out
        assert said in out if said else "months old" not in out
    (plan,) = infercalc.plan("Qwen/Qwen3-4B", hardware="h20", rate=1, catalog=path)
    assert any("months old" in each for each in plan["warnings"]) == bool(said)


def test_a_retired_api_is_not_offered():
    def sellers(day):
        return {each.provider for each in api_offers("meta-llama/Llama-3.3-70B-Instruct", day)}

    assert sellers(date(2027, 2, 2)) - sellers(date(2027, 2, 3)) == {"azure"}


@pytest.mark.parametrize(
    "preset", ["zai-org/GLM-5-FP8", "mistralai/Mixtral-8x7B-v0.1", "deepseek-ai/DeepSeek-R1-0528"]
)
def test_a_preset_finds_the_apis_of_its_other_builds(preset):
    assert preset in preset_ids()
    assert any(each.is_sold_by("AWS") for each in api_offers(preset, date(2026, 12, 25)))

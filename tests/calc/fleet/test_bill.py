"""With a measured rate for a replica, every figure of the bill can be worked out by hand."""

import pytest

from infercalc.api.context import make_context
from infercalc.api.plan import plan_in

MEASURED = {"rate": 300, "replica_rate": 15, "headroom": 0, "ttft_ms": None, "tpot_ms": None}


@pytest.fixture
def measured(best):
    return lambda **changes: best(**MEASURED | changes)


def test_300_requests_at_15_a_gpu_take_20(measured):
    assert measured()["devices"] == 20
    assert measured(headroom=0.1)["devices"] == 22
    assert measured(headroom=0.1, peak_to_average=2, spare_replicas=3)["devices"] == 47


def test_the_bill_is_that_of_the_average_load(measured):
    plan = measured(rate=100, peak_to_average=3, usd_per_device_hour=3.6)
    assert (plan["usd_per_hour"], plan["usd_per_month"]) == pytest.approx((72, 52_560))
    assert plan["usd_per_request"] == pytest.approx(0.0002)
    assert plan["usd_per_m_output_tokens"] == pytest.approx(1)
    assert plan["usd_per_m_output_tokens_full_load"] == pytest.approx(1 / 3)
    split = 1000 * plan["split_usd_per_m_input"] + 200 * plan["split_usd_per_m_output"]
    assert split / 1e6 == pytest.approx(0.0002)
    assert plan["split_usd_per_m_input"] < plan["split_usd_per_m_output"]


@pytest.mark.parametrize(
    ("rate", "tp", "instance", "instances", "usd_per_hour"),
    [(15, 1, "one", 1, 3), (30, 1, "one", 2, 6), (75, 1, "six", 1, 12), (30, 4, "eight", 1, 20)],
)
def test_whole_instances_are_bought(context, rate, tp, instance, instances, usd_per_hour):
    sold = {"hardware": "h100-sxm", "provider": "acme", "as_of": "2026-01-01", "source": "a quote"}
    offers = [
        sold | {"instance": name, "devices": devices, "usd_per_instance_hour": usd}
        for name, devices, usd in (("one", 1, 3), ("six", 6, 12), ("eight", 8, 20))
    ]
    inputs = {"model": "Qwen/Qwen3-8B", "hardware": "h100-sxm", "provider": "acme", "tp": tp}
    own = make_context(catalog=context.catalog.extended(offers))
    plan = plan_in(own, MEASURED | inputs | {"rate": rate})["plans"][0]
    assert (plan["instance"], plan["instances"]) == (instance, instances)
    assert plan["usd_per_hour"] == pytest.approx(usd_per_hour)


def test_spot_and_a_discount(measured):
    listed = measured(provider="coreweave")
    assert measured(provider="coreweave", discount=0.25)["usd_per_hour"] == pytest.approx(
        0.75 * listed["usd_per_hour"]
    )
    spot = measured(provider="coreweave", price_kind="spot")
    assert spot["usd_per_hour"] < listed["usd_per_hour"]
    assert any("Spot" in warning for warning in spot["warnings"])


def test_owned_devices_cost_depreciation_and_electricity(measured):
    owned = {"purchase_usd_per_device": 26_280, "lifetime_years": 3}  # $1 an hour
    plan = measured(**owned, power_w=1000, pue=1.5, usd_per_kwh=0.2)
    assert plan["usd_per_hour"] == pytest.approx(24 * 1.3)  # 20 devices, on boards of eight
    assert plan["price_source"] == "owned"
    assert plan["estimated_kw"] == pytest.approx(1.5 * (20 * 0.8 + 4 * 0.15), rel=0.01)
    assert plan["estimated_kwh_per_m_output_tokens"] == pytest.approx(24.9 / 216, rel=0.01)


def test_break_even_is_where_the_smallest_fleet_costs_as_much_as_the_api(measured):
    api = {"usd_per_device_hour": 2, "api_usd_per_m_input": 0.1, "api_usd_per_m_output": 0.5}
    plan = measured(**api)  # a request costs $0.0002, and one device $1,460 a month
    assert plan["api_usd_per_month"] == pytest.approx(300 * 730 * 3600 * 0.0002)
    assert plan["break_even_requests_per_month"] == pytest.approx(7.3e6)
    with_spare = measured(**api, spare_replicas=1)
    assert with_spare["break_even_requests_per_month"] == pytest.approx(14.6e6)
    cheap_api = api | {"api_usd_per_m_input": 0, "api_usd_per_m_output": 0.01}
    assert measured(**cheap_api)["break_even_requests_per_month"] is None


def test_a_listed_api_is_used_where_there_is_one(measured):
    assert measured()["api_as_of"]
    assert "api_provider" not in measured(model="Qwen/Qwen3-4B")


def test_a_measured_rate_that_the_prediction_doubts_gives_no_tails(measured):
    plan = measured(rate=50, replica_rate=50, tpot_ms=30)
    assert plan["replicas"] == 1
    assert plan["tpot_tail_ms"] is None
    assert any("misses the targets" in warning for warning in plan["warnings"])

"""Fleets that survive a loss, against placing their replicas one by one."""

import itertools
import math

import pytest

from infercalc import InputError
from infercalc.words.budget import sentences
from infercalc_calc.estimate.price import Price
from infercalc_calc.fleet.placement import keeping, placed
from infercalc_calc.inputs.plan import PlanInputs


def dealt(replicas, places):
    return [len(range(place, replicas, places)) for place in range(places)]


@pytest.mark.parametrize(("per_host", "spares"), [(1, 0), (2, 1), (4, 0), (8, 0), (8, 2)])
def test_no_fewer_hosts_survive_the_loss_of_one(per_host, spares):
    question = PlanInputs(model="any", rate=1, survive="host", spare_replicas=spares)
    price = Price(1, instance_devices=per_host)
    for working in range(1, 40):
        fleet = keeping(question, working, 1, price)
        hosts = dealt(fleet.replicas, fleet.instances)
        assert max(hosts) <= per_host
        assert fleet.replicas - max(hosts) >= working + spares
        fewest = next(n for n in itertools.count(1) if (n - 1) * per_host >= working + spares)
        assert fleet.instances == fewest
        assert placed(question, fleet.replicas, 1, price).working >= working


@pytest.mark.parametrize(("zones", "per_host"), [(2, 1), (3, 1), (3, 4), (4, 8)])
def test_no_fewer_replicas_survive_the_loss_of_a_zone(zones, per_host):
    question = PlanInputs(model="any", rate=1, survive="zone", zones=zones)
    for working in range(1, 40):
        fleet = keeping(question, working, 1, Price(1, instance_devices=per_host))
        fewest = next(n for n in itertools.count(1) if n - max(dealt(n, zones)) >= working)
        assert fleet.replicas == fewest
        assert fleet.instances == sum(math.ceil(n / per_host) for n in dealt(fewest, zones))


@pytest.mark.parametrize(
    ("survive", "replicas", "instances"),
    [(None, 3, 1), ("replica", 4, 1), ("host", 6, 2), ("zone", 5, 3)],
)
def test_three_working_replicas_on_hosts_of_four(by_hand, survive, replicas, instances):
    plan = by_hand(rate=30, provider="quad", survive=survive)
    assert (plan["replicas"], plan["instances"]) == (replicas, instances)
    assert (plan["rate"], plan["usd_per_hour"]) == (10, 12 * instances)
    assert plan["replicas"] - plan["spare_replicas"] == 3


def test_a_spare_is_not_on_the_one_host_with_all_the_others(answer):
    report = answer(rate=30, replica_rate=10, headroom=0, provider="quad", spare_replicas=1)
    assert (report["best"]["replicas"], report["best"]["instances"]) == (4, 2)
    assert "the loss of a host takes 2 of 4" in sentences(report["budgets"][0])["Failures"]


def test_a_replica_on_two_hosts_goes_with_either(by_hand):
    plan = by_hand(rate=20, provider="coreweave", tp=8, pp=2, survive="host")
    assert (plan["replicas"], plan["instances"]) == (3, 6)


def test_what_is_left_of_a_zone_passes_the_replay(predicted):
    chat = {"use_case": "chat", "rate": 100, "replay": True}
    plan = predicted(**chat, survive="zone")
    left = plan["replicas"] - max(dealt(plan["replicas"], 3))
    assert predicted(**chat, replicas=left)["replay_meets_targets"]


def test_the_autoscaled_fleet_keeps_its_spares(by_hand):
    curve = {"hourly_load": [1] * 12 + [5] * 12, "cold_start_s": 0, "scale_down_s": 0}
    plan = by_hand(rate=30, provider="quad", survive="host", **curve)
    assert plan["usd_per_month_autoscaled"] == pytest.approx((2 + 3) / 2 * 12 * 730)


def test_a_given_fleet_is_judged_after_the_loss(by_hand):
    given = {"rate": 30, "provider": "quad", "survive": "host"}
    assert [by_hand(**given, replicas=n)["meets_targets"] for n in (5, 6)] == [False, True]
    with pytest.raises(InputError, match="replicas: none of 1 would be left"):
        by_hand(**given, replicas=1)


def test_a_budget_buys_what_is_left_after_the_loss(by_hand):
    four_hosts = {"provider": "quad", "budget_usd_per_month": 4 * 12 * 730}
    assert by_hand(**four_hosts, survive="host")["fleet_rate"] == pytest.approx(120)
    plan = by_hand(**four_hosts, survive="zone")  # 5, 4 and 4 replicas
    assert (plan["instances"], plan["fleet_rate"]) == (4, pytest.approx(80))

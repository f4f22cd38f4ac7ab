"""A given fleet's verdict, the recommended plan, and advice that can be followed."""

import json

import pytest

import infercalc
from infercalc_calc.fleet.recommend import recommended

SMALL, LARGE = "meta-llama/Llama-3.1-8B-Instruct", "meta-llama/Llama-3.1-70B-Instruct"
CHAT = ("plan", "--model", SMALL, "--use-case", "chat")


@pytest.mark.parametrize("traffic", [{"rate": 300}, {"rate": None, "users": 5000}])
def test_the_planned_fleet_meets_its_targets_and_a_smaller_one_does_not(best, traffic):
    needed = best(**traffic, tp=1, spare_replicas=1)["replicas"]
    smaller, planned = (best(**traffic, replicas=n, spare_replicas=1) for n in (needed - 1, needed))
    assert (smaller["meets_targets"], planned["meets_targets"]) == (False, True)
    assert smaller["replicas"] == needed - 1


@pytest.mark.parametrize(("flags", "code"), [((), 0), (("--rate", 500), 1), (("--ttft-ms", 1), 1)])
def test_a_judged_fleet_gives_its_row_and_an_exit_status(cli, flags, code):
    run = cli(*CHAT, "--hardware", "rtx-4090", "--rate", 2, "--replicas", 3, *flags, "--json")
    [row] = run.json()
    assert (run.code, row["meets_targets"], row["devices"]) == (code, not code, 3)


def test_a_fleet_that_misses_is_told_what_it_takes(ask, best):
    assert f"It takes {best(tp=1)['replicas']} replicas" in ask(replicas=1)["verdict"]


def test_replicas_alone_ask_what_they_hold(best):
    assert (
        best(rate=None, replicas=4)["fleet_rate"] == best(rate=None, devices=4, tp=1)["fleet_rate"]
    )


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"hardware": None}, "one setup"),
        ({"devices": 8}, "give no devices"),
        ({"spare_replicas": 2}, "include the spares"),
        ({"routing": "sticky"}, "routing"),
        ({"prefix_share": 0.9, "miss_share": 0.2}, "miss_share"),
    ],
)
def test_a_fleet_that_is_not_clear_is_refused(ask, changes, words):
    with pytest.raises(infercalc.InputError, match=words):
        ask(replicas=2, **changes)


def test_a_replica_holds_more_among_many_unless_the_router_is_random(best):
    bursty = {"rate": None, "arrival_cv": 3, "max_num_seqs": 256}
    alone, among_many = (best(replicas=n, **bursty)["capacity_rate"] for n in (1, 32))
    at_random = best(replicas=32, routing="Random", **bursty)["capacity_rate"]
    assert 1.15 * alone < at_random < among_many


def plan_of(low, middle, high, basis="measured nearby"):
    return {
        "usd_total_low": low,
        "usd_total": middle,
        "usd_total_high": high,
        "basis": basis,
    }


@pytest.mark.parametrize(
    ("plans", "place"),
    [
        ([plan_of(27, 41, 122), plan_of(31, 47, 79)], 1),
        ([plan_of(27, 41, 70), plan_of(31, 47, 79)], 0),
        ([plan_of(0.75, 0.75, 1.5, "unmeasured"), plan_of(0.8, 0.8, 1.6)], 1),
        ([plan_of(1, 1, 2, "unmeasured"), plan_of(4, 4, 8)], 0),
        ([plan_of(30, 40, None), plan_of(33, 44, 66)], 1),
        ([plan_of(30, 40, None), plan_of(33, 44, None)], 0),
    ],
)
def test_the_recommendation_counts_the_range(plans, place):
    assert recommended(plans, is_reverse=False) == place


def test_one_plan_is_recommended_and_the_list_stays_cheapest_first():
    plans = infercalc.plan("openai/gpt-oss-20b", users=10, use_case="chat")
    [chosen] = [plan for plan in plans if plan["recommended"]]
    assert chosen["basis"] != "unmeasured"
    assert (bills := [plan["usd_per_hour"] for plan in plans]) == sorted(bills)


@pytest.mark.parametrize("rate", [5, 200])
def test_every_suggested_change_gives_a_plan(rate):
    question = {
        "rate": rate,
        "use_case": "chat",
        "devices": 16,
        "hardware": "h100-sxm,b200",
        "ttft_ms": 60,
    }
    plans = infercalc.plan(LARGE, **question)
    assert plans == []
    assert "raise ttft_ms" in plans.reason
    assert len(plans.closest) == 2
    for miss in plans.closest:
        assert infercalc.plan(LARGE, **question | miss["relax"])
        assert rate == 200 or "devices" not in miss["relax"]


def test_a_missing_price_is_named_as_the_cause(cli):
    run = cli(*CHAT, "--rate", 5, "--provider", "crusoe", "--price-kind", "community", "--json")
    assert (run.code, run.json()) == (1, [])
    why = json.loads(run.err)
    assert "no community offer from crusoe" in why["reason"]
    assert why["closest"] == []


def test_a_much_cheaper_precision_is_pointed_out_and_costs_what_is_said():
    question = {"use_case": "retrieval", "rate": 100, "hardware": "h100-sxm"}
    [wide], [narrow] = (infercalc.plan(LARGE, **question, weight_dtype=x) for x in (None, "fp8"))
    assert "weight_dtype fp8" in wide["advice"][0]
    assert f"{narrow['devices']} devices" in wide["advice"][0]
    assert not any("weight_dtype" in each for each in narrow["advice"])

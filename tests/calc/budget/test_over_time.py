"""The three bills, against hand calculations, brute force and plans that are made apart."""

import json
import random

import numpy as np
import pytest

from infercalc import InputError
from infercalc.api.plan import saved, scenario_in
from infercalc_calc.traffic.trace import Trace

OFFICE = [10] * 8 + [50] * 8 + [10] * 8  # requests a second, so one replica or five
INSTANT = {"cold_start_s": 0, "scale_down_s": 0}
CHAT = {"use_case": "chat", "tp": None}


def office(**inputs):
    return {"rate": np.mean(OFFICE), "hourly_load": OFFICE} | inputs


@pytest.mark.parametrize(
    "traffic", [{"rate": 90}, {"users": 3000}, {"rate": 9, "peak_to_average": 9}]
)
def test_a_flat_curve_changes_no_bill(predicted, traffic):
    plain = predicted(**CHAT, **traffic, provider="quad")
    assert predicted(**CHAT, **traffic, provider="quad", hourly_load=[7] * 168) == plain
    for key in ("usd_per_month_autoscaled", "usd_per_month_best_mix", "usd_total"):
        assert plain[key] == pytest.approx(plain["usd_per_hour"] * 730)


def test_an_office_day_by_hand(by_hand):
    plan = by_hand(**office(cold_start_s=1200, scale_down_s=600))
    assert (plan["replicas"], plan["usd_per_month"]) == (5, 5 * 4 * 730)
    hours_a_day = 24 + 4 * 8.5  # four more machines, from 20 minutes before to 10 after
    assert plan["usd_per_month_autoscaled"] == pytest.approx(hours_a_day * 4 * 730 / 24)
    assert plan["usd_per_month_best_mix"] == pytest.approx((24 * 2.6 + 4 * 8.5 * 4) * 730 / 24)
    assert (plan["best_mix_committed_instances"], plan["best_mix_term_months"]) == (1, 12)
    assert plan["best_mix_commitment_usd"] == pytest.approx(2.6 * 8760)


def test_a_machine_stays_through_a_short_lull(by_hand):
    plan = by_hand(rate=30, hourly_load=[1, 5] * 12, cold_start_s=3000, scale_down_s=900)
    assert plan["usd_per_month_autoscaled"] == pytest.approx(plan["usd_per_month"])


def test_one_replica_stays_through_hours_with_no_load(by_hand):
    plan = by_hand(rate=20, hourly_load=[0] * 12 + [1] * 12, **INSTANT)
    assert plan["usd_per_month_autoscaled"] == pytest.approx((1 + 4) / 2 * 4 * 730)


@pytest.mark.parametrize("unit", ["rate", "users"])
def test_autoscaling_lies_between_24_plans_and_the_fixed_fleet(predicted, day, unit):
    amount = {"rate": 150, "users": 4000}[unit]
    plan = predicted(**CHAT, hourly_load=day, **{unit: amount})
    hours = {load: predicted(**CHAT, **{unit: round(amount * load)}) for load in day[:13]}
    apart = np.mean([hours[day[min(h, 24 - h)]]["usd_per_month"] for h in range(24)])
    assert apart <= plan["usd_per_month_autoscaled"] < min(plan["usd_per_month"], 1.15 * apart)


def brute_force(rates, terms, start_min, stop_min):
    """Minute by minute, for every term and every number of committed machines."""
    needed = np.repeat(np.maximum(np.ceil(rates / 10 - 1e-9), 1), 60, axis=1)
    paid = np.max([np.roll(needed, k, axis=1) for k in range(-start_min, stop_min + 1)], axis=0)

    def cost(months, committed, usd):
        return 730 * np.sum(committed * usd + 4 * np.maximum(months - committed, 0).mean(axis=1))

    totals = [cost(paid, 0, 0)]
    for term, usd in terms.items():
        whole = len(paid) // term * term
        blocks = (paid[start : start + term] for start in range(0, whole, term))
        best = (min(cost(each, n, usd) for n in range(int(paid.max()) + 1)) for each in blocks)
        totals.append(sum(best) + cost(paid[whole:], 0, 0))
    return totals[0], min(totals)


@pytest.mark.parametrize("seed", range(12))
def test_the_mix_is_that_of_brute_force(by_hand, seed):
    chance = random.Random(seed)
    loads = [chance.uniform(0, 80) for _ in range(chance.choice((24, 168)))]
    months, growth = chance.choice((6, 12, 17, 24, 36)), chance.choice((0, 0.04, -0.03))
    start, stop = chance.choice((0, 14, 75)), chance.choice((0, 5, 50))
    plan = by_hand(
        rate=np.mean(loads),
        hourly_load=loads,
        months=months,
        growth_per_month=growth,
        cold_start_s=60 * start,
        scale_down_s=60 * stop,
    )
    rates = np.outer((1 + growth) ** np.arange(months), loads)
    expected = brute_force(rates, {12: 2.6, 36: 1.7}, start, stop)
    assert (plan["usd_total_autoscaled"], plan["usd_total_best_mix"]) == pytest.approx(expected)


@pytest.mark.parametrize("provider", ["solo", "solo,quad"])
def test_a_growing_year_is_its_twelve_months(predicted, provider):
    year = predicted(**CHAT, provider=provider, rate=60, months=12, growth_per_month="15%")
    apart = [predicted(**CHAT, provider=provider, rate=60 * 1.15**month) for month in range(12)]
    assert year["usd_per_month"] == apart[0]["usd_per_month"]
    assert year["devices_last_month"] == apart[-1]["devices"] > year["devices"]
    assert year["usd_total"] == pytest.approx(sum(each["usd_per_month"] for each in apart))
    assert year["usd_total_low"] < year["usd_total"] < year["usd_total_high"]


def test_a_commitment_is_paid_for_every_hour_of_its_term(by_hand):
    plan = by_hand(**office(price_kind="reserved", months=12, growth_per_month=-0.2))
    assert plan["term_months"] == 12
    for key in ("usd_total", "usd_total_autoscaled", "commitment_usd"):
        assert plan[key] == pytest.approx(5 * 2.6 * 8760)
    assert plan["usd_total_best_mix"] < plan["usd_total"]


def test_a_commitment_outlasts_the_budget_only_if_its_term_is_named(by_hand):
    assert by_hand(rate=10, months=6)["best_mix_committed_instances"] == 0
    plan = by_hand(rate=10, months=6, term_months=36)
    assert plan["usd_total_best_mix"] == pytest.approx(1.7 * 730 * 6)
    assert plan["best_mix_commitment_usd"] == pytest.approx(1.7 * 730 * 36)


def test_a_region_has_its_own_price(by_hand):
    assert by_hand(rate=10, region="North")["usd_per_hour"] == 5
    with pytest.raises(InputError, match="region: 'nort' is not known"):
        by_hand(rate=10, region="nort")


def log(rates):
    """Evenly spaced requests, with a rate for each hour."""
    times = [hour * 3600 + np.arange(0, 3600, 1 / rate) for hour, rate in enumerate(rates)]
    lengths = np.full(sum(map(len, times)), 100)
    return Trace(np.concatenate(times), lengths, lengths)


@pytest.mark.parametrize(("hours", "period"), [(24, 24), (60, 24), (168, 168)])
def test_a_long_log_gives_its_curve(answer, sellers, hours, period):
    trace = log(np.resize(OFFICE, hours) / 100)
    report = answer(trace=trace, replica_rate=0.12, headroom=0, replay=False, **INSTANT)
    assert report["inputs"]["hourly_load"] == pytest.approx(
        np.resize(OFFICE, period) / 100, rel=0.01
    )
    assert report["best"]["usd_per_month"] == 5 * 4 * 730
    assert report["best"]["usd_per_month_autoscaled"] == pytest.approx(56 / 24 * 4 * 730)
    assert scenario_in(sellers, saved(report).encode())["plans"] == report["plans"]


def test_a_short_log_has_no_curve_and_lends_its_bursts_to_the_users(answer):
    trace = log([0.1, 0.3])
    assert "hourly_load" not in answer(trace=trace, replay=False)["inputs"]
    plan = answer(trace=trace, replay=False, hourly_load=[1] * 12 + [3] * 12)["best"]
    assert plan["peak_to_average"] == pytest.approx(1.5 * 1.5, rel=0.02)


@pytest.mark.parametrize(
    "typed",
    [
        ", ".join(["0.5", "2.5"] * 12),
        "\r\n".join(["0,5", "2,5"] * 12) + "\r\n",
        ";".join(["0,5", "2,5"] * 12),
        "\t".join(["1,000", "5,000"] * 12),
        " ".join(["20%", "100%"] * 12),
        json.dumps([1, 5] * 12),
        np.array([1, 5] * 12),
    ],
)
def test_a_curve_as_people_paste_it(by_hand, typed):
    plan = by_hand(rate=30, hourly_load=typed, **INSTANT)
    assert (plan["replicas"], plan["usd_per_month_autoscaled"]) == (5, pytest.approx(3 * 4 * 730))


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"hourly_load": "1,2,3"}, "hourly_load: give 24 loads .* not 3"),
        ({"hourly_load": "load.csv"}, "hourly_load: give 24 loads"),
        ({"hourly_load": [0] * 24}, "hourly_load: every hour"),
        ({"hourly_load": [1] * 23 + [-1]}, "hourly_load.23"),
        ({"hourly_load": OFFICE, "peak_to_average": 1.5}, "peak_to_average: the busiest hour"),
        ({"growth_per_month": 0.1}, "give months too"),
        ({"growth_per_month": 10, "months": 12}, "10% is written 0.1"),
        ({"growth_per_month": 0.1, "months": 12, "replicas": 2}, "growth_per_month: it sizes"),
        ({"months": 121}, "months"),
        ({"survive": "rack"}, "Choose from: replica, host, zone"),
    ],
)
def test_bad_input_names_its_field(answer, inputs, message):
    with pytest.raises(InputError, match=message):
        answer(rate=10, **inputs)

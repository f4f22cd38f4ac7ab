"""A plan's headline is one sentence of at most four numbers, about the recommended plan."""

import re

import pytest

from infercalc.api.context import make_context
from infercalc.api.plan import plan_in
from infercalc.api.planning.one_plan import by_hour
from infercalc.formatting import count, number, usd

ASKED = {"model": "meta-llama/Llama-3.1-8B-Instruct", "hardware": "h100-sxm", "use_case": "chat"}


@pytest.mark.parametrize(
    ("question", "key", "form"),
    [
        ({"rate": 300, "hardware": "h100-sxm,l40s,mi300x"}, "usd_per_month", usd),
        ({"users": 5000}, "usd_per_month", usd),
        ({"rate": 300, "months": 12, "growth_per_month": 0.1}, "usd_total", usd),
        ({"rate": 300, "purchase_usd_per_device": 30_000}, "purchase_usd", usd),
        ({"requests": 10**6, "deadline_h": 6, "replay": False}, "usd_per_run", usd),
        ({"devices": 16}, "fleet_rate", number),
        ({"devices": 16, "think_s": 30}, "users", count),
        ({"budget_usd_per_month": 20_000, "think_s": 30}, "usd_per_month", usd),
        ({"rate": 300, "replicas": 2}, "fleet_rate", number),
        ({"rate": 3, "replicas": 2}, "fleet_rate", number),
    ],
)
def test_a_headline_is_short_and_has_the_recommended_plans_figure(question, key, form):
    report = plan_in(make_context(), ASKED | question)
    sentence, best = report["headline"], report["best"]
    assert len(re.findall(r"(?<![\w,.])\d[\d,.]*\b", sentence)) <= 4
    assert re.findall(r"\.(?!\d)", sentence) == ["."]
    assert form(best[key]) in sentence
    assert ("miss the targets" in sentence) == (not best["meets_targets"])


def test_what_a_headline_leaves_out_is_among_its_provisos():
    report = plan_in(make_context(), ASKED | {"use_case": None, "rate": 5})
    assert report["provisos"] == ["With no latency target, it is sized for throughput alone."]


def test_the_busiest_hour_needs_the_whole_fleet_and_a_quiet_one_less():
    asked = {"rate": 300, "hourly_load": [1] * 12 + [5] * 12, "survive": "replica"}
    report = plan_in(make_context(), ASKED | asked)
    day = by_hour(report["best"], report["budgets"][0])
    assert [day[0]["load"], day[-1]["load"]] == pytest.approx([100, 500])
    assert 1 < day[0]["replicas"] < day[-1]["replicas"] == report["best"]["replicas"]

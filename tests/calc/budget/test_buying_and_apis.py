import pytest

from infercalc.words.budget import sentences

OWNED = {"purchase_usd_per_device": 30_000, "power_w": 1000, "pue": 1, "usd_per_kwh": 0.1}
DEEPSEEK = {"model": "deepseek-ai/DeepSeek-V3.2", "hardware": "h200-sxm", "tp": 8, "rate": 1}
DEEPSEEK |= {"input_tokens": 10_000, "output_tokens": 100, "provider": None}
REQUESTS = 730 * 3600


def test_whole_servers_pay_back_against_the_rent(by_hand):
    plan = by_hand(rate=100, **OWNED)  # ten devices, so two boards of eight
    assert (plan["instances"], plan["purchase_usd"]) == (2, 480_000)
    assert plan["rent_usd_per_month"] == pytest.approx(10 * 4 * 730)
    assert plan["payback_months"] == pytest.approx(480_000 / (29_200 - 16 * 73))
    assert by_hand(rate=100, **OWNED, devices_per_server=4)["purchase_usd"] == 360_000


def test_cards_are_bought_by_the_server_too(by_hand):
    cards = {"hardware": "l40s", "provider": None, "tp": 2, "rate": 30} | OWNED
    assert by_hand(**cards)["instances"] == 3
    assert by_hand(**cards, devices_per_server=8)["purchase_usd"] == 240_000


def test_rent_is_paid_only_for_the_hours_that_need_it(answer, by_hand):
    curve = {"hourly_load": [1] * 12 + [7] * 12, "cold_start_s": 0, "scale_down_s": 0}
    plan = by_hand(rate=40, **curve, **OWNED)
    assert plan["rent_usd_per_month"] == pytest.approx(4 * 4 * 730)
    assert plan["usd_per_month_autoscaled"] == plan["usd_per_month"]
    rare = answer(requests=1000, deadline_h=2, runs_per_month=1, replica_rate=10, **OWNED)
    assert rare["best"]["payback_months"] is None
    assert "never pays back" in sentences(rare["budgets"][0])["Buying"]


def test_cached_input_has_its_own_price(predicted):
    plan = predicted(**DEEPSEEK, prefix_share=0.9)
    assert plan["api_provider"] == "deepinfra"
    usd = (1000 * 0.26 + 9000 * 0.13 + 100 * 0.38) / 1e6
    assert plan["api_usd_per_month"] == pytest.approx(REQUESTS * usd)


def test_the_cache_can_turn_the_verdict_round(answer):
    asked = {
        "rate": 10,
        "replica_rate": 10,
        "headroom": 0,
        "input_tokens": 1000,
        "output_tokens": 10,
    }
    asked |= {"api_usd_per_m_input": 0.2, "api_usd_per_m_output": 0.2, "prefix_share": 0.9}
    assert answer(**asked)["api"].startswith("Hosting is cheaper")
    verdict = answer(**asked, api_usd_per_m_cached_input=0.02)["api"]
    assert verdict.startswith("The API is cheaper: $1,051 a month, against $2,920 to host.")
    assert "costs more than the API however large the volume" in verdict


def test_the_users_own_provider_is_quoted(answer):
    assert answer(**DEEPSEEK | {"provider": "aws"})["best"]["api_provider"] == "aws-bedrock"
    lacking = answer(**DEEPSEEK | {"provider": "gcp"})
    assert "api_provider" not in lacking["best"]
    assert "No API for this model is listed at gcp" in lacking["api"]
    assert "since none is listed at crusoe" in answer(**DEEPSEEK | {"provider": "crusoe"})["api"]


def test_the_verdict_counts_autoscaling(answer):
    asked = {"rate": 30, "hourly_load": [1] * 12 + [5] * 12, "replica_rate": 10, "headroom": 0}
    asked |= {"api_usd_per_m_input": 0, "api_usd_per_m_output": 1.5, "output_tokens": 100}
    assert answer(**asked)["api"].startswith("Autoscaled, hosting is cheaper")


@pytest.mark.parametrize("survive", ["replica", "host", "zone"])
def test_break_even_is_the_first_volume_at_which_a_plan_is_no_dearer(by_hand, survive):
    asked = {"provider": "quad", "survive": survive, "output_tokens": 100}
    asked |= {"api_usd_per_m_input": 0, "api_usd_per_m_output": 1.4}
    rate = by_hand(rate=1, **asked)["break_even_requests_per_month"] / REQUESTS

    def hosting_wins(at):
        plan = by_hand(rate=at, **asked)
        return plan["usd_per_month"] <= plan["api_usd_per_month"] * (1 + 1e-9)

    assert hosting_wins(rate)
    assert not any(hosting_wins(rate * share / 20) for share in range(1, 20))

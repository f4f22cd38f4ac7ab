import pytest

from infercalc import InputError
from infercalc.api.plan import saved, scenario_in, scenario_of
from infercalc_calc.estimate.scenario import deploy_under_load
from infercalc_calc.inputs.estimate import EstimateInputs
from infercalc_calc.serving.replay import replay
from infercalc_calc.serving.replay.requests import draw_requests

NIGHTLY = {
    "requests": 360_000,
    "deadline_h": 6,
    "cold_start_s": 1800,
    "input_cv": 0,
    "output_cv": 0,
}
NIGHTLY |= {"input_tokens": 1000, "output_tokens": 1}
API = {"api_usd_per_m_input": 0.3, "api_usd_per_m_output": 1}


def test_a_job_is_billed_for_its_runs_and_their_starts(by_hand):
    plan = by_hand(**NIGHTLY)  # ten hours of work, on two replicas
    assert (plan["replicas"], plan["hours_per_run"]) == (2, pytest.approx(5.5, rel=1e-4))
    assert plan["usd_per_run"] == pytest.approx(44, rel=1e-4)
    for key in ("usd_per_month", "usd_per_month_autoscaled", "usd_per_month_best_mix", "usd_total"):
        assert plan[key] == pytest.approx(1320, rel=1e-4)
    assert plan["usd_per_request"] == pytest.approx(44 / 360_000, rel=1e-4)


def test_devices_that_are_paid_for_shorten_the_run(by_hand):
    plan = by_hand(**NIGHTLY, provider="quad")
    assert (plan["replicas"], plan["usd_per_run"]) == (4, pytest.approx(3 * 12, rel=1e-4))


def test_the_api_is_asked_for_the_jobs_own_volume(answer):
    report = answer(**NIGHTLY, **API, replica_rate=10, headroom=0)
    plan = report["best"]
    assert plan["api_usd_per_month"] == pytest.approx(30 * 360_000 * 0.000301)
    assert report["api"].startswith("Hosting is cheaper: $1,320 a month, against the API's $3,251")
    run = 2 / (0.000301 - 4 / 36_000)  # requests whose saving pays for half an hour's start
    assert plan["break_even_requests_per_month"] == pytest.approx(30 * run, rel=1e-3)


def test_a_reservation_is_paid_between_the_runs_too(by_hand):
    plan = by_hand(**NIGHTLY, price_kind="reserved", term_months=12)
    assert plan["usd_per_month"] == pytest.approx(2 * 2.6 * 730)
    assert plan["usd_per_month_best_mix"] == pytest.approx(1320, rel=1e-4)


def test_a_job_that_hardly_pauses_is_worth_a_commitment(by_hand):
    plan = by_hand(**NIGHTLY, runs_per_month=120)
    assert plan["usd_per_month_best_mix"] == pytest.approx(2 * 2.6 * 730)


def test_a_growing_job_is_its_months(by_hand):
    apart = [by_hand(**NIGHTLY | {"requests": 360_000 * 2**month}) for month in range(3)]
    total = by_hand(**NIGHTLY, months=3, growth_per_month=1)["usd_total"]
    assert total == pytest.approx(sum(each["usd_per_month"] for each in apart))


@pytest.mark.parametrize(
    ("use_case", "requests", "deadline_h"),
    [("batch", 30_000, 0.4), ("reasoning", 8000, 0.6), ("code", 500, 1)],
)
def test_a_whole_run_meets_its_deadline_in_replay(
    predicted, sellers, use_case, requests, deadline_h
):
    plan = predicted(use_case=use_case, requests=requests, deadline_h=deadline_h, cold_start_s=900)
    priced, load, *_ = deploy_under_load(EstimateInputs(**scenario_of(plan)), sellers)
    drawn = draw_requests(load, requests, plan["max_model_len"], seed=7)
    at_once = drawn._replace(arrival_s=0 * drawn.arrival_s)
    hours = (900 + replay(priced.predictor.station, at_once, plan["replicas"]).latency.max()) / 3600
    assert hours <= deadline_h
    assert plan["hours_per_run"] == pytest.approx(hours, rel=0.1)
    assert plan["usd_per_month_low"] < plan["usd_per_month"] < plan["usd_per_month_high"]


def test_a_given_fleet_is_judged_by_the_deadline(answer):
    report = answer(**NIGHTLY, replica_rate=10, replicas=1)
    assert not report["best"]["meets_targets"]
    assert "It takes 3 replicas" in report["verdict"]  # with the usual headroom


def test_a_deadline_within_the_start_says_so(answer):
    report = answer(**NIGHTLY | {"deadline_h": 0.4})
    assert not report["plans"]
    assert "takes 0.5 hours to start" in report["verdict"]


def test_a_budget_limits_the_runs_and_its_advice_works(answer):
    job = NIGHTLY | {"replica_rate": 10, "headroom": 0}
    (miss,) = answer(**job, budget_usd_per_month=1000)["closest"]
    assert miss["relax"] == {"budget_usd_per_month": 1321}


@pytest.mark.parametrize("replays", [{}, {"replay": False}])
def test_a_saved_job_gives_the_same_plan(answer, sellers, replays):
    report = answer(requests=2000, deadline_h=1, **replays)
    assert ("replay_requests" in report["best"]) == (not replays)
    assert scenario_in(sellers, saved(report).encode())["plans"] == report["plans"]


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"requests": 10}, "deadline_h: a job"),
        ({"rate": 1, "deadline_h": 2}, "deadline_h: it is a part of a job"),
        ({"rate": 1, "runs_per_month": 2}, "runs_per_month: it is a part of a job"),
        ({"requests": 10, "deadline_h": 2, "rate": 1}, "rate: a job has only"),
        ({"requests": 10, "deadline_h": 2, "ttft_ms": 100}, "ttft_ms: a job has only"),
        ({"requests": 10, "deadline_h": 2, "pools": "any"}, "pools: a job has no latency"),
        ({"requests": 10, "deadline_h": 2, "turns": 3}, "turns: a job's requests wait"),
    ],
)
def test_a_job_is_given_whole_and_alone(answer, inputs, message):
    with pytest.raises(InputError, match=message):
        answer(**inputs)

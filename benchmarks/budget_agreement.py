"""Budgets against plans that are made one at a time, and jobs against a replay of the whole run.

Usage: python benchmarks/budget_agreement.py [hours] [months] [jobs]
"""

import math
import random
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

import infercalc
from infercalc.api.context import make_context
from infercalc.api.plan import scenario_of
from infercalc_calc.estimate.scenario import deploy_under_load
from infercalc_calc.inputs.estimate import EstimateInputs
from infercalc_calc.serving.replay import replay
from infercalc_calc.serving.replay.requests import draw_requests

MODELS = (
    "Qwen/Qwen3-8B",
    "Qwen/Qwen3-32B",
    "openai/gpt-oss-120b",
    "meta-llama/Llama-3.1-70B-Instruct",
)
DEVICES = ("h100-sxm", "h200-sxm", "b200", "mi300x", "a100-sxm-80gb")
CASES = 40


def questions(seed: int) -> Iterator[tuple[random.Random, dict[str, Any]]]:
    chance = random.Random(seed)
    while True:
        yield (
            chance,
            {
                "model": chance.choice(MODELS),
                "hardware": chance.choice(DEVICES),
                "engine": chance.choice(("vllm", "sglang")),
                "use_case": chance.choice(("chat", "code", "retrieval", "reasoning")),
                "survive": chance.choice((None, None, "replica", "host", "zone")),
            },
        )


def bill(**inputs: Any) -> float:
    return infercalc.plan(**inputs)[0]["usd_per_month"]


def hours() -> None:
    ratios = []
    for chance, inputs in questions(1):
        rate, swing = 10 ** chance.uniform(0.5, 2.5), chance.uniform(0.3, 0.95)
        day = [1 - swing * math.cos(2 * math.pi * hour / 24) for hour in range(24)]
        if plans := infercalc.plan(**inputs, rate=rate, hourly_load=day):
            apart = np.mean([bill(**inputs, rate=rate * load) for load in day])
            scaled = plans[0]["usd_per_month_autoscaled"]
            ratios.append((scaled / apart, scaled / plans[0]["usd_per_month"]))
        if len(ratios) == CASES:
            break
    over, under = np.array(ratios).T
    between = np.sum((over >= 1 - 1e-9) & (under <= 1 + 1e-9))
    print(f"The autoscaled bill lies between 24 plans and the fixed fleet in {between} of {CASES}.")
    print(
        f"  Over the 24 plans: {np.percentile(over, (0, 50, 100)).round(3)} (least, median, most)"
    )


def months() -> None:
    ratios = []
    for chance, inputs in questions(2):
        rate, growth = 10 ** chance.uniform(0.5, 2.5), chance.uniform(0.02, 0.2)
        if plans := infercalc.plan(**inputs, rate=rate, months=12, growth_per_month=growth):
            apart = sum(bill(**inputs, rate=rate * (1 + growth) ** month) for month in range(12))
            ratios.append(plans[0]["usd_total"] / apart)
        if len(ratios) == CASES:
            break
    print(f"A year equals its twelve months in {np.sum(np.isclose(ratios, 1))} of {CASES}.")
    print(f"  Year ÷ months: {np.percentile(ratios, (0, 50, 100)).round(4)} (least, median, most)")


def replayed_hours(plan: dict[str, Any], seed: int) -> float:
    """Every request of a run, on all the working replicas, with draws that the plan never saw."""
    priced, load, *_ = deploy_under_load(EstimateInputs(**scenario_of(plan)), make_context())
    drawn = draw_requests(load, plan["requests_per_run"], plan["max_model_len"], seed)
    at_once = drawn._replace(arrival_s=0 * drawn.arrival_s)
    ends = replay(priced.predictor.station, at_once, plan["replicas"] - plan["spare_replicas"])
    return (plan["cold_start_s"] + float(ends.latency.max())) / 3600


def jobs() -> None:
    found = []
    for chance, inputs in questions(3):
        job = {
            "requests": round(10 ** chance.uniform(3, 5.3)),
            "deadline_h": chance.choice((0.5, 1, 2, 6)),
        }
        if plans := infercalc.plan(**inputs | job | {"survive": None}):
            took = replayed_hours(plans[0], seed=len(found) + 1)
            found.append((took / job["deadline_h"], plans[0]["hours_per_run"] / took))
        if len(found) == CASES:
            break
    late, predicted = np.array(found).T
    print(f"{np.sum(late <= 1)} of {CASES} jobs end in time; the latest at {late.max():.1%} of it.")
    print(f"  hours_per_run ÷ the replay's: {np.percentile(predicted, (0, 50, 100)).round(3)}")


if __name__ == "__main__":
    checks = {each.__name__: each for each in (hours, months, jobs)}
    for name in sys.argv[1:] or checks:
        checks[name]()

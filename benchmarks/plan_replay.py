"""Recommended plans against the replay: do they meet their targets, and are they the smallest?

Usage: python benchmarks/plan_replay.py [QUESTIONS]. See docs/planning.md.
"""

import math
import random
import sys
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Any

from infercalc.api.context import make_context
from infercalc.api.plan import plan_in, replay_plan
from infercalc_calc.estimate.deploy import Context

Row = dict[str, Any]

MODELS = (
    {"model": "meta-llama/Llama-3.1-8B-Instruct"},
    {"model": "Qwen/Qwen3-32B"},
    {"model": "meta-llama/Llama-3.1-70B-Instruct", "weight_dtype": "fp8"},
    {"model": "Qwen/Qwen3-30B-A3B"},
    {"model": "openai/gpt-oss-120b"},
    {"model": "deepseek-ai/DeepSeek-R1-0528"},
)
HARDWARE = ("h100-sxm", "h200-sxm", "b200", "a100-sxm-80gb", "mi300x", "l40s")
LENGTHS = ((2000, 300), (1000, 250), (300, 300), (6000, 200), (500, 1200), (1500, 40))
SPREADS = ((0, 0), (0.3, 0.3), (0.6, 0.6), (0.9, 0.7))
TARGETS = ((500, 30), (1000, 50), (2000, 50), (3000, 100))


def questions(seed: int) -> Iterator[Row]:
    choose = random.Random(seed).choice
    while True:
        pairs = {
            ("input_tokens", "output_tokens"): LENGTHS,
            ("input_cv", "output_cv"): SPREADS,
            ("ttft_ms", "tpot_ms"): TARGETS,
        }
        yield {
            **choose(MODELS),
            **{
                k: v
                for names, values in pairs.items()
                for k, v in zip(names, choose(values), strict=True)
            },
            "hardware": choose(HARDWARE),
            "engine": choose(("vllm", "vllm", "sglang")),
            "rate": choose((5, 20, 50, 200)),
            "arrival_cv": choose((1, 1, 1, 1.5)),
        }


def judged(context: Context, question: Row, plan: Row) -> dict[str, bool]:
    """Against the fleet of the same layout that the replay sizes."""
    same = question | {name: plan[name] for name in ("tp", "pp", "ep", "dp")} | {"replay": True}
    smallest = next((row["replicas"] for row in plan_in(context, same)["plans"]), math.inf)
    return {
        "Meet their targets in replay": replay_plan(context, plan)["replay_meets_targets"],
        "Within one replica or 10% of the smallest fleet that does with the same headroom": abs(
            plan["replicas"] - smallest
        )
        <= max(0.1 * smallest, 1)
        < math.inf,
    }


def main(count: int) -> None:
    context, passed = make_context(), Counter[str]()
    answers = ((question, plan_in(context, question)["best"]) for question in questions(seed=1))
    for done, (question, plan) in enumerate(islice((x for x in answers if x[1]), count), 1):
        passed.update(judged(context, question, plan))
        print(f"{done} of {count}", end="\r", file=sys.stderr)
    for name, number in passed.items():
        print(f"{name}: {number} of {count}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 150)

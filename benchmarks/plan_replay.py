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

from calc.prepared import Context
from infercalc.api.context import make_context
from infercalc.api.plan import plan_in, replay_plan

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


def meets(context: Context, plan: Row, replicas: int, rate: float) -> bool:
    """Whether so many of the plan's replicas meet its targets at the fleet's `rate`, in replay."""
    return bool(replay_plan(context, plan | {"rate": rate / replicas})["replay_meets_targets"])


def is_near_smallest(context: Context, plan: Row, rate: float) -> bool:
    """Whether the smallest fleet that meets the targets is within one replica or 10% of this.

    More replicas never do worse, so two replays settle it.
    """
    planned = plan["replicas"]
    fewest = min(planned - 1, math.ceil(planned / 1.1))
    most = max(planned + 1, math.floor(planned / 0.9))
    too_many = fewest > 1 and meets(context, plan, fewest - 1, rate)
    return not too_many and meets(context, plan, most, rate)


def judged(context: Context, plan: Row) -> dict[str, bool]:
    rate = plan["fleet_peak_rate"]
    return {
        "Meet their targets": meets(context, plan, plan["replicas"], rate),
        "Near the smallest fleet with the same headroom": is_near_smallest(
            context, plan, rate * (1 + plan["headroom"])
        ),
        "Near the smallest fleet with no headroom": is_near_smallest(context, plan, rate),
    }


def main(count: int) -> None:
    context, passed = make_context(), Counter[str]()
    answers = (plan_in(context, question)["plans"] for question in questions(seed=1))
    for done, plans in enumerate(islice(filter(None, answers), count), 1):
        passed.update(judged(context, plans[0]))
        print(f"{done} of {count}", end="\r", file=sys.stderr)
    for name, number in passed.items():
        print(f"{name}: {number} of {count}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 150)

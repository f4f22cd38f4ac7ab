"""Cache hits: one LRU cache over a Mooncake log, and the formulas against the replay.

Usage: python benchmarks/cache_hits.py conversation-hour.jsonl.gz
"""

import sys
from itertools import product
from typing import Any

import numpy as np

import infercalc
from infercalc_calc.memory.tiers import Tiers
from infercalc_calc.serving.replay.cache import find_prefixes
from infercalc_calc.traffic.prompts import logged_prompts
from infercalc_calc.traffic.readers import read_trace
from infercalc_calc.traffic.reuse import Reuse

MODEL = "meta-llama/Llama-3.1-8B-Instruct"
FLEETS = list(product(("h100-sxm", "h200-sxm"), (4, 16), ("prefix", "round-robin"), (0, 400)))


def one_cache(path: str) -> None:
    trace = read_trace(path)
    prompts = logged_prompts(trace)
    if prompts is None:
        sys.exit(f"{path} has no hash_ids.")
    reuse, homes = Reuse(prompts, None, 0), np.zeros(len(trace), np.intp)
    for tokens in (1e6, 3e6, 1e7, 5e7, 1e12):
        found = find_prefixes(prompts, homes, 1, Tiers(tokens, 0, 0)).cached.sum()
        by_formula = reuse.shares(tokens, trace.mean_rate, 1)[0]
        replayed = found / trace.input_tokens.sum()
        print(f"{tokens:>17,.0f} tokens: replay {replayed:.1%}, formulas {by_formula:.1%}")


def differences(traffic: dict[str, Any], rate: float) -> list[float]:
    """In points. `rate` is one replica's."""
    found = []
    for hardware, replicas, routing, host in FLEETS:
        fleet = {"hardware": hardware, "replicas": replicas, "rate": rate * replicas}
        asked: dict[str, Any] = fleet | {"routing": routing, "kv_offload_gb": host, **traffic}
        plan = infercalc.plan(MODEL, replay=True, **asked)[0]
        found.append(100 * abs(plan["cache_hit_rate"] - plan["prefix_share"]))
    return found


def main() -> None:
    one_cache(sys.argv[1])
    cases: dict[str, tuple[dict[str, Any], float]] = {
        "agent": ({"use_case": "agent"}, 0.25),
        "chat, 6 turns": ({"use_case": "chat", "turns": 6, "think_s": 60}, 10),
        "the log": ({"trace": read_trace(sys.argv[1])}, 0.7),
    }
    for name, (traffic, rate) in cases.items():
        found = differences(traffic, rate)
        print(f"{name}: formulas off by {np.median(found):.1f} points, at most {max(found):.1f}")


if __name__ == "__main__":
    main()

"""The formulas against the replay, over a seeded grid of setups and loads.

    python benchmarks/queueing_accuracy.py

Both rest on the same step times, so this checks the queueing alone. `make fit` scores both against
real runs.
"""

import random
from collections.abc import Iterator

import numpy as np

from infercalc.api.context import make_context
from infercalc_calc.estimate.deploy import deploy
from infercalc_calc.inputs.estimate import ReplicaInputs
from infercalc_calc.serving.open import OpenLoop, Tails
from infercalc_calc.serving.replay import replay
from infercalc_calc.serving.replay.requests import draw_requests
from infercalc_calc.serving.station import Station
from infercalc_calc.traffic.workload import Load, Workload

LLAMA_8B, LLAMA_70B = "meta-llama/Llama-3.1-8B-Instruct", "meta-llama/Llama-3.1-70B-Instruct"
SETUPS = [
    {"model": LLAMA_8B, "hardware": "h100-sxm"},
    {"model": LLAMA_8B, "hardware": "a10g"},
    {"model": LLAMA_8B, "hardware": "l40s", "max_num_seqs": 16},
    {"model": LLAMA_70B, "hardware": "h100-sxm", "tp": 4},
    {"model": LLAMA_70B, "hardware": "mi300x", "weight_dtype": "fp8", "engine": "sglang"},
    {"model": "Qwen/Qwen3-32B", "hardware": "a100-sxm-80gb", "max_num_batched_tokens": 512},
    {"model": "Qwen/Qwen3-30B-A3B", "hardware": "h200-sxm", "engine": "sglang"},
    {"model": "openai/gpt-oss-120b", "hardware": "b200"},
    {"model": "deepseek-ai/DeepSeek-R1-0528", "hardware": "h200-sxm", "tp": 8},
    {"model": "Qwen/Qwen3-4B", "hardware": "m4-pro", "engine": "llama.cpp", "max_num_seqs": 4},
]
LENGTHS = [(128, 128), (1000, 250), (2000, 30), (6000, 300), (500, 1000)]
PERCENTILES = (50, 95, 99)

Point = tuple[Station, Workload]


def grid(count: int, seed: int = 0) -> Iterator[Point]:
    """Loads run from 10% to 85% of the capacity."""
    draw, context = random.Random(seed), make_context()
    stations = [deploy(ReplicaInputs(**each), context).predictor.station for each in SETUPS]
    for _ in range(count):
        station, spreads = draw.choice(stations), draw.choice([(0, 0), (0.4, 0.4), (0.9, 0.7)])
        arrival_cv = draw.choice([0.3, 1, 1, 2])
        workload = Workload(Load.OPEN, 1, 0, *draw.choice(LENGTHS), *spreads, arrival_cv)
        capacity = float(OpenLoop(station, workload).capacity)
        yield station, workload._replace(rate=draw.uniform(0.1, 0.85) * capacity)


def replayed_tails(point: Point, percentile: float, count: int) -> Tails:
    station, workload = point
    requests = draw_requests(workload, count, float(station.scheduler.max_tokens))
    return replay(station, requests).steady().tails(percentile)


def tail_ratios(point: Point, count: int = 6000) -> np.ndarray:
    """Formula ÷ replay: `PERCENTILES` × TTFT, TPOT and latency."""
    seen = replay(point[0], draw_requests(point[1], count, float(point[0].scheduler.max_tokens)))
    replayed = [seen.steady().tails(percentile) for percentile in PERCENTILES]
    return np.array(OpenLoop(*point).tails(PERCENTILES)) / np.array(replayed)


def rate_ratio(point: Point, count: int = 6000) -> float:
    """The formulas' highest rate ÷ the point's, for the p95 tails that the replay gave it."""
    targets = replayed_tails(point, 95, count)._replace(latency=np.inf)
    targets = Tails(*(1.02 * each for each in targets))  # or a tail that no load moves gives noise
    return float(OpenLoop(*point).highest_rate(targets, 95) / point[1].rate)


def main() -> None:
    points = list(grid(200))
    errors = np.abs(np.array([tail_ratios(point) for point in points]) - 1)
    print("Median error (and its 90th percentile) of TTFT, TPOT and latency")
    for percentile, each in zip(PERCENTILES, errors.transpose(1, 2, 0), strict=True):
        print(
            f"  p{percentile}:", *(f"{np.median(x):.1%} ({np.quantile(x, 0.9):.0%})" for x in each)
        )
    loaded = [point for point in points if point[1].rate > 0.4 * OpenLoop(*point).capacity]
    ratios = np.quantile([rate_ratio(point) for point in loaded], [0.1, 0.5, 0.9])
    print(f"Highest rate ÷ the replay's, at {len(loaded)} points over 40% of capacity")
    print("  10th, 50th and 90th percentile:", ratios.round(2))


if __name__ == "__main__":
    main()

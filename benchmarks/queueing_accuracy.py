"""The queueing formulas against the replay, and against real runs. See docs/queueing.md.

python benchmarks/queueing_accuracy.py [REFERENCE_FOLDER]
"""

import argparse
import json
import random
from collections.abc import Iterable, Iterator
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import infercalc
from calc.arrays import Array
from calc.coefficients import Coefficients
from calc.prepared import prepare
from calc.queueing import Tails, capacity, highest_rate, open_loop, tails
from calc.replay import Replayed, draw_requests, replay
from calc.replica import Replica
from calc.scenario import Setup
from calc.workload import Load, Workload
from infercalc.api.context import make_context

SETUPS = (
    {"model": "meta-llama/Llama-3.1-8B-Instruct", "hardware": "h100-sxm"},
    {"model": "meta-llama/Llama-3.1-8B-Instruct", "hardware": "l4"},
    {"model": "Qwen/Qwen3-1.7B", "hardware": "a10g"},
    {"model": "Qwen/Qwen3-32B", "hardware": "a100-sxm-80gb", "tp": 2},
    {"model": "meta-llama/Llama-3.1-70B-Instruct", "hardware": "h200-sxm", "weight_dtype": "fp8"},
    {"model": "meta-llama/Llama-3.1-70B-Instruct", "hardware": "h100-sxm", "tp": 4},
    {"model": "meta-llama/Llama-3.1-70B-Instruct", "hardware": "l40s", "tp": 2, "pp": 2},
    {"model": "Qwen/Qwen3-30B-A3B", "hardware": "mi300x"},
    {"model": "openai/gpt-oss-120b", "hardware": "b200"},
    {"model": "deepseek-ai/DeepSeek-R1-0528", "hardware": "h200-sxm", "tp": 8},
    {"model": "deepseek-ai/DeepSeek-R1-0528", "hardware": "b200", "dp": 8, "ep": 8},
    {"model": "Qwen/Qwen3-14B", "hardware": "h100-sxm", "draft_tokens": 3},
    {"model": "Qwen/Qwen3-4B", "hardware": "m4-pro", "engine": "llama.cpp"},
    {
        "model": "Qwen/Qwen2.5-7B-Instruct",
        "hardware": "t4",
        "engine": "llama.cpp",
        "weight_dtype": "q4_k_m",
    },
)
LENGTHS = ((200, 200), (1000, 250), (2000, 300), (6000, 200), (500, 1500), (1500, 30), (100, 30))
SPREADS = ((0, 0), (0.3, 0.3), (0.6, 0.8), (1, 1), (1.4, 0.7))
PERCENTILES = (50, 95, 99)
LADDER = np.array([0.02, 0.1, 0.2, 0.3, 0.45, 0.6, 0.72, 0.82, 0.9, 0.97])  # of capacity
TARGETS = np.array(
    [
        *product((0.2, 0.5, 1, 2, 5, 20), (0.015, 0.03, 0.05, 0.1, 0.2, np.inf), [np.inf]),
        *product([np.inf], (0.015, 0.03, 0.05, 0.1, 0.2), [np.inf]),
        *product([np.inf], [np.inf], (2, 5, 15, 60)),
    ]
)
HEADROOM = 1.1


class Point(NamedTuple):
    replica: Replica
    c: Coefficients
    workload: Workload
    load: float


def grid(count: int, seed: int) -> Iterator[Point]:
    """Setups, traffic and loads from 10% to 85% of capacity, drawn at random."""
    choose, context = random.Random(seed).choice, make_context()
    for _ in range(count):
        setup = {"engine": choose(("vllm", "vllm", "sglang")), **choose(SETUPS)}
        limits = (2, 3, 4) if setup["engine"] == "llama.cpp" else (None, None, None, 16, 64)
        setup["max_num_seqs"] = choose(limits)
        case = prepare(Setup.model_validate(setup), context).case
        (inputs, outputs), spreads = choose(LENGTHS), choose(SPREADS)
        bursts, prefix = choose((1, 1, 1, 1.5, 2.5)), choose((0, 0, 0, 0.5))
        workload = Workload(
            Load.OPEN, 1, 0, inputs, outputs, spreads[0], spreads[1], bursts, prefix
        )
        load = choose((0.1, 0.3, 0.5, 0.7, 0.85))
        rate = load * capacity(case.replica, case.coefficients, workload)
        yield Point(case.replica, case.coefficients, workload._replace(rate=rate), load)


def replayed(point: Point, seed: int, effort: float) -> Replayed:
    """A busier or a larger batch takes more requests to settle."""
    running = open_loop(point.replica, point.c, point.workload).running
    count = int(effort * min(4000 + 12000 * point.load**2 + 30 * running, 40000))
    requests = draw_requests(point.workload, count, seed)
    return replay(point.replica, point.c, requests, point.workload.prefix_share).steady()


def tail_errors(points: Iterable[Point], effort: float = 1) -> Array:
    """Formula ÷ replay − 1, by point, percentile and metric."""
    errors = []
    for seed, point in enumerate(points):
        seen = replayed(point, seed, effort)
        predicted = tails(point.replica, point.c, point.workload, PERCENTILES)
        errors.append(
            np.array(predicted) / np.array([seen.tails(each) for each in PERCENTILES]) - 1
        )
    return np.array(errors)


def rate_ratios(points: Iterable[Point], effort: float = 1) -> tuple[Array, Array]:
    """For every point and set of p95 targets: the formulas' highest rate ÷ capacity, and ÷ the
    replay's. That is where the replay first misses, interpolated on a ladder of loads.
    """
    loads, ratios = [], []
    for seed, point in enumerate(points):
        most = capacity(point.replica, point.c, point.workload)
        rungs = (
            point._replace(workload=point.workload._replace(rate=load * most), load=load)
            for load in LADDER
        )
        seen = np.array([replayed(rung, seed, effort).tails(95) for rung in rungs])
        seen = np.maximum.accumulate(seen)
        held = [
            np.interp(np.log(target), np.log(tail), LADDER, left=1e-9)
            for target, tail in zip(TARGETS.T, seen.T, strict=True)
        ]
        rate = highest_rate(point.replica, point.c, point.workload, Tails(*TARGETS.T), 95)
        loads.append(rate / most)
        ratios.append(rate / most / np.min(held, axis=0))
    return np.concatenate(loads), np.concatenate(ratios)


def print_tails(count: int, seed: int) -> None:
    errors = abs(tail_errors(grid(count, seed)))
    print(f"Error against the replay at {count} points: median (90th percentile)")
    print("    ", *(f"{metric:>14}" for metric in Tails._fields))
    for percentile, rows in zip(PERCENTILES, errors.transpose(1, 2, 0), strict=True):
        cells = (f"{np.median(row):.1%} ({np.percentile(row, 90):.0%})" for row in rows)
        print(f"p{percentile} ", *(f"{cell:>14}" for cell in cells), flush=True)


def print_rates(count: int, seed: int) -> None:
    loads, ratios = rate_ratios(grid(count, seed), effort=0.6)
    print(f"\nHighest rate ÷ the replay's, for {count} setups and {len(TARGETS)} sets of targets")
    for low, high in ((0.3, 1), (0.03, 0.3)):
        chosen = ratios[(loads > low) & (loads <= high)]
        print(
            f"at {low:.0%}-{high:.0%} of capacity: {len(chosen)} cases,",
            "5th, 50th, 95th percentile {:.2f} {:.2f} {:.2f};".format(
                *np.percentile(chosen, [5, 50, 95])
            ),
            f"meet {np.mean(chosen <= 1):.1%}, with headroom {np.mean(chosen <= HEADROOM):.1%};",
            f"fleet within 10% {np.mean(chosen >= 1 / 1.1):.1%}",
        )


def real_runs(reference: Path) -> Iterator[tuple[dict[str, Any], dict[str, float]]]:
    """The inputs of `estimate` for each run, and what was measured, in the names of its results.

    The files do not give the A100's memory, SGLang's date, or the spread of ShareGPT's lengths.
    """

    def traffic(run: dict[str, Any]) -> dict[str, float]:
        lengths = {
            f"{x}_tokens": run[f"total_{x}_tokens"] / run["completed"] for x in ("input", "output")
        }
        return {"rate": run["request_rate"], **lengths}

    run = json.loads((reference / "formats/vllm/2025-llama8b.json").read_text(encoding="utf-8"))
    setup = {
        "model": run["model_id"],
        "hardware": "a100-sxm-80gb",
        "engine": "vllm",
        "date": "2025-05",
    }
    names = {"": "mean", "_p50": "median", "_p95": "p95", "_p99": "p99"}
    yield (
        {**setup, **traffic(run), "arrival_cv": run["burstiness"] ** -0.5},
        {
            f"{x}{ours}_ms": run[f"{theirs}_{x}_ms"]
            for x in ("ttft", "tpot")
            for ours, theirs in names.items()
        },
    )
    setup = {
        "model": "meta-llama/Llama-3.3-70B-Instruct",
        "hardware": "h200-sxm",
        "tp": 4,
        "engine": "sglang",
        "date": "2024-12",
    }
    lines = (reference / "formats/sglang/2024-llama70b-h200.jsonl").read_text(encoding="utf-8")
    for run in map(json.loads, lines.splitlines()):
        cv = 3**-0.5 if run["dataset_name"] == "random" else 1.2  # the first is uniform from 0
        yield (
            {**setup, **traffic(run), "input_cv": cv, "output_cv": cv},
            {
                "ttft_p50_ms": run["median_ttft_ms"],
                "latency_ms": run["mean_e2e_latency_ms"],
                "latency_p50_ms": run["median_e2e_latency_ms"],
                "decode_step_ms": run["median_itl_ms"],
            },
        )


def print_real_runs(reference: Path) -> None:
    print("\nReal runs: predicted / measured (error)")
    for inputs, measured in real_runs(reference):
        result = infercalc.estimate(**inputs)
        print("{engine}, {input_tokens:.0f} in, {output_tokens:.0f} out, {rate}/s".format(**inputs))
        if result["ttft_ms"] is None:
            print(f"  overloaded: predicted to hold {result['requests_s']:.2f}/s")
        for name, value in measured.items():
            if (predicted := result[name]) is None:
                print(f"  {name:16} overloaded / {value:,.0f}")
            else:
                print(f"  {name:16} {predicted:,.0f} / {value:,.0f} ({predicted / value - 1:+.0%})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reference", nargs="?", type=Path, help="the folder that holds formats/")
    parser.add_argument("--points", type=int, default=200, help="at which tails are compared")
    parser.add_argument("--setups", type=int, default=40, help="whose highest rates are compared")
    parser.add_argument(
        "--seed", type=int, default=100, help="of the grid; the formulas were tuned on 1, 2 and 7"
    )
    arguments = parser.parse_args()
    if arguments.points:
        print_tails(arguments.points, arguments.seed)
    if arguments.setups:
        print_rates(arguments.setups, arguments.seed + 1)
    if arguments.reference:
        print_real_runs(arguments.reference)


if __name__ == "__main__":
    main()

"""A year with a weekly curve against a flat plan, over the whole catalog.

Usage: python benchmarks/budget_speed.py
"""

import math
import statistics
import sys
import time

from plan_speed import compile_checkout, median

import infercalc

FLAT = {
    "model": "meta-llama/Llama-3.1-70B-Instruct",
    "weight_dtype": "fp8",
    "use_case": "chat",
}
WEEK = [
    round((1.3 - math.cos(2 * math.pi * hour / 24)) * (1 - 0.07 * (hour // 24)), 4)
    for hour in range(168)
]
YEAR = {"hourly_load": ",".join(map(str, WEEK)), "months": 12, "growth_per_month": 0.1}
RUNS = 5


def cold(name: str, inputs: dict[str, object]) -> float:
    flags = [f"--{key.replace('_', '-')}={value}" for key, value in inputs.items()]
    return median(f"{name}, cold", [sys.executable, "-m", "infercalc", "plan", *flags], RUNS)[1]


def warm(name: str, inputs: dict[str, object]) -> float:
    times = []
    for _ in range(RUNS + 1):
        start = time.process_time()
        infercalc.plan(**inputs)
        times.append(time.process_time() - start)
    print(f"{name}, in Python: {(cpu := statistics.median(times[1:])):.2f} s of CPU")
    return cpu


def main() -> None:
    compile_checkout()
    for rate in (20, 2000):
        for timed in (cold, warm):
            flat = timed(f"Flat at {rate} requests/s", FLAT | {"rate": rate})
            year = timed("A year", FLAT | YEAR | {"rate": rate})
            print(f"  {year / flat:.2f} times the CPU time")


if __name__ == "__main__":
    main()

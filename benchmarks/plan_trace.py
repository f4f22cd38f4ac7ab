"""Time and peak memory of planning a trace of 100,000 requests, and of a million.

Usage: python benchmarks/plan_trace.py
"""

import os
import random
import subprocess
import sys
import tempfile
import time
from datetime import datetime, timedelta
from pathlib import Path

PLAN = "plan --model meta-llama/Llama-3.1-8B-Instruct --ttft-ms 1000 --tpot-ms 50 --json --trace"
RSS_UNIT = 1 if sys.platform == "darwin" else 1024


def write_trace(path: Path, requests: int) -> None:
    """In Azure's layout, at 20 requests a second."""
    draw, now = random.Random(0), datetime(2024, 5, 10)
    with path.open("w", encoding="utf-8") as file:
        file.write("TIMESTAMP,ContextTokens,GeneratedTokens\n")
        for _ in range(requests):
            now += timedelta(seconds=draw.expovariate(20))
            prompt, answer = draw.lognormvariate(6.7, 0.7), draw.lognormvariate(5.3, 0.6)
            file.write(f"{now:%Y-%m-%d %H:%M:%S.%f},{prompt + 1:.0f},{answer + 1:.0f}\n")


def measure(path: Path) -> tuple[float, float, float]:
    """Seconds on the clock and of the processor, and the peak resident MB."""
    command, start = [sys.executable, "-m", "infercalc", *PLAN.split(), path], time.perf_counter()
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"infercalc plan failed on {path}")
    wall = time.perf_counter() - start
    return wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * RSS_UNIT / 1e6


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for requests in (100_000, 1_000_000):
            write_trace(path := Path(folder) / "trace.csv", requests)
            wall, cpu, megabytes = measure(path)
            print(f"{requests:>9,} requests: {wall:.1f} s, {cpu:.1f} s of CPU, {megabytes:.0f} MB")


if __name__ == "__main__":
    main()

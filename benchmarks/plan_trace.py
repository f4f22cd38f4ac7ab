"""Time and peak memory of planning 100,000 logged requests, a million, and a million in sessions.

Usage: python benchmarks/plan_trace.py
"""

import json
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


def write_sessions(path: Path, requests: int) -> None:
    """In Mooncake's layout: 1,000 conversations at a time, of six turns on average."""
    draw, now = random.Random(0), 0.0
    going: list[list[int]] = [[] for _ in range(1000)]
    with path.open("w", encoding="utf-8") as file:
        for number in range(requests):
            now, which = now + 1000 * draw.expovariate(20), draw.randrange(len(going))
            earlier = going[which][:-1] if draw.random() > 1 / 6 else []
            ids = going[which] = [*earlier, 2 * number, 2 * number + 1]
            lengths = {"input_length": 512 * len(ids) - 200, "output_length": 200}
            file.write(json.dumps({"timestamp": round(now), **lengths, "hash_ids": ids}) + "\n")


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
        cases = ((write_trace, 100_000), (write_trace, 1_000_000), (write_sessions, 1_000_000))
        for write, requests in cases:
            write(path := Path(folder) / "trace", requests)
            wall, cpu, megabytes = measure(path)
            print(f"{requests:>9,} requests: {wall:.1f} s, {cpu:.1f} s of CPU, {megabytes:.0f} MB")


if __name__ == "__main__":
    main()

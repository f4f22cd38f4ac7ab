"""Sweeps and a cold `infercalc estimate`, beside aiconfigurator's.

python -m benchmarks.estimate_speed [PATH_TO_AICONFIGURATOR]
"""

import resource
import subprocess
import sys
import time
from pathlib import Path

import infercalc
from benchmarks.plan_speed import compile_checkout, median

OURS = "estimate --model Qwen/Qwen3-32B --hardware h100-sxm --tp 4 --concurrency 32"
THEIRS = "cli estimate --model-path Qwen/Qwen3-32B --system h100_sxm --tp-size 4 --batch-size 32"


def sweep_rate(users: int) -> float:
    """4,000 × `users` closed loops over ten setups, through the public API into a DataFrame."""
    start = time.perf_counter()
    frame = infercalc.sweep(
        model="Qwen/Qwen3-32B",
        hardware=["h200-sxm", "b200"],
        tp=[1, 2, 4, 8, 16],
        concurrency=range(1, users + 1),
        input_tokens=range(100, 4100, 100),
        output_tokens=range(100, 1100, 100),
    )
    return len(frame) / (time.perf_counter() - start)


def main(rival: str | None) -> None:
    compile_checkout()
    sweep_rate(1)
    for users in (25, 250):
        rate = sorted(sweep_rate(users) for _ in range(3))[1]
        print(f"{users * 4000:,} rows: {users * 4000 / rate:.2f} s, {rate:,.0f} a second")
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6:.0f} MB")
    cold, _ = median("infercalc estimate", [sys.executable, "-m", "infercalc", *OURS.split()], 7)
    if rival:
        loop = [Path(rival).with_name("python"), Path(__file__).with_name("aiconfigurator_loop.py")]
        their_rate = float(subprocess.check_output(loop, text=True).split()[-1])
        print(f"aiconfigurator run_agg: {their_rate:,.0f} a second")
        their_cold, _ = median("aiconfigurator cli estimate", [rival, *THEIRS.split()], 3)
        print(f"Sweeps {rate / their_rate:.0f} and starts {their_cold / cold:.1f} times as fast")


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else None)

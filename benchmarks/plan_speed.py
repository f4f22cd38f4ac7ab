"""A cold `infercalc plan` over the whole catalog, against aiconfigurator for one GPU type.

Usage: python benchmarks/plan_speed.py [PATH_TO_AICONFIGURATOR]
"""

import compileall
import resource
import statistics
import subprocess
import sys
import time
from pathlib import Path

PLAN = (
    "plan --model meta-llama/Llama-3.1-70B-Instruct --weight-dtype fp8 --rate 20 "
    "--input-tokens 2000 --output-tokens 300 --ttft-ms 1000 --tpot-ms 50"
)
RECOMMEND = (
    "cli recommend --model-path meta-llama/Meta-Llama-3.1-70B --system h100_sxm "
    "--target-request-rate 20 --isl 2000 --osl 300 --ttft 1000 --tpot 50"
)


def timed(command: list[str]) -> tuple[float, float]:
    """Seconds on the clock, and of the processor."""
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    subprocess.run(command, check=True, capture_output=True)
    wall, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    return wall, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def compile_checkout() -> None:
    """An installed package has its bytecode, as the rival does; a checkout may not."""
    for package in ("infercalc", "measure", "calc", "hardware", "infercalc_intake"):
        compileall.compile_dir(Path(__file__).parents[1] / package, quiet=1)


def median(name: str, command: list[str], runs: int) -> tuple[float, float]:
    wall, cpu = map(statistics.median, zip(*(timed(command) for _ in range(runs)), strict=True))
    print(f"{name}: {wall:.2f} s, {cpu:.2f} s of CPU (median of {runs})")
    return wall, cpu


def main(rival: str | None) -> None:
    compile_checkout()
    ours = median("infercalc", [sys.executable, "-m", "infercalc", *PLAN.split()], 5)
    if rival:
        theirs = median("aiconfigurator", [rival, *RECOMMEND.split()], 1)
        wall, cpu = (other / own for other, own in zip(theirs, ours, strict=True))
        print(f"infercalc is {wall:.1f} times as fast, and {cpu:.1f} times by CPU")


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else None)

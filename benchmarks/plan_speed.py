"""A cold `infercalc plan`, with one pool and with any, against aiconfigurator's for one GPU type.

Usage: python benchmarks/plan_speed.py [PATH_TO_AICONFIGURATOR]
"""

import compileall
import resource
import statistics
import subprocess
import sys
import time
from pathlib import Path

LOAD = "--rate 20 --input-tokens 2000 --output-tokens 300 --ttft-ms 1000 --tpot-ms 50"
THEIR_LOAD = "--target-request-rate 20 --isl 2000 --osl 300 --ttft 1000 --tpot 50"
QUESTIONS = {  # aiconfigurator's, which tries one pool and two; and ours that stand against it
    "--model-path meta-llama/Meta-Llama-3.1-70B --system h100_sxm": [
        f"--model meta-llama/Llama-3.1-70B-Instruct --weight-dtype fp8 {more}"
        for more in ("", "--pools any --hardware h100-sxm", "--pools any")
    ],
    "--model-path deepseek-ai/DeepSeek-R1 --system h200_sxm": [
        f"--model deepseek-ai/DeepSeek-R1-0528 {more}"
        for more in ("--pools any --hardware h200-sxm", "--pools any")
    ],
}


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
    for their_question, our_questions in QUESTIONS.items():
        if rival:
            asked = f"cli recommend {their_question} {THEIR_LOAD}".split()
            theirs = median(f"aiconfigurator {their_question}", [rival, *asked], 1)
        for question in our_questions:
            asked = f"-m infercalc plan {question} {LOAD}".split()
            ours = median(f"infercalc {question}", [sys.executable, *asked], 5)
            if rival:
                wall, cpu = (other / own for other, own in zip(theirs, ours, strict=True))
                print(f"  {wall:.1f} times as fast, and {cpu:.1f} times by CPU")


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else None)

"""Calibrate on half of a decode sweep on this CPU; predict the other half, and a second model.

Needs the `measure` extra and a quiet machine.   python benchmarks/cpu_calibration.py
"""

import os
import statistics
import tempfile
from pathlib import Path

import infercalc

MODEL, SECOND_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct", "distilbert/distilgpt2"
SWEEP = {
    "concurrency": [1, 2, 4, 8],
    "input_tokens": [16, 64, 192],
    "output_tokens": 12,
    "repeats": 1,
}


def steady_sweep(model: str, passes: int = 3) -> list[dict]:
    """Each point's median pass. Passes lie a minute apart, so a drift in speed mostly cancels."""
    runs = [infercalc.measure(model, device="cpu", **SWEEP) for _ in range(passes)]
    points = [sorted(each, key=lambda row: row["tpot_ms"]) for each in zip(*runs, strict=True)]
    drift = statistics.median(each[-1]["tpot_ms"] / each[0]["tpot_ms"] - 1 for each in points)
    print(f"{model}: a point's slowest pass is typically {drift:.0%} slower than its quickest")
    return [each[passes // 2] for each in points]


def report(title: str, rows: list[dict], profile: Path) -> None:
    before, after = (infercalc.validate(rows, profile=each)["errors"] for each in (None, profile))
    print(f"{title}: {len(rows)} points, {sum(row['noisy'] for row in rows)} noisy")
    for old, new in zip(before, after, strict=True):
        if old["group"] == "all":
            print(f"  {old['metric']}: {old['median']:.1%} before, {new['median']:.1%} after")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ.setdefault("INFERCALC_HOME", folder)
        profile = Path(folder, "profile.json")
        rows, second = steady_sweep(MODEL), steady_sweep(SECOND_MODEL)
        infercalc.calibrate(rows[::2], out=profile)
        report("The other half", rows[1::2], profile)
        report(SECOND_MODEL, second, profile)

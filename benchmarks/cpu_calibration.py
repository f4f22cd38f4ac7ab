"""Calibrate on half of a decode sweep on this CPU; predict the other half, and a second model.

Needs the `measure` extra and a quiet machine.   python benchmarks/cpu_calibration.py
"""

import os
import tempfile
from pathlib import Path

import infercalc

MODEL, SECOND_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct", "distilbert/distilgpt2"
SWEEP = {
    "concurrency": [1, 2, 4, 8],
    "input_tokens": [16, 64, 192],
    "output_tokens": 12,
    "repeats": 2,
}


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
        rows = infercalc.measure(MODEL, device="cpu", **SWEEP)
        second = infercalc.measure(SECOND_MODEL, device="cpu", **SWEEP)
        infercalc.calibrate(rows[::2], out=profile)
        report("The other half", rows[1::2], profile)
        report(SECOND_MODEL, second, profile)

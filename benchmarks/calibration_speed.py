"""The CPU time of `calibrate` on 500 and on 5,000 rows.

    python benchmarks/calibration_speed.py [ROWS ...]

The target is a minute for 500 rows, and at most ten times as long for 5,000. The rows are made up:
our own predictions for two models on two devices, a fifth slower and with 5% of noise. One in four
is at a rate.
"""

import sys
import time
from typing import Any

import numpy as np
import pandas as pd

import infercalc

MODELS = ("Qwen/Qwen3-8B", "meta-llama/Llama-3.1-8B-Instruct")
DEVICES = ("h100-sxm", "l40s")


def made_up(count: int) -> list[dict[str, Any]]:
    random = np.random.default_rng(0)
    is_open = np.arange(count) % 4 == 3
    runs = pd.DataFrame(
        {
            "model": random.choice(MODELS, count),
            "hardware": random.choice(DEVICES, count),
            "concurrency": np.where(is_open, np.nan, random.integers(1, 48, count)),
            "rate": np.where(is_open, random.uniform(0.1, 1.5, count), np.nan),
            "input_tokens": random.integers(64, 2048, count),
            "output_tokens": random.integers(32, 512, count),
        }
    )
    predicted = infercalc.sweep(runs)
    slower = 1.2 * random.lognormal(0, 0.05, count)
    for name in ("ttft_ms", "tpot_ms"):
        runs[name] = predicted[name] * slower
    runs["output_tok_s"] = predicted["output_tok_s"] / np.where(is_open, 1, slower)
    return [row.dropna().to_dict() for _, row in runs.iterrows()]


if __name__ == "__main__":
    for count in map(int, sys.argv[1:] or (500, 5000)):
        rows, began = made_up(count), time.process_time()
        fitted = infercalc.calibrate(rows)["rows"]
        print(f"{fitted:,} of {count:,} rows: {time.process_time() - began:.1f} s", flush=True)

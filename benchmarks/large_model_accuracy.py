"""Errors on the published runs of large models, beside aiconfigurator's on those that both answer.

    python benchmarks/large_model_accuracy.py PYTHON

PYTHON is that of an environment with aiconfigurator 0.12.0. Our figures come from a fit without the
run's publisher. Both tools are given the same acceptance of drafts.
"""

import json
import math
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from infercalc_calc.arrays import Array, Index
from infercalc_calc.engines.deployment import Deployment
from infercalc_calc.estimate.deploy import Context
from infercalc_calc.model.speculation import tokens_per_step
from infercalc_calc.profile.stored import shipped_profile
from infercalc_hardware.catalog import shipped_catalog
from infercalc_measure.fit import cross_validation as folds
from infercalc_measure.fit.scorecard import column, votes
from infercalc_measure.measurement import Measurement
from infercalc_measure.published import published
from infercalc_measure.rows import METRICS, Rows, to_rows

SYSTEMS = {
    **{"h100-sxm": "h100_sxm", "h200-sxm": "h200_sxm", "b200": "b200_sxm", "b300": "b300_sxm"},
    **{"gb200": "gb200", "gb300": "gb300"},
}
CHECKPOINTS = {  # its names for the same shapes and formats
    ("deepseek-ai/DeepSeek-R1-0528", "fp8"): "deepseek-ai/DeepSeek-R1",
    ("deepseek-ai/DeepSeek-R1-0528", "nvfp4"): "nvidia/DeepSeek-V3.1-NVFP4",
    ("deepseek-ai/DeepSeek-V4-Flash", "fp8"): "sgl-project/DeepSeek-V4-Flash-FP8",
    ("Qwen/Qwen3.5-397B-A17B", "nvfp4"): "nvidia/Qwen3.5-397B-A17B-NVFP4",
    ("moonshotai/Kimi-K2.5", "nvfp4"): "nvidia/Kimi-K2.5-NVFP4",
}
QUANTISED = {"fp8": "fp8_block", "nvfp4": "nvfp4"}


def layout(prefix: str, tp: int, dp: int, ep: int, has_experts: bool) -> dict[str, int]:
    experts = {"moe_ep_size": ep, "moe_tp_size": tp * dp // ep} if has_experts else {}
    sizes = {"tp_size": tp, "attention_dp_size": dp, **experts}
    return {prefix + name: size for name, size in sizes.items()}


def question(run: Measurement, deployment: Deployment) -> dict[str, Any]:
    """The run as the arguments of aiconfigurator's `cli_estimate`."""
    tp, dp, ep = deployment.layout.tp, deployment.layout.dp, deployment.layout.ep
    has_experts = bool(deployment.architecture.routing)
    batch = math.ceil(run.concurrency / dp / (run.decode_workers or 1))
    checkpoint = CHECKPOINTS.get((run.model, run.weight_dtype))
    asked = {
        **{"model_path": checkpoint or run.model, "system_name": SYSTEMS[run.hardware]},
        **{"backend_name": run.engine, "pp_size": deployment.layout.pp, "batch_size": batch},
        **{"isl": round(run.input_tokens), "osl": round(run.output_tokens)},
        "prefix": round(run.input_tokens * (run.cached_share or 0)),
        **layout("", tp, dp, ep, has_experts),
    }
    if not checkpoint and "FP8" not in run.model and run.weight_dtype in QUANTISED:
        asked["gemm_quant_mode"] = asked["moe_quant_mode"] = QUANTISED[run.weight_dtype]
    if run.kv_dtype == "fp8":
        asked["kvcache_quant_mode"] = "fp8"
    if drafted := deployment.speculation.draft_tokens:
        accepted = tokens_per_step(deployment.speculation) - 1
        asked |= {"nextn": int(drafted), "nextn_accepted": float(accepted)}
    if run.prefill_workers:
        asked |= {
            **{"mode": "disagg", "prefill_batch_size": 1, "decode_batch_size": batch},
            **{"prefill_num_workers": run.prefill_workers},
            **{"decode_num_workers": run.decode_workers},
            **layout("prefill_", run.prefill_tp, run.prefill_dp, run.prefill_ep, has_experts),
        }
    return asked


def their_errors(python: str, rows: Rows, index: Index) -> Array:
    """One process for each device and engine, since each loads a large table of kernels."""
    questions = defaultdict(dict)
    for place in index.tolist():
        run = rows.measurements[place]
        if run.hardware in SYSTEMS and run.concurrency:
            questions[run.hardware, run.engine][place] = question(
                run, rows.setups[rows.which[place]].deployment
            )
    predicted = np.full(rows.observed.shape, np.nan)
    command = [python, str(Path(__file__).with_name("aiconfigurator_rows.py"))]
    for asked in questions.values():
        done = subprocess.run(
            command, input=json.dumps(asked), capture_output=True, text=True, check=True
        )
        for place, figures in json.loads(done.stdout).items():
            predicted[int(place)] = figures
    return predicted / rows.observed - 1


def our_errors(rows: Rows, index: Index) -> Array:
    publisher = folds.publisher_folds(rows)
    held = folds.hold_out(rows, np.where(np.isin(publisher, publisher[index]), publisher, -1))
    errors = np.full(rows.observed.shape, np.nan)
    errors[held.places] = np.expm1(held.errors[:, : len(METRICS)])
    return errors


def median(errors: Array, index: Index) -> float:
    return np.quantile(np.abs(errors[index]), 0.5, weights=votes(index), method="inverted_cdf")


def main(python: str) -> None:
    rows = to_rows(published(), Context(shipped_catalog(), shipped_profile()))
    index = np.flatnonzero(column("file") == "large_models.csv")
    theirs, ours = their_errors(python, rows, index), our_errors(rows, index)
    answered = [np.isfinite(each[index]).any(axis=1).sum() for each in (ours, theirs)]
    print(f"Of {len(index)} runs, infercalc answers {answered[0]} and aiconfigurator {answered[1]}")
    is_pooled = column("prefill_workers") != ""
    for group, chosen in (("one pool", ~is_pooled), ("separate pools", is_pooled)):
        for metric, own, other in zip(METRICS, ours.T, theirs.T, strict=True):
            both = np.flatnonzero(chosen & np.isfinite(own) & np.isfinite(other))
            figures = f"{median(own, both):.1%} against {median(other, both):.1%}"
            print(f"{group}, {metric}, {len(both)} runs: {figures}")


if __name__ == "__main__":
    main(sys.argv[1])

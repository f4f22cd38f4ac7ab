"""Predicted against logged KV pools, with each publisher's logs left out of the constants in turn.

python benchmarks/memory_accuracy.py PATH/engine_memory.csv PATH/engine_memory_more.csv
"""

import csv
import re
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from dateutil.parser import ParserError, parse
from scipy.optimize import least_squares

from infercalc.api.context import make_context
from infercalc_calc.engines import overheads
from infercalc_calc.engines.deployment import GIB, Deployment
from infercalc_calc.estimate.deploy import deployment_of
from infercalc_calc.inputs.estimate import ReplicaInputs
from infercalc_calc.memory.pool import budget, logged_tokens, token_counting
from infercalc_calc.memory.shards import footprint, rotary_bytes
from infercalc_calc.memory.startup import cannot_start

GUESSES = {
    **{"CUDA_CONTEXT": 0.5 * GIB, "LIBRARY_WORKSPACES": 0.5 * GIB, "UNIFIED_HOST": 2 * GIB},
    **{"COLLECTIVE_BUFFERS": GIB, "SWITCH_COLLECTIVE_BUFFERS": GIB, "UNKNOWN_ENCODER": GIB},
    **dict.fromkeys(("DENSE_GRAPH", "EXPERT_GRAPH", "MXFP4_EXPERT_GRAPH"), 2**18),
    **{"SAMPLER": 16, "SORTING_SAMPLER": 32, "ENCODER_COPIES": 1, "EXPERT_BUFFERS": 2},
}
"""Round figures that each fit starts from and is pulled toward, in place of the shipped ones."""

PULL, NOISE = 0.01, 0.02


@dataclass
class Log:
    row: dict[str, str]
    deployment: Deployment

    @property
    def publisher(self) -> str:
        """The owner of the repository. Each issue or pull request has an author of its own."""
        host, owner, *rest = self.row["url"].split("/")[2:]
        if {"issues", "pull"} & set(rest):
            return self.row["url"]
        return owner.removesuffix("-incubation") if host == "github.com" else host

    @property
    def failed(self) -> bool:
        return self.row["kv_tokens"] == "0"

    @property
    def starts(self) -> bool:
        return not cannot_start(self.deployment) and budget(self.deployment).pool > 0

    def pool_error(self) -> float:
        """By the logged bytes, or where there are none by the logged tokens of one rank."""
        deployment, row = self.deployment, self.row
        if deployment.engine.reserves_slots:  # it logs what it was asked for, not what is left
            size = footprint(deployment).token_bytes * float(row["kv_tokens"])
            return float(size / GIB / float(row["kv_gib_per_gpu"]) - 1)
        if row["kv_gib_per_gpu"]:
            return max(budget(deployment).pool, 0) / GIB / float(row["kv_gib_per_gpu"]) - 1
        tokens = logged_tokens(
            token_counting(deployment), deployment.settings.max_model_len or 1024
        )
        return float(tokens / deployment.layout.dp / float(row["kv_tokens"]) - 1)

    def weight_error(self) -> float:
        logged = float(self.row["weights_gib_per_gpu"] or "nan")
        return (budget(self.deployment).weights + rotary_bytes(self.deployment)) / GIB / logged - 1


def _inputs(row: dict[str, str], configs: Path) -> dict[str, Any]:
    """A row's columns, and the settings and the date that its note gives."""
    inputs = {
        name: cell for name, cell in row.items() if cell and name in ReplicaInputs.model_fields
    }
    name, note = row.get("same_shape_as") or row["model"], row["note"]
    inputs["model"] = str(configs / f"{name.replace('/', '--')}.json")
    inputs |= {"graphs": "eager" not in note, "text_only": "text only" in note}
    if limit := re.search(r"max_num_seqs (\d+)", note):
        inputs["max_num_seqs"] = limit[1]
    if row.get("engine") == "sglang" and "max_num_seqs" in inputs:  # its limit is of all groups
        inputs["max_num_seqs"] = int(inputs["max_num_seqs"]) // int(row["dp"])
    if date := re.search(r"[A-Z][a-z]+ 20\d\d|20\d\d-\d\d-\d\d", note):
        with suppress(ParserError):
            inputs["date"] = f"{parse(date[0]):%Y-%m}"
    return inputs


def read_logs(*paths: Path) -> list[Log]:
    context = make_context()
    return [
        Log(row, deployment_of(ReplicaInputs(**_inputs(row, path.parent / "configs")), context))
        for path in paths
        for row in csv.DictReader(path.read_text(encoding="utf-8").splitlines())
    ]


def _constants(factors: Any) -> dict[str, float]:
    return {name: GUESSES[name] * factor for name, factor in zip(GUESSES, factors, strict=True)}


def fitted(logs: list[Log]) -> dict[str, float]:
    def residuals(factors: Any) -> Any:
        with mock.patch.multiple(overheads, **_constants(factors)):
            errors = [log.pool_error() for log in logs]
        return np.concatenate([errors, PULL * np.log(factors)])

    start = np.ones(len(GUESSES))
    options = {"bounds": (0.1, 10), "diff_step": 0.02, "loss": "cauchy", "f_scale": NOISE}
    return _constants(least_squares(residuals, start, max_nfev=30, ftol=1e-4, **options).x)


def held_out_errors(logs: list[Log]) -> dict[str, float]:
    errors = {}
    for publisher in dict.fromkeys(log.publisher for log in logs):
        constants = fitted([log for log in logs if log.publisher != publisher])
        with mock.patch.multiple(overheads, **constants):
            errors |= {
                log.row["id"]: log.pool_error() for log in logs if log.publisher == publisher
            }
    return errors


def summary(errors: dict[str, float]) -> str:
    sizes = np.abs([error for error in errors.values() if not np.isnan(error)])
    misses = ", ".join(f"{name} {error:+.0%}" for name, error in errors.items() if abs(error) > 0.1)
    within = f"{(sizes <= 0.1).sum()} of {len(sizes)} within 10%"
    return f"median {np.median(sizes):.1%}, {within}; beyond: {misses or 'none'}"


if __name__ == "__main__":
    every = read_logs(*map(Path, sys.argv[1:]))
    started = [log for log in every if not log.failed]
    print("Wrong about starting:", [log.row["id"] for log in every if log.starts == log.failed])
    print("Weights:", summary({log.row["id"]: log.weight_error() for log in every}))
    print("Pool, as shipped:", summary({log.row["id"]: log.pool_error() for log in started}))
    print("Pool, held out:", summary(held_out_errors(started)))

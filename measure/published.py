"""The published measurements that ship with infercalc. docs/accuracy.md credits their authors."""

import math
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from calc.deployment import Deployment
from calc.model.load import load_model
from calc.model.sizes import params_active, params_text
from calc.workload import Load, Workload
from hardware.catalog import shipped_catalog, shipped_rows

if TYPE_CHECKING:
    from measure.measurement import Measurement

DATA = Path(__file__).with_name("data")
ACCURACY = DATA / "accuracy.json"  # written by `python -m measure.fit`
_WHOLE_NUMBERS = ("tp", "pp", "ep", "concurrency")
_NUMBERS = ("input_tokens", "output_tokens", "ttft_ms", "tpot_ms", "output_tok_s")
_SATURATED_USERS = 256  # stands in for an unknown batch when loads are compared


@cache
def data_rows(name: str) -> list[dict[str, str]]:
    return shipped_rows(name, DATA)


@cache
def published() -> tuple["Measurement", ...]:
    from measure.measurement import Measurement

    return tuple(map(Measurement.model_validate, data_rows("published.csv")))


def nearest(deployment: Deployment, workload: Workload, count: int = 3) -> list[dict[str, Any]]:
    """The measurements most like a scenario, on its device or else one of its generation."""
    devices, accelerator = shipped_catalog().accelerators, deployment.accelerator
    rows = data_rows("published.csv")
    candidates = [row for row in rows if row["hardware"] == accelerator.id] or [
        row for row in rows if devices[row["hardware"]].architecture == accelerator.architecture
    ]
    size = params_text(deployment.architecture), params_active(deployment.architecture)
    users = _SATURATED_USERS if workload.load > Load.CLOSED else workload.concurrency

    def distance(row: dict[str, str]) -> float:
        """Doublings apart, with the model's size counting most."""
        ratios = (
            *((2, ours / theirs) for ours, theirs in zip(size, _size(row["model"]), strict=True)),
            (1, deployment.layout.tp / int(row["tp"])),
            (0.7, users / int(row.get("concurrency", _SATURATED_USERS))),
            (0.4, workload.input_tokens / float(row["input_tokens"])),
            (0.3, workload.output_tokens / float(row["output_tokens"])),
        )
        differs = (
            row["engine"] != deployment.engine.name,
            row["weight_dtype"].replace("fp16", "bf16")
            != deployment.precision.name.replace("fp16", "bf16"),
            Load[row["load"].upper()] != workload.load,
        )
        return sum(weight * abs(math.log2(ratio)) for weight, ratio in ratios) + sum(differs)

    return [_typed(row) for row in sorted(candidates, key=distance)[:count]]


@cache
def _size(model: str) -> tuple[int, int]:
    architecture = load_model(model).architecture
    return params_text(architecture), params_active(architecture)


def _typed(row: dict[str, str]) -> dict[str, Any]:
    return {
        **row,
        **{name: int(row[name]) if name in row else None for name in _WHOLE_NUMBERS},
        **{name: float(row[name]) if name in row else None for name in _NUMBERS},
    }

"""The published measurements that ship with infercalc. docs/accuracy.md credits their authors."""

import math
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from infercalc_calc.engines.deployment import Deployment
from infercalc_calc.model.load import load_model
from infercalc_calc.model.sizes import params_active, params_text
from infercalc_calc.traffic.workload import Load, Workload
from infercalc_hardware.catalog import shipped_catalog, shipped_rows

if TYPE_CHECKING:
    from infercalc_measure.measurement import Measurement

DATA = Path(__file__).with_name("data")
ACCURACY = DATA / "accuracy.json"  # written by `python -m infercalc_measure.fit`
FILES = ("serving.csv", "serving_more.csv", "open_loop.csv", "large_models.csv")
_WHOLE_NUMBERS = ("tp", "pp", "ep", "concurrency")
_WORDS = (
    "id",
    "source",
    "url",
    "date",
    "engine",
    "engine_version",
    "model",
    "hardware",
    "load",
    "weight_dtype",
    "kv_dtype",
    "stat",
)
_NUMBERS = ("rate", "input_tokens", "output_tokens", "ttft_ms", "tpot_ms", "output_tok_s")
_SATURATED_USERS = 256  # stands in for an unknown batch when loads are compared


@cache
def data_rows(name: str) -> list[dict[str, str]]:
    return shipped_rows(name, DATA)


@cache
def published_rows() -> list[dict[str, str]]:
    """As the files hold them. `setup` names a sweep, and `steady` marks its long runs."""
    return [row | {"file": name} for name in FILES for row in data_rows(name)]


@cache
def published() -> tuple["Measurement", ...]:
    from infercalc_measure.measurement import Measurement

    fields = Measurement.model_fields
    kept = ({name: row[name] for name in row if name in fields} for row in published_rows())
    return tuple(map(Measurement.model_validate, kept))


def nearest(deployment: Deployment, workload: Workload, count: int = 3) -> list[dict[str, Any]]:
    """The measurements most like a scenario, on its device or else one of its generation."""
    devices, accelerator = shipped_catalog().accelerators, deployment.accelerator
    rows = published_rows()
    candidates = [row for row in rows if row["hardware"] == accelerator.id] or [
        row for row in rows if devices[row["hardware"]].architecture == accelerator.architecture
    ]
    size = params_text(deployment.architecture), params_active(deployment.architecture)
    users = _SATURATED_USERS if workload.load > Load.CLOSED else workload.concurrency

    def distance(row: dict[str, str]) -> float:
        """Doublings apart, with the model's size counting most."""
        ratios = (
            *((2, ours / theirs) for ours, theirs in zip(size, _size(_shape(row)), strict=True)),
            (1, deployment.layout.tp / int(row["tp"])),
            (0.7, users / int(row.get("concurrency", _SATURATED_USERS))),
            (0.7, workload.rate / float(row["rate"]) if workload.rate and "rate" in row else 1),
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


def _shape(row: dict[str, str]) -> str:
    return row.get("same_shape_as", row["model"])


@cache
def _size(model: str) -> tuple[int, int]:
    architecture = load_model(model).architecture
    return params_text(architecture), params_active(architecture)


def _typed(row: dict[str, str]) -> dict[str, Any]:
    return {
        **{name: row[name] for name in _WORDS if name in row},
        **{name: int(row[name]) if name in row else None for name in _WHOLE_NUMBERS},
        **{name: float(row[name]) if name in row else None for name in _NUMBERS},
    }

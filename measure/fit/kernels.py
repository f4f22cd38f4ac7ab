"""What single kernels reach on a device, as direct readings of its coefficients."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from calc.links import link_bandwidth
from calc.traits import Traits, hardware_traits
from hardware.accelerator import Accelerator
from hardware.catalog import shipped_catalog
from measure.published import data_rows
from measure.rows import Rows

_SUSTAINED = 0.92  # a model's own shapes, run for long, against the best shape run briefly
_FORMATS = {"fp8": "native 8-bit", "nvfp4": "native 4-bit"}
_BYTES = {"fp8": 1, "nvfp4": 0.5625}


class Reading(NamedTuple):
    coefficient: str
    traits: Traits
    value: float


def kernel_readings() -> list[Reading]:
    devices, readings = shipped_catalog().accelerators, []
    for row in data_rows("kernels.csv"):
        device, ranks = devices[row["hardware"]], int(row["devices"])
        narrow_cache = row["kind"].endswith("attention") and row["dtype"] == "fp8"
        weights = "wide" if narrow_cache else _FORMATS.get(row["dtype"], "wide")
        labels = hardware_traits(device, weights, narrow_cache, ranks)
        traits = tuple((label, 1.0) for label in labels)
        readings += [Reading(name, traits, value) for name, value in _read(row, device, ranks)]
    return readings


def probe_readings(rows: Rows) -> list[Reading]:
    """What decode runs' probes found on catalogued devices. Probed devices have them as peaks."""
    readings = set()
    for row, prepared in zip(rows.measurements, rows.prepared, strict=True):
        device, dtype = prepared.deployment.accelerator, prepared.deployment.precision.name
        if device.peaks == "datasheet" and dtype in ("bf16", "fp16"):
            traits = tuple((label, 1.0) for label in hardware_traits(device, "wide", False, 1))
            if row.probed_bandwidth_gb_s:
                reached = row.probed_bandwidth_gb_s / device.bandwidth_gb_s
                readings.add(Reading("weight_bandwidth", traits, reached))
            if row.probed_tflops:
                reached = _SUSTAINED * row.probed_tflops * 1e12 / device.flops("bf16")
                readings.add(Reading("matrix_flops", traits, reached))
    return sorted(readings)


def _read(row: dict[str, str], device: Accelerator, ranks: int) -> Iterator[tuple[str, float]]:
    shape = {name: int(value) for name, value in re.findall(r"(\w+)=(\d+)", row["shape"])}
    kind, achieved = row["kind"], float(row["achieved"])
    seconds = float(row.get("time_us", "nan")) * 1e-6
    peak = device.flops(
        "fp8" if row["dtype"] == "fp8" else "fp4" if row["dtype"] == "nvfp4" else "bf16"
    )
    if kind == "gemm" and shape["m"] == 1:
        read = shape["n"] * shape["k"] * _BYTES.get(row["dtype"], 2)
        yield "weight_bandwidth", read / seconds / device.bandwidth
    elif kind in ("gemm", "gemm_best"):
        yield "matrix_flops", achieved * 1e12 / peak * (_SUSTAINED if kind == "gemm_best" else 1)
    elif kind == "decode_attention":
        yield "cache_bandwidth", achieved * 1e9 / device.bandwidth
    elif kind == "prefill_attention":
        yield "prefill_attention_flops", achieved * 1e12 / device.flops("bf16")
    elif kind == "moe":  # with enough tokens to touch every expert
        read = 3 * shape["experts"] * shape["hidden"] * shape["inter"] * 2
        yield "expert_bandwidth", read / seconds / device.bandwidth
    elif shape["bytes"] > 2**20:
        yield "link_bandwidth", achieved * 1e9 / link_bandwidth(device, ranks)
    elif ranks == 2:
        yield "collective_s", seconds

"""What single kernels reach on a device, as direct readings of its coefficients."""

import re
from collections.abc import Iterable, Iterator
from statistics import median, quantiles
from typing import NamedTuple

from infercalc_calc.profile.traits import Traits, hardware_traits
from infercalc_calc.step.collectives import link_bandwidth
from infercalc_calc.step.exchange import exchange_of
from infercalc_hardware.accelerator import Accelerator
from infercalc_hardware.catalog import shipped_catalog
from infercalc_measure.published import data_rows
from infercalc_measure.rows import Rows

_SUSTAINED = 0.92  # a model's own shapes, run for long, against the best shape run briefly
_LONG_ENOUGH_S = 90e-6  # for a kernel's start to be a small part of it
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
    return [*readings, *_large_model_readings()]


def _large_model_readings() -> Iterator[Reading]:
    """A dispatch and its combine are read together, as a layer pays for both."""
    devices, rows = shipped_catalog().accelerators, data_rows("kernels_more.csv")
    combines = {_exchanged(row): row for row in rows if row["kind"] == "a2a_combine"}
    for row in rows:
        device, kind = devices[row["hardware"]], row["kind"]
        is_attention = kind.startswith(("mla", "dsa"))
        weights = (
            "wide" if is_attention else _FORMATS.get(row["dtype"].removesuffix("_block"), "packed")
        )
        labels = hardware_traits(
            device, weights, is_attention and row["dtype"] == "fp8", int(row["devices"])
        )
        labels += [("layers", "sparse")] if kind.startswith("dsa") else []
        if kind == "a2a_dispatch":
            found = (
                _read_exchange(row, combines[_exchanged(row)], device)
                if _exchanged(row) in combines
                else ()
            )
        else:
            found = _read_large(row)
        yield from (
            Reading(name, tuple((label, 1.0) for label in labels), value) for name, value in found
        )


def _shape(row: dict[str, str]) -> dict[str, int]:
    return {name: int(value) for name, value in re.findall(r"(\w+)=(\d+)", row["shape"])}


def _exchanged(row: dict[str, str]) -> tuple[str, ...]:
    return row["hardware"], row["shape"], row["devices"]


def _read_large(row: dict[str, str]) -> Iterable[tuple[str, float]]:
    """Only a kernel that one limit clearly binds tells of that limit."""
    kind, shape, seconds = row["kind"], _shape(row), float(row["time_us"]) * 1e-6
    compute, bandwidth = (float(row.get(f"share_{name}", 0)) for name in ("compute", "bandwidth"))
    if kind == "all_reduce_nccl":
        return [("network_s", seconds)] if shape["bytes"] <= 2**16 else []
    if seconds < _LONG_ENOUGH_S:
        return []
    if kind in ("mla_decode", "dsa_decode") and shape["heads"] * shape["query"] >= 128:
        return [("latent_attention_flops", compute)]
    if kind in ("mla_prefill", "dsa_prefill"):
        return [("prefill_attention_flops", compute)] if shape["tokens"] >= 4096 else []
    if bandwidth > 3 * compute:
        return [("expert_bandwidth" if "experts" in shape else "cache_bandwidth", bandwidth)]
    return []


def _read_exchange(
    dispatch: dict[str, str], combine: dict[str, str], device: Accelerator
) -> Iterable[tuple[str, float]]:
    shape, seconds = (
        _shape(dispatch),
        1e-6 * (float(dispatch["time_us"]) + float(combine["time_us"])),
    )
    if (tokens := shape["tokens_per_rank"]) == 1:
        return [("exchange_s", seconds)]
    moved = shape["hidden"] * (_BYTES[dispatch["dtype"]] + 2)
    each = exchange_of(device, int(dispatch["devices"]), shape["topk"], moved)
    if each.network_decode:
        network = each.network_prefill if "sms" in shape else each.network_decode
        return [("network_bandwidth", float(tokens * network / seconds))] if tokens >= 128 else []
    return [("exchange_bandwidth", float(tokens * each.link / seconds))] if tokens >= 512 else []


def probed_peak_factors() -> dict[str, float]:
    """By coefficient, what turns a share of a datasheet's peak into one of a probed peak.

    A probe reaches about what the best lone kernels do.
    """
    devices = shipped_catalog().accelerators
    best = [row for row in data_rows("kernels.csv") if row["kind"] == "gemm_best"]
    compute = median(
        float(row["achieved"]) * 1e12 / devices[row["hardware"]].flops("bf16")
        for row in best
        if row["dtype"] == "bf16"
    )
    streaming = (each.value for each in kernel_readings() if each.coefficient == "cache_bandwidth")
    bandwidth = quantiles(streaming, n=10)[-1]
    return {
        **dict.fromkeys(("weight_bandwidth", "expert_bandwidth", "cache_bandwidth"), 1 / bandwidth),
        **dict.fromkeys(("matrix_flops", "prefill_attention_flops"), 1 / compute),
    }


def probe_readings(rows: Rows) -> list[Reading]:
    """What decode runs' probes found on catalogued devices. Probed devices have them as peaks."""
    readings = set()
    for row, priced in zip(rows.measurements, rows.priced, strict=True):
        device, dtype = priced.deployment.accelerator, priced.deployment.precision.name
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
    shape = _shape(row)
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

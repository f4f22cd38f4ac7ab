"""The device under test as an entry of the catalog. One that the catalog lacks is added to it."""

import re
from dataclasses import dataclass
from datetime import date
from typing import Any

import torch

from infercalc_hardware.accelerator import Accelerator
from infercalc_hardware.catalog import load_catalog, save_accelerator
from infercalc_intake.errors import InputError
from infercalc_intake.values import validated
from infercalc_measure.decode import probes, ranks
from infercalc_measure.decode.device import Device, reason
from infercalc_measure.decode.watch import Watch, gpu_in_use

PROBED = "infercalc measure --probe"
DISTURBED = f"{PROBED}, on a busy machine"
MEMORY_MISMATCH = 0.15  # beyond this, a device only shares its name with the catalog's

_RATE_FIELDS = {
    "fp32": "fp32_tflops",
    "fp16": "fp16_tflops",
    "bf16": "bf16_tflops",
    "fp8": "fp8_tflops",
    "int8": "int8_tops",
}


@dataclass(frozen=True)
class Identity:
    """`catalog` gives the peaks that MBU is a share of; `probed` is what the probes reached."""

    catalog: Accelerator
    probed: Accelerator | None  # absent if they failed, on a device with a datasheet
    all_reduce: probes.AllReduce | None
    gpu_in_use: str | None

    @property
    def name(self) -> str:
        return (self.probed or self.catalog).name

    @property
    def warnings(self) -> list[str]:
        if self.probed is None:
            return ["the probes failed"]
        if self.probed.source != DISTURBED:
            return []
        return ["the probes ran on a busy machine, so their peaks may be too low"]

    def fields(self, dtype: str) -> dict[str, Any]:
        """What a measurement in this precision records of the device."""
        return {
            "hardware": self.catalog.id,
            "probed_bandwidth_gb_s": self.probed and self.probed.bandwidth_gb_s,
            "probed_tflops": self.probed and getattr(self.probed, _RATE_FIELDS[dtype]),
            **self._link_fields(),
        }

    def report(self) -> dict[str, Any]:
        """The probes' results, for `--probe`."""
        assert self.probed
        return {
            "hardware": self.catalog.id,
            "name": self.probed.name,
            "peaks": self.catalog.peaks,
            "memory_bytes": self.probed.memory_bytes,
            **self.probed.model_dump(include={"bandwidth_gb_s", *_RATE_FIELDS.values()}),
            **self._link_fields(),
            "warnings": self.warnings,
        }

    def _link_fields(self) -> dict[str, float]:
        if self.all_reduce is None:
            return {}
        return {
            "allreduce_latency_us": self.all_reduce.latency * 1e6,
            "allreduce_gb_s": self.all_reduce.bandwidth / 1e9,
        }


def identify(device: Device, hardware: str | None, afresh: bool = False) -> Identity:
    """Probe the device and find it in the catalog, or add it. `hardware` names it outright.

    A probed entry is kept until it is probed `afresh` or turns out to have been disturbed, so
    that runs taken on different days are set against the same peaks.
    """
    named = load_catalog().find(hardware) if hardware else None
    in_use = gpu_in_use(device)
    link = probes.all_reduce(device) if ranks.world_size() > 1 else None

    def decide() -> Identity:
        known = named or _datasheet_entry(device)
        kept = load_catalog().accelerators.get(probed_id(device))
        reusable = kept is not None and kept.source != DISTURBED and not afresh
        try:
            probed = kept if kept and reusable else _probe(device, in_use)
        except (RuntimeError, MemoryError) as error:
            if known and not afresh:
                return Identity(known, None, link, in_use)
            raise InputError(f"device: probing {device.name} failed: {reason(error)}.") from None
        if link and (afresh or probed.devices_per_node < ranks.on_this_node()):
            probed = _linked(probed, link)
        if probed != kept and (known is None or known.id == probed.id):
            save_accelerator(known := probed)
        return Identity(known or probed, probed, link, in_use)

    return ranks.decided(decide)


def probed_id(device: Device) -> str:
    """Such as `cpu-intel-xeon-2.60ghz-8t`. A CPU's peaks depend on its threads, so they count."""
    name = re.sub(r"\((r|tm)\)|\b(cpu|processor)\b", " ", device.name.casefold())
    slug = "-".join(re.findall(r"[a-z0-9.]+", name))[:80]
    if device.kind == "cpu":
        return f"cpu-{slug}-{torch.get_num_threads()}t"
    return f"{slug}-{device.total_bytes() / 2**30:.0f}g-probed"


def _datasheet_entry(device: Device) -> Accelerator | None:
    if device.kind == "cpu":  # on a Mac it has the name of the GPU
        return None
    try:
        entry = load_catalog().find(_catalog_name(device))
    except InputError:
        return None
    differs = abs(device.total_bytes() / entry.memory_bytes - 1) > MEMORY_MISMATCH
    return None if differs and not entry.unified_memory else entry


def _catalog_name(device: Device) -> str:
    """A Mac's name leaves out its GPU cores, though the chips with fewer have less bandwidth.

    ROCm adds how a card is mounted or shared, as in `AMD Instinct MI300X VF`.
    """
    if device.kind == "mps":
        return f"{device.name} {torch.backends.mps.get_core_count()}-core"
    return re.sub(r"( (VF|OAM))+$", "", device.name) if device.vendor == "AMD" else device.name


def _probe(device: Device, in_use: str | None) -> Accelerator:
    with Watch(device) as watch:
        bandwidth, rates = probes.bandwidth(device), probes.flops(device)
    device.release()
    on_cpu = device.kind == "cpu"
    detail = f"{torch.get_num_threads()} thread(s)" if on_cpu else "probed"
    fields = {
        "id": probed_id(device),
        "name": f"{device.name}, {detail}",
        "vendor": device.vendor,
        "memory_gb_nominal": max(1, round(device.total_bytes() / 2**30)),
        "memory_mib_reported": device.total_bytes() // 2**20,
        "unified_memory": device.shares_host_memory,
        "bandwidth_gb_s": _rounded(bandwidth / 1e9),
        **{_RATE_FIELDS[name]: _rounded(rate / 1e12) for name, rate in rates.items()},
        "peaks": "probed",
        "source": DISTURBED if in_use or (on_cpu and watch.contention) else PROBED,
        "as_of": date.today(),
    }
    return validated(Accelerator, fields, "probe")


def _linked(probed: Accelerator, link: probes.AllReduce) -> Accelerator:
    joined = {"link": "probed", "link_gb_s_per_direction": _rounded(link.bandwidth / 1e9)}
    return probed.model_copy(update=joined | {"devices_per_node": ranks.on_this_node()})


def _rounded(figure: float) -> float:
    return max(0.001, float(f"{figure:.4g}"))

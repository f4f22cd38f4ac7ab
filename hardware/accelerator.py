"""One device, in the catalog's units, with the base-unit views that the formulas use."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

Compute = Literal["fp32", "fp16", "bf16", "fp8", "int8", "fp4"]
Fabric = Literal["switch", "mesh", "pcie", "none"]


class Accelerator(BaseModel):
    """Rates are dense peaks in decimal units; an absent rate means no native support."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    id: str
    name: str
    vendor: str
    architecture: str = ""
    memory_gb_nominal: float
    memory_mib_reported: float | None = None
    unified_memory: bool = False
    bandwidth_gb_s: float
    fp32_tflops: float | None = None
    fp16_tflops: float | None = None
    bf16_tflops: float | None = None
    fp8_tflops: float | None = None
    int8_tops: float | None = None
    fp4_tflops: float | None = None
    link: str = "none"
    link_gb_s_per_direction: float | None = None
    devices_per_node: int = 1
    network_gb_s_per_device: float | None = None
    tdp_w: float | None = None
    peaks: Literal["datasheet", "probed"] = "datasheet"
    source: str = ""

    @property
    def memory_bytes(self) -> float:
        """The memory that an engine sees on the device."""
        return (self.memory_mib_reported or self.memory_gb_nominal * 900) * 2**20

    @property
    def bandwidth(self) -> float:
        """Peak memory bandwidth, bytes a second."""
        return self.bandwidth_gb_s * 1e9

    @property
    def fabric(self) -> Fabric:
        """How the devices of a node are joined."""
        link = self.link.casefold()
        if link in ("", "none"):
            return "none"
        if link.startswith("pcie"):
            return "pcie"
        return "switch" if link.startswith("nvlink") else "mesh"

    def native_tflops(self, compute: Compute) -> float | None:
        """The dense peak in this format, or None where the chip lacks it."""
        return {
            "fp32": self.fp32_tflops,
            "fp16": self.fp16_tflops,
            "bf16": self.bf16_tflops,
            "fp8": self.fp8_tflops,
            "int8": self.int8_tops,
            "fp4": self.fp4_tflops,
        }[compute]

    def flops(self, compute: Compute) -> float:
        """Peak FLOP/s for work in this format. One that the chip lacks runs at 16 bits."""
        wide = max(self.fp16_tflops or 0, self.bf16_tflops or 0) or self.fp32_tflops or 0
        native = self.native_tflops(compute) or 0
        return 1e12 * ((native or wide) if compute == "fp32" else max(native, wide))

"""One device, in the catalog's units, with the base-unit views that the formulas use."""

import re
from typing import Annotated, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from infercalc_intake.values import Date, Flag, Number, PositiveCount

Compute = Literal["fp32", "fp16", "bf16", "fp8", "int8", "fp4"]
Fabric = Literal["switch", "mesh", "pcie", "none"]

UNKNOWN_VENDOR = "unknown"  # of an added device that names none; no engine is ruled out for it

UNREPORTED_SHARE = 0.92
"""Of the nominal GB, as GiB, where no driver's figure is known. The lowest reported is 0.933."""

UNIFIED_SHARE = 0.75
SMALL_UNIFIED_SHARE = 2 / 3
SMALL_UNIFIED_GB = 32
"""What macOS lets the GPU have of memory shared with the system: less on small machines."""


def _split_names(names: object) -> object:
    if not isinstance(names, str):
        return names
    return tuple(name.strip() for name in names.replace(";", "|").split("|") if name.strip())


Label = Annotated[str, Field(min_length=1, max_length=200)]
Names = Annotated[tuple[Label, ...], Field(max_length=50), BeforeValidator(_split_names)]
# The upper bounds are far above any device, and catch a figure given in the wrong unit.
Figure = Annotated[Number, Field(ge=0.001, le=1e6)]


class Accelerator(BaseModel):
    """Rates are dense peaks in decimal units; an absent rate means no native support."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", str_strip_whitespace=True, coerce_numbers_to_str=True
    )

    id: Label
    name: Label
    vendor: Label
    architecture: str = ""
    memory_gb_nominal: Annotated[Figure, Field(le=50_000)]
    memory_mib_reported: Annotated[Number, Field(ge=1, le=1e8)] | None = None
    unified_memory: Flag = False
    bandwidth_gb_s: Figure
    fp32_tflops: Figure | None = None
    fp16_tflops: Figure | None = None
    bf16_tflops: Figure | None = None
    fp8_tflops: Figure | None = None
    int8_tops: Figure | None = None
    fp4_tflops: Figure | None = None
    link: str = "none"
    link_gb_s_per_direction: Figure | None = None
    devices_per_node: Annotated[PositiveCount, Field(le=10_000)] = 1
    network_gb_s_per_device: Figure | None = None
    tdp_w: Figure | None = None
    peaks: Literal["datasheet", "probed"] = "datasheet"
    driver_names: Names = ()
    aliases: Names = ()
    source: str = ""
    as_of: Date | None = None

    @model_validator(mode="after")
    def _can_compute(self) -> Self:
        if not (self.fp32_tflops or self.fp16_tflops or self.bf16_tflops):
            raise ValueError("give at least one of bf16_tflops, fp16_tflops and fp32_tflops.")
        return self

    @property
    def title(self) -> str:
        """Its name, with the memory where the same chip is sold with several sizes."""
        says_size = not self.unified_memory or re.search(r"\d ?GB", self.name)
        return self.name if says_size else f"{self.name} ({self.memory_gb_nominal:g} GB)"

    @property
    def chip_id(self) -> str:
        """The id that all its memory sizes share."""
        return re.sub(r"-\d+gb$", "", self.id) if self.unified_memory else self.id

    def with_memory(self, gb: int) -> Self:
        """The same chip with another size of unified memory."""
        if gb == self.memory_gb_nominal:
            return self
        changes = {"id": f"{self.id}-{gb}gb", "memory_gb_nominal": gb, "memory_mib_reported": None}
        return self.model_copy(update=changes)

    @property
    def _assumed_share(self) -> float:
        if not self.unified_memory:
            return UNREPORTED_SHARE
        return UNIFIED_SHARE if self.memory_gb_nominal > SMALL_UNIFIED_GB else SMALL_UNIFIED_SHARE

    @property
    def memory_bytes(self) -> float:
        """The memory that an engine sees on the device.

        A reported figure is used as it is: on a Mac it already is the GPU's share.
        """
        if self.memory_mib_reported:
            return self.memory_mib_reported * 2**20
        return float(round(self._assumed_share * self.memory_gb_nominal * 2**30))

    @property
    def memory_basis(self) -> str:
        """Where `memory_bytes` comes from, in words."""
        if self.memory_mib_reported:
            return "reported by the driver"
        return f"assumed: {self._assumed_share:.0%} of the nominal {self.memory_gb_nominal:g} GB"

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

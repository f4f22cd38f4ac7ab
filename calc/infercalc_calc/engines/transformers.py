"""Hugging Face transformers, which generates one batch at a time."""

from typing import ClassVar

from infercalc_calc.engines.deployment import (
    Settings,
)
from infercalc_calc.engines.engine import (
    Engine,
)
from infercalc_calc.engines.release import Release
from infercalc_hardware.accelerator import Accelerator


class Transformers(Engine):
    name = title = "transformers"
    aliases = ("hf",)
    vendors = ("NVIDIA", "AMD", "Apple", "Intel", "CPU")
    releases: ClassVar = {
        **{"4.30.0": 2023.44, "4.46.0": 2024.8, "4.51.3": 2025.28, "4.57.0": 2025.75},
        **{"5.0.0": 2026.07, "5.27.0": 2026.95},
    }
    newest_measured = "4.51.3"
    newest_known = "5.27.0"
    serves = pipelines = False
    most_pieces_in_flight = 1

    def loops_over_experts(self, release: Release) -> bool:
        return not release.since("5.0.0")

    def defaults(self, release: Release, accelerator: Accelerator) -> Settings:
        return Settings(1.0, 4096, 1 << 24, 1, graphs=False)  # the batch is prefilled whole

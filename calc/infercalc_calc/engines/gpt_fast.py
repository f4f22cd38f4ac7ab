"""PyTorch's gpt-fast, which generates one batch at a time."""

from infercalc_calc.engines.deployment import Settings
from infercalc_calc.engines.engine import Engine
from infercalc_calc.engines.release import Release
from infercalc_hardware.accelerator import Accelerator


class GptFast(Engine):
    name = title = "gpt-fast"
    vendors = ("NVIDIA", "AMD", "CPU")
    serves = False

    def defaults(self, release: Release, accelerator: Accelerator) -> Settings:
        return Settings(1.0, 4096, 1 << 24, 1)  # the batch is prefilled whole

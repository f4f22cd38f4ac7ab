"""Everything that fixes one replica, whatever load it then meets."""

from dataclasses import dataclass

from calc.engines import Engine, Release, Settings
from calc.layout import Layout
from calc.model.architecture import Architecture
from calc.model.model import Model
from calc.model.precision import Format, Precision
from calc.speculation import Speculation
from hardware.accelerator import Accelerator


@dataclass(frozen=True)
class Deployment:
    model: Model
    precision: Precision
    kv_format: Format
    accelerator: Accelerator
    layout: Layout
    release: Release
    settings: Settings
    speculation: Speculation

    @property
    def architecture(self) -> Architecture:
        return self.model.architecture

    @property
    def engine(self) -> Engine:
        return self.release.engine

    @property
    def activation_bytes(self) -> float:
        """Bytes of one value between layers."""
        return self.precision.activation_bytes

"""A model as the rest of the engine takes it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from calc.model.architecture import Architecture

if TYPE_CHECKING:
    from calc.model.precision import Precision


@dataclass(frozen=True)
class Model:
    """A shape, the precision of its checkpoint, and whatever is in doubt about either."""

    name: str
    architecture: Architecture
    precision: Precision
    max_context: int | None = None
    warnings: tuple[str, ...] = ()
    kv_dtype: str | None = None  # where the checkpoint declares one
    family: str = ""  # the config's model_type, for display
    checkpoint_bytes: int | None = None  # of the tensors on disk, where they were at hand

    def warned(self, *warnings: str) -> Model:
        return replace(self, warnings=(*self.warnings, *warnings)) if warnings else self

"""A model as the rest of the engine takes it."""

from dataclasses import dataclass, replace
from typing import Self

from infercalc_calc.model.architecture import Architecture
from infercalc_calc.model.parts import Role
from infercalc_calc.model.precision import (
    KV_FORMATS,
    WEIGHT_DTYPES,
    WIDE,
    Format,
    Precision,
    at_activation_width,
    dtype_name,
    is_gguf,
    usual_precision,
)
from infercalc_calc.model.vision import Vision
from infercalc_intake.errors import InputError, unknown


@dataclass(frozen=True)
class Model:
    """A shape, the precision of its checkpoint, and whatever is in doubt about either."""

    name: str
    architecture: Architecture
    precision: Precision
    max_context: int | None = None
    warnings: tuple[str, ...] = ()
    kv_dtype: str | None = None  # where the checkpoint declares one
    family: str = ""  # the config's model_type
    checkpoint_bytes: int | None = None  # of the tensors on disk, where they were at hand
    unknowns: tuple[str, ...] = ()  # what was not understood, and may decide whether it fits
    unknown_precision: str | None = None  # why the checkpoint's own weight format is not known
    vision: Vision | None = None  # where its encoder and its processor are both known
    is_typed: bool = False  # from its dimensions, so that there is no checkpoint

    def check_understood(self) -> None:
        if self.unknowns:
            raise InputError(
                f"model: {' '.join(self.unknowns)} So there is no telling whether it fits. Restate "
                "that in a copy of the config, under transformers' usual keys, or give the model's "
                "dimensions."
            )

    def warned(self, *warnings: str) -> Self:
        return replace(self, warnings=(*self.warnings, *warnings)) if warnings else self

    def weight_precision(self, weight_dtype: str | None) -> Precision:
        """The checkpoint's own precision, or that of the usual checkpoint in another format."""
        name = dtype_name(weight_dtype or "auto")
        if name == "auto" and self.unknown_precision:
            raise InputError(
                f"weight_dtype: {self.unknown_precision}, so the size of the weights is not known. "
                "Give weight_dtype, such as int4 or fp8, or the checkpoint's folder as the model."
            )
        if name in ("auto", self.precision.name):
            return self.precision
        if name not in WEIGHT_DTYPES:
            raise unknown("weight_dtype", str(weight_dtype), WEIGHT_DTYPES)
        usual = usual_precision(name, self.architecture, self.precision.activation_dtype)
        experts = self.precision.format(Role.EXPERTS)
        if is_gguf(name) and experts.name == "mxfp4":  # GGUF files keep these as they are
            return replace(
                usual, formats=tuple((dict(usual.formats) | {Role.EXPERTS: experts}).items())
            )
        return usual

    def kv_format(self, kv_dtype: str | None, weights: Precision | None = None) -> Format:
        """The cache's format. By default it is as wide as the activations of these weights."""
        name = dtype_name(kv_dtype or "auto")
        activations = (weights or self.precision).activation_dtype
        if name == "auto":
            return WIDE[activations]
        if name not in KV_FORMATS:
            raise unknown("kv_dtype", str(kv_dtype), KV_FORMATS)
        return at_activation_width(KV_FORMATS[name], activations)

"""What a decode run is asked to do. This module loads without torch."""

from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from calc.model.precision import dtype_name
from intake.values import Flag, PositiveCount
from measure.lists import Listed
from measure.measurement import Name

MAX_POINTS = 256

_Dtype = Annotated[Literal["fp32", "fp16", "bf16"], BeforeValidator(dtype_name)]


@dataclass(frozen=True)
class Point:
    """One batch to time."""

    concurrency: int
    input_tokens: int
    output_tokens: int
    graphs: bool

    @property
    def context(self) -> int:
        return self.input_tokens + self.output_tokens

    def __str__(self) -> str:
        path = "compiled" if self.graphs else "eager"
        return f"batch {self.concurrency}, {self.input_tokens} tokens in, {path}"


class Machine(BaseModel):
    """Where to run."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    device: Annotated[str, Field(pattern=r"^(cpu|mps|cuda(:[0-9]{1,3})?)$")] | None = None
    threads: Annotated[PositiveCount, Field(le=1024)] | None = None
    hardware: Name | None = None


class Sweep(Machine):
    """Every pair of a batch size and a prompt length."""

    model: Name
    concurrency: Annotated[tuple[Annotated[PositiveCount, Field(le=4096)], ...], Listed] = (1, 4)
    input_tokens: Annotated[tuple[Annotated[PositiveCount, Field(le=2**21)], ...], Listed] = (128,)
    output_tokens: Annotated[PositiveCount, Field(le=2**15)] = 32
    weight_dtype: _Dtype | None = None
    graphs: Flag = False
    repeats: Annotated[PositiveCount, Field(le=100)] = 3
    random_weights: Flag = False
    extrapolate: Flag = False
    profiler_traces: Path | None = None

    @model_validator(mode="after")
    def _bounded(self) -> Self:
        if len(self.concurrency) * len(self.input_tokens) > MAX_POINTS:
            raise ValueError(f"a sweep has at most {MAX_POINTS} points. Give shorter lists.")
        return self

    def points(self) -> list[Point]:
        pairs = dict.fromkeys(product(self.input_tokens, self.concurrency))
        return [Point(batch, prompt, self.output_tokens, self.graphs) for prompt, batch in pairs]

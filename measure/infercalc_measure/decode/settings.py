"""What a decode run is asked to do. This module loads without torch."""

from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from infercalc_calc.model.precision import dtype_name
from infercalc_intake.declarations import Inputs
from infercalc_intake.values import Flag, PositiveCount
from infercalc_measure.lists import Listed
from infercalc_measure.measurement import Name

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


class Machine(Inputs):
    """Where to run."""

    device: Annotated[str, Field(pattern=r"^(cpu|mps|cuda(:[0-9]{1,3})?)$")] | None = None
    """Device: cuda, cuda:N, mps or cpu. Default: the best that is present."""
    threads: Annotated[PositiveCount, Field(le=1024)] | None = None
    """CPU threads: how many to use. Default: torch's."""
    hardware: Name | None = None
    """Hardware: the catalog's id, where the driver's name does not find it."""


class Sweep(Machine):
    """What to time."""

    model: Name
    """Model: a Hugging Face id, a checkpoint folder or a config.json."""
    concurrency: Annotated[tuple[Annotated[PositiveCount, Field(le=4096)], ...], Listed] = (1, 4)
    """Batch sizes: each is timed with each prompt length."""
    input_tokens: Annotated[tuple[Annotated[PositiveCount, Field(le=2**21)], ...], Listed] = (128,)
    """Prompt lengths: in tokens."""
    output_tokens: Annotated[PositiveCount, Field(le=2**15)] = 32
    """Output tokens: how many to generate."""
    weight_dtype: _Dtype | None = None
    """Weights: bf16, fp16 or fp32, for the cache too. Default: 16 bits where the chip has them."""
    graphs: Flag = False
    """Compiled: use torch.compile, with CUDA graphs on a GPU. A CPU needs a C++ compiler."""
    repeats: Annotated[PositiveCount, Field(le=100)] = 3
    """Repeats: the generations that are timed at each point."""
    random_weights: Flag = False
    """Random weights: build the model from its config, and download nothing."""
    extrapolate: Flag = False
    """Extrapolate: time two reduced depths of a model that is too big, and extend the line."""
    profiler_traces: Path | None = None
    """Profiler traces: a folder for a PyTorch trace of each point, taken after all timing."""

    @model_validator(mode="after")
    def _bounded(self) -> Self:
        if len(self.concurrency) * len(self.input_tokens) > MAX_POINTS:
            raise ValueError(f"a sweep has at most {MAX_POINTS} points. Give shorter lists.")
        return self

    def points(self) -> list[Point]:
        pairs = dict.fromkeys(product(self.input_tokens, self.concurrency))
        return [Point(batch, prompt, self.output_tokens, self.graphs) for prompt, batch in pairs]

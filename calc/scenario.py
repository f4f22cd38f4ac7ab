"""What the user asks about one replica, as one frozen, validated object."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from calc.arrays import Real
from calc.deployment import Deployment
from calc.engines import default_engine, default_settings, find_engine, find_release
from calc.layout import Layout, check_layout
from calc.model.load import load_model
from calc.model.model import Model
from calc.model.precision import for_llama_cpp, kv_format, weight_precision
from calc.speculation import Speculation
from calc.workload import Load, Workload
from hardware.catalog import Catalog
from intake.errors import unknown
from intake.values import Flag, Number, Positive, PositiveCount, parse_count, parse_date

DEFAULT_INPUT_TOKENS, DEFAULT_OUTPUT_TOKENS = 1024, 256
MAX_TOKENS, MAX_CONCURRENCY, MAX_RATE = 10**8, 10**7, 1e7
LOADS = tuple(load.name.lower() for load in Load)


def _tokens(value: Any) -> Any:
    """A mean length may be a fraction; `8k` is a count."""
    is_abbreviated = isinstance(value, str) and value.strip()[-1:].isalpha()
    return parse_count(value, "") if is_abbreviated else value


def _month(value: Any) -> str:
    if isinstance(value, str) and re.fullmatch(r"\d{4}-(0[1-9]|1[0-2])", value):
        return value
    return parse_date(value, "").isoformat()[:7]


def _load(value: Any) -> str:
    name = str(value).strip().casefold()
    if name not in LOADS:
        raise unknown("load", name, LOADS)
    return name


Name = Annotated[
    str,
    Field(min_length=1, max_length=2000),
    BeforeValidator(lambda value: str(value) if isinstance(value, Path) else value),
]
Degree = Annotated[PositiveCount, Field(le=1024)]
Limit = Annotated[PositiveCount, Field(le=MAX_TOKENS)]
Tokens = Annotated[Number, Field(ge=1, le=MAX_TOKENS), BeforeValidator(_tokens)]
Spread = Annotated[Number, Field(ge=0, le=10)]
Rate = Annotated[Number, Field(ge=1e-6, le=MAX_RATE)]
Share = Annotated[Number, Field(ge=0, le=0.99)]
LoadName = Annotated[Literal["static", "closed", "saturated", "open"], BeforeValidator(_load)]


class Setup(BaseModel):
    """What runs, on what, and at what price. An absent value takes its usual default."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", str_strip_whitespace=True, coerce_numbers_to_str=True
    )

    model: Name
    hardware: Name
    tp: Degree = 1
    pp: Degree = 1
    ep: Degree = 1
    dp: Degree = 1
    cp: Degree = 1
    engine: Name | None = None
    engine_version: Name | None = None
    date: Annotated[str, BeforeValidator(_month)] | None = None  # stands in for the version
    weight_dtype: Name | None = None
    kv_dtype: Name | None = None
    gpu_memory_utilization: Annotated[Positive, Field(le=1)] | None = None
    max_model_len: Limit | None = None
    max_num_seqs: Limit | None = None
    max_num_batched_tokens: Limit | None = None
    graphs: Flag | None = None
    draft_tokens: Annotated[Number, Field(ge=0, le=64)] = 0
    acceptance_rate: Share = 0.7
    draft_cost: Annotated[Number, Field(ge=0, le=1)] = 0.1
    provider: Name | None = None
    price_kind: Name = "on-demand"
    usd_per_device_hour: Annotated[Positive, Field(le=1e6)] | None = None

    def deployment(
        self, catalog: Catalog, find_model: Callable[[str], Model] = load_model
    ) -> Deployment:
        """Look up the names, check the layout, and fill in the engine's defaults."""
        model, accelerator = find_model(self.model), catalog.find(self.hardware)
        layout = Layout(self.tp, self.pp, self.ep, self.dp, self.cp)
        check_layout(model.architecture, layout)
        engine = find_engine(self.engine) if self.engine else default_engine(accelerator)
        year = int(self.date[:4]) + (int(self.date[5:]) - 0.5) / 12 if self.date else None
        release = find_release(engine, self.engine_version, year)
        given = {name: value for name in _SETTINGS if (value := getattr(self, name)) is not None}
        precision = weight_precision(model, self.weight_dtype)
        return Deployment(
            model=model,
            precision=for_llama_cpp(model, precision) if engine.name == "llama.cpp" else precision,
            kv_format=kv_format(model, self.kv_dtype),
            accelerator=accelerator,
            layout=layout,
            release=release,
            settings=replace(default_settings(release, accelerator), **given),
            speculation=Speculation(self.draft_tokens, self.acceptance_rate, self.draft_cost),
        )


_SETTINGS = (
    "gpu_memory_utilization",
    "max_model_len",
    "max_num_seqs",
    "max_num_batched_tokens",
    "graphs",
)


class Traffic(BaseModel):
    """The load on one replica."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    load: LoadName | None = None
    concurrency: Annotated[PositiveCount, Field(le=MAX_CONCURRENCY)] | None = None
    rate: Rate | None = None
    input_tokens: Tokens | None = None
    output_tokens: Tokens | None = None
    input_cv: Spread = 0
    output_cv: Spread = 0
    arrival_cv: Spread = 1
    prefix_share: Share = 0
    percentile: Annotated[Number, Field(ge=50, le=99.9)] = 95

    @model_validator(mode="after")
    def _one_kind_of_load(self) -> Self:
        if self.load in (None, "open") and self.rate and self.concurrency:
            raise ValueError("rate: give either rate or concurrency, not both.")
        if self.load == "open" and self.rate is None:
            raise ValueError("rate: an open load needs the requests a second that arrive.")
        if self.load not in (None, "open") and self.rate:
            raise ValueError(f"rate: a {self.load} load has no rate. Leave out load, or the rate.")
        return self

    def workload(self, max_model_len: int | None = None) -> Workload:
        given = {name: as_number(value) for name, value in self if name in Workload._fields}
        return Workload(*map(float, fill_workload(given, as_number(max_model_len))))


def as_number(value: float | str | None) -> float:
    """A checked value of `Traffic` as arrays hold it: a load's code, and NaN for an absent one."""
    return np.nan if value is None else LOADS.index(value) if isinstance(value, str) else value


def fill_workload(given: Mapping[str, Real], max_model_len: Real) -> Workload:
    """Defaults in place of NaN.

    With no input length a request fills `max_model_len`, which is how people ask how many users
    fit at a context. Under a rate that is only a limit.
    """

    def default(name: str, value: Real) -> Real:
        return np.where(np.isnan(given[name]), value, given[name])

    output_tokens = default(
        "output_tokens", np.fmin(DEFAULT_OUTPUT_TOKENS, np.ceil(max_model_len / 2))
    )
    filling = np.maximum(max_model_len - output_tokens, 1)
    filling = np.where(np.isnan(given["rate"]), filling, np.minimum(filling, DEFAULT_INPUT_TOKENS))
    return Workload(**given)._replace(
        load=default("load", np.where(np.isnan(given["rate"]), Load.CLOSED, Load.OPEN)),
        concurrency=default("concurrency", 1),
        rate=default("rate", 0),
        input_tokens=default("input_tokens", np.nan_to_num(filling, nan=DEFAULT_INPUT_TOKENS)),
        output_tokens=output_tokens,
    )


class Scenario(Traffic, Setup):
    """One replica under one load: the inputs of `estimate`."""

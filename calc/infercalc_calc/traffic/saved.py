"""A log's busy period as a scenario file keeps it: times, lengths and what prompts share."""

from dataclasses import replace
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from infercalc_calc.traffic.log import MAX_TOKENS
from infercalc_calc.traffic.prefixes import Paths
from infercalc_calc.traffic.trace import Trace
from infercalc_intake.values import validated

KEY = "busy_period"
MOST_REQUESTS = 100_000

_Seconds = Annotated[float, Field(ge=0, le=1e10)]
_Tokens = Annotated[list[Annotated[int, Field(ge=0, le=MAX_TOKENS)]], Field(fail_fast=True)]


class _Paths(BaseModel):
    model_config = ConfigDict(extra="forbid")

    request: _Tokens
    branch: _Tokens
    tokens: _Tokens


class _Period(BaseModel):
    model_config = ConfigDict(extra="forbid")

    window_s: Annotated[_Seconds, Field(gt=0)]
    arrival_s: Annotated[
        list[_Seconds], Field(min_length=1, max_length=MOST_REQUESTS, fail_fast=True)
    ]
    input_tokens: _Tokens
    output_tokens: _Tokens
    cached_tokens: _Tokens | None = None
    paths: _Paths | None = None

    @model_validator(mode="after")
    def _is_a_list_of_requests(self) -> Self:
        columns = (
            self.arrival_s,
            self.input_tokens,
            self.output_tokens,
            self.cached_tokens or self.arrival_s,
        )
        if len(set(map(len, columns))) > 1 or np.any(np.diff([*self.arrival_s, self.window_s]) < 0):
            raise ValueError(
                "its lists must be equally long, and in order of arrival. Save it again."
            )
        return self

    @model_validator(mode="after")
    def _paths_are_of_its_requests(self) -> Self:
        if (paths := self.paths) and not (
            len(paths.request) == len(paths.branch) == len(paths.tokens)
            and np.all(np.diff([*paths.request, len(self.arrival_s) - 1]) >= 0)
            and np.all(_tokens_on_paths(paths, len(self.arrival_s)) <= self.input_tokens)
        ):
            raise ValueError("its paths must be those of its requests, in order. Save it again.")
        return self


class _BusyPeriod(_Period):
    before: _Period | None = None


def _tokens_on_paths(paths: _Paths, requests: int) -> Any:
    return np.bincount(np.array(paths.request, np.intp), paths.tokens, requests)


def as_saved(busy: Trace) -> dict[str, Any]:
    names = ("arrival_s", "input_tokens", "output_tokens", "cached_tokens")
    columns = {
        name: column.tolist() for name in names if (column := getattr(busy, name)) is not None
    }
    if busy.paths:
        columns.pop("cached_tokens", None)
        columns["paths"] = {name: each.tolist() for name, each in busy.paths._asdict().items()}
    if busy.before:
        columns["before"] = as_saved(busy.before)
    return {"window_s": max(busy.duration_s, columns["arrival_s"][-1]), **columns}


def from_saved(saved: Any) -> Trace:
    period = validated(_BusyPeriod, saved, KEY)
    return replace(_trace(period), before=_trace(period.before) if period.before else None)


def _trace(period: _Period) -> Trace:
    paths = Paths(*(np.array(x, np.intp) for _, x in period.paths)) if period.paths else None
    return Trace(
        arrival_s=np.array(period.arrival_s),
        input_tokens=np.array(period.input_tokens),
        output_tokens=np.array(period.output_tokens),
        cached_tokens=np.array(period.cached_tokens) if period.cached_tokens else None,
        window_s=period.window_s,
        paths=paths,
    )

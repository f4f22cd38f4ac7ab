"""The inputs of `plan` that reach past one flat month: time, jobs and failures."""

import re
from collections.abc import Iterable, Mapping
from enum import StrEnum
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from infercalc_intake.declarations import Inputs
from infercalc_intake.errors import unknown
from infercalc_intake.values import Abbreviated, Number, PositiveCount

HOURS_PER_DAY, HOURS_PER_WEEK = 24, 168
MOST_GROWTH = 1e4  # the last month's traffic ÷ the first's
_LONGEST_CURVE = 10_000  # characters
_SEPARATORS = (r"[,;\s]+", r"[;\s]+")  # the second leaves decimal commas whole


class Loss(StrEnum):
    REPLICA = "replica"
    HOST = "host"
    ZONE = "zone"


def _loss(value: Any) -> Loss:
    name = str(value).strip().casefold()
    if name not in list(Loss):
        raise unknown("survive", name, list(Loss))
    return Loss(name)


def _hours(value: Any) -> list[Any]:
    """A list, or text as it is typed or pasted from a spreadsheet's row or column."""
    if isinstance(value, str):
        text = value[:_LONGEST_CURVE].strip("[](),; \t\r\n\ufeff")
        readings = [re.split(separator, text) for separator in _SEPARATORS]
    else:
        is_list = isinstance(value, Iterable) and not isinstance(value, Mapping | bytes)
        readings = [list(value) if is_list else [value]]
    for loads in readings:
        if len(loads) in (HOURS_PER_DAY, HOURS_PER_WEEK):
            return loads
    raise ValueError(
        f"give 24 loads for a day or 168 for a week, with commas between them, not "
        f"{len(readings[0]):,}."
    )


def _some_load(loads: tuple[float, ...]) -> tuple[float, ...]:
    if max(loads) < 1e-9:
        raise ValueError("every hour's load is 0. Give some hours a load.")
    return loads


HourlyLoad = Annotated[
    tuple[Annotated[Abbreviated, Field(ge=0, le=1e15)], ...],
    BeforeValidator(_hours),
    AfterValidator(_some_load),
]
Months = Annotated[PositiveCount, Field(le=120)]
_Delay = Annotated[Number, Field(ge=0, le=86_400)]


class OverTime(Inputs):
    """Demand over time."""

    hourly_load: HourlyLoad | None = None
    """Hourly load: 24 or 168 relative loads, for a day or a week, which are scaled so that their
    mean is the rate. Default: flat, or the curve of a trace that covers a day."""
    months: Months | None = None
    """Months: how many the budget covers. No commitment is chosen that outlasts them. Default: one,
    of a service that goes on."""
    growth_per_month: Annotated[Number, Field(ge=-0.9, le=10)] = 0
    """Growth a month: by how much each month's traffic exceeds the last one's. 0.1 is 10%."""
    cold_start_s: _Delay | None = None
    """Cold start: how long a new machine is paid for before it serves. Default: 811 s, and the time
    to fetch the weights."""
    scale_down_s: _Delay = 300
    """Scale-down delay: how long a machine is kept after it was last needed."""

    @property
    def load_curve(self) -> list[float]:
        """Each hour's load ÷ the mean."""
        loads = self.hourly_load or (1.0,)
        return [load * len(loads) / sum(loads) for load in loads]

    @property
    def growth(self) -> list[float]:
        """Each month's traffic ÷ the first month's."""
        return [(1 + self.growth_per_month) ** month for month in range(self.months or 1)]

    @model_validator(mode="after")
    def _growth_has_months(self) -> Self:
        if self.growth_per_month and not self.months:
            raise ValueError("growth_per_month: give months too, such as 12.")
        if self.growth[-1] > MOST_GROWTH:
            raise ValueError(
                f"growth_per_month: the traffic would grow over {MOST_GROWTH:,.0f} times in "
                f"{self.months} months. 10% is written 0.1 or 10%."
            )
        return self


class Job(Inputs):
    """A job instead of a rate."""

    requests: Annotated[PositiveCount, Field(le=10**12)] | None = None
    """Requests a run: a job of so many, billed for the hours that it runs."""
    deadline_h: Annotated[Number, Field(gt=0, le=8760)] | None = None
    """Deadline, hours: from asking for the machines to the job's last answer."""
    runs_per_month: Annotated[Number, Field(ge=0.01, le=10_000)] = 30
    """Runs a month: how often the job runs."""

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if self.requests and not self.deadline_h:
            raise ValueError("deadline_h: a job of requests needs one, in hours.")
        for name in sorted(self.model_fields_set & {"deadline_h", "runs_per_month"}):
            if getattr(self, name) and not self.requests:
                raise ValueError(f"{name}: it is a part of a job. Give requests too.")
        return self


class Failures(Inputs):
    """Failures."""

    survive: Annotated[Loss, BeforeValidator(_loss)] | None = None
    """Survive the loss of: one replica, host or zone, and still meet the targets."""
    zones: Annotated[PositiveCount, Field(ge=2, le=10)] = 3
    """Zones: those over which a fleet that must survive a zone is spread."""

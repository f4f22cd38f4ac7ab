"""The inputs of `audit`, besides those that say what runs."""

from datetime import datetime
from typing import Annotated

from pydantic import Field

from infercalc_calc.inputs.kinds import Name, Pairs, Rate, Tokens
from infercalc_calc.inputs.plan import Targets
from infercalc_intake.declarations import Inputs
from infercalc_intake.values import Number

YEAR_S = 366 * 86_400


LabelName = Annotated[str, Field(pattern=r"^[a-zA-Z_][a-zA-Z0-9_]*$")]


class Watch(Inputs):
    """What to read."""

    duration_s: Annotated[Number, Field(ge=0.1, le=YEAR_S)] | None = None
    """Duration: the time between two saved scrapes, the time to watch a /metrics URL (default: 60),
    or how far back to read a Prometheus server (default: 3,600)."""
    end: datetime | None = None
    """End: when the period to read from Prometheus ends, such as 2026-11-03T18:00Z. Without a zone
    it is local time. Default: now."""
    served_model: Name | None = None
    """Served model: the model_name label to read, where the metrics hold several."""
    labels: Pairs[LabelName] | None = None
    """Labels: read only the series that have these, such as namespace=prod,job=chat."""


class RequestHints(Inputs):
    """Where requests are not counted (llama.cpp), one of these."""

    output_tokens: Tokens | None = None
    """Output tokens: the mean length of an answer, where the metrics do not count requests."""
    input_tokens: Tokens | None = None
    """Input tokens: or that of a prompt."""
    rate: Rate | None = None
    """Requests/s: or the requests that all the replicas served each second."""


class Goals(Targets):
    """Targets and margins."""

    percentile: Annotated[Number, Field(ge=50, le=99.9)] = 95
    """Percentile: that of requests which must meet the targets."""

    @property
    def targets(self) -> dict[str, float]:
        return self.model_dump(include={"ttft_ms", "tpot_ms", "latency_ms"}, exclude_none=True)

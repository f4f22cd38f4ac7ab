"""What the user asks of a fleet, as one frozen, validated object."""

from typing import Annotated, Any, Self, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from calc.scenario import Degree, Limit, Name, Rate, Share, Spread, Tokens
from intake.values import Count, Number, PositiveCount

MOST_CHOICES = 100
Item = TypeVar("Item")


def _listed(value: Any) -> Any:
    """`a,b` is two choices. A model given by its dimensions has commas of its own."""
    if isinstance(value, str) and "=" not in value:
        return [part.strip() for part in value.split(",") if part.strip()]
    return value if isinstance(value, list | tuple) else [value]


Several = Annotated[tuple[Item, ...], Field(max_length=MOST_CHOICES), BeforeValidator(_listed)]
Milliseconds = Annotated[Number, Field(ge=1e-3, le=1e9)]
Dollars = Annotated[Number, Field(ge=1e-6, le=1e12)]


class Question(BaseModel):
    """The inputs of `plan`. An absent value takes its default; an empty list allows all."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", str_strip_whitespace=True, coerce_numbers_to_str=True
    )

    model: Name

    use_case: Name | None = None
    rate: Rate | None = None
    users: Annotated[PositiveCount, Field(le=10**9)] | None = None
    think_s: Annotated[Number, Field(ge=0, le=1e6)] | None = None
    input_tokens: Tokens | None = None
    output_tokens: Tokens | None = None
    input_cv: Spread | None = None
    output_cv: Spread | None = None
    arrival_cv: Spread | None = None
    prefix_share: Share | None = None
    peak_to_average: Annotated[Number, Field(ge=1, le=1e9)] | None = None
    peak_input_tokens: Tokens | None = None
    peak_output_tokens: Tokens | None = None

    ttft_ms: Milliseconds | None = None
    tpot_ms: Milliseconds | None = None
    latency_ms: Milliseconds | None = None
    percentile: Annotated[Number, Field(ge=50, le=99.9)] = 95

    hardware: Several[Name] = ()
    weight_dtype: Several[Name] = ()
    kv_dtype: Several[Name] = ()
    engine: Several[Name] = ()
    engine_version: Name | None = None
    tp: Several[Degree] = ()
    pp: Several[Degree] = ()
    ep: Degree | None = None
    dp: Degree | None = None
    max_num_seqs: Limit | None = None
    max_num_batched_tokens: Limit | None = None
    max_model_len: Limit | None = None
    gpu_memory_utilization: Annotated[Number, Field(gt=0, le=1)] | None = None

    headroom: Annotated[Number, Field(ge=0, le=4)] = 0.1
    spare_replicas: Annotated[Count, Field(ge=0, le=10_000)] = 0
    replica_rate: Rate | None = None
    devices: Annotated[PositiveCount, Field(le=10**7)] | None = None
    budget_usd_per_month: Dollars | None = None

    provider: Several[Name] = ()
    price_kind: Name = "on-demand"
    discount: Share = 0
    usd_per_device_hour: Annotated[Dollars, Field(le=1e6)] | None = None
    purchase_usd_per_device: Annotated[Dollars, Field(le=1e8)] | None = None
    lifetime_years: Annotated[Number, Field(ge=0.1, le=30)] = 4
    power_w: Annotated[Number, Field(gt=0, le=1e5)] | None = None
    pue: Annotated[Number, Field(ge=1, le=5)] = 1.3
    usd_per_kwh: Annotated[Number, Field(ge=0, le=100)] = 0.12
    api_usd_per_m_input: Annotated[Number, Field(ge=0, le=1e6)] | None = None
    api_usd_per_m_output: Dollars | None = None

    @property
    def is_reverse(self) -> bool:
        """Whether the traffic is the answer, and devices or a budget the question."""
        return self.rate is None and self.users is None

    @property
    def has_own_price(self) -> bool:
        return bool(self.usd_per_device_hour or self.purchase_usd_per_device)

    @model_validator(mode="after")
    def _asks_one_thing(self) -> Self:
        if self.rate and self.users:
            raise ValueError("rate: give either rate or users, not both.")
        if self.is_reverse and not (self.devices or self.budget_usd_per_month):
            raise ValueError(
                "rate: give the traffic as rate, users or trace; or give devices or "
                "budget_usd_per_month to ask what traffic fits."
            )
        if self.usd_per_device_hour and self.purchase_usd_per_device:
            raise ValueError("purchase_usd_per_device: give it or usd_per_device_hour, not both.")
        if (self.api_usd_per_m_input is None) != (self.api_usd_per_m_output is None):
            raise ValueError("api_usd_per_m_input: give it and api_usd_per_m_output together.")
        if self.engine_version and len(self.engine) > 1:
            raise ValueError("engine_version: it is the version of one engine. Name only that one.")
        choices = (self.weight_dtype, self.kv_dtype, self.engine, self.tp, self.pp)
        if self.replica_rate and (len(self.hardware) != 1 or max(map(len, choices)) > 1):
            raise ValueError(
                "replica_rate: it was measured on one setup. Name that one hardware, "
                "and at most one precision, engine and layout."
            )
        return self

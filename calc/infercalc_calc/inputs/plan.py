"""The inputs of `plan`: the traffic, its targets, and what may be bought."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from infercalc_calc.inputs.budget import Failures, Job, Months, OverTime
from infercalc_calc.inputs.kinds import (
    Degree,
    Devices,
    Dollars,
    Milliseconds,
    Name,
    Pairs,
    Rate,
    RoutingName,
    Several,
    Share,
    Tokens,
)
from infercalc_calc.inputs.shared import (
    AdaptersAndImages,
    Drafting,
    EngineSettings,
    ModelChoice,
    Pricing,
    RequestShape,
)
from infercalc_intake.declarations import Inputs
from infercalc_intake.values import Count, Flag, Fraction, Number, Positive, PositiveCount


class FleetTraffic(Inputs):
    """Traffic."""

    use_case: Name | None = None
    """Use case: round lengths and targets for chat, retrieval, code, reasoning, agent or batch."""
    rate: Rate | None = None
    """Requests/s, whole fleet: the average. With a trace, it rescales the trace."""
    users: Annotated[PositiveCount, Field(le=10**9)] | None = None
    """Users: the average number in session at once, in place of a rate."""
    think_s: Annotated[Number, Field(ge=0, le=1e6)] | None = None
    """Think time: from a user's answer to their next request. Default: 20."""
    turns: Annotated[PositiveCount, Field(le=1000)] | None = None
    """Turns: the requests of a session, each of which begins with the prompt before it. Default: 1;
    with users and prefix_share, as many as that share implies."""
    peak_to_average: Annotated[Number, Field(ge=1, le=1e9)] = 1
    """Peak ÷ average: the fleet is sized for the peak, and a token's cost is the average's."""
    peak_input_tokens: Tokens | None = None
    """Input at peak: the mean length of a prompt at the peak, where it differs."""
    peak_output_tokens: Tokens | None = None
    """Output at peak: the mean length of an answer at the peak, where it differs."""
    too_long_share: Fraction | None = None
    """Share of requests too long: those past max_model_len, which miss every target. Default: from
    the spread of lengths, or a trace's own."""
    routing: RoutingName | None = None
    """Routing: how requests are shared among the replicas: round-robin, least-loaded, random or
    prefix. Default: prefix for sessions and for a log with prefixes, and otherwise round-robin."""


class Targets(Inputs):
    """Targets and margins."""

    ttft_ms: Milliseconds | None = None
    """TTFT target: the time to the first token, at the percentile."""
    tpot_ms: Milliseconds | None = None
    """TPOT target: a request's mean time between tokens, at the percentile."""
    latency_ms: Milliseconds | None = None
    """Latency target: the time to the whole answer, at the percentile."""
    headroom: Annotated[Number, Field(ge=0, le=4)] = 0.1
    """Headroom: traffic above the peak that must still meet the targets. 0.1 is 10%."""
    spare_replicas: Annotated[Count, Field(ge=0, le=10_000)] = 0
    """Spare replicas: those beyond the need, to stand in for failed ones. A fleet with spares
    has two hosts or more."""


class KnownFleet(Inputs):
    """What you know of the fleet."""

    replicas: Devices | None = None
    """Replicas to judge: a fleet of so many, spares included, in place of the search for one."""
    replica_rate: Rate | None = None
    """Measured requests/s a replica: what you measured one to hold within the targets."""


class SearchSpace(Inputs):
    """What to try."""

    hardware: Several[Name] = ()
    """Hardware to try: ids or names. Default: the whole catalog."""
    weight_dtype: Several[Name] = ()
    """Weights to allow: formats such as bf16,fp8. Default: the checkpoint's alone."""
    kv_dtype: Several[Name] = ()
    """KV caches to allow: formats such as bf16,fp8. Default: that of the activations."""
    engine: Several[Name] = ()
    """Engines to try: vllm, sglang, trtllm, llama.cpp or other. Default: the usual one."""
    tp: Several[Degree] = ()
    """TP: tensor-parallel degrees to try. With none of tp, pp, ep and dp, layouts are searched."""
    pp: Several[Degree] = ()
    """PP: numbers of pipeline stages to try."""
    ep: Degree | None = None
    """EP: the expert-parallel degree of every layout."""
    dp: Degree | None = None
    """DP: the groups of data-parallel attention in every layout."""
    pools: Annotated[
        Literal["one", "any"], BeforeValidator(lambda value: str(value).strip().casefold())
    ] = "one"
    """Pools: one, or any to try separate prefill and decode pools and wide layouts as well."""
    draft_tokens: Several[Annotated[Count, Field(ge=0, le=64)]] = ()
    """Draft tokens to try: the lengths of speculative decoding, such as 0,1,3. Default: 0."""
    provider: Several[Name] = ()
    """Providers: whose prices to try. Default: every named provider."""
    region: Several[Name] = ()
    """Regions: where to rent, by the providers' own names for them. Default: anywhere."""


class FleetLimits(Inputs):
    """Limits."""

    devices: Devices | None = None
    """Devices: the most to use. With no traffic given, the answer is the traffic that they hold."""
    budget_usd_per_month: Dollars | None = None
    """USD a month: the most to spend. With no traffic given, the answer is what it buys."""


class FleetPricing(Pricing):
    """Prices."""

    discount: Share = 0
    """Discount: your share off the rental price. 0.3 is 30% off."""
    term_months: Months | None = None
    """Term, months: that of any commitment. Default: the best that fits in months."""
    api_usd_per_m_input: Annotated[Number, Field(ge=0, le=1e6)] | None = None
    """An API's USD a million input: to compare with. Default: the cheapest listed for the model."""
    api_usd_per_m_output: Dollars | None = None
    """An API's USD a million output: that of the same API."""
    api_usd_per_m_cached_input: Annotated[Number, Field(ge=0, le=1e6)] | None = None
    """An API's USD a million cached input: that of the same API. Default: as for other input."""


class Ownership(Inputs):
    """Owned hardware."""

    purchase_usd_per_device: Annotated[Dollars, Field(le=1e8)] | None = None
    """Purchase, USD a device: what one costs, with its share of a host."""
    devices_per_server: Degree | None = None
    """Devices a server: servers are bought whole. Default: a full board, or one replica's cards."""
    lifetime_years: Annotated[Number, Field(ge=0.1, le=30)] = 4
    """Lifetime: the time over which a purchase is written off."""
    power_w: Annotated[Number, Field(gt=0, le=1e5)] | None = None
    """Power a device: with its share of a host. Default: the device's rated power."""
    pue: Annotated[Number, Field(ge=1, le=5)] = 1.3
    """PUE: the data centre's whole power ÷ that of its computers."""
    usd_per_kwh: Annotated[Number, Field(ge=0, le=100)] = 0.12
    """USD a kWh: the price of electricity."""


class PlanOptions(ModelChoice):
    """Other sources of traffic, and the answer.

    They are settled before the search, so a scenario file keeps only what came of them.
    """

    trace: object = None
    """Trace: a log of requests, from Azure, BurstGPT, Mooncake or OpenAI, or any table with a time
    and two lengths. The fleet is sized for its busy period."""
    trace_fields: Pairs[Name] | None = None
    """Trace's fields: where a log keeps what is not found by itself, as in
    time_ms=meta.ts,input_tokens=usage.in,output_tokens=usage.out."""
    busy_window_s: Positive | None = None
    """Busy period: its length in the trace. Default: about five minutes."""
    sample_text: Annotated[str, Field(min_length=1)] | None = None
    """Sample prompt: a typical one, which the model's own tokenizer counts for input_tokens."""
    all_plans: Flag = False
    """All plans: list every layout and engine, not only the best of each device and precision."""
    replay: Flag = False
    """Replay: size the fleets by playing them request by request. Default: for a trace or a job."""


class PlanInputs(
    Ownership,
    FleetPricing,
    FleetLimits,
    AdaptersAndImages,
    Drafting,
    EngineSettings,
    SearchSpace,
    Failures,
    KnownFleet,
    Targets,
    RequestShape,
    Job,
    OverTime,
    FleetTraffic,
    ModelChoice,
):
    """What is asked of a fleet."""

    @property
    def is_reverse(self) -> bool:
        """Whether the traffic is the answer, and devices or a budget the question."""
        return self.rate is None and self.users is None and self.requests is None

    @property
    def peak_ratio(self) -> float:
        """The peak ÷ the average: as given, or else that of the busiest hour."""
        return max(self.peak_to_average, *self.load_curve)

    @property
    def has_own_price(self) -> bool:
        return bool(self.usd_per_device_hour or self.purchase_usd_per_device)

    @model_validator(mode="after")
    def _asks_one_thing(self) -> Self:
        if self.rate and self.users:
            raise ValueError("rate: give either rate or users, not both.")
        if self.is_reverse and not (self.replicas or self.devices or self.budget_usd_per_month):
            raise ValueError(
                "rate: give the traffic as rate, users, trace or a job's requests; or give "
                "replicas, devices or budget_usd_per_month to ask what traffic fits."
            )
        if self.usd_per_device_hour and self.purchase_usd_per_device:
            raise ValueError("purchase_usd_per_device: give it or usd_per_device_hour, not both.")
        if self.has_own_price and len(self.hardware) != 1:
            name = "usd_per_device_hour" if self.usd_per_device_hour else "purchase_usd_per_device"
            raise ValueError(
                f"{name}: it is the price of one device. Name that one with hardware, or put "
                "prices for several in a catalog."
            )
        if (self.api_usd_per_m_input is None) != (self.api_usd_per_m_output is None):
            raise ValueError("api_usd_per_m_input: give it and api_usd_per_m_output together.")
        if self.api_usd_per_m_cached_input is not None and not self.api_usd_per_m_output:
            raise ValueError("api_usd_per_m_cached_input: give the API's other two prices too.")
        if self.engine_version and len(self.engine) > 1:
            raise ValueError("engine_version: it is the version of one engine. Name only that one.")
        return self

    @model_validator(mode="after")
    def _fits_its_time(self) -> Self:
        if self.requests:
            of_a_service = ("rate", "users", "hourly_load", "ttft_ms", "tpot_ms", "latency_ms")
            for name in (*of_a_service, *["peak_to_average"] * (self.peak_to_average > 1)):
                if getattr(self, name):
                    raise ValueError(f"{name}: a job has only requests and a deadline. Drop it.")
            if self.pools == "any":
                raise ValueError("pools: a job has no latency target for a second pool to protect.")
        if 1 < self.peak_to_average < (busiest := max(self.load_curve)) * (1 - 1e-3):
            raise ValueError(
                f"peak_to_average: the busiest hour of hourly_load is {busiest:.4g} times the mean "
                "already. Leave it out, or give more for bursts within an hour."
            )
        if self.growth_per_month and (self.is_reverse or self.replicas):
            raise ValueError(
                "growth_per_month: it sizes a fleet for each month. Give the traffic, and no "
                "replicas."
            )
        return self

    @model_validator(mode="after")
    def _names_one_setup(self) -> Self:
        choices = (
            self.weight_dtype,
            self.kv_dtype,
            self.engine,
            self.tp,
            self.pp,
            self.draft_tokens,
        )
        if len(self.hardware) != 1 or max(map(len, choices)) > 1 or self.pools == "any":
            advice = "Name that one hardware, and at most one precision, engine, layout and pool."
            if self.replica_rate:
                raise ValueError(f"replica_rate: it was measured on one setup. {advice}")
            if self.replicas:
                raise ValueError(f"replicas: a fleet to judge has one setup. {advice}")
        if (self.accept_length or 1) > max(self.draft_tokens, default=0) + 1:
            raise ValueError(
                "accept_length: it is that of the longest draft_tokens, and at most one more."
            )
        if self.replicas and (self.devices or self.budget_usd_per_month):
            raise ValueError(
                "replicas: it fixes the fleet, so give no devices or budget_usd_per_month. The "
                "devices of one replica follow from tp and pp."
            )
        if self.replicas and self.replicas <= self.spare_replicas:
            raise ValueError("replicas: they include the spares, so give more than spare_replicas.")
        return self

"""What a provider charges for an instance, on a date."""

from datetime import date
from typing import Annotated, Literal, get_args

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from infercalc_hardware.accelerator import Label
from infercalc_intake.errors import unknown
from infercalc_intake.header import heading_key
from infercalc_intake.values import Date, Flag, Positive, PositiveCount

PriceKind = Literal["on-demand", "spot", "reserved", "community", "capacity-block", "estimate"]
PRICE_KINDS: tuple[PriceKind, ...] = get_args(PriceKind)
COMMITTED_KINDS = ("reserved", "capacity-block")  # paid for every hour, used or not
ANY_REGION = "global"
STALE_MONTHS = 3
_DAYS_PER_MONTH = 365.25 / 12


def months_old(as_of: date | str) -> int:
    """The whole months since a price was listed."""
    days = (date.today() - date.fromisoformat(str(as_of))).days
    return max(int(days / _DAYS_PER_MONTH), 0)


def price_kind_named(name: object, field: str = "price_kind") -> PriceKind:
    """The kind that `On Demand`, `on_demand` or `SPOT` means."""
    for kind in PRICE_KINDS:
        if heading_key(str(name)) == heading_key(kind):
            return kind
    raise unknown(field, str(name), PRICE_KINDS)


_LOWER = BeforeValidator(lambda value: str(value).strip().lower())


class Offer(BaseModel):
    """A whole instance's price, before storage, traffic and tax.

    "community" is a marketplace's third-party hosts, or a tier that may include them. An
    "estimate" is an analyst's figure and nobody's offer. A prepayment is spread over its term.
    """

    model_config = ConfigDict(
        frozen=True, extra="forbid", str_strip_whitespace=True, coerce_numbers_to_str=True
    )

    hardware: Label
    provider: Annotated[Label, AfterValidator(str.lower)]
    instance: Label
    devices: Annotated[PositiveCount, Field(le=10_000)] = 1
    region: Label = ANY_REGION
    kind: Annotated[PriceKind, BeforeValidator(lambda v: price_kind_named(v, "kind"))] = "on-demand"
    usd_per_instance_hour: Annotated[Positive, Field(le=1e6)]
    as_of: Date
    source: Annotated[str, Field(min_length=1, max_length=1000)]
    per_device: Flag = False  # a rate that buys any number of devices in one machine
    term_months: Annotated[PositiveCount, Field(le=120)] | None = None  # of a commitment
    upfront: Annotated[Literal["none", "partial", "all", "any"], _LOWER] | None = None

    @property
    def usd_per_device_hour(self) -> float:
        return self.usd_per_instance_hour / self.devices

    @property
    def key(self) -> tuple[str, ...]:
        """What is sold. A later offer with the same key replaces an earlier one."""
        sold = self.hardware, self.provider, self.instance, self.region, self.kind
        terms = self.devices, self.term_months, self.upfront
        return (*(part.casefold() for part in sold), *map(str, terms))

    def is_same_instance(self, other: "Offer") -> bool:
        """Whether the two sell one type of machine in one place, on whatever terms."""
        regions = {self.region.casefold(), other.region.casefold()} - {ANY_REGION}
        return self.key[:3] == other.key[:3] and self.devices == other.devices and len(regions) < 2

"""What a provider charges for an instance, on a date."""

from typing import Annotated, Literal, get_args

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from hardware.accelerator import Label
from intake.errors import unknown
from intake.header import column_name
from intake.values import Date, Flag, Positive, PositiveCount

PriceKind = Literal["on-demand", "spot", "reserved", "community"]
PRICE_KINDS: tuple[PriceKind, ...] = get_args(PriceKind)


def price_kind_named(name: object, field: str = "price_kind") -> PriceKind:
    """The kind that `On Demand`, `on_demand` or `SPOT` means."""
    key = column_name(str(name)).replace("_", "")
    for kind in PRICE_KINDS:
        if key == kind.replace("-", ""):
            return kind
    raise unknown(field, str(name), PRICE_KINDS)


class Offer(BaseModel):
    """A whole instance's price, before storage, traffic and tax.

    "community" is a marketplace's third-party hosts, or a tier that may include them.
    """

    model_config = ConfigDict(
        frozen=True, extra="forbid", str_strip_whitespace=True, coerce_numbers_to_str=True
    )

    hardware: Label
    provider: Annotated[Label, AfterValidator(str.lower)]
    instance: Label
    devices: Annotated[PositiveCount, Field(le=10_000)] = 1
    region: Label = "global"
    kind: Annotated[PriceKind, BeforeValidator(lambda v: price_kind_named(v, "kind"))] = "on-demand"
    usd_per_instance_hour: Annotated[Positive, Field(le=1e6)]
    as_of: Date
    source: Annotated[str, Field(min_length=1, max_length=1000)]
    per_device: Flag = False  # a rate that buys any number of devices in one machine

    @property
    def usd_per_device_hour(self) -> float:
        return self.usd_per_instance_hour / self.devices

    @property
    def key(self) -> tuple[str, ...]:
        """What is sold. A later offer with the same key replaces an earlier one."""
        sold = self.hardware, self.provider, self.instance, self.region, self.kind
        return (*(part.casefold() for part in sold), str(self.devices))

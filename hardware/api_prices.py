"""What hosted APIs charge for open models, to compare with hosting them."""

from functools import cache

from pydantic import BaseModel, ConfigDict

from hardware.catalog import shipped_rows
from intake.values import Date, Positive


class ApiOffer(BaseModel):
    """USD per million tokens, with no discount for cached input. Hosts often quantise."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    model: str
    provider: str
    usd_per_m_input: Positive
    usd_per_m_output: Positive
    as_of: Date
    source: str


@cache
def all_api_offers() -> tuple[ApiOffer, ...]:
    """Every shipped offer, cheapest output first."""
    offers = map(ApiOffer.model_validate, shipped_rows("api_prices.csv"))
    return tuple(sorted(offers, key=lambda offer: (offer.usd_per_m_output, offer.usd_per_m_input)))


def api_offers(model_id: str) -> tuple[ApiOffer, ...]:
    """The offers for a Hugging Face id, in any letter case, cheapest output first."""
    wanted = model_id.strip().casefold()
    return tuple(offer for offer in all_api_offers() if offer.model.casefold() == wanted)

"""What hosted APIs charge for open models, to compare with hosting them."""

from datetime import date
from functools import cache

from pydantic import BaseModel, ConfigDict

from infercalc_hardware.catalog import shipped_rows
from infercalc_intake.values import Date, Positive

_ALSO_SOLD_AS = {
    "deepseek-ai/deepseek-r1-0528": "deepseek-ai/deepseek-r1",
    "google/gemma-4-26b-a4b": "google/gemma-4-26b-a4b-it",
    "mistralai/mixtral-8x7b-v0.1": "mistralai/mixtral-8x7b-instruct-v0.1",
    "qwen/qwen3-235b-a22b-fp8": "qwen/qwen3-235b-a22b",
    "qwen/qwen3-32b-awq": "qwen/qwen3-32b",
    "redhatai/llama-4-scout-17b-16e-instruct-fp8-dynamic": (
        "meta-llama/llama-4-scout-17b-16e-instruct"
    ),
    "zai-org/glm-5-fp8": "zai-org/glm-5",
}
"""Presets that APIs sell under the name of another build of the same model."""


class ApiOffer(BaseModel):
    """USD per million tokens. Hosts often quantise."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    model: str
    provider: str
    usd_per_m_input: Positive
    usd_per_m_output: Positive
    usd_per_m_cached_input: Positive | None = None  # where none is listed, the full rate applies
    as_of: Date
    source: str
    retires_on: Date | None = None

    def is_sold_by(self, provider: str) -> bool:
        """A cloud sells the APIs that bear its name, as aws does aws-bedrock."""
        return provider.strip().lower() in (self.provider, self.provider.partition("-")[0])


@cache
def all_api_offers() -> tuple[ApiOffer, ...]:
    """Every shipped offer, cheapest output first."""
    offers = map(ApiOffer.model_validate, shipped_rows("api_prices.csv"))
    return tuple(sorted(offers, key=lambda offer: (offer.usd_per_m_output, offer.usd_per_m_input)))


def api_offers(model_id: str, today: date | None = None) -> tuple[ApiOffer, ...]:
    """The offers for a Hugging Face id, in any letter case, that have not been retired."""
    wanted = model_id.strip().casefold()
    names, today = (wanted, _ALSO_SOLD_AS.get(wanted)), today or date.today()
    return tuple(
        offer
        for offer in all_api_offers()
        if offer.model.casefold() in names and (offer.retires_on or date.max) > today
    )

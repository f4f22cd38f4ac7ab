"""A price's date and terms, in words."""

from datetime import date

from infercalc_hardware.offer import ANY_REGION, STALE_MONTHS, Offer, months_old

_PREPAID = {"all": ", all paid upfront", "partial": ", partly paid upfront"}


def dated(as_of: date | str) -> str:
    """`2026-07-20`, or once it is old `2026-07-20, 5 months old`."""
    months = months_old(as_of)
    return f"{as_of}, {months} months old" if months >= STALE_MONTHS else str(as_of)


def old_price_warning(seller: str, as_of: date | str) -> str | None:
    if (months := months_old(as_of)) < STALE_MONTHS:
        return None
    return f"The price from {seller} is {months} months old ({as_of}). Check it before you buy."


def terms(kind: str, term_months: int | None, upfront: str | None) -> str:
    """`on-demand`, or `reserved for 36 months, all paid upfront`."""
    return kind + f" for {term_months} months" * bool(term_months) + _PREPAID.get(upfront or "", "")


def offer_name(offer: Offer) -> str:
    """`aws p5.48xlarge in us-east-1`."""
    place = f" in {offer.region}" * (offer.region != ANY_REGION)
    return f"{offer.provider} {offer.instance}{place}"

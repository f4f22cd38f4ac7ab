"""Hosting against an API, in plain sentences."""

from collections.abc import Mapping, Sequence
from typing import Any

from infercalc import formatting as show
from infercalc.words.prices import dated
from infercalc_calc.fleet.break_even import own_api_sellers
from infercalc_calc.inputs.plan import PlanInputs

Row = Mapping[str, Any]


def api_verdict(row: Row, providers: Sequence[str] = ()) -> str | None:
    """For one plan, if it and an API have a price. `providers` are those that the user named."""
    if not (row.get("api_provider") and row["usd_per_month"]):
        return None
    api, hosting = row["api_usd_per_month"], row["usd_per_month"]
    first = " in the first month" if row["growth_per_month"] else " a month"
    if api < hosting:
        verdict = (
            f"The API is cheaper: {show.usd(api)}{first}, against {show.usd(hosting)} to host."
        )
    else:
        verdict = (
            f"Hosting is cheaper: {show.usd(hosting)}{first}, against the API's {show.usd(api)}."
        )
    flexible = {
        "Autoscaled": "usd_per_month_autoscaled",
        "With the best mix": "usd_per_month_best_mix",
    }
    for words, key in flexible.items():
        if row[key] <= api < hosting:
            verdict = (
                f"{words}, hosting is cheaper: {show.usd(row[key])}{first}, against the API's "
                f"{show.usd(api)}. A fixed fleet costs {show.usd(hosting)}."
            )
            break
    return f"{verdict} {_break_even(row)} {_whose(row, providers)}"


def _break_even(row: Row) -> str:
    subject = "This job" if row.get("hours_per_run") else "A fixed fleet of these replicas"
    if row["break_even_requests_per_month"] is None:
        return f"{subject} costs more than the API however large the volume."
    requests, tokens = (
        show.compact(row[f"break_even_{what}_per_month"]) for what in ("requests", "output_tokens")
    )
    return f"{subject} first breaks even at {requests} requests ({tokens} output tokens) a month."


def _whose(row: Row, providers: Sequence[str]) -> str:
    fresh, cached, answer = (
        show.usd(row[f"api_usd_per_m_{side}"]) for side in ("input", "cached_input", "output")
    )
    for_cached = f" ({cached} where cached)" * bool(row["prefix_share"] and cached != fresh)
    prices = f"{fresh} a million input tokens{for_cached} and {answer} a million output"
    if not row["api_as_of"]:
        return f"The API's prices are yours: {prices}."
    seller = row["api_provider"]
    is_own = any(name.lower() in (seller, seller.partition("-")[0]) for name in providers)
    elsewhere = f", since none is listed at {' or '.join(providers)}" * bool(
        providers and not is_own
    )
    retires = f" It is to be retired on {row['api_retires_on']}." * bool(row["api_retires_on"])
    return f"The API is {seller}'s{elsewhere}: {prices} ({dated(row['api_as_of'])}).{retires}"


def no_api(question: PlanInputs, row: Row) -> str | None:
    """Where the user's provider sells APIs, but none for this model."""
    if row.get("api_provider") or not (sellers := own_api_sellers(question)):
        return None
    return (
        f"No API for this model is listed at {' or '.join(sellers)}. To compare with another, give "
        "api_usd_per_m_input and api_usd_per_m_output."
    )

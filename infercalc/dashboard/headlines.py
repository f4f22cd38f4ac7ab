"""An estimate's headline numbers, each with its meaning and its working."""

from collections.abc import Callable, Mapping
from typing import Any

from infercalc import formatting as show
from infercalc.dashboard.text import Card
from infercalc.verdict import price_note
from infercalc.working import working

Result = Mapping[str, Any]

_MEANINGS = {
    "max_concurrency": "How many requests of this length the KV cache holds at once. The KV cache "
    "keeps each token's keys and values, so that they are computed only once.",
    "ttft_ms": "Time to first token: from sending a request until its answer begins.",
    "tpot_ms": "Time per output token: the mean gap between one user's tokens, after the first.",
    "output_tok_s": "Output tokens a second, over all users. The ceiling is the roofline at peak "
    "rates, which no engine reaches.",
    "mbu": "Model bandwidth utilisation: the share of the peak memory bandwidth that decoding "
    "puts to use.",
    "mfu": "Model FLOPs utilisation: the share of the dense peak that the model's arithmetic uses.",
    "usd_per_m_output_tokens": "The whole bill divided by the output tokens, if this load lasts "
    "all day. Input tokens are in the price.",
    "usd_per_month": "The devices alone, running all month.",
}


def span(result: Result, key: str, form: Callable[[float | None], str]) -> str:
    """A figure's 80% range."""
    high = result[f"{key}_high"]
    return f"{form(result[f'{key}_low'])} to {'unbounded' if high is None else form(high)}"


def estimate_cards(result: Result) -> list[Card]:
    """Speeds are left out where nothing can run."""
    steps = working(result)
    faces = _room(result) | (_speeds(result) if result["tpot_ms"] else {})
    faces["usd_per_month"] = (
        "Cost a month",
        show.usd(result["usd_per_month"]),
        f"{show.usd(result['usd_per_hour'])} an hour"
        if result["usd_per_hour"]
        else "Set one under Price",
    )
    if result["tpot_ms"]:
        steps["output_tok_s"] += steps["ceiling_tok_s"]
    price = f" The price is {price_note(result)}." if result["usd_per_hour"] else ""
    return [
        Card(*faces[key], meaning + price * key.startswith("usd"), steps.get(key, ()))
        for key, meaning in _MEANINGS.items()
        if key in faces
    ]


def _room(result: Result) -> dict[str, tuple[str, str, str]]:
    longest = result["max_context"]
    detail = f"Longest context now: {show.count(longest)}" if longest else "No room for a cache"
    return {"max_concurrency": ("Most users", show.count(result["max_concurrency"]), detail)}


def _speeds(result: Result) -> dict[str, tuple[str, str, str]]:
    def ranged(label: str, key: str, form: Callable[[float | None], str]) -> tuple[str, str, str]:
        return label, form(result[key]), "" if result[key] is None else span(result, key, form)

    first = ranged("First token (TTFT)", "ttft_ms", show.ms)
    step_mbu = show.percent(result["decode_step_mbu"])
    return {
        "ttft_ms": first if result["ttft_ms"] else (first[0], "Overloaded", "The queue only grows"),
        "tpot_ms": ranged("Each token (TPOT)", "tpot_ms", show.ms),
        "output_tok_s": ranged("Output tokens/s", "output_tok_s", show.number),
        "mbu": (
            "Bandwidth used (MBU)",
            show.percent(result["mbu"]),
            f"{step_mbu} in a pure decode step",
        ),
        "mfu": (
            "Compute used (MFU)",
            show.percent(result["mfu"]),
            f"of {show.number(result['peak_tflops'])} TFLOP/s",
        ),
        "usd_per_m_output_tokens": ranged(
            "Million output tokens", "usd_per_m_output_tokens", show.usd
        ),
    }

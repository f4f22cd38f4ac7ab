"""An estimate's answer, in a sentence or two."""

import math
from collections.abc import Callable, Mapping
from typing import Any

from calc.deployment import Deployment
from infercalc import formatting as show

Result = Mapping[str, Any]


def with_range(result: Result, key: str, form: Callable[[float | None], str]) -> str:
    """A figure and its 80% range: `13 ms (11 ms to 15 ms)`."""
    high = result[f"{key}_high"]
    if result[key] is None or high == result[f"{key}_low"]:
        return form(result[key])
    upper = "unbounded" if high is None else form(high)
    return f"{form(result[key])} ({form(result[f'{key}_low'])} to {upper})"


def plural(count: float, noun: str) -> str:
    return f"{show.count(count)} {noun}{'' if count == 1 else 's'}"


def price_note(result: Result) -> str:
    """Whose price it is, its date, and the span of the others."""
    rate = f"{show.usd(result['usd_per_device_hour'])} a device-hour"
    if not result["price_as_of"]:
        return f"{rate}, as given"
    low, high = (show.usd(result[f"usd_per_device_hour_{end}"]) for end in ("min", "max"))
    span = f"; listed from {low} to {high}" if low != high else ""
    return f"{rate}, {result['provider']} {result['price_kind']}, {result['price_as_of']}{span}"


def verdict(result: Result, deployment: Deployment) -> str:
    setup = f"{deployment.model.name} on {result['devices']} × {deployment.accelerator.name}"
    tokens = show.count(result["input_tokens"] + result["output_tokens"])
    room = f"{plural(result['max_concurrency'], 'user')} at {tokens} tokens"
    if (limit := result["max_num_seqs"] * result["dp"]) < result["max_concurrency"]:
        room += f" (max_num_seqs runs {show.count(limit)} at once)"
    if result["input_tokens"] + result["output_tokens"] > (
        deployment.model.max_context or math.inf
    ):
        room += ", which is past the model's context"
    if result["fits"]:
        return f"{setup} fits, with room for {room}. {_speed(result)}"
    short = f"{show.gib(result['short_bytes_per_device'])} short on each device"
    if result["starts"]:
        return f"{setup} has room for only {room}: it is {short}. {_fixes(result)}"
    return f"{setup} does not fit: it is {short}. {_fixes(result)}"


def _speed(result: Result) -> str:
    load = {
        "static": f"A batch of {show.count(result['concurrency'])} gets",
        "closed": f"With {plural(result['concurrency'] or 0, 'user')} it gives",
        "saturated": "Saturated, it gives",
        "open": f"At {show.number(result['rate'])} requests/s it gives",
    }[result["load"]]
    if result["ttft_ms"] is None:
        most = show.number(result["requests_s"])
        return f"It is overloaded at {show.number(result['rate'])} requests/s: it serves {most}."
    cost = "; the catalog has no price for it"
    if result["usd_per_hour"]:
        cost = f", for {with_range(result, 'usd_per_m_output_tokens', show.usd)} a million"
    first = f" after {show.ms(result['ttft_ms'])} to the first" if result["load"] == "open" else ""
    return (
        f"{load} {with_range(result, 'output_tok_s', show.number)} output tokens/s "
        f"at {show.ms(result['tpot_ms'])} a token{first}{cost}."
    )


def _fixes(result: Result) -> str:
    fixes = [" and ".join(f"{k} {v}" for k, v in each.items()) for each in result["remedies"]]
    if 0 < result["longest_context"] < result["input_tokens"] + result["output_tokens"]:
        fixes.append(f"{show.count(result['longest_context'])} tokens a request")
    if not fixes:
        return "It needs a device with more memory."
    return f"It would fit with {', or '.join(fixes)}."

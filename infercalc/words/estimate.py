"""An estimate's answer, in a sentence or two."""

import math
from collections.abc import Callable, Mapping
from typing import Any

from infercalc import formatting as show
from infercalc.words.prices import dated, terms
from infercalc_calc.estimate.deploy import PricedDeployment
from infercalc_calc.memory.shards import longest_context

Result = Mapping[str, Any]

NOTABLE_SHARE = 0.002  # of requests that are refused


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
    kind = terms(result["price_kind"], result["term_months"], result["upfront"])
    place = f" in {result['region']}" if result["region"] else ""
    return f"{rate}, {result['provider']} {kind}{place}, {dated(result['price_as_of'])}{span}"


def verdict(result: Result, priced: PricedDeployment) -> str:
    deployment = priced.deployment
    setup = f"{deployment.model.name} on {result['devices']} × {deployment.accelerator.title}"
    length = result["input_tokens"] + result["image_tokens"] + result["output_tokens"]
    tokens = show.count(length)
    if result["cannot_start"]:
        fix = (
            _fixes(result) if result["remedies"] else "Choose another engine, precision or device."
        )
        return f"{setup} cannot start: {result['cannot_start']}. {fix}"
    if length > (result["max_model_len"] or math.inf):
        return (
            f"{setup}: requests of {tokens} tokens would be refused, since max_model_len is "
            f"{result['max_model_len']:,}. Raise it, or shorten the requests."
        )
    room = f"{plural(result['max_concurrency'], 'user')} at {tokens} tokens"
    if (limit := result["max_num_seqs"] * result["dp"] * (result["decode_workers"] or 1)) < result[
        "max_concurrency"
    ]:
        room += f" (max_num_seqs runs {show.count(limit)} at once)"
    if length > (deployment.model.max_context or math.inf):
        room += ", which is past the model's context"
    if result["fits"]:
        return (
            f"{setup} fits, with room for {room}. {_speed(result)}{_length_limit(result, priced)}"
        )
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
        cost += " with the instance filled" * (result["devices_billed"] >= 2 * result["devices"])
    images = f" and {show.count(result['image_tokens'])} of images" * bool(result["image_tokens"])
    waits = result["load"] != "saturated"
    first = f", after {show.ms(result['ttft_ms'])} to its first" if waits else ""
    return (
        f"{load} {with_range(result, 'output_tok_s', show.number)} output tokens/s on prompts of "
        f"{show.count(result['input_tokens'])} tokens{images}{cost}. Each answer decodes at "
        f"{show.number(result['user_tok_s'])} tokens/s "
        f"({show.ms(result['tpot_ms'])} a token){first}."
    )


def _length_limit(result: Result, priced: PricedDeployment) -> str:
    """Left to itself, an engine may insist on room for one request of the model's whole context."""
    if result["too_long_share"] > NOTABLE_SHARE:
        share = show.percent(result["too_long_share"])
        return f" {share} of requests are longer than max_model_len, and would be refused."
    whole, station = priced.deployment.model.max_context, priced.predictor.station
    engine = priced.deployment.engine
    if not engine.needs_whole_context or result["max_model_len"] or not whole:
        return ""
    longest = longest_context(station.footprint, float(station.pool_bytes), 1, whole)
    if longest >= whole:
        return ""
    return f" {engine.title} starts only with a max_model_len of at most {longest:,}."


def _fixes(result: Result) -> str:
    fixes = [" and ".join(f"{k} {v}" for k, v in each.items()) for each in result["remedies"]]
    length = result["input_tokens"] + result["image_tokens"] + result["output_tokens"]
    if 0 < result["longest_context"] < length and not result["cannot_start"]:
        fixes.append(f"{show.count(result['longest_context'])} tokens a request")
    if not fixes:
        return "It needs a device with more memory."
    return f"It would fit with {', or '.join(fixes)}."

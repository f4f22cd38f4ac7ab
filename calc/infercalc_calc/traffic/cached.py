"""Whether a log's input count includes the tokens that a prompt cache read and wrote."""

from typing import NamedTuple

from infercalc_intake.errors import InputError
from infercalc_intake.header import heading_key

_NATIVE_APART = {"cachereadinputtokens", "cachereadinputtokencount"}  # Anthropic's and Bedrock's
_APART_OR_NOT = ("cacheread", "cachecreation", "cachewrite")


class Headings(NamedTuple):
    """What one kind of record calls its input count and its cached count."""

    input_tokens: str
    cached_tokens: str
    is_json: bool


def counts_cache_apart(headings: Headings, cache_exceeds_input: bool) -> bool:
    """OpenAI's `prompt_tokens` includes cached tokens, and Anthropic's `input_tokens` does not.

    A gateway's table may have Anthropic's names with either meaning, so there the values must tell.
    """
    inputs, cached = (heading_key(each) for each in headings[:2])
    if cache_exceeds_input or "uncached" in inputs:
        return True
    includes = "prompt" in inputs or inputs.startswith("genai")  # as OpenTelemetry defines it
    if includes or not any(word in cached for word in _APART_OR_NOT):
        return False
    if headings.is_json and cached in _NATIVE_APART:
        return True
    raise InputError(
        f"trace: {headings.input_tokens!r} may or may not include the tokens under "
        f"{headings.cached_tokens!r}. Name it prompt_tokens if it does, and "
        "uncached_input_tokens if it does not."
    )

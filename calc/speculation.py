"""Speculative decoding (Leviathan, Kalman and Matias, 2023). No measurement here backs it."""

from typing import NamedTuple

from calc.arrays import Real


class Speculation(NamedTuple):
    draft_tokens: Real = 0.0  # proposed before each step; 0 turns speculation off
    acceptance_rate: Real = 0.0  # the chance that a drafted token is kept, if those before it are
    draft_cost: Real = 0.0  # time to draft one token, as a share of a plain decode step


def tokens_per_step(speculation: Speculation) -> Real:
    """Tokens that one verified step yields: (1 − a^(k+1)) ÷ (1 − a), for k drafts."""
    rate = speculation.acceptance_rate
    return (1 - rate ** (speculation.draft_tokens + 1)) / (1 - rate)

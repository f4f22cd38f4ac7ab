"""The physical coefficients of an engine on a class of hardware. Times are in seconds.

coefficients.toml gives each its meaning, prior and bounds, and the traits that may change it.
"""

import tomllib
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from infercalc_calc.arrays import Array, Real

_SHARPNESS = 16  # of the bounds: a value 20% inside one is moved by under 0.4%


class Coefficients(NamedTuple):
    weight_bandwidth: Real
    matrix_flops: Real
    tile_tokens: Real
    tile_onset: Real
    unpack_ops: Real
    expert_bandwidth: Real
    expert_flops: Real
    expert_half_width: Real
    expert_tile_tokens: Real
    routing_spread: Real
    cache_bandwidth: Real
    decode_attention_flops: Real
    prefill_attention_flops: Real
    scan_s: Real
    activation_passes: Real
    routing_passes: Real
    sampling_passes: Real
    link_bandwidth: Real
    collective_s: Real
    hop_s: Real
    layer_s: Real
    expert_layer_s: Real
    floor_overlap: Real
    launch_s: Real
    expert_launch_s: Real
    expert_loop_s: Real
    step_s: Real
    sequence_s: Real
    stream_s: Real
    request_s: Real
    prompt_token_s: Real
    reserve: Real
    bunching: Real
    lockstep: Real
    step_wait: Real
    decode_wait: Real
    prompts_ahead: Real
    backlog: Real
    stay_in_step: Real
    host_overlap: Real
    captured_tokens: Real
    latent_attention_flops: Real
    exchange_s: Real
    exchange_bandwidth: Real
    exchange_overlap: Real
    expert_skew: Real
    network_s: Real
    network_bandwidth: Real
    draft_s: Real
    handoff_s: Real


@dataclass(frozen=True)
class Spec:
    """One entry of coefficients.toml."""

    meaning: str
    unit: str
    prior: float
    bounds: list[float]
    spread: dict[str, float]  # by kind of trait: the prior's standard deviation of ln(factor)
    known: dict[str, float] = field(default_factory=dict)  # by trait: the prior's factor
    costs: int = 0  # +1 where more is slower, −1 where more is faster, 0 for scheduling
    neutral: float | None = None  # for a profile from before the coefficient; else the prior


@cache
def specs() -> dict[str, Spec]:
    """In the order of `Coefficients`."""
    entries = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    return {name: Spec(**entries[name]) for name in Coefficients._fields}


@cache
def _log_bounds() -> Array:
    return np.log([spec.bounds for spec in specs().values()]).T


def bounded(logs: Array) -> Array:
    """Values from their logarithms (the last axis), eased into their physical bounds."""
    low, high = _log_bounds()
    over = np.logaddexp(0, _SHARPNESS * (logs - high))
    under = np.logaddexp(0, _SHARPNESS * (low - logs))
    values: Array = np.exp(logs + (under - over) / _SHARPNESS)
    return values


def slower(c: Coefficients, factor: Real) -> Coefficients:
    """The same engine with every cost `factor` times as large: one end of a range."""
    return Coefficients(
        *(value * factor**spec.costs for value, spec in zip(c, specs().values(), strict=True))
    )

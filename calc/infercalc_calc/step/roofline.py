"""Utilisation and ceilings at peak rates. Predicted and measured figures both come from here."""

import numpy as np

from infercalc_calc.arrays import Real


def mbu(step_bytes: Real, tpot: Real, peak_bandwidth: Real) -> Real:
    """Model bandwidth utilisation, a fraction: (weight + KV bytes) ÷ TPOT ÷ peak.

    The definition is Databricks' ("LLM Inference Performance Engineering", 2023). The peak is
    that of all the replica's devices.
    """
    achieved_bandwidth = step_bytes / tpot
    return achieved_bandwidth / peak_bandwidth


def mfu(flops_per_second: Real, peak_flops: Real) -> Real:
    """Model FLOPs utilisation, a fraction of the dense peak."""
    return flops_per_second / peak_flops


def arithmetic_intensity(flops: Real, moved_bytes: Real) -> Real:
    """FLOPs a byte. Of a device's two peaks it gives the ridge point, where both bind at once."""
    return flops / moved_bytes


def roofline_seconds(
    moved_bytes: Real, flops: Real, peak_bandwidth: Real, peak_flops: Real
) -> Real:
    """The least time that a step can take. A ceiling on speed, and not a prediction."""
    return np.maximum(moved_bytes / peak_bandwidth, flops / peak_flops)


def mean_context(input_tokens: Real, output_tokens: Real) -> Real:
    """Tokens in a sequence's cache, on average over its decode steps."""
    return input_tokens + output_tokens / 2


def latency(ttft: Real, tpot: Real, output_tokens: Real) -> Real:
    return ttft + tpot * (output_tokens - 1)

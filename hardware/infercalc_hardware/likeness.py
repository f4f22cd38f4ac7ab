"""The shipped device that an added one is most like, which stands in for the rates it omits."""

import math
from functools import lru_cache

from infercalc_hardware.accelerator import Accelerator
from infercalc_hardware.catalog import shipped_catalog


@lru_cache(maxsize=256)
def most_like(device: Accelerator) -> Accelerator:
    """The nearest in bandwidth and 16-bit rate, of the device's own vendor if any is shipped."""
    shipped = shipped_catalog().accelerators
    if device.id in shipped:
        return shipped[device.id]
    siblings = [each for each in shipped.values() if each.vendor == device.vendor]

    def distance(other: Accelerator) -> float:
        ratios = (other.bandwidth / device.bandwidth, other.flops("bf16") / device.flops("bf16"))
        return sum(abs(math.log(ratio)) for ratio in ratios)

    return min(siblings or shipped.values(), key=distance)


def tflops_or_likely(device: Accelerator, rate: str) -> float | None:
    """The device's own `rate`, such as `fp32_tflops`, or else its like's in proportion."""
    if own := getattr(device, rate):
        return float(own)
    like = most_like(device)
    theirs = getattr(like, rate)
    return float(theirs * device.flops("bf16") / like.flops("bf16")) if theirs else None

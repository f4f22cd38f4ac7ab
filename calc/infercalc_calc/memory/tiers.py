"""Where a replica keeps prefixes: in its KV pool, and in a tier of the host's memory."""

from typing import NamedTuple

import numpy as np

from infercalc_calc.arrays import Real
from infercalc_calc.memory.shards import Footprint, sequence_bytes

HOST_BANDWIDTH = 50e9  # to each device: vLLM's offloading connector on an H100 (vLLM blog, 2026)
BUSIEST_LINK = 0.99


class Tiers(NamedTuple):
    """Those of one cache. Each group of data-parallel attention has its own."""

    pool_tokens: Real
    host_tokens: Real
    token_load_s: Real  # from the host

    @property
    def all_tokens(self) -> Real:
        """Engines write through, so the host's tier repeats what the pool holds."""
        return np.maximum(self.pool_tokens, self.host_tokens)


def tiers(size: Footprint, pool_bytes: Real, host_bytes: Real, request_tokens: Real) -> Tiers:
    """For requests of this length. Bytes are one device's."""
    token_bytes = np.maximum(sequence_bytes(size, request_tokens), 1) / request_tokens
    return Tiers(
        np.maximum(pool_bytes, 0) / token_bytes,
        host_bytes / token_bytes,
        token_bytes / HOST_BANDWIDTH,
    )


def load_with_wait(load_s: Real, rate: Real) -> Real:
    """The mean time of a load, where those of `rate` requests a second share the link."""
    return np.asarray(load_s / (1 - np.minimum(rate * load_s, BUSIEST_LINK)))

"""Prefix caches request by request: what each prompt finds in the pool, and in the host's tier."""

from collections import OrderedDict
from typing import NamedTuple

import numpy as np

from infercalc_calc.arrays import Array, Index
from infercalc_calc.memory.tiers import Tiers
from infercalc_calc.traffic.prompts import Prompts

POOLED_FROM = 2  # copies, past which one cache's part of a sample is too few requests


class Found(NamedTuple):
    """Tokens of each request after the warm-up."""

    cached: Array
    loaded: Array  # of those, the ones that only the host's tier had


def find_prefixes(
    prompts: Prompts, homes: Index, caches: int, tiers: Tiers, copies: float = 1
) -> Found:
    """Each request goes to its home, one of so many caches.

    The real traffic is `copies` times these prompts, each time with other sessions, so they get
    only their part of the room. Running requests take theirs as the newest entries.
    """
    request, key, tokens = _entries(prompts, homes, caches)
    is_pooled = copies >= POOLED_FROM
    which = np.zeros_like(request) if is_pooled else homes[request]
    order = np.argsort(which, kind="stable")
    by_cache = np.split(order, np.flatnonzero(np.diff(which[order])) + 1)

    def found(capacity: float) -> Array:
        room = capacity / copies * (caches if is_pooled else 1)
        hits = [lru_hits(key[own].tolist(), tokens[own].tolist(), room) for own in by_cache]
        return np.bincount(request[order], np.concatenate(hits))[prompts.warm_up :].astype(float)

    in_pool = found(float(tiers.pool_tokens))
    if tiers.host_tokens <= tiers.pool_tokens:
        return Found(in_pool, np.zeros_like(in_pool))
    anywhere = np.maximum(found(float(tiers.host_tokens)), in_pool)
    return Found(anywhere, anywhere - in_pool)


def _entries(prompts: Prompts, homes: Index, caches: int) -> tuple[Index, Index, Array]:
    """Each request's entries from its end to its start, the order in which engines free blocks.

    All that no other request shares, its answer included, is one entry.
    """
    count, (request, branch, tokens) = len(prompts.arrival_s), prompts.paths
    keys = branch.astype(np.int64) * caches + homes[request]
    _, key, uses = np.unique(keys, return_inverse=True, return_counts=True)
    request, key, tokens = (each[uses[key] > 1][::-1] for each in (request, key, tokens))
    rest = prompts.input_tokens + prompts.output_tokens - np.bincount(request, tokens, count)
    request = np.append(np.arange(count), request)
    order = np.argsort(request, kind="stable")
    key = np.append(-1 - np.arange(count), key)
    return request[order], key[order], np.append(rest.clip(0), tokens)[order]


def lru_hits(branches: list[int], lengths: list[float], capacity: float) -> list[float]:
    """The tokens found at each use of a branch. The least recently used one loses its end first."""
    held: OrderedDict[int, float] = OrderedDict()
    hits, free = [], capacity
    for branch, length in zip(branches, lengths, strict=True):
        had = held.pop(branch, 0.0)
        if had >= length:
            hits.append(length)
            held[branch] = had
            continue
        hits.append(had)
        held[branch] = length
        free -= length - had
        while free < 0 and held:
            oldest, tokens = held.popitem(last=False)
            free += tokens
            if free > 0:
                held[oldest], free = free, 0.0
                held.move_to_end(oldest, last=False)
    return hits

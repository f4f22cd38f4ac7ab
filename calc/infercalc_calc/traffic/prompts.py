"""Requests as a prefix cache sees them, and the cache that a router sends each to."""

from typing import NamedTuple

import numpy as np

from infercalc_calc.arrays import Array, Index
from infercalc_calc.inputs.kinds import Routing
from infercalc_calc.traffic.prefixes import Paths
from infercalc_calc.traffic.trace import Trace

POPULAR_LOAD = 0.25  # of one cache's requests
POPULAR_RATE = 0.2  # requests a second over a whole log, which is more than one session sends


class Prompts(NamedTuple):
    """In order of arrival. The first `warm_up` requests only fill the caches."""

    arrival_s: Array
    input_tokens: Array
    output_tokens: Array
    paths: Paths
    warm_up: int
    are_sessions: bool = False  # so each branch is one user's

    def homes(self, caches: int, routing: Routing, seed: int = 0) -> Index:
        """The cache of each request. To a prefix, the least loaded replica is a random one."""
        count = len(self.arrival_s)
        if routing is Routing.PREFIX:
            return self._session_numbers(caches) % caches
        if routing is Routing.ROUND_ROBIN:
            return np.arange(count) % caches
        return np.random.default_rng(seed).integers(caches, size=count)

    def _session_numbers(self, caches: int) -> Index:
        """In order of their starts. A session is the first branch of a path that is not popular.

        A popular one, such as a system prompt, would overload one replica, so all get a copy.
        """
        count, (request, branch, _) = len(self.arrival_s), self.paths
        _, branch, uses = np.unique(branch, return_inverse=True, return_counts=True)
        most = max(POPULAR_LOAD * count / caches, POPULAR_RATE * float(np.ptp(self.arrival_s)))
        is_own = (uses[branch] <= most) | self.are_sessions
        owners, first = np.unique(request[is_own], return_index=True)
        session = len(uses) + np.arange(count)
        session[owners] = branch[is_own][first]
        _, start, session = np.unique(session, return_index=True, return_inverse=True)
        return np.asarray(np.argsort(np.argsort(start))[session])


def logged_prompts(busy: Trace) -> Prompts | None:
    """A busy period after the requests that came before it. None where it has no prefixes."""
    before = busy.before
    if busy.paths is None:
        return None
    if before is None or before.paths is None:
        lengths = (busy.input_tokens.astype(float), busy.output_tokens.astype(float))
        return Prompts(busy.arrival_s, *lengths, busy.paths, 0)
    return Prompts(
        np.append(before.arrival_s - before.duration_s, busy.arrival_s),
        np.append(before.input_tokens, busy.input_tokens).astype(float),
        np.append(before.output_tokens, busy.output_tokens).astype(float),
        before.paths.then(busy.paths, len(before)),
        len(before),
    )

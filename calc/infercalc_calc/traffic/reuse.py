"""What requests could reuse of earlier prompts, and how much of it an LRU cache still holds.

Such a cache keeps every token for about the same time after its last use, its horizon: the time in
which the tokens that come in would fill it (Che, Tung and Wang, 2002). docs/caching.md has more.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from infercalc_calc.arrays import Array, Index, Real
from infercalc_calc.inputs.kinds import Routing
from infercalc_calc.traffic.prompts import Prompts
from infercalc_calc.traffic.sessions import Sessions
from infercalc_calc.traffic.trace import NEXT_TO_NONE

MOST_SHARED = 0.99
_ALMOST_ALL = MOST_SHARED - 1e-9  # so that no rounding takes a share past that
CACHES = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 64, 128, 512, 4096)
HORIZONS_S = np.append(0, np.geomspace(1e-3, 1e9, 200))
_SAMPLE_REQUESTS, _SAMPLE_SESSIONS = 6000, 40


class Curve(NamedTuple):
    """At each of `HORIZONS_S`."""

    held: Array  # tokens in the cache, for each request a second that it gets
    hit_share: Array  # of the prompt tokens
    miss_share: Array  # of the prompt tokens, those of requests that find next to nothing


class Reuse:
    """The prefixes of a log, or of sessions.

    A `stated` share is what an unlimited cache would serve. If it is less than the prefixes give,
    only a part of each is `kept`. If it is more, the rest is a system prompt, the `common` share of
    every prompt, which always hits. A share `misses` of the requests finds nothing in any case.
    Only the share of a prompt that is `text`, and not images, is ever reused.
    """

    def __init__(
        self, source: Prompts | Sessions, stated: float | None, misses: float, text: float = 1
    ) -> None:
        self.source, self.misses, self._text = source, misses, text
        self._sample = source if isinstance(source, Prompts) else _sample(source)
        own = _curve(self._sample, np.zeros(len(self._sample.arrival_s), np.intp)).hit_share[-1]
        wanted = min(own * text if stated is None else stated / (1 - misses), _ALMOST_ALL * text)
        self.common = float(max(wanted - own, 0) / max(1 - own, 1e-9))
        self.kept = float(min(wanted / max(own, 1e-9), 1))
        self.most = float(wanted) * (1 - misses)

    def own_part(self, prompts: Prompts) -> Prompts:
        """Without the common part, and with only what is kept of each branch."""
        own = 1 - self.common
        tokens = np.round(prompts.paths.tokens * own * self.kept).astype(np.intp)
        return prompts._replace(
            input_tokens=prompts.input_tokens * own, paths=prompts.paths._replace(tokens=tokens)
        )

    def shares(self, tokens: Real, rate: Real, caches: Real) -> Array:
        """`prefix_share` and `miss_share`, where turns scatter over `caches` of so many `tokens`.

        Each gets `rate`: requests a second for a log, and for sessions requests in one `idle_s`.
        """
        room, caches = np.broadcast_arrays(tokens / np.maximum(rate, 1e-12), caches)
        if np.all(caches <= 1):
            hits, misses = _read(self._one_cache, room)
        else:
            place = np.interp(np.log(caches), np.log(CACHES), range(len(CACHES)))
            hits, misses = np.sum(
                [
                    _read(curve, room) * np.maximum(1 - abs(place - each), 0)
                    for each, curve in enumerate(self._scattered)
                ],
                axis=0,
            )
        hits = np.minimum((self.common + (1 - self.common) * hits) * (1 - self.misses), self.most)
        misses = self.misses + (1 - self.misses) * misses * (self.common < NEXT_TO_NONE)
        return np.array([hits, np.clip(misses, 0, np.minimum(1 - hits / self._text, MOST_SHARED))])

    @cached_property
    def _one_cache(self) -> Curve:
        return self._among(1)

    @cached_property
    def _scattered(self) -> list[Curve]:
        return [self._among(caches) for caches in CACHES]

    def _among(self, caches: int) -> Curve:
        return _curve(self.own_part(self._sample), self._sample.homes(caches, Routing.RANDOM))


def _sample(sessions: Sessions) -> Prompts:
    """Its unit of time is the mean pause between two turns."""
    sessions = sessions._replace(think_s=1.0)
    count = max(_SAMPLE_REQUESTS // sessions.turns, _SAMPLE_SESSIONS)
    return sessions.draw(count, 4 * sessions.shortest_period_s(0), 0)


def _read(curve: Curve, room: Real) -> Array:
    return np.array([np.interp(room, curve.held, share) for share in curve[1:]])


def _last_uses(prompts: Prompts, homes: Index) -> tuple[Array, Array]:
    """For each part of a path: the seconds since its cache last saw that branch, and the tokens."""
    request, branch, tokens = prompts.paths
    order = np.lexsort((homes[request], branch))
    again = (np.diff(branch[order]) == 0) & (np.diff(homes[request][order]) == 0)
    now, last = order[1:][again], order[:-1][again]
    age, reused = np.zeros(len(request)), np.zeros(len(request))
    age[now] = prompts.arrival_s[request[now]] - prompts.arrival_s[request[last]]
    reused[now] = np.minimum(tokens[now], tokens[last])
    return age, reused * (request >= prompts.warm_up)


def _curve(prompts: Prompts, homes: Index) -> Curve:
    """A token takes room from one use until the next, or until the horizon if that is sooner."""
    (age, reused), request = _last_uses(prompts, homes), prompts.paths.request
    inputs, outputs = (each[prompts.warm_up :] for each in prompts[1:3])
    total = max(inputs.sum(), 1e-9)

    def within(ages: Array, amounts: Array) -> Array:
        steps = np.searchsorted(HORIZONS_S, ages, side="right")
        return np.cumsum(np.bincount(steps, amounts, len(HORIZONS_S) + 1))[:-1].astype(float)

    hits = within(age, reused)
    held = (total + outputs.sum() - hits) * HORIZONS_S + within(age, reused * age)
    first_hit = np.full(len(prompts.arrival_s), np.inf)
    counts = reused > NEXT_TO_NONE * prompts.input_tokens[request]
    np.minimum.at(first_hit, request[counts], age[counts])
    missed = 1 - within(first_hit[prompts.warm_up :], inputs) / total
    return Curve(held / len(inputs), hits / total, missed)

"""Sessions of several turns, in which each prompt begins with the one before."""

import math
from typing import NamedTuple

import numpy as np

from infercalc_calc.arrays import Array, Real
from infercalc_calc.traffic.lengths import length_at, normal_quantile
from infercalc_calc.traffic.prefixes import Paths
from infercalc_calc.traffic.prompts import Prompts

PAUSE_CV = 1.7  # log-normal, from Codex's median pause of 5.2 s and its 99th percentile of 81 s
MOST_IMPLIED_TURNS = 200
_PERIOD_TURNS = 20  # the fewest that a period lasts, so that it outlasts the long pauses


def turns_implied(prefix_share: float) -> int:
    """The fewest with which sessions reuse this share: n even turns reuse 1 − 2 ÷ (n + 1)."""
    turns = 2 / max(1 - prefix_share, 1e-9) - 1
    return min(max(math.ceil(turns - 1e-9), 2), MOST_IMPLIED_TURNS)


class Sessions(NamedTuple):
    """Lengths are means over all the turns."""

    turns: int
    think_s: float
    input_tokens: float
    input_cv: float
    output_tokens: float
    longest_prompt: float

    def idle_s(self, latency_s: Real, caches: Real) -> Real:
        """The time for each turn that a prefix lies unused, where turns scatter over `caches`.

        It is in use while a turn runs on its own cache, and not while one runs on another.
        """
        return self.think_s + latency_s * (1 - 1 / caches)

    def shortest_period_s(self, latency_s: float) -> float:
        """That in which `draw` can fit whole sessions."""
        return max(self.turns, _PERIOD_TURNS) * max(self.think_s + latency_s, 1e-3)

    def draw(self, sessions: int, period_s: float, latency_s: float, seed: int = 0) -> Prompts:
        """Steady traffic: so many sessions start in each period, and the first period warms up.

        A turn follows the one before by its latency and a pause.
        """
        random, shape = np.random.default_rng(seed), (sessions, self.turns)
        pauses = _lognormal(self.think_s, PAUSE_CV, math.prod(shape), random).reshape(shape)
        starts = period_s * random.random((sessions, 1))
        lap, time = np.divmod((starts + np.cumsum(pauses + latency_s, axis=1)).ravel(), period_s)
        order = np.argsort(time, kind="stable")
        inputs = np.tile(self._prompt_tokens(sessions, random).ravel()[order], 2)
        branch = (np.repeat(np.arange(sessions), self.turns) + sessions * lap.astype(int))[order]
        return Prompts(
            arrival_s=np.append(time[order] - period_s, time[order]),
            input_tokens=inputs,
            output_tokens=np.full(len(inputs), self.output_tokens),
            paths=Paths(
                np.arange(len(inputs)), np.append(branch + sessions, branch), inputs.astype(int)
            ),
            warm_up=len(order),
            are_sessions=True,
        )

    def _prompt_tokens(self, sessions: int, random: np.random.Generator) -> Array:
        """Every turn adds as much. Sessions differ in size by what that leaves of `input_cv`.

        Where `input_cv` is less than even growth gives, the first turn is longer instead.
        """
        growth = np.arange(1, self.turns + 1) * 2 / (self.turns + 1)
        growth = 1 + (growth - 1) * min(self.input_cv / growth.std(), 1)
        size_cv = math.sqrt(max((1 + self.input_cv**2) / (1 + growth.var()) - 1, 0))
        sizes = _lognormal(self.input_tokens, size_cv, sessions, random)
        return np.asarray(np.clip(np.round(sizes[:, None] * growth), 1, self.longest_prompt))


def _lognormal(mean: float, cv: float, count: int, random: np.random.Generator) -> Array:
    """One from each of `count` equally likely strata, shuffled."""
    shares = np.asarray(length_at(1.0, cv, normal_quantile((np.arange(count) + 0.5) / count)))
    return np.asarray(mean * random.permutation(shares) / shares.mean())

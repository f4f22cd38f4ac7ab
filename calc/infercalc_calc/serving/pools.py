"""Separate prefill and decode pools (Patel et al., Splitwise, 2024). Times are in seconds.

Each pool is some stations with a queue of their own, and a router takes turns among them. A request
is prefilled in one, its cache is sent on, and it decodes in the other.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from infercalc_calc.arrays import Array, Real
from infercalc_calc.memory.shards import sequence_bytes
from infercalc_calc.serving.cycle import Service
from infercalc_calc.serving.open import OpenLoop, Tails
from infercalc_calc.serving.open.tails import quantile_of_sum
from infercalc_calc.serving.station import Station
from infercalc_calc.step.roofline import latency
from infercalc_calc.traffic.workload import Load, Workload

TRANSFER_EFFICIENCY = 0.5  # published transfers reach 0.2 to 0.7 of the network, by their size
NEARLY_FULL = 0.98  # of a pool's capacity: a closed loop's queue is bounded by its users
_HALVINGS = 7  # and then a straight line between the two ends


def transfer_seconds(station: Station, input_tokens: Real) -> Real:
    """A prompt's cache. All the ranks of a worker send their shares at once."""
    assert station.prefill_pool
    pool = station.prefill_pool
    return sequence_bytes(pool.sent, input_tokens) / (pool.transfer_bandwidth * TRANSFER_EFFICIENCY)


def handoff_seconds(station: Station, input_tokens: Real) -> Real:
    """From the end of a prefill until the decode worker's front end, which is counted there."""
    handoff = transfer_seconds(station, input_tokens) + station.coefficients.handoff_s
    return np.maximum(handoff - station.front_end_seconds(input_tokens), 0)


def as_prefilled(workload: Workload) -> Workload:
    return workload._replace(output_tokens=1.0, output_cv=0.0)


def as_decoded(workload: Workload) -> Workload:
    return workload._replace(prefix_share=1.0, miss_share=0.0)


def open_loop(station: Station, workload: Workload) -> OpenLoop:
    """The solver for stations of which any may have a prefill pool."""
    return (PooledLoop if station.prefill_pool else OpenLoop)(station, workload)


class PooledLoop(OpenLoop):
    """Rates are the whole system's. A row with no prefill workers is an ordinary replica."""

    def __init__(self, station: Station, workload: Workload) -> None:
        self._is_pooled = station.is_pooled
        pairs = zip(as_decoded(workload), workload, strict=True)
        decoded = Workload(*(np.where(self._is_pooled, *pair) for pair in pairs))
        super().__init__(station, decoded)
        self._prefill = OpenLoop(station.prefill_worker, as_prefilled(workload))
        self._workers = np.maximum(station.prefill_workers, 1), station.decode_workers
        transfer_s = transfer_seconds(station, workload.input_tokens)
        self._handoff_s = handoff_seconds(station, workload.input_tokens)
        self._sending_rate = self._workers[0] * station.prefill_worker.groups / transfer_s

    @property
    def capacity(self) -> Real:
        prefilling = np.minimum(self._workers[0] * self._prefill.capacity, self._sending_rate)
        decoding = self._workers[1] * super().capacity
        return np.where(self._is_pooled, np.minimum(prefilling, decoding), decoding)

    def means(self, rate: Real | None = None, arrival_cv: Real | None = None) -> Service:
        (prefill_at, decode_at), capacity = self._shares(rate, arrival_cv), self.capacity
        decode, offered = super().means(*decode_at), self._rate(rate)
        before = self._before_decoding(self._prefill.means(*prefill_at).ttft)
        is_overloaded = self._is_pooled & (offered >= capacity)
        return decode._replace(
            ttft=np.where(is_overloaded, np.inf, before + decode.ttft),
            throughput=decode.throughput * self._workers[1],
            running=decode.running * self._workers[1],
            overloaded=np.maximum(decode.overloaded, is_overloaded),
        )

    def tails(
        self, percentiles: Sequence[Real], rate: Real | None = None, arrival_cv: Real | None = None
    ) -> list[Tails]:
        prefill_at, decode_at = self._shares(rate, arrival_cv)
        usual = self._before_decoding(self._prefill.means(*prefill_at).ttft)
        decode = super().means(*decode_at)
        answer_s = latency(decode.ttft, decode.tpot, self._workload.output_tokens)
        is_stable = ~self._is_pooled | (self._rate(rate) < self.capacity)
        found = []
        pools = (
            self._prefill.tails(percentiles, *prefill_at),
            super().tails(percentiles, *decode_at),
        )
        for prefilled, decoded in zip(*pools, strict=True):
            before = usual, self._before_decoding(prefilled.ttft)
            with np.errstate(invalid="ignore"):  # where a pool is overloaded
                ttft = quantile_of_sum(before, (decode.ttft, decoded.ttft))
                whole = quantile_of_sum(before, (answer_s, decoded.latency))
            both = (ttft, decoded.tpot, whole)
            found.append(Tails(*(np.where(is_stable & np.isfinite(x), x, np.inf) for x in both)))
        return found

    def _tails_solver(self, percentile: Real) -> Callable[[Real, Any], Tails]:
        return lambda rate, arrival_cv: self.tails([percentile], rate, arrival_cv)[0]

    def _rate(self, rate: Real | None) -> Real:
        return self._workload.rate if rate is None else rate

    def _shares(self, rate: Real | None, arrival_cv: Real | None) -> list[tuple[Real, Real]]:
        """The rate and the spread of gaps at one worker of each pool."""
        passed = np.where(
            self._is_pooled, np.minimum(self._rate(rate), self.capacity), self._rate(rate)
        )
        cv = self._workload.arrival_cv if arrival_cv is None else arrival_cv
        return [(passed / workers, cv / np.sqrt(workers)) for workers in self._workers]

    def _before_decoding(self, prefill_ttft: Real) -> Array:
        return np.where(self._is_pooled, prefill_ttft + self._handoff_s, 0)


def closed_pools(station: Station, workload: Workload) -> Service:
    """Users who wait for their answers send the rate at which, by Little's law, they are all busy.

    A request meets only the other users (the arrival theorem). Users beyond what the slower pool
    serves wait before their first token; under saturation TTFT leaves that wait out.
    """
    is_endless = workload.load == Load.SATURATED
    users = np.where(is_endless, np.inf, workload.concurrency)
    loop = PooledLoop(station, workload._replace(arrival_cv=1.0, requests=np.inf))
    most = np.asarray(loop.capacity)

    def service(share: Array) -> Service:
        return loop.means(np.minimum(share * (1 - 1 / users), NEARLY_FULL) * most)

    def excess(share: Array) -> Array:
        found = service(share)
        return np.asarray(
            share * most * latency(found.ttft, found.tpot, workload.output_tokens) - users
        )

    low, high = np.zeros_like(most), np.ones_like(most)
    below, above = low - users, excess(high)
    for _ in range(_HALVINGS):
        middle = ((np.sqrt(low) + np.sqrt(high)) / 2) ** 2
        is_short = (found := excess(middle)) < 0
        low, below = np.where(is_short, middle, low), np.where(is_short, found, below)
        high, above = np.where(is_short, high, middle), np.where(is_short, above, found)
    with np.errstate(invalid="ignore", divide="ignore"):
        share = np.where(above > 0, low + (high - low) * below / (below - above), 1)
    result, has_room = service(share), above > 0
    decoding_s = (workload.output_tokens - 1) * result.tpot
    rate = np.where(has_room, users / (result.ttft + decoding_s), most)
    ttft = np.where(is_endless, result.ttft, users / rate - decoding_s)
    running = np.minimum(rate * workload.output_tokens * result.tpot, users)
    return result._replace(ttft=ttft, throughput=rate * workload.output_tokens, running=running)

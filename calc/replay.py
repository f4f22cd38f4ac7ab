"""Continuous batching, request by request: a check on the queueing formulas, and on a plan.

It shares the step model with the formulas and nothing else. Requests are admitted in order of
arrival while the pool and the sequence limit allow, and are never preempted. A pipeline's lanes
take turns at the requests, and each has its share of the limits. Under speculation a sequence
gains one token at a time, at the mean pace.
"""

import heapq
import math
from bisect import bisect_right
from collections import deque
from collections.abc import Callable, Iterator
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from calc.arrays import Array, Real, sharp_knee
from calc.coefficients import Coefficients
from calc.queueing import Tails
from calc.replica import Replica
from calc.serving import usable_pool
from calc.shard import sequence_bytes
from calc.step import step, token_seconds
from calc.work import Batch
from calc.workload import Workload
from intake.errors import InputError

MAX_REQUESTS = 1_000_000
MAX_CHUNKS = 5_000_000  # steps of prefill
WARM_UP = 0.1  # share of the requests that meet a replica still filling
_REPORT_EVERY = 1000  # requests


class Requests(NamedTuple):
    arrival_s: Array
    input_tokens: Array
    output_tokens: Array


class Replayed(NamedTuple):
    """Seconds for each request, in order of arrival. With one output token, TPOT is NaN."""

    ttft: Array
    tpot: Array
    latency: Array
    arrival_s: Array

    def steady(self) -> "Replayed":
        """Without the first requests, which found the replica empty, and the last, which had it
        to themselves: three median latencies (a tenth of the requests at least), and one. Neither
        end loses more than a third.
        """
        count, arrival = len(self.arrival_s), self.arrival_s
        typical = np.median(self.latency)
        first = np.searchsorted(arrival, arrival[0] + 3 * typical)
        last = np.searchsorted(arrival, arrival[-1] - typical)
        start = int(np.clip(first, WARM_UP * count, count // 3))
        return Replayed(*(each[start : max(int(last), count - count // 3)] for each in self))

    def tails(self, percentile: float) -> Tails:
        """The percentile of all these requests. TPOT is 0 if none has a second token."""
        known = (each[~np.isnan(each)] for each in (self.ttft, self.tpot, self.latency))
        return Tails(*(float(np.percentile(x, percentile)) if len(x) else 0.0 for x in known))


def draw_requests(workload: Workload, count: int, seed: int = 0) -> Requests:
    """Gamma gaps and log-normal lengths. One seed gives the same lengths at every rate.

    Lengths are one from each of `count` equally likely strata, shuffled, and the gaps are scaled
    to the exact rate, so that a short run has the load that was asked for.
    """
    _check_count(count)
    random = np.random.default_rng(seed)
    normal = np.array([NormalDist().inv_cdf((i + 0.5) / count) for i in range(count)])

    def lengths(mean: Real, cv: Real) -> Array:
        shares = np.exp(np.sqrt(np.log1p(cv**2)) * random.permutation(normal))
        tokens: Array = np.maximum(
            np.floor(mean * shares / shares.mean() + random.random(count)), 1
        )
        return tokens

    inputs = lengths(workload.input_tokens, workload.input_cv)
    outputs = lengths(workload.output_tokens, workload.output_cv)
    gaps = random.gamma(1 / np.maximum(workload.arrival_cv, 1e-6) ** 2, size=count) + 1e-300
    return Requests(np.cumsum(gaps) / gaps.mean() / workload.rate, inputs, outputs)


def replay(
    replica: Replica,
    c: Coefficients,
    requests: Requests,
    prefix_share: Real = 0.0,
    progress: Callable[[int, int], None] | None = None,
) -> Replayed:
    """Serve `requests` on one replica. `progress` is told the requests done, and their total.

    A request too long for the pool runs alone.
    """
    _check_count(count := len(requests.arrival_s))
    order = np.argsort(requests.arrival_s, kind="stable")
    arrival, inputs, outputs = (np.asarray(each, dtype=float)[order] for each in requests)
    inputs, outputs = np.maximum(inputs, 1), np.maximum(np.round(outputs), 1)
    new = np.maximum(inputs * (1 - prefix_share), 1)
    if new.sum() / replica.scheduler.chunk_tokens > MAX_CHUNKS:
        raise InputError(
            f"replay: these prompts take over {MAX_CHUNKS:,} steps. "
            "Replay fewer requests, or raise max_num_batched_tokens."
        )
    ready = arrival + c.request_s + inputs * c.prompt_token_s
    pool = max(float(usable_pool(replica, inputs.mean() + outputs.mean())), 1) * replica.shape.dp
    shares = np.asarray(sequence_bytes(replica.footprint, inputs + c.reserve * outputs) / pool)
    most = float(replica.scheduler.max_sequences)
    lanes = int(max(min(float(replica.scheduler.lanes), most, 1 / max(shares.mean(), 1e-12)), 1))
    slots = int(min(most // lanes, count))
    engine = _Engine(replica, c, slots, inputs, outputs, new)
    first, last, done = np.empty(count), np.empty(count), 0
    for lane in range(lanes):
        dealt = np.arange(lane, count, lanes)
        dealt = dealt[np.argsort(ready[dealt], kind="stable")]
        columns = (dealt, ready[dealt], inputs[dealt], new[dealt], outputs[dealt])
        rows = zip(*(x.tolist() for x in (*columns, lanes * shares[dealt])), strict=True)
        for index, began, ended in _Lane(engine, deque(_Request(*row) for row in rows)).run():
            first[index], last[index] = began, ended
            done += 1
            if progress and (done % _REPORT_EVERY == 0 or done == count):
                progress(done, count)
    tpot = (last - first) / np.where(outputs > 1, outputs - 1, np.nan)
    return Replayed(first - arrival, tpot, last - arrival, arrival)


def _check_count(count: int) -> None:
    if not 1 <= count <= MAX_REQUESTS:
        raise InputError(f"replay: give from 1 to {MAX_REQUESTS:,} requests, not {count:,}.")


class _Request(NamedTuple):
    place: int  # in the order of arrival
    ready: float  # when the front end hands it over
    input_tokens: float
    new_tokens: float  # of those, the ones to compute
    output_tokens: float
    share: float  # of the lane's pool


class _Grid:
    """A function worked out once on a grid, and read by linear interpolation along each axis."""

    def __init__(self, function: Callable[..., Real], *axes: Array) -> None:
        shape = [len(axis) for axis in axes]
        values = np.broadcast_to(function(*np.meshgrid(*axes, indexing="ij", sparse=True)), shape)
        self.values: list[float] = values.ravel().tolist()
        self.axes = [(axis.tolist(), math.prod(shape[i + 1 :])) for i, axis in enumerate(axes)]

    def __call__(self, *point: float) -> float:
        corners = [(0, 1.0)]
        for x, (axis, stride) in zip(point, self.axes, strict=True):
            i = bisect_right(axis, x, 1, len(axis) - 1)
            up = (x - axis[i - 1]) / (axis[i] - axis[i - 1])
            high = i * stride
            below = [(at + high - stride, weight * (1 - up)) for at, weight in corners]
            corners = below + [(at + high, weight * up) for at, weight in corners] if up else below
        return sum(self.values[at] * weight for at, weight in corners)


def _axis(low: float, high: float, ratio: float) -> Array:
    high = max(high, low * ratio)
    return np.geomspace(low, high, math.ceil(math.log(high / low, ratio)) + 1)


class _Engine:
    """The limits of one lane, and the times of its steps. No step outruns the streaming."""

    def __init__(
        self,
        replica: Replica,
        c: Coefficients,
        slots: int,
        inputs: Array,
        outputs: Array,
        new: Array,
    ) -> None:
        self.slots, self.mixes = slots, bool(replica.scheduler.mixes_prefill)
        self.chunk = float(replica.scheduler.chunk_tokens)
        stream_s = c.stream_s * replica.scheduler.lanes

        def decode(batch: Array, context: Array) -> Real:
            return sharp_knee(token_seconds(replica, c, batch, context), batch * stream_s)

        def prefill(riders: Array, context: Array, tokens: Array, position: Array) -> Real:
            prompts = np.minimum(tokens / new.mean(), slots)
            seconds = step(replica, c, Batch(riders, context, tokens, position, prompts)).seconds
            return sharp_knee(seconds, (riders + prompts) * stream_s)

        batches = np.unique(np.round(_axis(1, max(slots, 2), 1.4)))
        contexts = inputs.min(), (inputs + outputs).max()
        most_tokens = min(self.chunk, new.max() * slots)
        self.decode = _Grid(decode, batches, _axis(*contexts, 1.5))
        self.prefill = _Grid(
            prefill,
            np.append(0, batches if self.mixes else 1),
            _axis(*contexts, 4),
            _axis(min(new.min(), most_tokens, 16), most_tokens, 1.4),
            _axis(min((inputs - new / 2).min(), self.chunk / 2), inputs.max(), 2),
        )


class _Lane:
    """One batch that requests join and leave. Its clock counts seconds, and decode steps."""

    def __init__(self, engine: _Engine, waiting: deque[_Request]) -> None:
        self.engine, self.waiting = engine, waiting
        self.now, self.steps = -math.inf, 0.0
        self.decoding: list[tuple[float, float, _Request]] = []  # last step, first token's time
        self.cached = 0.0  # tokens of the sequences that decode
        self.held, self.used = 0, 0.0  # requests admitted, and their share of the pool
        self.unread = 0.0  # tokens left of the first waiting request's prompt, once it is admitted

    def run(self) -> Iterator[tuple[int, float, float]]:
        """Each request as it ends: its place, and the times of its first and last tokens."""
        while self.waiting or self.decoding:
            if not self.held:
                self.now = max(self.now, self.waiting[0].ready)
            if self.unread or self._next_start() <= self.now:
                self._prefill()
            else:
                self._decode()
            while self.decoding and self.decoding[0][0] <= self.steps:
                _, first, request = heapq.heappop(self.decoding)
                self.cached -= request.input_tokens + request.output_tokens
                self.held, self.used = self.held - 1, self.used - request.share
                yield request.place, first, self.now

    def _next_start(self) -> float:
        """When the first waiting request may start; never, while there is no room for it."""
        if not self.waiting or self.held >= self.engine.slots:
            return math.inf
        request = self.waiting[0]
        return math.inf if self.held and self.used + request.share > 1 else request.ready

    def _prefill(self) -> None:
        """One step that takes a chunk of the prompts, and any decodes that ride with it."""
        tokens, positions, ended = 0.0, 0.0, []
        while tokens < self.engine.chunk and (self.unread or self._next_start() <= self.now):
            request = self.waiting[0]
            if not self.unread:
                self.held, self.used = self.held + 1, self.used + request.share
                self.unread = request.new_tokens
            taken = min(self.unread, self.engine.chunk - tokens)
            positions += taken * (request.input_tokens - self.unread + taken / 2)
            tokens, self.unread = tokens + taken, self.unread - taken
            if self.unread:
                break
            ended.append(self.waiting.popleft())
        riders = len(self.decoding) * self.engine.mixes
        context = self.cached / riders if riders else request.input_tokens
        self.now += self.engine.prefill(riders, context, tokens, positions / tokens)
        self.steps += self.engine.mixes
        self.cached += riders
        for request in ended:
            self.cached += request.input_tokens + 1
            last_step = self.steps + request.output_tokens - 1
            heapq.heappush(self.decoding, (last_step, self.now, request))

    def _decode(self) -> None:
        """Plain steps, at once, until a request ends or may start, or the caches grow by 3%."""
        batch = len(self.decoding)
        context = self.cached / batch
        steps = min(self.decoding[0][0] - self.steps, 16 + context // 32)
        seconds = self.engine.decode(batch, context + steps / 2)
        steps = math.ceil(min(steps, (self._next_start() - self.now) / seconds))
        self.now += steps * seconds
        self.steps += steps
        self.cached += steps * batch

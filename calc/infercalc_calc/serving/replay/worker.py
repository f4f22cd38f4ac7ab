"""One microbatch of a station, step by step: requests wait, prefill in chunks, and decode."""

import heapq
import math
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from infercalc_calc.serving.replay.step_times import StepTimes
from infercalc_calc.serving.station import Station


class Request(NamedTuple):
    place: int  # in the order of arrival
    ready_s: float  # when the front end hands it to the scheduler
    input_tokens: float
    new_tokens: float  # of those, the ones that no cache holds
    output_tokens: float
    room: float  # the share of the worker's pool that it reserves


Finished = Callable[[Request, float, float], None]
"""Told of each request as it ends, with the times of its first and its last token."""


class Worker:
    """Requests are admitted in order while the pool and the sequence limit allow.

    One that is too long for the pool runs alone. Under speculation a sequence gains one token at a
    time, at the mean pace. Runs of like steps are taken at once. Data-parallel groups each take a
    chunk of a prompt of their own in the same step.
    """

    def __init__(self, station: Station, times: StepTimes, slots: int, finished: Finished) -> None:
        self._times, self._slots, self._finished = times, slots, finished
        self._chunk = float(station.scheduler.chunk_tokens)
        self._group_chunk = self._chunk / float(station.groups)
        self._mixes = bool(station.scheduler.mixes_prefill)
        self._lag_steps = float(station.scheduling_lag(1.0))
        self._waiting: deque[Request] = deque()
        self._prefilling: deque[tuple[Request, float]] = deque()  # with the tokens still to do
        self._decoding: list[tuple[float, float, float, Request]] = []  # by their last step
        self._now, self._steps = -math.inf, 0.0
        self._admitted, self._room_used = 0, 0.0
        self._cached_tokens = 0.0  # of the requests that decode

    @property
    def in_flight(self) -> int:
        return len(self._waiting) + self._admitted

    def add(self, request: Request) -> None:
        self._waiting.append(request)

    def advance(self, until_s: float) -> None:
        """Run every step that starts before `until_s`, up to which all arrivals must be added."""
        while (self._waiting or self._admitted) and self._now < until_s:
            if not self._admitted and self._now < self._waiting[0].ready_s:
                self._now = self._waiting[0].ready_s
            elif self._prefilling or self._next_admission_s() <= self._now:
                self._prefill()
            else:
                self._decode(min(until_s, self._next_admission_s()))
            while self._decoding and self._decoding[0][0] <= self._steps:
                self._finish()

    def _next_admission_s(self) -> float:
        """When the first waiting request may start; never, while there is no room for it."""
        if not self._waiting or self._admitted >= self._slots:
            return math.inf
        request = self._waiting[0]
        return (
            math.inf if self._admitted and self._room_used + request.room > 1 else request.ready_s
        )

    def _prefill(self) -> None:
        """A step that fills a chunk with prompts, or the whole chunks of one long prompt."""
        steps = self._whole_chunks()
        budget, tokens, positions, ended = steps * self._chunk, 0.0, 0.0, []
        unfinished = []
        while tokens < budget and (self._prefilling or self._next_admission_s() <= self._now):
            request, left = self._prefilling.popleft() if self._prefilling else self._admit()
            taken = min(left, budget - tokens, steps * self._group_chunk)
            positions += taken * (request.input_tokens - left + taken / 2)
            tokens += taken
            if taken < left:
                unfinished.append((request, left - taken))
            else:
                ended.append(request)
        self._prefilling.extendleft(reversed(unfinished))
        batch = len(self._decoding)
        context = self._cached_tokens / batch if batch else 0.0
        step_s = self._times.with_prompts(batch, context, tokens / steps, positions / tokens)
        self._now += steps * step_s
        if self._mixes:
            self._count_steps(steps)
        lag_s = self._lag_steps * self._times.decode(batch, context) if batch and ended else 0.0
        for request in ended:
            self._cached_tokens += request.input_tokens + 1
            last_step = self._steps + request.output_tokens - 1
            heapq.heappush(self._decoding, (last_step, self._now, lag_s, request))

    def _admit(self) -> tuple[Request, float]:
        request = self._waiting.popleft()
        self._admitted, self._room_used = self._admitted + 1, self._room_used + request.room
        return request, request.new_tokens

    def _whole_chunks(self) -> float:
        """The steps that the prompt in progress fills by itself before any request ends."""
        if not self._prefilling or self._group_chunk < self._chunk:
            return 1
        steps = (self._prefilling[0][1] - 1) // self._chunk
        if self._mixes and self._decoding:
            steps = min(steps, self._decoding[0][0] - self._steps)
        return max(steps, 1)

    def _decode(self, until_s: float) -> None:
        """Plain steps, until a request ends, or `until_s`, or the caches grow by 3%."""
        batch = len(self._decoding)
        context = self._cached_tokens / batch
        steps = min(self._decoding[0][0] - self._steps, 16 + context // 32)
        step_s = self._times.decode(batch, context + steps / 2)
        steps = math.ceil(min(steps, (until_s - self._now) / step_s))
        self._now += steps * step_s
        self._count_steps(steps)

    def _count_steps(self, steps: float) -> None:
        self._steps += steps
        self._cached_tokens += steps * len(self._decoding)

    def _finish(self) -> None:
        _, first_s, lag_s, request = heapq.heappop(self._decoding)
        self._cached_tokens -= request.input_tokens + request.output_tokens
        self._admitted, self._room_used = self._admitted - 1, self._room_used - request.room
        self._finished(request, first_s + lag_s, self._now + lag_s)

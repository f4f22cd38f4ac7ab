"""How fast a lane works with few requests and with many: a table, and the place of a rate in it.

As in a closed loop, cycle = gaps × decode step + company × cost of a prompt.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from calc.arrays import Array, Real, sharp_knee
from calc.coefficients import Coefficients
from calc.queueing.lengths import length_biased
from calc.queueing.waits import companions
from calc.replica import Replica
from calc.roofline import mean_context
from calc.serving import Service, uncached_tokens
from calc.step import step, token_seconds
from calc.work import Batch
from calc.workload import Workload

_NODES = np.linspace(0, 1, 11)[:, None]  # of the logarithm of the company, from 1 to the most
_HAS_ROOM = _NODES < 1  # a full lane takes prompts as requests end, not as they arrive
_rising = np.maximum.accumulate


class Pace(NamedTuple):
    """Seconds, with `company` requests admitted."""

    company: Array
    batch: Array  # those of them that decode, where the chunk lets no more in
    cycle: Array  # from a request's admission to its last token
    plain: Array  # a decode step
    decode: Array  # the same, held back by streaming
    slope: Array  # what one more request adds to that
    prompt: Array  # what a prompt adds to everyone else's time, on average
    joining: Array  # what it adds to a step that holds a prompt already
    setup: Array  # what the first prompt of a step adds besides
    setup_share: Array  # of the cost of prompts, while the lane has room
    crowding: Array  # what the company adds to each step of a request's own prompt


def prompt_position(workload: Workload) -> Real:
    """The mean position of the prompt tokens that are computed."""
    return length_biased(workload.input_tokens - uncached_tokens(workload) / 2, workload.input_cv)


def paces(
    replica: Replica,
    c: Coefficients,
    workload: Workload,
    lanes: Real,
    slots: Array,
    saturated: Service,
) -> tuple[Pace, Array]:
    """The table, and the requests a second that the full lane is sure to serve.

    Requests of one length may do better, since those that begin together end together. For them
    the table ends in the closed loop's own cycle.
    """
    mixes, chunk = replica.scheduler.mixes_prefill, replica.scheduler.chunk_tokens
    outputs, new = workload.output_tokens, uncached_tokens(workload)
    company = slots**_NODES
    batch = np.minimum(company, np.where(mixes, saturated.running / lanes, np.inf))
    context = mean_context(workload.input_tokens, length_biased(outputs, workload.output_cv))
    plain = np.asarray(token_seconds(replica, c, batch, context))

    def added(prompts: Real) -> Array:
        chunks = np.maximum(prompts * new / chunk, 1)
        each = prompts / chunks
        taken = Batch(batch * mixes, context, each * new, prompt_position(workload), each)
        seconds = step(replica, c, taken).seconds
        return np.asarray(chunks * np.maximum(seconds - mixes * plain, 1e-3 * seconds))

    lone, steps = added(1.0), np.maximum(new / chunk, 1)
    bunch = _bunch((company - 1) / outputs, lone / plain, mixes, workload.arrival_cv**2 / lanes)
    bunch = np.clip(bunch, 1, np.maximum(chunk / new, 1))
    prompt, joining = _shared_cost(added, bunch, workload.input_cv)
    setup = _rising(np.maximum(prompt - joining, 0) * bunch)
    share = np.maximum(1 - joining / prompt, 0)
    share[-1] = share[-2]
    prompt = np.where(_HAS_ROOM, _rising(prompt * company) / company, prompt)

    decoding = (outputs - 1 + mixes * steps) * plain
    busy = company * prompt + np.maximum(decoding, company * mixes * plain * new / chunk)
    cycle = np.asarray(sharp_knee(busy, company * lanes * outputs * c.stream_s))
    decode = plain + (cycle - busy) / outputs * batch / company
    slope = np.gradient(decode, axis=0) / np.maximum(np.gradient(company, axis=0), 1e-9)

    alike = np.exp(-10 * (workload.output_cv**2 + workload.input_cv**2))
    last = cycle[-1] + alike * (slots * lanes * outputs / saturated.throughput - cycle[-1])
    sure = slots / np.maximum(cycle[-1], last)
    saved = np.maximum(cycle[-1] - last, 0) / slots
    prompt[-1] = np.maximum(prompt[-1] - saved, prompt[-1] / 10)
    cycle = np.maximum(cycle * (_HAS_ROOM & (slots > 1)), company / slots * last)
    rates = company / cycle
    joining = _rising(np.minimum(joining, np.maximum(prompt, prompt[-1])) * rates) / rates
    crowding = _rising((lone - lone[0]) / steps + mixes * (plain - plain[0]))
    slope = np.maximum(slope, 0)
    table = (company, batch, cycle, plain, decode, slope, prompt, joining, setup, share, crowding)
    return Pace(*table), sure


def share_met(running: Real, slots: Real) -> Real:
    """The share of the mean number running that a request has for company.

    It meets them all while the lane has room, and all but one when it takes another's place.
    The chance of that is about (running ÷ n)^(2n/(n + 1)) for n slots that share one processor.
    """
    utilisation = np.clip(running / slots, 0, 1)
    return np.asarray(1 - utilisation ** ((slots - 1) / (slots + 1)) / slots)


def pace_at(table: Pace, rate: Array, burst: Real) -> Pace:
    """Where company = 1 + the others. By Little's law rate × cycle run, and `burst` more."""
    running = np.maximum(rate * table.cycle + burst, 0)
    others = running * share_met(running, table.company[-1])
    surplus = table.company - 1 - others
    high = np.maximum(np.argmax(surplus >= 0, axis=0), 1) * len(rate) + np.arange(len(rate))
    low = high - len(rate)
    short, over = surplus.take(low), surplus.take(high)
    share = np.clip(-short / np.maximum(over - short, 1e-100), 0, 1)
    below, above = (Pace(*(column.take(at) for column in table)) for at in (low, high))
    pace = Pace(*(a + share * (b - a) for a, b in zip(below, above, strict=True)))
    share = share * above.company / pace.company  # the cycle is linear in company × prompt
    return pace._replace(
        prompt=below.prompt + share * (above.prompt - below.prompt),
        joining=below.joining + share * (above.joining - below.joining),
    )


def _bunch(flow: Array, lone: Array, mixes: Real, arrival_cv2: Real) -> Array:
    """Prompts in a step that has any, where `flow` come for each decode step.

    A step that takes `lone` decode steps longer collects more for the next. Where decoding pauses,
    such steps follow each other until one collects none, so x to a step need flow × lone = x·eˣ.
    """
    flow = np.maximum(flow, 1e-9)
    riding = np.maximum(flow, flow * (1 + lone) / (1 + flow * lone))
    log = np.log1p(flow * np.maximum(lone, 1))
    chained = log * (1 - np.log1p(log) / (2 + log))  # Lambert's W (Winitzki, 2003)
    expected = np.where(mixes, riding, np.where(_HAS_ROOM, chained, flow))
    return np.asarray(
        expected / -np.expm1(-expected) + _HAS_ROOM * companions(expected, arrival_cv2)
    )


def _shared_cost(added: Callable[[Real], Array], bunch: Array, cv: Real) -> tuple[Array, Array]:
    """The mean cost of a prompt in such steps, and that of one more.

    A step's cost is not linear in its tokens. Two sizes of step stand for all: they have the mean
    and the variance of the bunch's tokens.
    """
    cv2 = np.maximum((bunch - 1 + bunch * cv**2) / bunch**2, 0.02)
    ratio = 1 + cv2 / 2 + np.sqrt(cv2 + cv2 * cv2 / 4)
    less, more = added(bunch / ratio), added(bunch * ratio)
    mean = (ratio * less + more) / (1 + ratio) / bunch
    return mean, np.maximum((more - less) / (ratio - 1 / ratio) / bunch, 1e-3 * mean)

"""The wait for a slot, where more adapters are in use than one step may hold.

Two bounds describe it. While few requests wait, the slots act as a limit on the batch. Once many
do, the adapters take turns, and each brings along all the requests that waited for it. A request
meets the shorter of the two waits.
"""

from collections.abc import Callable, Sequence

import numpy as np

from infercalc_calc.arrays import Real
from infercalc_calc.serving.cycle import Service
from infercalc_calc.serving.open import Tails
from infercalc_calc.serving.station import Station
from infercalc_calc.step.additions import AdapterWork
from infercalc_calc.traffic.workload import Load, Workload

LONGEST_TURN = 30  # e-foldings of a busy period; past that an adapter never yields its slot


def lacks_slots(adapters: AdapterWork) -> Real:
    return np.asarray(adapters.in_use > adapters.slots, float)


def batch_that_fills(adapters: AdapterWork) -> Real:
    """The requests among which there are as many adapters as slots; infinite if that never is."""
    in_use, slots = np.maximum(adapters.in_use, 2), np.maximum(adapters.slots, 1)
    with np.errstate(divide="ignore"):
        batch = np.log1p(-np.minimum(slots / in_use, 1)) / np.log1p(-1 / in_use)
    return np.where(lacks_slots(adapters), batch, np.inf)


def with_slot_limit(station: Station, workload: Workload) -> Station:
    """The station whose batch the slots limit. Users who wait add to their adapter's turn."""
    adapters = station.step_model.adapters
    waiting = np.where(workload.load == Load.OPEN, 0, workload.concurrency)
    waiting = np.where(workload.load == Load.SATURATED, np.inf, waiting)
    in_turn = waiting * np.maximum(adapters.slots, 1) / np.maximum(adapters.in_use, 1)
    batch = np.maximum(batch_that_fills(adapters) * station.groups, in_turn)
    most = np.minimum(station.scheduler.max_sequences, batch)
    return station._replace(scheduler=station.scheduler._replace(max_sequences=most))


def turn_wait(station: Station, workload: Workload, tpot: Real, percentile: Real | None) -> Real:
    """The wait where adapters take turns: its mean, or that percentile of it.

    A turn is the busy period of an M/G/∞ queue, (e^(λT) − 1) ÷ λ for one adapter's rate λ. A
    request that arrives between its adapter's turns waits for what is left of the gap, of which
    the adapter spends 1 ÷ λ idle, with no claim on a slot.
    """
    adapters, service_s = station.step_model.adapters, tpot * workload.output_tokens
    each_rate = np.maximum(workload.rate / station.groups / np.maximum(adapters.in_use, 1), 1e-12)
    turn = np.expm1(np.minimum(each_rate * service_s, LONGEST_TURN)) / each_rate
    present = np.where(lacks_slots(adapters), adapters.slots / np.maximum(adapters.in_use, 1), 1)
    gap, absent = turn * (1 / present - 1), 1 - present
    gap = gap * gap / (gap + 1 / each_rate)
    if percentile is None:
        return np.asarray(absent * gap / 2)
    return np.asarray(gap * np.maximum(1 - (1 - percentile / 100) / np.maximum(absent, 1e-12), 0))


def service_with_slots(
    solve: Callable[[Station], Service], station: Station, workload: Workload
) -> Service:
    """What `solve` gives, with the wait for a slot in the TTFT."""
    free = solve(station)
    if not np.any(lacks_slots(station.step_model.adapters)):
        return free
    limited = solve(with_slot_limit(station, workload))
    wait = turn_wait(station, workload, free.tpot, None)
    in_turns = free._replace(ttft=free.ttft + wait)
    takes_turns = (workload.load == Load.OPEN) & (in_turns.ttft < limited.ttft)
    return Service(*(np.where(takes_turns, *pair) for pair in zip(in_turns, limited, strict=True)))


def tails_with_slots(
    solve: Callable[[Station], list[Tails]],
    station: Station,
    workload: Workload,
    percentiles: Sequence[Real],
) -> list[Tails]:
    """The same for each of the percentiles that `solve` gives. The first must be the median."""
    free = solve(station)
    if not np.any(lacks_slots(station.step_model.adapters)):
        return free
    found = []
    limits = solve(with_slot_limit(station, workload))
    for own, limited, percentile in zip(free, limits, percentiles, strict=True):
        wait = turn_wait(station, workload, free[0].tpot, percentile)
        in_turns = own._replace(ttft=own.ttft + wait, latency=own.latency + wait)
        pairs = zip(in_turns, limited, strict=True)
        found.append(Tails(*(np.where(in_turns.ttft < limited.ttft, *pair) for pair in pairs)))
    return found

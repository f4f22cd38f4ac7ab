"""Sending one level of load, and waiting for the last answer."""

import asyncio
import time
from collections.abc import Callable

from infercalc_measure.loadtest.schedule import Level, Request
from infercalc_measure.loadtest.server import Server
from infercalc_measure.loadtest.stream import Outcome

PREPARE_S = 0.1  # a prompt is written this long before it is due
MAX_IN_FLIGHT = 4096
GIVE_UP_AFTER = 20  # failures with no success yet


async def drive(server: Server, level: Level, report: Callable[[float], None]) -> list[Outcome]:
    """Every request's outcome. `report` is told the share done as each ends."""
    outcomes: list[Outcome] = []
    start = time.perf_counter()
    succeeded = False

    async def ask(request: Request, due: float | None = None) -> None:
        nonlocal succeeded
        outcomes.append(outcome := await server.ask(request, due))
        succeeded = succeeded or outcome.error is None
        by_time = (outcome.ended - start) / level.duration_s if level.concurrency else 0
        report(min(1, max(len(outcomes) / len(level.requests), by_time)))

    def hopeless() -> bool:
        return not succeeded and len(outcomes) >= GIVE_UP_AFTER

    async def user() -> None:
        """Under a closed load, each user sends its next request when the last has ended."""
        for request in waiting:
            await ask(request)
            if time.perf_counter() - start >= level.duration_s or hopeless():
                return

    waiting = iter(level.requests)
    if level.concurrency:
        await asyncio.gather(*(user() for _ in range(level.concurrency)))
        return outcomes

    room = asyncio.Semaphore(MAX_IN_FLIGHT)
    tasks = []
    for request in waiting:
        due = start + PREPARE_S + request.due_s
        await asyncio.sleep(due - PREPARE_S - time.perf_counter())
        if hopeless() or time.perf_counter() > due + server.timeout_s:
            break
        await room.acquire()
        tasks.append(asyncio.create_task(ask(request, due)))
        tasks[-1].add_done_callback(lambda _: room.release())
    await asyncio.gather(*tasks)
    return outcomes

"""A whole load test: meet the server, warm it up, and measure each level of load in turn."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import httpx

from calc.traffic.trace import Trace
from intake.errors import InputError
from intake.values import validated
from measure import store
from measure.loadtest.drive import drive
from measure.loadtest.schedule import Level, Loads, closed_level, poisson_level, trace_level
from measure.loadtest.server import Server, open_client, parse_url
from measure.loadtest.summary import failures, summarise
from measure.measurement import Measurement, stamp, with_notes
from measure.progress import Failure, Progress
from measure.stated import USUAL, Stated, completed

_DRAWN = {"input_tokens", "output_tokens", "input_cv", "output_cv"}


def load_test(
    url: str,
    load: Loads,
    trace: Trace | None,
    setup: Stated,
    served_model: str | None,
    progress: Progress,
) -> list[Measurement | Failure]:
    """A result for each level. Each is stored as it ends, so an interruption loses only one."""
    address, levels = parse_url(url), _levels(load, trace)
    if not setup.hardware:
        raise InputError(
            "hardware: a server does not say what it runs on, so give --hardware. For a device "
            "that the catalog lacks, run `infercalc measure --probe` on it."
        )
    notes = ["arrivals and lengths replayed from a trace"] if trace else []
    test = _test(address, load, levels, setup, served_model, notes, progress)
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:  # a notebook's own loop has this thread
        with ThreadPoolExecutor(1) as apart:
            return apart.submit(asyncio.run, test).result()
    return asyncio.run(test)


def _levels(load: Loads, trace: Trace | None) -> list[Level]:
    if trace is None:
        if not (load.concurrency or load.rate):
            raise InputError("Give the load: --concurrency, --rate or --trace.")
        closed = [closed_level(load, users) for users in load.concurrency]
        return closed + [poisson_level(load, rate) for rate in load.rate]
    if extra := sorted(load.model_fields_set & {"concurrency", *_DRAWN}):
        raise InputError(f"{extra[0]}: a trace has its own arrivals and lengths. Leave it out.")
    return [trace_level(load, each) for each in list(map(trace.rescaled, load.rate)) or [trace]]


async def _test(
    address: httpx.URL,
    load: Loads,
    levels: list[Level],
    setup: Stated,
    served_model: str | None,
    notes: list[str],
    progress: Progress,
) -> list[Measurement | Failure]:
    def report(done: int, share: float) -> None:
        progress(done + share, len(levels), str(levels[done]))

    stated = setup.checked()
    results: list[Measurement | Failure] = []
    async with open_client(address) as client:
        progress(0, len(levels), "warming up")
        server = Server(client, address, load.timeout_s)
        told = await server.identify(served_model, setup.model)
        fields, assumed = completed(stated, told, "the server", USUAL)
        await server.warm_up()
        notes = notes + assumed + ([] if server.extensions else ["the server refuses ignore_eos"])
        for done, level in enumerate(levels):
            report(done, 0)
            outcomes = await drive(server, level, partial(report, done))
            if all(outcome.error for outcome in outcomes):
                reason = f"every request failed: {failures(outcomes)}"
                results.append({**fields, **level.load_fields(), "error": reason})
                continue
            figures, remarks = summarise(level, outcomes, load.targets)
            results.append(_stored(with_notes(fields | figures, remarks + notes)))
    progress(len(levels), len(levels), "done")
    return results


def _stored(fields: dict[str, Any]) -> Measurement:
    measurement = validated(Measurement, {"source": "loadtest", **stamp(), **fields}).identified()
    store.save([measurement])
    return measurement

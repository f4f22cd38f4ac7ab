"""A whole load test: meet the server, warm it up, and measure each level of load in turn."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import httpx

from infercalc_calc.estimate.deploy import Context, deployment_of
from infercalc_calc.inputs.estimate import ReplicaInputs
from infercalc_calc.traffic.trace import Trace
from infercalc_intake.errors import InputError
from infercalc_intake.values import validated
from infercalc_measure import gate, store
from infercalc_measure.ceilings import lacking_memory
from infercalc_measure.loads import per_replica
from infercalc_measure.loadtest.drive import drive
from infercalc_measure.loadtest.schedule import (
    Level,
    Loads,
    closed_level,
    poisson_level,
    trace_level,
)
from infercalc_measure.loadtest.server import Server, open_client, server_url
from infercalc_measure.loadtest.summary import failures, summarise
from infercalc_measure.measurement import Measurement, stamp, with_notes
from infercalc_measure.progress import Failure, Progress
from infercalc_measure.stated import USUAL, Stated, completed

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
    address, levels = server_url(url), _levels(load, trace)
    if not setup.hardware:
        raise InputError(
            "hardware: a server does not say what it runs on, so give --hardware. For a device "
            "that the catalog lacks, run `infercalc measure --probe` on it."
        )
    store.check_writable()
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
        context = gate.usual_context()
        fields, assumed = completed(stated, told, "the server", USUAL, context)
        _check_fits(fields, context)
        await server.warm_up()
        notes = notes + assumed
        if "ignore_eos" not in server.extensions:
            notes.append("the server refuses ignore_eos")
        if server.replicas > 1:
            notes.append(f"one of {server.replicas} servers that shared the load")
        for done, level in enumerate(levels):
            report(done, 0)
            outcomes = await drive(server, level, partial(report, done))
            if all(outcome.error for outcome in outcomes):
                reason = f"every request failed: {failures(outcomes)}"
                results.append({**fields, **level.load_fields(), "error": reason})
                continue
            figures, remarks = summarise(level, outcomes, load.targets)
            if server.replicas > 1:
                figures = per_replica(figures, server.replicas)
            run = {"source": "loadtest", **stamp(), **with_notes(figures | fields, remarks + notes)}
            results.append(gate.keep(validated(Measurement, run)))
    progress(len(levels), len(levels), "done")
    return results


def _check_fits(fields: dict[str, Any], context: Context) -> None:
    """A setup that the gate would refuse, whatever its figures, is not worth a test."""
    setup = validated(
        ReplicaInputs, {name: v for name, v in fields.items() if name in ReplicaInputs.model_fields}
    )
    if excess := lacking_memory(deployment_of(setup, context)):
        raise InputError(f"The model cannot fit: {excess}. {gate.CHECK_SETUP}.")

"""The replicas that a question allows and that fit in memory, as arrays for the search."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from itertools import product
from typing import NamedTuple

import numpy as np

from calc.arrays import Index, stack, take
from calc.budget import budget
from calc.deployment import Deployment
from calc.engines import Engine, engines, find_engine
from calc.model.precision import kv_format, weight_precision
from calc.plan.demand import Demand
from calc.plan.layouts import layouts
from calc.plan.question import Question
from calc.predict import Case
from calc.prepared import Context, Prepared, prepare
from calc.scenario import Setup
from calc.shard import sequences_held
from calc.support import obstacle, usual_engine
from intake.errors import InputError

SEQUENCE_LIMITS = (16, 64, 256, 1024)
STEP_TOKEN_LIMITS = (512, 2048, 8192)
MOST_SETUPS = 10_000
TOO_LARGE = "the model and one longest request do not fit"


class Limits(NamedTuple):
    max_num_seqs: int
    max_num_batched_tokens: int
    pool_bytes: float  # what they leave for the cache


@dataclass
class Candidates:
    """Row i is `setups[which[i]]` with `limits[i]`. The rows of one setup lie together."""

    setups: list[Prepared] = field(default_factory=list)
    which: list[int] = field(default_factory=list)
    limits: list[Limits] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)  # why, by the id of a device with none

    def cases(self) -> Case:
        """Limits change only the scheduler and the pool, so the rest is prepared once."""
        index: Index = np.array(self.which, np.intp)
        case = take(stack([each.case for each in self.setups]), index)
        sequences, tokens, pool = np.array(self.limits, float).T
        groups = case.replica.shape.dp
        scheduler = case.replica.scheduler._replace(
            max_sequences=sequences * groups, chunk_tokens=tokens * groups
        )
        return case._replace(replica=case.replica._replace(scheduler=scheduler, pool_bytes=pool))

    def setup(self, row: int) -> Setup:
        limits = self.limits[row]._asdict()
        del limits["pool_bytes"]
        return self.setups[self.which[row]].setup.model_copy(update=limits)


def candidates(question: Question, demand: Demand, context: Context) -> Candidates:
    """Neither the rate nor the targets change the set, which keeps the cheapest bill monotone."""
    found = Candidates()
    for single in _singles(question, demand, context, found.left_out):
        found.left_out[single.hardware] = TOO_LARGE
        for layout in layouts(question, single.deployment(context.catalog, context.find_model)):
            setup = single.model_copy(update=asdict(layout))
            prepared = prepare(setup, context, is_open=True, cached=demand.prefix_share > 0)
            if limits := list(_limits(question, demand, prepared)):
                found.which += [len(found.setups)] * len(limits)
                found.limits += limits
                found.setups.append(prepared)
        if len(found.setups) > MOST_SETUPS:
            raise InputError(
                f"hardware: the lists make over {MOST_SETUPS:,} setups. Name fewer devices, "
                "precisions, engines or layouts."
            )
    for each in found.setups:
        found.left_out.pop(each.setup.hardware, None)
    return found


def _singles(
    question: Question, demand: Demand, context: Context, left_out: dict[str, str]
) -> Iterator[Setup]:
    """Each device, precision and engine that go together, on one device."""
    catalog, model = context.catalog, context.find_model(question.model)
    devices = {catalog.find(name).id: None for name in question.hardware} or catalog.accelerators
    weights = {weight_precision(model, name).name: None for name in question.weight_dtype or [None]}
    caches = {kv_format(model, name).name: None for name in question.kv_dtype or [None]}
    chosen = dict.fromkeys(map(_server, question.engine))
    shared = Setup(
        model=question.model,
        hardware="any",
        gpu_memory_utilization=question.gpu_memory_utilization,
        max_model_len=demand.max_model_len,
        price_kind=question.price_kind,
    )
    for device, weight, cache in product(devices, weights, caches):
        accelerator = catalog.find(device)
        for engine in chosen or [usual_engine(accelerator, weight, cache)]:
            if reason := obstacle(engine, accelerator, weight, cache):
                left_out.setdefault(device, reason)
                continue
            names = {"hardware": device, "weight_dtype": weight, "kv_dtype": cache}
            version = question.engine_version if chosen or engine.name == "vllm" else None
            yield shared.model_copy(
                update={**names, "engine": engine.name, "engine_version": version}
            )


def _server(name: str) -> Engine:
    engine = find_engine(name)
    if not engine.serves:
        servers = ", ".join(each.name for each in engines().values() if each.serves)
        raise InputError(f"engine: {engine.title} is not a server. Choose from: {servers}.")
    return engine


def _limits(question: Question, demand: Demand, prepared: Prepared) -> Iterator[Limits]:
    """Those with which the engine starts, up to the first sequence limit that the pool never meets.

    A measured replica is taken to have had the engine's defaults.
    """
    deployment, size = prepared.deployment, prepared.case.replica.footprint
    usual, measured = deployment.settings, bool(question.replica_rate)
    sequences = _tried(question.max_num_seqs, measured and usual.max_num_seqs, SEQUENCE_LIMITS)
    steps = _tried(
        question.max_num_batched_tokens,
        measured and usual.max_num_batched_tokens,
        STEP_TOKEN_LIMITS,
    )
    has_slots = deployment.engine.name == "llama.cpp"  # each reserves max_model_len at start-up
    if has_slots and not question.max_num_seqs:
        room = sequences_held(size, prepared.case.replica.pool_bytes, demand.max_model_len)
        slots = max(min(int(room), usual.max_num_seqs), 1)
        sequences = (*(each for each in sequences if each < slots), slots)
    for tokens in steps:
        if not question.max_num_batched_tokens:
            tokens = max(tokens, sequences[0])  # engines refuse a step smaller than the batch
        for count in [each for each in sequences if each <= tokens] or sequences[:1]:
            pool = _pool(deployment, count, tokens)
            if sequences_held(size, pool, demand.max_model_len) >= (count if has_slots else 1):
                yield Limits(count, tokens, pool)
            if count >= sequences_held(size, pool, demand.peak_input_tokens):
                break


def _tried(given: int | None, usual: int, grid: tuple[int, ...]) -> tuple[int, ...]:
    return (only,) if (only := given or usual) else grid


def _pool(deployment: Deployment, sequences: int, tokens: int) -> float:
    settings = replace(deployment.settings, max_num_seqs=sequences, max_num_batched_tokens=tokens)
    return budget(replace(deployment, settings=settings)).pool

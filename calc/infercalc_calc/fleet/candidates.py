"""The replicas that a question allows and that fit in memory, as arrays for the search."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from infercalc_calc.arrays import Index, stack, take
from infercalc_calc.engines import default_engine, engines, find_engine, usual_engine
from infercalc_calc.engines.engine import Engine
from infercalc_calc.estimate.deploy import Context, PricedDeployment, deploy, deployment_of
from infercalc_calc.estimate.predict import Predictor
from infercalc_calc.fleet.demand import Demand
from infercalc_calc.fleet.layouts import layouts
from infercalc_calc.inputs.estimate import ReplicaInputs
from infercalc_calc.inputs.plan import PlanInputs
from infercalc_calc.inputs.shared import AdaptersAndImages, Drafting
from infercalc_calc.memory.pool import budget, loaded
from infercalc_calc.memory.shards import sequence_bytes, sequences_held
from infercalc_calc.model.speculation import acceptance_rate_of
from infercalc_calc.serving.adapter_slots import batch_that_fills
from infercalc_intake.errors import InputError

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

    setups: list[PricedDeployment] = field(default_factory=list)
    which: list[int] = field(default_factory=list)
    limits: list[Limits] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)  # why, by the id of a device with none

    @cached_property
    def predictors(self) -> Predictor:
        """Limits change only the scheduler and the pool, so the rest is prepared once."""
        index: Index = np.array(self.which, np.intp)
        predictor = take(stack([each.predictor for each in self.setups]), index)
        sequences, tokens, pool = np.array(self.limits, float).T
        groups = predictor.station.groups
        scheduler = predictor.station.scheduler._replace(
            max_sequences=sequences * groups, chunk_tokens=tokens * groups
        )
        return predictor._replace(
            station=predictor.station._replace(scheduler=scheduler, pool_bytes=pool)
        )

    def with_setups(self, more: Sequence[PricedDeployment]) -> "Candidates":
        """And these, each with its own limits."""
        limits = [
            Limits(
                each.deployment.settings.max_num_seqs,
                each.deployment.settings.max_num_batched_tokens,
                float(each.predictor.station.pool_bytes),
            )
            for each in more
        ]
        which = range(len(self.setups), len(self.setups) + len(more))
        return Candidates(
            [*self.setups, *more], [*self.which, *which], [*self.limits, *limits], self.left_out
        )

    def priced(self, row: int) -> PricedDeployment:
        return self.setups[self.which[row]]

    def setup(self, row: int) -> ReplicaInputs:
        limits = self.limits[row]._asdict()
        del limits["pool_bytes"]
        return self.priced(row).setup.model_copy(update=limits)


def candidates(question: PlanInputs, demand: Demand, context: Context) -> Candidates:
    """Neither the rate nor the targets change the set, which keeps the cheapest bill monotone."""
    found = Candidates()
    for single in _singles(question, demand, context, found.left_out):
        found.left_out[single.hardware] = TOO_LARGE
        for layout in layouts(question, deployment_of(single, context)):
            setup = single.model_copy(update=asdict(layout))
            priced = deploy(setup, context, is_open=True, cached=demand.prefix_share > 0)
            if obstacle := priced.deployment.obstacle:
                found.left_out[single.hardware] = obstacle
            elif limits := list(_limits(question, demand, priced)):
                found.which += [len(found.setups)] * len(limits)
                found.limits += limits
                found.setups.append(priced)
                if question.replicas or question.replica_rate:  # of one layout: the smallest
                    break
        if len(found.setups) > MOST_SETUPS:
            raise InputError(
                f"hardware: the lists make over {MOST_SETUPS:,} setups. Name fewer devices, "
                "precisions, engines or layouts."
            )
    for each in found.setups:
        found.left_out.pop(each.setup.hardware, None)
    return found


def _singles(
    question: PlanInputs, demand: Demand, context: Context, left_out: dict[str, str]
) -> Iterator[ReplicaInputs]:
    """Each device, precision and engine that go together, on one device."""
    catalog, model = context.catalog, context.find_model(question.model)
    devices = {catalog.find(name).id: None for name in question.hardware} or catalog.accelerators
    weights = {model.weight_precision(name).name: None for name in question.weight_dtype or [None]}
    caches = {model.kv_format(name).name: None for name in question.kv_dtype} or [None]
    chosen = dict.fromkeys(map(_server, question.engine))
    shared = ReplicaInputs(
        model=question.model,
        hardware="any",
        gpu_memory_utilization=question.gpu_memory_utilization,
        max_model_len=demand.max_model_len,
        price_kind=question.price_kind,
        max_num_seqs=question.max_num_seqs,
        max_num_batched_tokens=question.max_num_batched_tokens,
        kv_offload_gb=question.kv_offload_gb,
        **question.model_dump(include=set(AdaptersAndImages.model_fields)),
    )
    for device, weight, cache, drafts in product(devices, weights, caches, _drafts(question)):
        accelerator = catalog.find(device)
        formats = (weight, cache) if cache else (weight,)
        usual = usual_engine(accelerator, *formats, is_today=not question.engine_version)
        for engine in chosen or [usual]:
            if reason := engine.obstacle(accelerator, *formats):
                left_out.setdefault(device, reason)
                continue
            names = {"hardware": device, "weight_dtype": weight, "kv_dtype": cache, **drafts}
            version = question.engine_version if chosen or engine is default_engine() else None
            yield shared.model_copy(
                update={**names, "engine": engine.name, "engine_version": version}
            )


def _drafts(question: PlanInputs) -> Iterator[dict[str, Any]]:
    """An accepted length is that of the longest draft, and gives the rate for them all."""
    given = question.model_dump(include=set(Drafting.model_fields) - {"accept_length"})
    if question.accept_length and any(question.draft_tokens):
        given["acceptance_rate"] = acceptance_rate_of(
            question.accept_length, max(question.draft_tokens)
        )
    return (given | {"draft_tokens": each} for each in sorted(set(question.draft_tokens or [0])))


def _server(name: str) -> Engine:
    engine = find_engine(name)
    if not engine.serves:
        servers = ", ".join(each.name for each in engines().values() if each.serves)
        raise InputError(f"engine: {engine.title} is not a server. Choose from: {servers}.")
    return engine


def _limits(question: PlanInputs, demand: Demand, priced: PricedDeployment) -> Iterator[Limits]:
    """Those with which the engine starts, up to the first sequence limit that the pool never meets.

    A measured replica is taken to have had the engine's defaults. In a search of the whole catalog
    a device with no price is only named, so one step limit is enough for it.
    """
    deployment, size = priced.deployment, priced.predictor.station.footprint
    usual, measured = deployment.settings, bool(question.replica_rate)
    sequences = _tried(question.max_num_seqs, measured and usual.max_num_seqs, SEQUENCE_LIMITS)
    is_only_named = not (
        priced.price.usd_per_device_hour or question.hardware or question.is_reverse
    )
    steps = _tried(
        question.max_num_batched_tokens,
        measured and usual.max_num_batched_tokens,
        STEP_TOKEN_LIMITS[1:2] if is_only_named else STEP_TOKEN_LIMITS,
    )
    has_slots = deployment.engine.reserves_slots
    if has_slots and not question.max_num_seqs:
        room = sequences_held(size, priced.predictor.station.pool_bytes, demand.max_model_len)
        slots = max(min(int(room), usual.max_num_seqs), 1)
        sequences = (*(each for each in sequences if each < slots), slots)
    filling = float(batch_that_fills(priced.predictor.station.step_model.adapters))
    sequences = tuple(dict.fromkeys(int(min(count, filling + 1e-9)) for count in sequences))
    if not question.max_num_batched_tokens:  # engines refuse a step smaller than the batch
        least = max(sequences[0], deployment.engine.least_step(deployment))
        steps = tuple(dict.fromkeys(max(tokens, least) for tokens in steps))
    model, lengths = loaded(deployment), (demand.max_model_len, demand.peak_input_tokens)
    longest, usual_prompt = (max(float(sequence_bytes(size, each)), 1) for each in lengths)
    for tokens in steps:
        for count in [each for each in sequences if each <= tokens] or sequences[:1]:
            limited = deployment.with_settings(max_num_seqs=count, max_num_batched_tokens=tokens)
            pool = (memory := budget(limited, model)).pool
            holds = pool / longest >= (count if has_slots else 1)
            if holds and not limited.engine.start_failure(limited, memory):
                yield Limits(count, tokens, pool)
            if count >= pool / usual_prompt:
                break


def _tried(given: int | None, usual: int, grid: tuple[int, ...]) -> tuple[int, ...]:
    return (only,) if (only := given or usual) else grid

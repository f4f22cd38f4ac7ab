"""A station: one worker, as every solver sees it. Its numbers stack into arrays."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from infercalc_calc.arrays import Real, sharp_knee
from infercalc_calc.engines.deployment import Deployment, MemoryBudget
from infercalc_calc.memory.pool import budget
from infercalc_calc.memory.shards import Footprint, footprint, held_footprint, sequences_held
from infercalc_calc.model.layout import Layout
from infercalc_calc.model.speculation import Speculation, tokens_per_step
from infercalc_calc.profile.coefficients import Coefficients, slower
from infercalc_calc.step.collectives import link_bandwidth, network_bandwidth
from infercalc_calc.step.model import StepModel, step_model
from infercalc_calc.step.timing import Step, step
from infercalc_calc.step.work import Batch, Work, work

FEW_SEQUENCES = 20  # below this only whole ones count; above it, staying smooth helps the fit


class Scheduler(NamedTuple):
    mixes_prefill: Real  # 1 where prompts share steps with decoding, and 0 where they pause it
    microbatches: Real  # batches that are in a pipeline at once, each with its own requests
    max_sequences: Real
    chunk_tokens: Real
    max_tokens: Real  # of one request
    stages: Real  # of a pipeline, through which a prompt's chunks follow each other
    piece_tokens: Real  # that go through them together, where the engine splits its chunks
    front_ends: Real  # the processes that stream tokens: one, or in a large system one a group
    prefills: Real  # 0 in a decode pool, which is sent each prompt's cache


class PrefillPool(NamedTuple):
    """What a prefill worker has of its own, and the transfer of a cache from it."""

    step_model: StepModel
    scheduler: Scheduler
    footprint: Footprint
    pool_bytes: Real
    tight_pool_bytes: Real
    worker_devices: Real
    sent: Footprint  # of one request, by each rank
    transfer_bandwidth: Real  # of one rank


class Station(NamedTuple):
    """Times are in seconds. With separate pools it is a decode worker, and knows the others."""

    step_model: StepModel
    coefficients: Coefficients
    whole: Work  # of the whole model, counted once
    scheduler: Scheduler
    speculation: Speculation
    footprint: Footprint
    pool_bytes: Real  # on each device; negative where the weights alone do not fit
    tight_pool_bytes: Real  # with the engine's memory flags pushed to their limit
    devices: Real  # of all the workers
    worker_devices: Real
    peak_bandwidth: Real  # of all those devices
    peak_flops: Real
    prefill_pool: PrefillPool | tuple[()] = ()
    prefill_workers: Real = 0.0
    decode_workers: Real = 1.0

    @property
    def groups(self) -> Real:
        """Data-parallel groups, each with a pool and requests of its own."""
        return self.step_model.shape.dp

    @property
    def worker_share(self) -> Real:
        """One decode worker's share of all the devices."""
        return self.worker_devices / self.devices

    @property
    def is_pooled(self) -> NDArray[np.bool_]:
        return np.asarray(self.prefill_workers) > 0

    @property
    def prefill_worker(self) -> "Station":
        pool = self.prefill_pool
        assert pool
        own = {name: getattr(pool, name) for name in pool._fields if name in self._fields}
        return self._replace(**own, speculation=Speculation())

    @property
    def prefix_holders(self) -> Real:
        """The workers that prefill, and so keep prefixes."""
        return np.maximum(self.prefill_workers, 1)

    def slower(self, factor: Real) -> "Station":
        """With every cost `factor` times as large: one end of a range."""
        return self._replace(coefficients=slower(self.coefficients, factor))

    def with_loading(self, token_s: Real) -> "Station":
        """Requests wait so long a prompt token for the host's cache, while the device works on."""
        delay = self.coefficients.prompt_token_s + token_s
        return self._replace(coefficients=self.coefficients._replace(prompt_token_s=delay))

    def step(self, batch: Batch) -> Step:
        return step(self.step_model, self.coefficients, batch)

    def decode_step_seconds(self, batch: Real, context: Real) -> Real:
        return self.step(Batch(batch, context)).seconds

    def token_seconds(self, batch: Real, context: Real, plain: Real | None = None) -> Real:
        """Time between a sequence's tokens when no prompt interrupts: one decode step.

        Under speculation it is the drafts and their verification, over the tokens that they yield.
        `plain` is the step without speculation, where the caller has it already.
        """
        plain = self.decode_step_seconds(batch, context) if plain is None else plain
        drafts, _, draft_cost = self.speculation
        if not np.any(drafts):
            return plain
        verify = self.step(Batch(batch, context, lookahead=drafts)).seconds
        drafting = drafts * (draft_cost * plain + self.coefficients.draft_s)
        return (verify + drafting) / tokens_per_step(self.speculation)

    def prompt_step_seconds(
        self,
        decodes: Real,
        context: Real,
        tokens: Real,
        position: Real,
        prompts: Real,
        prefilling: Real | None = None,
    ) -> Real:
        """A step with `tokens` of prompts, and with the running requests if they share it.

        `prompts` end in it. It holds parts of `prefilling` prompts, or by default of those alone.
        """
        sharing, tokens = decodes * self.scheduler.mixes_prefill, tokens * self.scheduler.prefills
        batch = Batch(
            sharing,
            context,
            tokens,
            position,
            prompts,
            prefilling=prompts if prefilling is None else prefilling,
        )
        return self.step(batch).seconds

    def prompt_tokens_per_step(self, prompts: Real) -> Real:
        """The most. Each data-parallel group takes a chunk of its own prompts."""
        return np.asarray(
            self.scheduler.chunk_tokens * np.clip(prompts / self.groups, 1 / self.groups, 1)
        )

    def prefill_seconds(
        self, input_tokens: Real, new_tokens: Real, prompts: Real = 1.0, microbatches: Real = 1.0
    ) -> Real:
        """Some prompts in chunks, on a station that has only so many `microbatches` of them."""
        chunks = np.maximum(prompts * new_tokens / self.prompt_tokens_per_step(prompts), 1)
        tokens, position = prompts * new_tokens / chunks, input_tokens - new_tokens / 2
        step_s = self.prompt_step_seconds(0.0, 0.0, tokens, position, prompts / chunks, prompts)
        stages = self.scheduler.stages / microbatches
        return chunks * step_s * self.pipelined_share(prompts * new_tokens, chunks, stages)

    def pipelined_share(self, tokens: Real, chunks: Real, stages: Real) -> Real:
        """The time of pieces that follow each other through idle stages ÷ that of one at a time."""
        pieces = np.maximum(chunks, tokens / self.scheduler.piece_tokens)
        return (pieces + stages - 1) / (pieces * stages)

    def front_end_seconds(self, input_tokens: Real) -> Real:
        """Receiving and tokenising a request, before the scheduler sees it."""
        return self.coefficients.request_s + input_tokens * self.coefficients.prompt_token_s

    def scheduling_lag(self, decode_step: Real) -> Real:
        """A busy scheduler plans ahead of the device, so a new request misses the next steps."""
        return self.coefficients.decode_wait * decode_step

    def with_streaming(self, device_s: Real, tokens: Real) -> Real:
        """The time for one microbatch's tokens, which the front end streams beside the device."""
        streamed = tokens * self.scheduler.microbatches / self.scheduler.front_ends
        streaming = streamed * self.coefficients.stream_s
        return sharp_knee(device_s, streaming)

    def usable_pool(self, tokens: Real) -> Real:
        """The pool to predict with. Where it cannot hold one request, flags must be pushed."""
        starts = sequences_held(self.footprint, self.pool_bytes, tokens) >= 1
        return np.where(starts, self.pool_bytes, self.tight_pool_bytes)

    def reserved_tokens(self, input_tokens: Real, output_tokens: Real) -> Real:
        """The cache that a request holds on average. An engine that preempts holds the least."""
        reserved = input_tokens + self.coefficients.reserve * output_tokens
        return np.minimum(reserved, np.maximum(self.scheduler.max_tokens, input_tokens))

    def requests_held(self, tokens: Real, reserved_tokens: Real) -> Real:
        """How many requests of `tokens` tokens the pool runs at once."""
        held = sequences_held(self.footprint, self.usable_pool(tokens), reserved_tokens)
        return np.maximum(np.where(held < FEW_SEQUENCES, np.floor(held), held) * self.groups, 1)


def with_prefill_pool(
    decode: Station, deployment: Deployment, prefill: Deployment, workers: tuple[int, int]
) -> Station:
    """`workers` prefill and decode. A cache moves at the pace of the side with fewer ranks."""
    own, device = station(prefill, decode.coefficients), deployment.accelerator
    devices = workers[0] * own.devices + workers[1] * decode.devices
    sent = max(map(held_footprint, (prefill, deployment)), key=lambda size: float(size.token_bytes))
    in_one_domain = (
        device.link_gb_s_per_direction
        and device.fabric == "switch"
        and devices <= device.devices_per_node
    )
    bandwidth = link_bandwidth(device, 2) if in_one_domain else network_bandwidth(device)
    pool = PrefillPool(
        own.step_model,
        own.scheduler,
        own.footprint,
        own.pool_bytes,
        own.tight_pool_bytes,
        own.worker_devices,
        sent,
        bandwidth,
    )
    return decode._replace(
        devices=devices,
        peak_bandwidth=decode.peak_bandwidth * devices / decode.devices,
        peak_flops=decode.peak_flops * devices / decode.devices,
        prefill_pool=pool,
        prefill_workers=workers[0],
        decode_workers=workers[1],
    )


def station(deployment: Deployment, coefficients: Coefficients) -> Station:
    layout, settings, engine = deployment.layout, deployment.settings, deployment.engine
    model, memory = step_model(deployment), budget(deployment)
    device = model.device
    return Station(
        step_model=model,
        coefficients=coefficients,
        whole=work(deployment, Layout()),
        scheduler=Scheduler(
            mixes_prefill=engine.shares_steps(deployment.release) or deployment.role == "decode",
            microbatches=layout.pp if engine.pipelines else 1,
            max_sequences=settings.max_num_seqs * layout.dp,
            chunk_tokens=settings.max_num_batched_tokens * layout.dp,
            max_tokens=settings.max_model_len or deployment.model.max_context or np.inf,
            stages=min(layout.pp, engine.most_pieces_in_flight),
            piece_tokens=engine.piece_tokens,
            front_ends=layout.dp
            if deployment.role == "decode" or deployment.balances_experts
            else 1,
            prefills=deployment.role != "decode",
        ),
        speculation=deployment.speculation,
        footprint=footprint(deployment),
        pool_bytes=memory.pool,
        tight_pool_bytes=_tight_pool(memory),
        devices=layout.devices,
        worker_devices=layout.devices,
        peak_bandwidth=layout.devices * device.bandwidth,
        peak_flops=layout.devices
        * max(device.matrix_flops, device.expert_flops, device.wide_flops),
    )


def _tight_pool(memory: MemoryBudget) -> float:
    """All of the device, with small batch limits that need a quarter of the usual overhead."""
    return max(memory.pool, memory.device - memory.weights - memory.overhead / 4)

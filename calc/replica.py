"""A deployment reduced to numbers, which stack into arrays for the step and serving models."""

from typing import NamedTuple

from calc.arrays import Real
from calc.budget import Budget, budget
from calc.deployment import Deployment
from calc.layout import Layout
from calc.links import Links, links
from calc.model.parts import Role
from calc.shard import Footprint, footprint, rank_params
from calc.speculation import Speculation
from calc.work import MATRICES, Work, work


class Device(NamedTuple):
    """One device's peaks, as this model's formats meet them."""

    bandwidth: Real
    matrix_flops: Real
    expert_flops: Real
    wide_flops: Real  # at the activations' width: attention and the head
    matrix_unpack: Real  # seconds for one vector operation on each packed weight
    expert_unpack: Real


class Shape(NamedTuple):
    """The counts that fixed costs and elementwise work go by."""

    layers: Real
    expert_layers: Real
    expert_width: Real  # of one expert on one rank
    attention_layers: Real
    looped_experts: Real  # experts that the host visits one by one, over all layers
    hidden_bytes: Real
    routed_bytes: Real  # a token's copies for its experts on one rank, over all layers
    vocab: Real
    ep: Real
    dp: Real


class Scheduler(NamedTuple):
    graphs: Real
    mixes_prefill: Real
    lanes: Real  # batches in the pipeline at once
    max_sequences: Real
    chunk_tokens: Real


class Replica(NamedTuple):
    rank: Work
    whole: Work
    device: Device
    shape: Shape
    links: Links
    scheduler: Scheduler
    speculation: Speculation
    footprint: Footprint
    pool_bytes: Real  # on each device; negative where the weights alone do not fit
    tight_pool_bytes: Real  # with the engine's memory flags pushed to their limit
    devices: Real
    peak_bandwidth: Real  # of all the devices
    peak_flops: Real


def replica(deployment: Deployment) -> Replica:
    layout, settings, engine = deployment.layout, deployment.settings, deployment.engine
    device, memory = _device(deployment), budget(deployment)
    return Replica(
        rank=work(deployment, layout),
        whole=work(deployment, Layout()),
        device=device,
        shape=_shape(deployment),
        links=links(deployment),
        scheduler=Scheduler(
            graphs=settings.graphs,
            mixes_prefill=engine.mixes_prefill,
            lanes=layout.pp if engine.pipelines else 1,
            max_sequences=settings.max_num_seqs * layout.dp,
            chunk_tokens=settings.max_num_batched_tokens * layout.dp,
        ),
        speculation=deployment.speculation,
        footprint=footprint(deployment),
        pool_bytes=memory.pool,
        tight_pool_bytes=_tight_pool(memory),
        devices=layout.devices,
        peak_bandwidth=layout.devices * device.bandwidth,
        peak_flops=layout.devices
        * max(device.matrix_flops, device.expert_flops, device.wide_flops),
    )


def _tight_pool(memory: Budget) -> float:
    """All of the device, with small batch limits that need a quarter of the usual overhead."""
    return max(memory.pool, memory.device - memory.weights - memory.overhead / 4)


def _device(deployment: Deployment) -> Device:
    accelerator, precision = deployment.accelerator, deployment.precision
    params = rank_params(deployment.architecture, deployment.layout)
    wide = accelerator.flops("fp32" if precision.activation_dtype == "fp32" else "bf16")
    if deployment.engine.name == "llama.cpp" and accelerator.vendor == "NVIDIA":
        # It accumulates in 16 bits, which GeForce cards do at twice their listed rate.
        wide = max(wide, accelerator.flops("int8") / 2)
    vector = (accelerator.fp32_tflops or 0) * 1e12 or wide / 16

    def peak(role: Role) -> float:
        held = precision.format(role)
        return wide if held.bits >= 16 else max(wide, accelerator.flops(held.compute))

    def unpack(role: Role) -> float:
        """Weights held in a format that the chip cannot multiply must be widened first."""
        held = precision.format(role)
        native = held.compute in ("fp8", "fp4", "int8") and accelerator.native_tflops(held.compute)
        return 0 if held.bits >= 16 or native else params[role] / vector

    seconds = sum(params[role] / peak(role) for role in MATRICES)
    return Device(
        bandwidth=accelerator.bandwidth,
        matrix_flops=sum(params[role] for role in MATRICES) / seconds if seconds else wide,
        expert_flops=peak(Role.EXPERTS) if params[Role.EXPERTS] else wide,
        wide_flops=wide,
        matrix_unpack=sum(unpack(role) for role in MATRICES),
        expert_unpack=unpack(Role.EXPERTS),
    )


def _shape(deployment: Deployment) -> Shape:
    architecture, layout = deployment.architecture, deployment.layout
    routed = [(layers, block.routing) for layers, block in architecture.blocks if block.routing]
    hidden_bytes = architecture.hidden * deployment.activation_bytes
    loops = deployment.release.before("transformers", "5.0.0")
    return Shape(
        layers=sum(layers for layers, _ in architecture.blocks) / 2,
        expert_layers=sum(layers for layers, _ in routed),
        expert_width=routed[0][1].width * layout.ep / layout.stage_devices if routed else 1,
        attention_layers=sum(layers for layers, block in architecture.blocks if block.caches),
        looped_experts=sum(layers * routing.experts for layers, routing in routed) * loops,
        hidden_bytes=hidden_bytes,
        routed_bytes=sum(n * routing.active for n, routing in routed) * hidden_bytes / layout.ep,
        vocab=architecture.vocab,
        ep=layout.ep,
        dp=layout.dp,
    )

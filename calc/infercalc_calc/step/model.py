"""A deployment reduced to the numbers that the time of its steps depends on."""

from typing import NamedTuple

from infercalc_calc.arrays import Real
from infercalc_calc.engines.deployment import Deployment
from infercalc_calc.memory.shards import rank_params_used
from infercalc_calc.model.blocks.attention import CompressedAttention, LatentAttention
from infercalc_calc.model.parts import Role
from infercalc_calc.step.additions import AdapterWork, EncoderWork, adapter_work, encoder_work
from infercalc_calc.step.collectives import Links, links
from infercalc_calc.step.exchange import Exchange, exchange
from infercalc_calc.step.work import MATRICES, Work, work
from infercalc_hardware.accelerator import UNKNOWN_VENDOR
from infercalc_hardware.likeness import tflops_or_likely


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
    is_latent: Real  # 1 where all the heads attend to one cached vector
    looped_experts: Real  # experts that the host visits one by one, over all layers
    hidden_bytes: Real
    routed_bytes: Real  # a token's copies for its experts on one rank, over all layers
    vocab: Real
    ep: Real
    dp: Real


class StepModel(NamedTuple):
    work: Work  # of one rank
    device: Device
    shape: Shape
    links: Links
    exchange: Exchange
    graphs: Real
    adapters: AdapterWork
    encoder: EncoderWork


def step_model(deployment: Deployment) -> StepModel:
    rank, graphs = work(deployment, deployment.layout), deployment.settings.graphs
    parts = rank, _device(deployment), _shape(deployment), links(deployment), exchange(deployment)
    return StepModel(*parts, graphs, adapter_work(deployment), encoder_work(deployment))


def _device(deployment: Deployment) -> Device:
    accelerator, precision = deployment.accelerator, deployment.precision
    params = rank_params_used(deployment.architecture, deployment.layout)
    wide = accelerator.flops("fp32" if precision.activation_dtype == "fp32" else "bf16")
    if deployment.engine.accumulates_in_fp16 and accelerator.vendor in ("NVIDIA", UNKNOWN_VENDOR):
        wide = max(wide, (tflops_or_likely(accelerator, "int8_tops") or 0) * 1e12 / 2)
    vector = (tflops_or_likely(accelerator, "fp32_tflops") or 0) * 1e12 or wide / 16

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
    loops = deployment.engine.loops_over_experts(deployment.release)
    return Shape(
        layers=sum(layers for layers, _ in architecture.blocks) / 2,
        expert_layers=sum(layers for layers, _ in routed),
        expert_width=routed[0][1].width * layout.ep / layout.stage_devices if routed else 1,
        attention_layers=sum(layers for layers, block in architecture.blocks if block.caches),
        is_latent=any(
            isinstance(block, LatentAttention | CompressedAttention)
            for _, block in architecture.blocks
        ),
        looped_experts=sum(layers * routing.experts for layers, routing in routed) * loops,
        hidden_bytes=hidden_bytes,
        routed_bytes=sum(n * routing.active for n, routing in routed) * hidden_bytes / layout.ep,
        vocab=architecture.vocab,
        ep=layout.ep,
        dp=layout.dp,
    )

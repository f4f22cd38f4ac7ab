"""The classes that a deployment belongs to, which are all that a profile knows of it.

A trait is `kind:label` with a weight: 1, or for the age trait the engine's age in years. None
names a model, a publisher or a row.
"""

from typing import TypeAlias

from calc.deployment import Deployment
from calc.model.blocks.attention import Attention
from calc.model.parts import Role
from calc.support import is_gguf
from hardware.accelerator import Accelerator

Traits: TypeAlias = tuple[tuple[str, float], ...]

MECHANISMS = {
    "random arrivals": "random arrivals and their tails",
    "several nodes": "a replica over several nodes",
    "pipelining": "pipeline parallelism",
    "context parallelism": "context parallelism",
    "data-parallel attention": "data-parallel attention",
    "speculation": "speculative decoding",
    "prefix caching": "prefix caching (its saving of memory is not counted)",
    "recurrent layers": "recurrent layers",
    "sparse attention": "sparse attention",
    "bitsandbytes": "bitsandbytes weights (usually much slower than predicted)",
    "foreign GGUF": "GGUF formats outside llama.cpp",
}
"""What the formulas model but a profile's measurements may not have exercised."""


def traits(deployment: Deployment) -> Traits:
    accelerator, engine = deployment.accelerator, deployment.engine.name
    vendor, age = accelerator.vendor, round(deployment.release.age, 3)
    weights = _format_class(deployment, Role.MIXER)
    narrow_cache = deployment.kv_format.bits < 16
    labels = [
        *hardware_traits(accelerator, weights, narrow_cache, deployment.layout.stage_devices),
        f"engine:{engine}",
        f"expert_format:{_format_class(deployment, Role.EXPERTS)}",
        f"mixer:{_mixer_class(deployment)}",
        f"engine_vendor:{engine}/{vendor}",
        f"release:{engine} {age:.2f}/{vendor}",
        f"engine_format:{engine}/{weights}",
        *([f"legacy:{engine}"] if deployment.release.is_legacy else []),
        *(f"own:{scope}" for scope in own_scopes(deployment)),
    ]
    return (*((label, 1.0) for label in labels), *([("age:", age)] if age else []))


def hardware_traits(
    accelerator: Accelerator, weights: str, narrow_cache: bool, ranks: int
) -> list[str]:
    """The traits that a lone kernel has too. Past two cards, PCIe crosses the host's bridges."""
    fabric = "shared pcie" if accelerator.fabric == "pcie" and ranks > 2 else accelerator.fabric
    return [
        "all:",
        f"vendor:{accelerator.vendor}",
        f"chip:{chip(accelerator)}",
        f"device:{accelerator.id}",
        f"format:{weights}",
        f"cache:{'narrow' if narrow_cache else 'wide'}",
        f"fabric:{fabric}",
    ]


def own_scopes(deployment: Deployment) -> tuple[str, str]:
    """Where a user's calibration applies: an engine on a device, and in one precision and tp."""
    mode = "" if deployment.settings.graphs else " (eager)"
    broad = f"{deployment.engine.name}{mode} on {deployment.accelerator.id}"
    return broad, f"{broad} in {deployment.precision.name} at tp {deployment.layout.tp}"


def own_evidence(deployment: Deployment, mechanisms: list[str]) -> list[str]:
    """What a user's row vouches for: first its setup and model size, then each mechanism."""
    broad, narrow = own_scopes(deployment)
    size = f"{deployment.architecture.params():.2g} parameters in {deployment.layout.pp} stages"
    return [f"{narrow}: {size}", *(f"{broad}: {name}" for name in mechanisms)]


def chip(accelerator: Accelerator) -> str:
    """The device's generation. Apple's differ too little for each to have a class."""
    if accelerator.vendor == "Apple":
        return "Apple"
    return accelerator.architecture.removesuffix(" Ultra") or accelerator.id


def neighbourhood(deployment: Deployment) -> str:
    """Measurements that share this count as taken nearby."""
    kind = "experts" if deployment.architecture.routing else "dense"
    return f"{deployment.engine.name}/{chip(deployment.accelerator)}/{kind}"


def mechanisms(deployment: Deployment, is_open: bool, cached: bool) -> list[str]:
    """Those of `MECHANISMS` that a result rests on."""
    layout, blocks = deployment.layout, [block for _, block in deployment.architecture.blocks]
    formats = deployment.precision.name, deployment.kv_format.name
    used = (
        is_open,
        layout.devices > deployment.accelerator.devices_per_node,
        layout.pp > 1 and deployment.engine.pipelines,
        layout.cp > 1,
        layout.dp > 1,
        deployment.speculation.draft_tokens > 0,
        cached,
        any(block.states and not block.caches for block in blocks),
        any(cache.span for block in blocks for cache in block.caches),
        deployment.precision.name == "nf4",
        deployment.engine.name != "llama.cpp" and any(map(is_gguf, formats)),
    )
    return [name for name, is_used in zip(MECHANISMS, used, strict=True) if is_used]


def _format_class(deployment: Deployment, role: Role) -> str:
    """How these weights multiply: wide, natively narrow, or packed and widened on the way."""
    held = deployment.precision.format(role)
    if held.bits >= 16:
        return "wide"
    if held.compute in ("fp8", "fp4", "int8") and deployment.accelerator.native_tflops(
        held.compute
    ):
        return "native 4-bit" if held.compute == "fp4" else "native 8-bit"
    return "packed"


def _mixer_class(deployment: Deployment) -> str:
    """Query and key norms add kernels to plain attention.

    Latent and recurrent mixers add many, as does a norm that is split between ranks.
    """
    mixers = [group.mixer for group in deployment.architecture.groups if group.mixer]
    attention = [mixer for mixer in mixers if isinstance(mixer, Attention)]
    split_norm = deployment.layout.tp > 1 and any(each.norm_spans_heads for each in attention)
    if split_norm or len(attention) < len(mixers):
        return "compound"
    return (
        "normed" if any(each.small_params >= 2 * each.head_dim for each in attention) else "plain"
    )

"""The classes that a deployment belongs to, which are all that a profile knows of it.

A trait is a kind with its labels, such as `("engine_vendor", "vllm", "AMD")`. It has a weight: 1,
or for `("age",)` the engine's age in years. None names a model, a publisher or a row.
"""

from typing import TypeAlias

from infercalc_calc.engines.deployment import Deployment
from infercalc_calc.engines.engine import BEFORE_AMPERE
from infercalc_calc.model.blocks.attention import Attention
from infercalc_calc.model.blocks.base import as_run
from infercalc_calc.model.parts import Role
from infercalc_calc.model.precision import is_gguf
from infercalc_hardware.accelerator import Accelerator

Key: TypeAlias = tuple[str, ...]
Traits: TypeAlias = tuple[tuple[Key, float], ...]

FIRST_VENDOR = "NVIDIA"  # on others an engine is a port, with kernels and costs of its own
PCIE_SLOT_WATTS = 75
PROBED_GPU = ("peaks", "probed")  # a CPU's efficiencies are shares of its probed peaks already

MECHANISMS = {
    "random arrivals": "random arrivals and their tails",
    "several nodes": "a replica over several nodes",
    "pipelining": "pipeline parallelism",
    "context parallelism": "context parallelism",
    "data-parallel attention": "data-parallel attention",
    "separate pools": "separate prefill and decode pools",
    "speculation": "speculative decoding",
    "prefix caching": "prefix caching (its saving of memory is not counted)",
    "recurrent layers": "recurrent layers",
    "sparse attention": "sparse attention",
    "bitsandbytes": "bitsandbytes weights (usually much slower than predicted)",
    "foreign GGUF": "GGUF formats outside llama.cpp",
}
"""What the formulas model but a profile's measurements may not have exercised."""


def traits(deployment: Deployment, years_since_fit: float = 0) -> Traits:
    """Age counts back from the newest release that the profile knew, `years_since_fit` ago."""
    accelerator, engine, release = (
        deployment.accelerator,
        deployment.engine.name,
        deployment.release,
    )
    vendor, age = accelerator.vendor, round(max(release.age - years_since_fit, 0), 3)
    weights = _format_class(deployment, Role.MIXER)
    narrow_cache = deployment.kv_format.bits < 16
    keys = [
        *hardware_traits(accelerator, weights, narrow_cache, deployment.layout.stage_devices),
        ("engine", engine),
        ("expert_format", _format_class(deployment, Role.EXPERTS)),
        ("mixer", _mixer_class(deployment)),
        ("engine_vendor", engine, vendor),
        *([("port", engine, vendor)] if vendor != FIRST_VENDOR else []),
        ("release", engine, str(release.version), vendor),
        ("engine_format", engine, weights),
        *([("scheduler", "ahead")] if deployment.engine.schedules_ahead(release) else []),
        *([("layers", "recurrent")] if _is_recurrent(deployment) else []),
        *([("layers", "sparse")] if _is_sparse(deployment) else []),
        *([("residual", "streams")] if deployment.architecture.streams > 1 else []),
        *([("experts", "balanced")] if deployment.balances_experts else []),
        *(_legacy_traits(deployment) if release.is_legacy else []),
        *(("own", *scope) for scope in own_scopes(deployment)),
    ]
    return (*((key, 1.0) for key in keys), *([(("age",), age)] if age else []))


def _legacy_traits(deployment: Deployment) -> list[Key]:
    """An old core had other kernels for each vendor, and sent each step's requests to its ranks."""
    engine, vendor = deployment.engine.name, deployment.accelerator.vendor
    ranks = "one" if deployment.layout.stage_devices == 1 else "several"
    return [("legacy", engine), ("legacy_vendor", engine, vendor), ("legacy_ranks", engine, ranks)]


def _is_recurrent(deployment: Deployment) -> bool:
    return any(block.states and not block.caches for _, block in deployment.architecture.blocks)


def _is_sparse(deployment: Deployment) -> bool:
    return any(cache.span for _, block in deployment.architecture.blocks for cache in block.caches)


def hardware_traits(
    accelerator: Accelerator, weights: str, narrow_cache: bool, ranks: int
) -> list[Key]:
    """The traits that a lone kernel has too. Past two cards, PCIe crosses the host's bridges."""
    fabric = "shared pcie" if accelerator.fabric == "pcie" and ranks > 2 else accelerator.fabric
    return [
        ("all",),
        ("vendor", accelerator.vendor),
        ("chip", chip(accelerator)),
        ("device", accelerator.chip_id),
        ("format", weights),
        ("cache", "narrow" if narrow_cache else "wide"),
        ("fabric", fabric),
        *([("power", "slot")] if _is_slot_powered(accelerator) else []),
        *([("memory", "inline ecc")] if _has_inline_ecc(accelerator) else []),
        *([("attention", "fallback")] if accelerator.architecture in BEFORE_AMPERE else []),
        *([PROBED_GPU] if accelerator.peaks == "probed" and accelerator.vendor != "CPU" else []),
    ]


def _is_slot_powered(accelerator: Accelerator) -> bool:
    """Such a card, as the T4 and the L4 are, lowers its clock under large matrices."""
    return accelerator.fabric == "pcie" and 0 < (accelerator.tdp_w or 0) <= PCIE_SLOT_WATTS


def _has_inline_ecc(accelerator: Accelerator) -> bool:
    """GDDR keeps its check bits among the data. That costs bandwidth, and 1/16 of its size."""
    reported = (accelerator.memory_mib_reported or 0) / (1024 * accelerator.memory_gb_nominal)
    return accelerator.fabric == "pcie" and abs(reported - 15 / 16) < 0.005


def key_of(text: str) -> Key:
    """A trait as coefficients.toml spells it: `engine_vendor:vllm/AMD`."""
    kind, _, labels = text.partition(":")
    return (kind, *filter(None, labels.split("/")))


def own_scopes(deployment: Deployment) -> tuple[Key, Key]:
    """Where a user's calibration applies: an engine on a device, and in one precision and tp."""
    mode = "graphs" if deployment.settings.graphs else "eager"
    broad = (deployment.engine.name, mode, deployment.accelerator.id)
    return broad, (*broad, deployment.precision.name, str(deployment.layout.tp))


def scope_name(scope: Key) -> str:
    engine, mode, device, *narrow = scope
    name = f"{engine}{' (eager)' if mode == 'eager' else ''} on {device}"
    return f"{name} in {narrow[0]} at tp {narrow[1]}" if narrow else name


def own_evidence(deployment: Deployment, mechanisms: list[str]) -> list[Key]:
    """What a user's row vouches for: first its setup and model size, then each mechanism."""
    broad, narrow = own_scopes(deployment)
    size = f"{deployment.architecture.params():.2g}", str(deployment.layout.pp)
    return [(*narrow, *size), *((*broad, name) for name in mechanisms)]


def chip(accelerator: Accelerator) -> str:
    """The device's generation. Apple's differ too little for each to have a class."""
    if accelerator.vendor == "Apple":
        return "Apple"
    return accelerator.architecture.removesuffix(" Ultra") or accelerator.id


def neighbourhood(deployment: Deployment) -> Key:
    """Measurements that share this count as taken nearby."""
    kind = "experts" if deployment.architecture.routing else "dense"
    return deployment.engine.name, chip(deployment.accelerator), kind


def mechanisms(deployment: Deployment, is_open: bool, cached: bool) -> list[str]:
    """Those of `MECHANISMS` that a result rests on."""
    layout = deployment.layout
    formats = deployment.precision.name, deployment.kv_format.name
    used = (
        is_open,
        layout.devices > deployment.accelerator.devices_per_node,
        layout.pp > 1 and deployment.engine.pipelines,
        layout.cp > 1,
        layout.dp > 1,
        deployment.role != "both",
        deployment.speculation.draft_tokens > 0,
        cached,
        _is_recurrent(deployment),
        _is_sparse(deployment),
        deployment.precision.name == "nf4",
        any(is_gguf(name) and not deployment.engine.is_own_format(name) for name in formats),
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
    mixers = [as_run(group.mixer) for group in deployment.architecture.groups if group.mixer]
    attention = [mixer for mixer in mixers if isinstance(mixer, Attention)]
    split_norm = deployment.layout.tp > 1 and any(each.norm_spans_heads for each in attention)
    if split_norm or len(attention) < len(mixers):
        return "compound"
    return (
        "normed" if any(each.small_params >= 2 * each.head_dim for each in attention) else "plain"
    )

"""The warnings of an estimate. Each is a doubt that no computation could remove."""

from infercalc_calc.estimate.deploy import Context, PricedDeployment
from infercalc_calc.estimate.price import can_host
from infercalc_calc.estimate.table import Doubt
from infercalc_calc.model.parts import Role
from infercalc_calc.profile.traits import MECHANISMS, scope_name
from infercalc_calc.step.collectives import ASSUMED_NODE_NETWORK
from infercalc_hardware.accelerator import UNKNOWN_VENDOR, Accelerator

_LOAD_WARNINGS = {
    Doubt.NEEDS_ALL_MEMORY: "The engine would not start with these memory settings. The speeds "
    "assume that it is given all of the memory, with small batch limits.",
    Doubt.PAST_CONTEXT: "This is past the model's context, so the engine starts only if the "
    "context is extended.",
    Doubt.NEAR_OVERLOAD: "Near overload: a replica at the slow end of its range would not keep up "
    "with this rate.",
}


def load_warnings(doubts: int) -> list[str]:
    return [text for doubt, text in _LOAD_WARNINGS.items() if doubts & doubt]


def setup_warnings(priced: PricedDeployment, context: Context) -> list[str]:
    return [
        *priced.deployment.model.warnings,
        *_hardware_warnings(priced),
        *_engine_warnings(priced),
        *_addition_warnings(priced),
        *_evidence_warnings(priced, context),
        *_price_warnings(priced, context),
    ]


def memory_size_note(accelerator: Accelerator) -> str | None:
    """Where an id covers several sizes of memory. A CUDA device with unified memory has one."""
    is_one_size = accelerator.vendor == "NVIDIA" or accelerator.id != accelerator.chip_id
    if is_one_size or not accelerator.unified_memory:
        return None
    return (
        f"{accelerator.id} means {accelerator.memory_gb_nominal:g} GB, its largest memory. For "
        f"less, name the size, as in {accelerator.id}-{accelerator.memory_gb_nominal / 2:.0f}gb."
    )


def _hardware_warnings(priced: PricedDeployment) -> list[str]:
    deployment, found = priced.deployment, []
    accelerator, layout = deployment.accelerator, deployment.layout
    if size := memory_size_note(accelerator):
        found.append(size)
    if not accelerator.memory_mib_reported:
        found.append(
            f"The memory that {accelerator.name} reports is unknown; a cautious share of the "
            "nominal is used."
        )
    if layout.devices > accelerator.devices_per_node and not accelerator.network_gb_s_per_device:
        found.append(
            f"The catalog has no network for {accelerator.name}: "
            f"{ASSUMED_NODE_NETWORK * 8 / 1e9:.0f} Gb/s a node is assumed."
        )
    if accelerator.fabric == "pcie" and layout.stage_devices > 2:
        found.append(
            "All-reduce over PCIe among more than two cards differs tenfold between hosts."
        )
    return found


def _engine_warnings(priced: PricedDeployment) -> list[str]:
    deployment, found = priced.deployment, []
    engine, release = deployment.engine, deployment.release
    if release.is_unknown and priced.basis != "calibrated":
        found.append(
            f"{engine.title} {str(release.name)[:40]} has not been measured, and is taken to be no "
            f"faster than {engine.newest_measured}."
        )
    if not engine.is_memory_checked:
        found.append(
            f"Memory overhead is an estimate: no start-up log of {engine.title} checks it."
        )
    declared = deployment.model.kv_dtype
    if declared and not priced.setup.kv_dtype and declared != deployment.kv_format.name:
        found.append(
            f"The checkpoint is calibrated for a {declared} cache; give kv_dtype to use one."
        )
    return found


def _addition_warnings(priced: PricedDeployment) -> list[str]:
    deployment, found = priced.deployment, []
    sees = deployment.architecture.params(Role.VISION) and not deployment.settings.text_only
    if sees and priced.setup.images is None:
        found.append("These speeds are for text alone. For prompts with images, give images.")
    if deployment.images.number:
        found.append("The time to fetch, decode and resize images on the CPU is not counted.")
    if deployment.adapters.in_use > deployment.adapters.slots:
        found.append(
            "There are more adapters than slots, so requests wait for one. The adapters are taken "
            "to be used evenly, and the time to load one into a slot is not counted."
        )
    elif deployment.adapters.slots:
        found.append("The slowdown from adapters rests on a few published runs, and is rough.")
    return found


def _evidence_warnings(priced: PricedDeployment, context: Context) -> list[str]:
    deployment, profile, found = priced.deployment, context.profile, []
    if priced.unbacked:
        names = ", ".join(MECHANISMS[name] for name in priced.unbacked)
        found.append(f"No measurement backs this part of the result: {names}.")
    if priced.basis == "unmeasured":
        vendor = deployment.accelerator.vendor.replace(UNKNOWN_VENDOR, "such")
        found.append(
            f"No {vendor} device has been measured, so the range is wide. "
            "Measure and calibrate before you buy."
        )
    if profile.calibrated and priced.basis != "calibrated":
        used = "its own" if profile.applies_to(deployment) else "the shipped"
        found.append(
            f"The profile is calibrated for {'; '.join(map(scope_name, profile.calibrated))}, on "
            f"no run with this model, setup and kind of load. It gives {used} coefficients, with "
            "the wide range."
        )
    return found


def _price_warnings(priced: PricedDeployment, context: Context) -> list[str]:
    setup, offer = priced.setup, priced.price.offer
    accelerator, devices = priced.deployment.accelerator, priced.setup.devices
    if priced.price.usd_per_device_hour is None:
        return [context.catalog.no_price_reason(accelerator.id, setup.provider, setup.price_kind)]
    if offer and offer.kind == "estimate":
        return ["The price is an analyst's estimate, and nobody's offer."]
    spans_machines = offer and offer.per_device and devices > accelerator.devices_per_node
    if offer and (spans_machines or not can_host(offer, accelerator, devices)):
        return [
            f"The price is that of separate machines ({offer.instance}). {devices} devices that "
            "are joined by fast links may cost more."
        ]
    return []

"""The columns that hold for a replica whatever its load."""

from dataclasses import asdict
from typing import Any

from infercalc.results.estimate import ReplicaEcho
from infercalc_calc.estimate.additions import DEFAULT_IMAGE_SIZE
from infercalc_calc.estimate.deploy import PricedDeployment
from infercalc_calc.estimate.price import HOURS_PER_MONTH
from infercalc_calc.memory.pool import budget
from infercalc_calc.memory.shards import adapter_bytes_per_device
from infercalc_calc.model.presets import preset_ids
from infercalc_hardware.offer import ANY_REGION


def replica_echo(priced: PricedDeployment) -> dict[str, Any]:
    """The setup with its defaults filled in. Given to `estimate`, it reproduces the result."""
    deployment, offer = priced.deployment, priced.price.offer
    settings = asdict(deployment.settings)
    adapters, has_images = deployment.adapters, deployment.images.number > 0
    del settings["block_tokens"]
    return {
        **{name: getattr(priced.setup, name) for name in ReplicaEcho.__annotations__},
        "model": name if (name := deployment.model.name) in preset_ids() else priced.setup.model,
        "hardware": deployment.accelerator.id,
        "engine": deployment.engine.name,
        "engine_version": deployment.release.name,
        "weight_dtype": deployment.precision.name,
        "kv_dtype": deployment.kv_format.name,
        **settings,
        "draft_kind": deployment.draft_kind,
        "draft_model": deployment.draft_model and priced.setup.draft_model,
        "acceptance_rate": float(deployment.speculation.acceptance_rate),
        "draft_cost": float(deployment.speculation.draft_cost),
        **_pools_echo(priced),
        "adapters": adapters.in_use if adapters.slots else None,
        "max_loras": adapters.slots or None,
        "max_lora_rank": adapters.rank if adapters.slots else None,
        "image_size": (priced.setup.image_size or DEFAULT_IMAGE_SIZE) if has_images else None,
        "provider": offer.provider if offer else priced.setup.provider,
        "price_kind": offer.kind if offer else priced.setup.price_kind,
        "usd_per_device_hour": priced.price.usd_per_device_hour,
    }


def _pools_echo(priced: PricedDeployment) -> dict[str, Any]:
    if not priced.prefill:
        return {}
    degrees = {
        f"prefill_{name}": getattr(priced.prefill.layout, name) for name in ("tp", "dp", "ep")
    }
    return degrees | {"decode_workers": priced.setup.decode_workers or 1}


def replica_facts(priced: PricedDeployment) -> dict[str, Any]:
    """The results that the load does not change."""
    memory, offer = budget(priced.deployment), priced.price.offer
    cheapest, dearest = priced.price.span or (None, None)
    rented = priced.fleet(replicas=1)
    hourly = priced.price.usd_per_device_hour and rented.usd_per_hour
    return {
        "cannot_start": priced.cannot_start,
        "devices": priced.setup.devices,
        "device_bytes": round(memory.device),
        "allowed_bytes_per_device": round(memory.allowed),
        "weight_bytes_per_device": round(memory.weights),
        "adapter_bytes_per_device": round(adapter_bytes_per_device(priced.deployment)),
        "image_tokens": round(priced.deployment.images.tokens),
        "overhead_bytes_per_device": round(memory.overhead),
        "kv_pool_bytes_per_device": round(max(memory.pool, 0)),
        "devices_billed": rented.devices_billed,
        "usd_per_hour": hourly,
        "usd_per_month": hourly and hourly * HOURS_PER_MONTH,
        "instance": offer and offer.instance,
        "region": offer.region if offer and offer.region != ANY_REGION else None,
        "term_months": offer and offer.term_months,
        "upfront": offer and offer.upfront,
        "price_as_of": offer and offer.as_of.isoformat(),
        "price_source": offer.source if offer else hourly and "given by the user",
        "usd_per_device_hour_min": cheapest,
        "usd_per_device_hour_max": dearest,
        "peaks": priced.deployment.accelerator.peaks,
        "basis": priced.basis,
    }

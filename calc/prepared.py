"""A setup made ready to predict: what holds for it whatever the lengths and the users."""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

from calc.budget import budget
from calc.cost import HOURS_PER_MONTH, Price, price
from calc.deployment import Deployment
from calc.model.load import load_model
from calc.model.model import Model
from calc.model.presets import preset_ids
from calc.predict import Case
from calc.profile import Basis, Profile
from calc.replica import replica
from calc.scenario import Setup
from calc.traits import mechanisms, traits
from hardware.catalog import Catalog


@dataclass(frozen=True)
class Context:
    """What names are looked up in, and predictions made with."""

    catalog: Catalog
    profile: Profile
    find_model: Callable[[str], Model] = load_model


@dataclass(frozen=True)
class Prepared:
    setup: Setup
    deployment: Deployment
    price: Price
    basis: Basis
    mechanisms: list[str]
    unbacked: list[str]  # those of them that no measurement covers
    case: Case

    def inputs(self) -> dict[str, Any]:
        """The setup with its defaults filled in. Given to `estimate`, it reproduces the result."""
        deployment, offer = self.deployment, self.price.offer
        settings = asdict(deployment.settings)
        del settings["block_tokens"]
        return {
            **self.setup.model_dump(include=set(Setup.model_fields)),
            "model": name if (name := deployment.model.name) in preset_ids() else self.setup.model,
            "hardware": deployment.accelerator.id,
            "engine": deployment.engine.name,
            "engine_version": deployment.release.version,
            "weight_dtype": deployment.precision.name,
            "kv_dtype": deployment.kv_format.name,
            **settings,
            "provider": offer.provider if offer else self.setup.provider,
            "price_kind": offer.kind if offer else self.setup.price_kind,
            "usd_per_device_hour": self.price.usd_per_device_hour,
        }

    def facts(self) -> dict[str, Any]:
        """The results that the load does not change."""
        memory, offer = budget(self.deployment), self.price.offer
        cheapest, dearest = self.price.span or (None, None)
        hourly = None if self.price.usd_per_device_hour is None else self.case.usd_per_hour
        return {
            "devices": self.deployment.layout.devices,
            "device_bytes": round(memory.device),
            "allowed_bytes_per_device": round(memory.allowed),
            "weight_bytes_per_device": round(memory.weights),
            "overhead_bytes_per_device": round(memory.overhead),
            "kv_pool_bytes_per_device": round(max(memory.pool, 0)),
            "usd_per_hour": hourly,
            "usd_per_month": hourly and hourly * HOURS_PER_MONTH,
            "instance": offer and offer.instance,
            "price_as_of": offer and offer.as_of.isoformat(),
            "price_source": offer.source if offer else hourly and "given by the user",
            "usd_per_device_hour_min": cheapest,
            "usd_per_device_hour_max": dearest,
            "peaks": self.deployment.accelerator.peaks,
            "basis": self.basis,
        }


def prepare(
    setup: Setup, context: Context, is_open: bool = False, cached: bool = False
) -> Prepared:
    """`is_open` and `cached` say whether the load has random arrivals, and a shared prefix."""
    deployment = setup.deployment(context.catalog, context.find_model)
    profile, devices = context.profile, deployment.layout.devices
    rate = price(setup, context.catalog, devices)
    used = mechanisms(deployment, is_open, cached)
    basis = profile.basis(deployment, used)
    case = Case(
        replica=replica(deployment),
        coefficients=profile.coefficients(traits(deployment)),
        ranges=profile.ranges_for(basis),
        usd_per_hour=(rate.usd_per_device_hour or math.nan) * devices,
        max_model_len=deployment.settings.max_model_len or 0,
    )
    return Prepared(setup, deployment, rate, basis, used, profile.unbacked(deployment, used), case)

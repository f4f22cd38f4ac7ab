"""What remains in doubt about a plan."""

from infercalc_calc.engines.deployment import Deployment
from infercalc_calc.estimate.price import Fleet
from infercalc_calc.memory.tiers import HOST_BANDWIDTH
from infercalc_calc.model.precision import WIDE


def quality_warnings(deployment: Deployment) -> list[str]:
    own = (*WIDE, deployment.model.precision.name)
    if deployment.precision.name in own and deployment.kv_format.name in WIDE:
        return []
    return ["What a narrower format does to the quality of answers is not modelled."]


def host_cache_warnings(deployment: Deployment) -> list[str]:
    if not deployment.settings.kv_offload_gb:
        return []
    return [
        f"The CPU cache is taken to load at {HOST_BANDWIDTH / 1e9:g} GB/s a device, as published "
        "for an H100. Whether the hosts have that memory is not checked."
    ]


def fleet_warnings(fleet: Fleet) -> list[str]:
    if fleet.price.offer and fleet.price.offer.kind == "spot":
        return ["Spot instances can be taken back at short notice; see spare_replicas."]
    return []

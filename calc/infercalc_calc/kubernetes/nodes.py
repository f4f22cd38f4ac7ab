"""Which nodes a pool's pods ask for, and how they are spread over them."""

import re
from typing import Any

from infercalc_calc.estimate.price import Fleet
from infercalc_calc.inputs.budget import Loss
from infercalc_hardware.accelerator import Accelerator
from infercalc_intake.errors import InputError

HOST, ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
RESOURCES = {
    "NVIDIA": "nvidia.com/gpu",
    "AMD": "amd.com/gpu",
    "Google": "google.com/tpu",
    "Intel": "gpu.intel.com/xe",
}
_LABEL_VALUE = re.compile(r"[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?", re.ASCII)
_LARGEST_HOST, _HOST_IN_A_RACK = 16, 4  # a link among more devices than that spans a rack
_LABEL_THEIR_INSTANCES = ("aws", "azure", "gcp")
_GKE_TPUS = {
    "tpu-v5e": ("tpu-v5-lite-podslice", {1: "1x1", 4: "2x2", 8: "2x4"}),
    "tpu-v6e": ("tpu-v6e-slice", {1: "1x1", 4: "2x2", 8: "2x4"}),
    "tpu-v5p": ("tpu-v5p-slice", {4: "2x2x1"}),
    "tpu-v7": ("tpu7x", {4: "2x2x1"}),
}
"""Each one's label, and the topologies of one host by their number of chips."""


def nodes_per_replica(device: Accelerator, fleet: Fleet) -> int:
    """The fewest hosts that take equal parts of a replica."""
    offer, devices = fleet.price.offer, fleet.replica_devices
    host = device.devices_per_node if device.devices_per_node <= _LARGEST_HOST else _HOST_IN_A_RACK
    if offer and not offer.per_device:
        host = min(host, offer.devices)
    return next(nodes for nodes in range(-(-devices // host), devices + 1) if devices % nodes == 0)


def node_selector(device: Accelerator, fleet: Fleet) -> dict[str, str]:
    """The instance that was priced, or else the GPU Operator's label. Empty if neither is known."""
    if device.id in _GKE_TPUS:
        return _tpu_selector(device, fleet.replica_devices)
    offer = fleet.price.offer
    if (
        offer
        and offer.provider in _LABEL_THEIR_INSTANCES
        and _LABEL_VALUE.fullmatch(offer.instance)
    ):
        return {"node.kubernetes.io/instance-type": offer.instance}
    product = next(iter(device.driver_names), "").replace(" ", "-")
    is_known = device.vendor == "NVIDIA" and _LABEL_VALUE.fullmatch(product)
    return {"nvidia.com/gpu.product": product} if is_known else {}


def _tpu_selector(device: Accelerator, chips: int) -> dict[str, str]:
    label, topologies = _GKE_TPUS[device.id]
    if chips not in topologies:
        raise InputError(
            f"manifests: a replica on {device.id} must fill one host, and this one has {chips} "
            f"chips. Give tp {' or '.join(map(str, topologies))}."
        )
    return {
        "cloud.google.com/gke-tpu-accelerator": label,
        "cloud.google.com/gke-tpu-topology": topologies[chips],
    }


def spread(fleet: Fleet, survive: Loss | None, labels: dict[str, str]) -> list[dict[str, Any]]:
    """A rule where the plan counts on the spread, and otherwise a wish. `fleet` is the smallest."""

    def over(key: str, least: int = 0) -> dict[str, Any]:
        binds = {"whenUnsatisfiable": "DoNotSchedule", "minDomains": least}
        return {
            "topologyKey": key,
            "maxSkew": 1,
            **(binds if least > 1 else {"whenUnsatisfiable": "ScheduleAnyway"}),
            "labelSelector": {"matchLabels": labels},
        }

    if survive is Loss.ZONE:
        return [over(ZONE, fleet.spread), over(HOST)]
    return [over(HOST, fleet.spread)]

"""The like workers that one Kubernetes object runs."""

from typing import NamedTuple

from infercalc_calc.budget.pools import Pool
from infercalc_calc.engines.deployment import Deployment
from infercalc_calc.estimate.price import Fleet


class Workers(NamedTuple):
    deployment: Deployment
    fleet: Fleet  # in which each counts as a replica
    cold_start_s: float


def workers_of(pool: Pool) -> list[Workers]:
    """The first month's replicas; or else all their prefill workers, and all their decode ones."""
    replica, fleet = pool.replica, pool.fleets[0]
    if not replica.prefill:
        return [Workers(replica.deployment, fleet, pool.cold_start_s)]
    phases = (
        (replica.prefill, replica.setup.prefill_workers or 1),
        (replica.deployment, replica.setup.decode_workers or 1),
    )
    return [
        Workers(
            deployment,
            fleet._replace(
                replicas=fleet.replicas * count, replica_devices=deployment.layout.devices
            ),
            pool.cold_start_s,
        )
        for deployment, count in phases
    ]

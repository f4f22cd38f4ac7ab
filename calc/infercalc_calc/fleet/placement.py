"""Replicas on hosts and in zones, with the spares that it takes to lose one of them."""

from infercalc_calc.estimate.price import Fleet, Price
from infercalc_calc.inputs.budget import Loss
from infercalc_calc.inputs.plan import PlanInputs


def placed(question: PlanInputs, replicas: int, replica_devices: int, price: Price) -> Fleet:
    """So many replicas on the fewest hosts. The spares are those that the worst loss takes."""
    spread = 1
    if question.survive is Loss.ZONE:
        spread = question.zones
    elif question.survive is Loss.HOST or question.spare_replicas:
        spread = max(-(-replicas // _per_host(replica_devices, price)), 2)
    if question.survive in (Loss.HOST, Loss.ZONE):
        lost = -(-replicas // spread)
    else:
        lost = int(question.survive is Loss.REPLICA)
    return Fleet(replicas, replica_devices, price, lost + question.spare_replicas, spread)


def keeping(question: PlanInputs, working: int, replica_devices: int, price: Price) -> Fleet:
    """The smallest fleet that keeps so many replicas working, and its spares, after the loss."""
    left = working + question.spare_replicas
    if question.survive is Loss.ZONE:
        replicas = left + -(-left // (question.zones - 1))
    elif question.survive is Loss.HOST:
        per_host = _per_host(replica_devices, price)
        other_hosts = -(-left // per_host)
        replicas = left + -(-left // other_hosts)
        if other_hosts > 1:  # fewer replicas than this would crowd onto one host less
            replicas = max(replicas, other_hosts * per_host + 1)
    else:
        replicas = left + (question.survive is Loss.REPLICA)
    return placed(question, replicas, replica_devices, price)._replace(spares=replicas - working)


def on_fullest_host(fleet: Fleet) -> int:
    """The replicas that the loss of one host can take."""
    return min(-(-fleet.replicas // fleet.spread), _per_host(fleet.replica_devices, fleet.price))


def _per_host(replica_devices: int, price: Price) -> int:
    """At a price for each device, every replica rents a machine of its own."""
    return max(price.instance_devices // replica_devices, 1)

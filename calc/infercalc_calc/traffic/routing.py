"""How a router shares requests among replicas."""

import numpy as np

from infercalc_calc.arrays import Real
from infercalc_calc.inputs.kinds import Routing


def routed_arrival_cv(arrival_cv: Real, replicas: Real, routing: Routing) -> Real:
    """The spread of the gaps that one replica sees (Whitt, "The Queueing Network Analyzer", 1983).

    Taking turns adds up several gaps, which evens them out. A random choice makes arrivals Poisson.
    Choosing the least loaded does at least as well as taking turns, and is counted as that.
    Following prefixes takes no notice of the last request, and is counted as random.
    """
    variance, replicas = arrival_cv * arrival_cv, np.maximum(replicas, 1)
    if routing in (Routing.RANDOM, Routing.PREFIX):
        return np.sqrt(1 + (variance - 1) / replicas)
    return np.sqrt(variance / replicas)

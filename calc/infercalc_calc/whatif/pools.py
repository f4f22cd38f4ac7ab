"""The pools that `compare` sets beside a replica: it decodes, and others like it prefill."""

from infercalc_calc.estimate.deploy import PricedDeployment
from infercalc_calc.serving.open import OpenLoop
from infercalc_calc.serving.pools import as_prefilled
from infercalc_calc.traffic.workload import Workload

PREFILL_LOAD = 0.7  # the share of its capacity that a prefill worker may be given


def prefill_workers_needed(priced: PricedDeployment, load: Workload, rate: float) -> float:
    """For `rate` requests a second; not rounded."""
    return (
        rate / PREFILL_LOAD / float(OpenLoop(priced.predictor.station, as_prefilled(load)).capacity)
    )

"""Generation with no KV cache: every token is a prefill of all that came before it."""

import math
from typing import NamedTuple

from infercalc_calc.estimate.predict import Predictor
from infercalc_calc.serving.static import static_batch
from infercalc_calc.step.roofline import mean_context
from infercalc_calc.traffic.workload import Load, Workload


class Uncached(NamedTuple):
    """Means, in seconds. TTFT and TPOT are infinite where the replica is overloaded."""

    ttft: float
    tpot: float
    throughput: float  # output tokens a second


def without_cache(predictor: Predictor, load: Workload) -> Uncached:
    """Users share each pass. Random arrivals share the replica: times grow by 1 ÷ (1 − load)."""
    users = load.concurrency if load.load <= Load.CLOSED else 1

    def one_pass(tokens: float) -> float:
        batch = Workload(Load.STATIC, users, 0, tokens, 1)
        return float(static_batch(predictor.station, batch).ttft)

    first = one_pass(float(load.input_tokens))
    later = one_pass(float(mean_context(load.input_tokens, load.output_tokens)))
    request = first + float(load.output_tokens - 1) * later
    most = float(users * load.output_tokens) / request
    if load.load != Load.OPEN:
        return Uncached(first, later, most)
    idle = 1 - float(load.rate) * request
    if idle <= 0:
        return Uncached(math.inf, math.inf, most)
    return Uncached(first / idle, later / idle, float(load.rate * load.output_tokens))

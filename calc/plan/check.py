"""One planned replica looked at more closely: replayed, and at other loads."""

import numpy as np

from calc.arrays import Array
from calc.predict import Case
from calc.queueing import MAX_UTILISATION, Tails, capacity
from calc.replay import Requests, draw_requests, replay
from calc.traffic.trace import Trace
from calc.workload import Workload
from intake.text import Progress

FEWEST_REQUESTS, MOST_REQUESTS = 4000, 40_000
TURNOVERS = 30  # times that the running requests are all replaced in one replay
CURVE_POINTS = 24


def requests_for(workload: Workload, running: float, busy: Trace | None, seed: int = 0) -> Requests:
    """Drawn at random; or a trace's busy period, with its bursts, at this replica's rate."""
    if busy is None:
        count = int(np.clip(TURNOVERS * running, FEWEST_REQUESTS, MOST_REQUESTS))
        return draw_requests(workload, count, seed)
    played = busy.rescaled(float(workload.rate))
    columns = (played.arrival_s, played.input_tokens, played.output_tokens)
    return Requests(*(each[:MOST_REQUESTS].astype(float) for each in columns))


def replayed_tails(
    case: Case,
    requests: Requests,
    prefix_share: float,
    percentile: float,
    progress: Progress | None = None,
) -> Tails:
    def report(done: int, total: int) -> None:
        if progress:
            progress(done / total)

    served = replay(case.replica, case.coefficients, requests, prefix_share, report)
    return served.steady().tails(percentile)


def curve_rates(case: Case, workload: Workload) -> Array:
    """From nearly idle to nearly overloaded, with the workload's own rate among them."""
    most = capacity(case.replica, case.coefficients, workload)
    return np.unique(
        np.append(np.linspace(0.02, MAX_UTILISATION, CURVE_POINTS) * most, workload.rate)
    )

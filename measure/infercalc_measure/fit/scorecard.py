"""The errors that the manual states. Each publisher's n rows count as √n."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from infercalc_calc.arrays import Array, Index, take
from infercalc_calc.serving.open import OpenLoop
from infercalc_measure.fit.accuracy import Mask
from infercalc_measure.fit.figures import LogFigures, observed_figures, typical
from infercalc_measure.fit.published_fit import group_sizes
from infercalc_measure.published import published_rows
from infercalc_measure.rows import METRICS, Rows

LOADED = 1.5  # times a sweep's lowest TPOT, from which a run says something of its capacity
RECENT_VLLM = "0.8.0"


def column(name: str) -> Any:
    return np.array([row.get(name, "") for row in published_rows()])


def capacity_errors(rows: Rows, index: Index, values: Array) -> Array:
    """ln(predicted ÷ measured) of the rate that gives each loaded, steady run's TPOT; else NaN.

    The predicted rate is the highest at which an endless run is no slower and is not overloaded.
    `values` has a row of coefficients for each of the rows at `index`.
    """
    observed = observed_figures(rows)
    has_mean = ~np.isnan(observed[:, 1])
    tpot = np.where(has_mean, observed[:, 1], observed[:, 4]) / 1e3
    lowest: dict[str, float] = defaultdict(lambda: np.inf)
    for sweep, seconds in zip(column("setup"), tpot, strict=True):
        lowest[sweep] = np.fmin(lowest[sweep], seconds)
    loaded = (column("steady") == "true") & (tpot >= [LOADED * lowest[s] for s in column("setup")])
    errors, chosen = np.full(len(index), np.nan), index[loaded[index]]
    if len(chosen):
        station = LogFigures(rows).stations(chosen, values[loaded[index]])
        workload = take(rows.workload, chosen)._replace(requests=np.inf)
        loop, share = OpenLoop(station, workload), np.zeros(len(chosen))
        for halving in range(1, 15):
            rate = (share + 2.0**-halving) * loop.capacity
            found = np.where(
                has_mean[chosen], loop.means(rate).tpot, loop.tails([50], rate)[0].tpot
            )
            share += 2.0**-halving * (found <= tpot[chosen])
        errors[loaded[index]] = np.log(np.maximum(share, 1e-3) * loop.capacity / workload.rate)
    return errors


def scorecard(rows: Rows, errors: Array, capacity: Array) -> list[dict[str, Any]]:
    """`errors` has the `FIGURES` of every published row, and NaN for those that do not count."""
    columns = dict(zip(METRICS, typical(errors).T, strict=True))
    at_a_rate = {"capacity": capacity, "ttft_p99_ms": errors[:, 5], "tpot_p99_ms": errors[:, 6]}
    found = []
    for group, chosen in groups(rows):
        for metric, error in (columns | at_a_rate).items():
            if len(index := np.flatnonzero(chosen & ~np.isnan(error))):
                size = np.abs(np.expm1(error[index]))
                median, p90 = np.quantile(
                    size, [0.5, 0.9], weights=votes(index), method="inverted_cdf"
                )
                figures = {"median": round(float(median), 4), "p90": round(float(p90), 4)}
                found.append({"group": group, "metric": metric, "rows": len(index), **figures})
    return found


def votes(index: Index) -> Array:
    return np.asarray(group_sizes(column("source")[index].tolist()) ** -0.5)


def groups(rows: Rows) -> Iterator[tuple[str, Mask]]:
    file, is_closed = column("file"), column("load") == "closed"
    is_everyday = [
        not d.architecture.routing
        and d.engine.name == "vllm"
        and d.release.since(RECENT_VLLM)
        and d.accelerator.vendor == "NVIDIA"
        and d.layout.devices <= 2
        for d in (each.deployment for each in rows.priced)
    ]
    yield "steady at a rate", column("steady") == "true"
    yield "everyday closed loops", is_closed & np.array(is_everyday) & (file != "large_models.csv")
    yield "serving_more.csv", file == "serving_more.csv"
    is_large, is_pooled = file == "large_models.csv", column("prefill_workers") != ""
    yield "large models in one pool", is_large & ~is_pooled
    yield "separate pools", is_pooled
    yield "serving.csv", file == "serving.csv"

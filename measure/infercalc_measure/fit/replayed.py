"""The replay against runs at a rate, so that it is scored as the formulas are."""

import numpy as np

from infercalc_calc.arrays import Array, take
from infercalc_calc.serving.replay import replay
from infercalc_calc.serving.replay.requests import draw_requests
from infercalc_calc.serving.station import Station
from infercalc_calc.traffic.workload import Workload
from infercalc_measure.fit.accuracy import Mask
from infercalc_measure.fit.figures import FIGURES, LogFigures, observed_figures
from infercalc_measure.rows import Rows

REQUESTS = 4000  # for each row: short runs are repeated, and long ones cut


def replay_errors(rows: Rows, values: Array, chosen: Mask) -> Array:
    """ln(replayed ÷ measured), rows × `FIGURES`. `values` has the coefficients of every row."""
    stations = LogFigures(rows).stations(np.arange(len(rows)), values)
    figures = np.full((len(rows), len(FIGURES)), np.nan)
    for row in np.flatnonzero(chosen).tolist():
        station, workload = take(stations, row), take(rows.workload, row)
        count = int(min(workload.requests, REQUESTS))
        runs = [
            _figures(station, workload, count, seed) for seed in range(min(REQUESTS // count, 20))
        ]
        figures[row] = np.median(runs, axis=0)
    return np.asarray(np.log(figures / observed_figures(rows)))


def _figures(station: Station, workload: Workload, count: int, seed: int) -> list[float]:
    requests = draw_requests(workload, count, float(station.scheduler.max_tokens), seed)
    run = replay(station, requests)
    seconds = (run.arrival_s + run.latency).max()
    times = [run.ttft.mean(), np.nanmean(run.tpot), *run.tails(50)[:2], *run.tails(99)[:2]]
    ttft, tpot, *tails = 1e3 * np.array(times)
    return [ttft, tpot, requests.output_tokens.sum() / seconds, *tails]

"""The figures that a fit compares: three means, and under a rate the medians and the tails."""

import numpy as np

from infercalc_calc.arrays import Array, Index, stack, take
from infercalc_calc.estimate.predict import serve
from infercalc_calc.profile.coefficients import Coefficients, bounded
from infercalc_calc.profile.stored import Profile
from infercalc_calc.serving.pools import open_loop
from infercalc_calc.serving.station import Station
from infercalc_calc.traffic.workload import Load
from infercalc_measure.rows import METRICS, Rows

FIGURES = (*METRICS, "ttft_p50_ms", "tpot_p50_ms", "ttft_p99_ms", "tpot_p99_ms")
_ENDLESS_MS = 1e7  # stands in for the times of a replica that is overloaded for ever
_BLOCK_ROWS = 8192


def observed_figures(rows: Rows) -> Array:
    """Rows × `FIGURES`, with NaN for what was not measured. A median is not taken for a mean."""
    tails = [[getattr(run, name) or np.nan for name in FIGURES[3:]] for run in rows.measurements]
    figures = np.hstack([rows.observed, np.reshape(tails, (-1, 4))])
    is_open = np.asarray(rows.workload.load == Load.OPEN)
    medians = is_open & np.array([run.stat == "median" for run in rows.measurements], bool)
    figures[medians, 3:5], figures[medians, :2] = figures[medians, :2], np.nan
    figures[~is_open, 3:] = np.nan
    return figures


class LogFigures:
    """ln of the `FIGURES` of some rows, for trial values of their coefficients."""

    def __init__(self, rows: Rows) -> None:
        self._stations = take(stack([each.predictor.station for each in rows.setups]), rows.which)
        self._workload = rows.workload

    def stations(self, index: Index, values: Array) -> Station:
        """Those of the rows at `index`. `values` has a row of coefficients for each."""
        coefficients = Coefficients(*np.ascontiguousarray(values.T))
        stations = self._stations
        if not np.asarray(stations.prefill_workers)[index].any():
            stations = stations._replace(prefill_pool=())
        return take(stations, index)._replace(coefficients=coefficients)

    def __call__(self, index: Index, values: Array) -> Array:
        figures = np.full((len(index), len(FIGURES)), np.nan)
        is_open = np.asarray(self._workload.load)[index] == Load.OPEN
        kinds = is_open + 2 * (np.asarray(self._stations.prefill_workers)[index] > 0)
        for kind in (np.flatnonzero(kinds == each) for each in range(4)):
            for start in range(0, len(kind), _BLOCK_ROWS):
                block = kind[start : start + _BLOCK_ROWS]
                found = self._solved(index[block], values[block], bool(is_open[block[0]]))
                figures[block, : len(found)] = np.transpose(found)
        figures[:, [0, 1, 3, 4, 5, 6]] = np.minimum(
            1e3 * figures[:, [0, 1, 3, 4, 5, 6]], _ENDLESS_MS
        )
        return np.asarray(np.log(figures))

    def _solved(self, index: Index, values: Array, is_open: bool) -> list[Array]:
        station, workload = self.stations(index, values), take(self._workload, index)
        if not is_open:
            return list(map(np.asarray, serve(station, workload)[:3]))
        loop = open_loop(station, workload)
        median, tail = loop.tails([50, 99])
        return list(map(np.asarray, (*loop.means()[:3], *median[:2], *tail[:2])))


def coefficient_values(rows: Rows, index: Index, profile: Profile) -> Array:
    """A row of coefficients for each of the rows at `index`."""
    logs = np.array([profile.logs(profile.traits(each.deployment)) for each in rows.setups])
    return np.asarray(bounded(logs)[rows.which[index]])


def log_errors(rows: Rows, index: Index, profile: Profile) -> Array:
    """ln(predicted ÷ measured) under a profile, rows × `FIGURES`; NaN where not measured."""
    predicted = LogFigures(rows)(index, coefficient_values(rows, index, profile))
    return np.asarray(predicted - np.log(observed_figures(rows)[index]))


def typical(errors: Array) -> Array:
    """Rows × `METRICS`: the errors of the means, or of the medians where a run gives only those."""
    times = np.where(np.isnan(errors[:, :2]), errors[:, 3:5], errors[:, :2])
    return np.column_stack([times, errors[:, 2]])

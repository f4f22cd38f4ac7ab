"""Whether runs that miss every prediction for their device would suit another device."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from infercalc_calc.arrays import Array
from infercalc_calc.engines import find_engine
from infercalc_calc.estimate.deploy import Context
from infercalc_measure.compare import predicted_columns
from infercalc_measure.measurement import Measurement
from infercalc_measure.rows import METRICS, to_rows

SCREENING_ROWS = 8  # a device must suit these before it is tried on the rest


def likelier_devices(runs: Sequence[Measurement], context: Context) -> list[str]:
    """Devices whose ranges hold all of one device's runs, closest first, if its own hold none."""
    if _judged(runs, context)[0].any():
        return []
    engines = [find_engine(name) for name in {run.engine for run in runs}]
    errors = {}
    for device in context.catalog.accelerators.values():
        if not all(engine.runs_on(device) for engine in engines):
            continue
        for tried in (runs[:SCREENING_ROWS], runs):
            moved = [run.model_copy(update={"hardware": device.id}) for run in tried]
            within, error = _judged(moved, context)
            if not within.all():
                break
        else:
            errors[device.id] = float(np.nanmean(np.abs(error)))
    return sorted(errors, key=errors.__getitem__)


def _judged(runs: Sequence[Measurement], context: Context) -> tuple[NDArray[np.bool_], Array]:
    """Whether each run has all its figures within their ranges, and ln(predicted ÷ measured)."""
    rows = to_rows(runs, context)
    if rows.errors:
        return np.zeros(len(runs), bool), np.full((len(runs), len(METRICS)), np.inf)
    columns = predicted_columns(rows)
    low, middle, high = (
        np.column_stack([columns[metric + end] for metric in METRICS])
        for end in ("_low", "", "_high")
    )
    within = np.isnan(rows.observed) | ((low <= rows.observed) & (rows.observed <= high))
    return np.asarray(within.all(axis=1)), np.log(middle / rows.observed)

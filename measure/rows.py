"""Measurements as the engine sees them: prepared setups, a workload, and what was observed."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from calc.arrays import Array, Index, stack
from calc.prepared import Context, Prepared, prepare
from calc.scenario import Scenario, Setup
from calc.workload import Load, Workload
from intake.errors import InputError
from intake.values import validated
from measure.measurement import Measurement

METRICS = ("ttft_ms", "tpot_ms", "output_tok_s")
_SHARED_FIELDS = set(Scenario.model_fields) & set(Measurement.model_fields)


@dataclass(frozen=True)
class Rows:
    """Row i is `measurements[i]`, which ran on `setups[which[i]]`."""

    measurements: list[Measurement]
    setups: list[Prepared]
    which: Index
    workload: Workload
    observed: Array  # rows × METRICS; NaN where a figure was not measured
    errors: dict[int, str]  # measurements left out, by their place in the list given

    def __len__(self) -> int:
        return len(self.measurements)

    @property
    def prepared(self) -> list[Prepared]:
        return [self.setups[index] for index in self.which]


def scenario_of(measurement: Measurement) -> Scenario:
    fields = measurement.model_dump(include=_SHARED_FIELDS, exclude_none=True)
    fields.pop("concurrency" if measurement.load == "open" else "rate", None)
    return validated(Scenario, {**fields, "prefix_share": min(measurement.cached_share or 0, 0.99)})


def to_rows(measurements: Sequence[Measurement], context: Context) -> Rows:
    """Those that name a known model, device and layout; the others are listed in `errors`."""
    kept, workloads, which, errors = [], [], [], {}
    places: dict[tuple[object, ...], int] = {}
    setups: list[Prepared] = []
    for place, measurement in enumerate(measurements):
        try:
            scenario = scenario_of(measurement)
            workload = scenario.workload()
            kind = bool(workload.load == Load.OPEN), scenario.prefix_share > 0.05
            key = (*(getattr(scenario, name) for name in Setup.model_fields), *kind)
            if key not in places:
                setups.append(prepare(scenario, context, *kind))
                places[key] = len(setups) - 1
        except InputError as error:
            errors[place] = str(error)
            continue
        kept.append(measurement)
        workloads.append(workload)
        which.append(places[key])
    observed = np.array([[getattr(row, name) for name in METRICS] for row in kept], dtype=float)
    workload = stack(workloads) if kept else Workload(*np.empty((len(Workload._fields), 0)))
    return Rows(kept, setups, np.array(which, np.intp), workload, observed.reshape(-1, 3), errors)

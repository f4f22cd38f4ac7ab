"""Measurements as the engine sees them: prepared setups, a workload, and what was observed."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from infercalc_calc.arrays import Array, Index, stack
from infercalc_calc.estimate.additions import with_image_tokens
from infercalc_calc.estimate.deploy import Context, PricedDeployment, deploy
from infercalc_calc.estimate.load import workload_of
from infercalc_calc.inputs.estimate import EstimateInputs, ReplicaInputs
from infercalc_calc.traffic.workload import Load, Workload
from infercalc_intake.errors import InputError
from infercalc_intake.values import validated
from infercalc_measure.loads import is_burst, sent_at_once
from infercalc_measure.measurement import Measurement

METRICS = ("ttft_ms", "tpot_ms", "output_tok_s")
MOST_SHARE = 0.99  # of a prompt cached, or of drafts accepted, that a scenario takes
_SHARED_FIELDS = set(EstimateInputs.model_fields) & set(Measurement.model_fields)


@dataclass(frozen=True)
class Rows:
    """Row i is `measurements[i]`, which ran on `setups[which[i]]`."""

    measurements: list[Measurement]
    setups: list[PricedDeployment]
    which: Index
    workload: Workload
    observed: Array  # rows × METRICS; NaN where a figure was not measured
    errors: dict[int, str]  # measurements left out, by their place in the list given

    def __len__(self) -> int:
        return len(self.measurements)

    @property
    def places(self) -> list[int]:
        """Each row's place in the list given."""
        return [place for place in range(len(self) + len(self.errors)) if place not in self.errors]

    @property
    def priced(self) -> list[PricedDeployment]:
        return [self.setups[index] for index in self.which]


def scenario_of(measurement: Measurement) -> EstimateInputs:
    fields = measurement.model_dump(include=_SHARED_FIELDS, exclude_none=True)
    fields.pop("concurrency" if measurement.load == "open" else "rate", None)
    fields["model"] = measurement.same_shape_as or measurement.model
    if limit := measurement.max_concurrency_limit:
        fields["max_num_seqs"] = min(limit, measurement.max_num_seqs or limit)
    fields["prefix_share"] = min(measurement.cached_share or 0, MOST_SHARE)
    if measurement.acceptance_rate is not None:
        fields |= {
            "acceptance_rate": min(measurement.acceptance_rate, MOST_SHARE),
            "accept_length": None,
        }
    elif length := measurement.accept_length:
        drafted = fields.setdefault("draft_tokens", math.floor(length) if length > 1 else 0)
        fields["accept_length"] = min(length, drafted + 1)
    return validated(EstimateInputs, fields)


def _as_run(measurement: Measurement) -> Measurement:
    """A short burst that is filed under its rate is modelled as the burst that it was."""
    if not is_burst(fields := vars(measurement)):
        return measurement
    return measurement.model_copy(update={"rate": None, "ttft_ms": None} | sent_at_once(fields))


def to_rows(measurements: Sequence[Measurement], context: Context) -> Rows:
    """Those that name a known model, device and layout; the others are listed in `errors`."""
    kept, workloads, which, errors = [], [], [], {}
    places: dict[tuple[object, ...], int] = {}
    unusable: dict[tuple[object, ...], str] = {}  # so that the Hub is asked once for a bad name
    setups: list[PricedDeployment] = []
    for place, measurement in enumerate(map(_as_run, measurements)):
        try:
            scenario = scenario_of(measurement)
            workload = workload_of(scenario)
            kind = bool(workload.load == Load.OPEN), scenario.prefix_share > 0.05
            key = (*(getattr(scenario, name) for name in ReplicaInputs.model_fields), *kind)
        except InputError as error:
            errors[place] = str(error)
            continue
        if key not in places and key not in unusable:
            try:
                setups.append(deploy(scenario, context, *kind))
                places[key] = len(setups) - 1
            except InputError as error:
                unusable[key] = str(error)
        if key in unusable:
            errors[place] = unusable[key]
            continue
        kept.append(measurement)
        workloads.append(with_image_tokens(workload, setups[places[key]].deployment.images.tokens))
        which.append(places[key])
    observed = np.array([[getattr(row, name) for name in METRICS] for row in kept], dtype=float)
    workload = stack(workloads) if kept else Workload(*np.empty((len(Workload._fields), 0)))
    return Rows(kept, setups, np.array(which, np.intp), workload, observed.reshape(-1, 3), errors)

"""One replica under one load."""

from typing import Any

import numpy as np

from calc.arrays import stack
from calc.cautions import load_warnings, setup_warnings
from calc.details import memory_details, time_details, work_details
from calc.prepared import Context, prepare
from calc.remedies import remedies
from calc.scenario import Scenario
from calc.table import estimate_columns, traffic_columns
from calc.workload import Load
from infercalc import __version__
from infercalc.api.context import File, make_context
from infercalc.export import plain
from infercalc.verdict import verdict
from intake.values import validated
from measure.published import nearest


def estimate(
    model: str,
    hardware: str,
    *,
    profile: File | None = None,
    catalog: File | None = None,
    **scenario: Any,
) -> dict[str, Any]:
    """Memory, speed and cost of one replica, with ranges and warnings.

    `scenario` takes the flags of `infercalc estimate`, such as `tp=2, concurrency=32`. The result
    begins with every input, defaults filled in. A figure that does not exist is None.
    """
    return estimate_in(
        make_context(profile, catalog), {**scenario, "model": model, "hardware": hardware}
    )


def estimate_in(context: Context, inputs: dict[str, Any]) -> dict[str, Any]:
    """`estimate`, for callers that hold a context."""
    scenario = validated(Scenario, {name: v for name, v in inputs.items() if v is not None})
    workload = scenario.workload(scenario.max_model_len)
    prepared = prepare(scenario, context, workload.load == Load.OPEN, scenario.prefix_share > 0)
    rows, percentile = stack([workload]), np.array([scenario.percentile])
    columns = estimate_columns([prepared], np.zeros(1, np.intp), rows, percentile)
    flags = int(columns.pop("flags")[0])
    row = {name: plain(v[0]) for name, v in (traffic_columns(rows, percentile) | columns).items()}
    result = {**prepared.inputs(), **row, **prepared.facts(), **memory_details(prepared, workload)}
    batch = max(result["running"] or 1, 1)
    timing = time_details(prepared, workload, batch)
    result |= work_details(prepared, workload, batch)
    result |= timing if result["tpot_ms"] else dict.fromkeys(timing)
    result |= {
        "profile": context.profile.name,
        "infercalc_version": __version__,
        "warnings": [*load_warnings(flags), *setup_warnings(prepared, context)],
        "remedies": [] if result["fits"] else remedies(prepared, workload, context),
        "nearest": nearest(prepared.deployment, workload),
    }
    result["verdict"] = verdict(result, prepared.deployment)
    return dict(plain(result))

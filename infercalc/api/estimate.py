"""One replica under one load."""

from pathlib import Path
from typing import Any, Unpack, cast

import numpy as np

from infercalc import __version__
from infercalc.api.context import make_context
from infercalc.arguments import EstimateArguments, File
from infercalc.columns.details import memory_details, time_details, work_details
from infercalc.columns.replica import replica_echo, replica_facts
from infercalc.export import plain
from infercalc.results.estimate import Estimate
from infercalc.words.estimate import verdict
from infercalc.words.warnings import load_warnings, setup_warnings
from infercalc_calc.arrays import stack
from infercalc_calc.estimate.additions import with_image_tokens
from infercalc_calc.estimate.deploy import Context, PricedDeployment
from infercalc_calc.estimate.from_command import with_command
from infercalc_calc.estimate.remedies import remedies
from infercalc_calc.estimate.scenario import Scenario, deploy_under_load
from infercalc_calc.estimate.table import estimate_columns, traffic_columns
from infercalc_calc.inputs.estimate import EstimateInputs
from infercalc_calc.traffic.workload import Workload
from infercalc_intake.values import validated
from infercalc_measure.published import nearest

Row = dict[str, Any]


def estimate(
    model: str | Path | None = None,
    hardware: str | None = None,
    *,
    command: str | None = None,
    profile: File | None = None,
    catalog: File | None = None,
    **scenario: Unpack[EstimateArguments],
) -> Estimate:
    """Memory, speed and cost of one replica, with ranges and warnings.

    `scenario` takes the flags of `infercalc estimate`, such as `tp=2, concurrency=32`. The result
    begins with every input, defaults filled in. A figure that does not exist is None.
    `command` is an engine's own command line, which is read for the model and its settings.
    """
    inputs = {**scenario, "model": model, "hardware": hardware}
    return cast(Estimate, estimate_in(make_context(profile, catalog), inputs, command))


def estimate_in(context: Context, inputs: dict[str, Any], command: str | None = None) -> Row:
    """`estimate`, for callers that hold a context."""
    given, warnings = read_inputs(context, inputs, command)
    (result,) = estimates_of(
        [deploy_under_load(validated(EstimateInputs, given), context)], context
    )
    return result | {"warnings": [*warnings, *result["warnings"]]}


def read_inputs(context: Context, inputs: Row, command: str | None) -> tuple[Row, list[str]]:
    names = EstimateInputs.model_fields
    return with_command(command, inputs, names, context.find_model, checks_context=True)


def estimates_of(scenarios: list[Scenario], context: Context) -> list[Row]:
    """The whole estimate of each. They are predicted together, under one kind of load."""
    if not scenarios:
        return []
    setups, loads = [each.priced for each in scenarios], [each.workload for each in scenarios]
    rows, percentile = stack(loads), np.array([each.percentile for each in scenarios])
    text = with_image_tokens(rows, -np.array([each.deployment.images.tokens for each in setups]))
    columns = traffic_columns(text, percentile)
    columns |= estimate_columns(setups, np.arange(len(setups)), rows, percentile)
    return [
        _explained(priced, load, {name: plain(v[place]) for name, v in columns.items()}, context)
        for place, (priced, load) in enumerate(zip(setups, loads, strict=True))
    ]


def _explained(priced: PricedDeployment, workload: Workload, row: Row, context: Context) -> Row:
    flags = int(row.pop("flags"))
    result = {
        **replica_echo(priced),
        **row,
        **replica_facts(priced),
        **memory_details(priced, workload),
    }
    batch = max((result["running"] or 1) / (result["decode_workers"] or 1), 1)
    result |= work_details(priced, workload, batch)
    timing = time_details(priced, workload, batch, result["decode_limit"] == "bandwidth")
    result |= timing if result["tpot_ms"] else dict.fromkeys(timing)
    result |= {
        "output_tok_s_per_device": row["output_tok_s"] and row["output_tok_s"] / result["devices"],
        "profile": context.profile.name,
        "infercalc_version": __version__,
        "warnings": [*load_warnings(flags), *setup_warnings(priced, context)],
        "remedies": [] if result["fits"] else remedies(priced, workload, context),
        "nearest": nearest(priced.deployment, workload),
    }
    result["verdict"] = verdict(result, priced)
    return dict(plain(result))

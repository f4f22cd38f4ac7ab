"""`infercalc plan`: the cheapest fleet for some traffic, or the most traffic for a fleet."""

from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any

import typer

from infercalc.api.context import make_context
from infercalc.api.plan import plan_in, saved, scenario_in, why_no_plan
from infercalc.api.planning.documents import Documents
from infercalc.cli import output, plan_tables
from infercalc.cli.flags import CatalogFlag, CommandFlag, ProfileFlag, given, with_flags
from infercalc.cli.output import CsvFlag, JsonFlag
from infercalc.export import to_json
from infercalc_calc.inputs.plan import PlanInputs, PlanOptions


@with_flags(PlanInputs, PlanOptions)
def command(
    scenario: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Saved workloads to plan. Flags change every one."),
    ] = None,
    save: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Save the inputs as a scenario file.")
    ] = None,
    report_file: Annotated[
        Path | None,
        typer.Option("--report", metavar="FILE", help="Write the budget, as .html or .xlsx."),
    ] = None,
    manifests: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write Kubernetes YAML for the plan.")
    ] = None,
    line: CommandFlag = None,
    no_replay: Annotated[
        bool, typer.Option("--no-replay", help="Size for a trace or a job by formulas alone.")
    ] = False,
    profile: ProfileFlag = None,
    catalog: CatalogFlag = None,
    as_json: JsonFlag = False,
    csv: CsvFlag = None,
    **inputs: Any,
) -> None:
    """Which hardware, how many, and at what cost? For traffic and latency targets."""
    context, documents = make_context(profile, catalog), Documents(report_file, manifests)
    inputs = given(inputs | {"command": line}) | ({"replay": False} if no_replay else {})
    is_long = scenario or inputs.keys() & {"trace", "replay", "requests"}
    with output.progress("Planning") if is_long else nullcontext() as progress:
        if scenario:
            report = scenario_in(context, scenario, inputs, progress)
        else:
            report = plan_in(context, inputs, progress)
    output.emit(
        report["plans"],
        as_json=as_json,
        csv=csv,
        show=lambda: plan_tables.show(report, "all_plans" in inputs),
    )
    reports = report.get("workloads", [report])
    if as_json and not report["plans"]:
        warnings = [warning for each in reports for warning in each["warnings"]]
        output.note(to_json({**(why_no_plan(report) or {}), "warnings": warnings}))
    else:
        if len(reports) > 1 and not report["plans"]:
            output.note(report["verdict"])
        for each in reports:
            plan_tables.explain(each, as_json=as_json, named=len(reports) > 1)
    if save:
        output.write(save, "save", saved(report), has_result=bool(report["plans"]))
    for path, field, content in documents.of(report, context):
        output.write(path, field, content)
    if why_no_plan(report):
        for path in filter(None, (report_file, manifests)):
            output.note(f"There is no plan to write, so {path} was not written.")
    is_met = not why_no_plan(report) and all(row["meets_targets"] for row in report["plans"])
    raise typer.Exit(0 if is_met else 1)

"""`infercalc plan`: the cheapest fleet for some traffic, or the most traffic for a fleet."""

from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any

import typer

from calc.plan.question import Question
from infercalc.api.context import make_context
from infercalc.api.plan import plan_in, saved, scenario_in
from infercalc.api.planning.glossary import PLAN_INPUTS
from infercalc.cli import output, plan_tables
from infercalc.cli.flags import CatalogFlag, ProfileFlag, given, with_flags
from infercalc.cli.output import CsvFlag, JsonFlag
from intake.text import write_atomically


def _option(name: str, metavar: str | None = None) -> Any:
    return typer.Option(f"--{name.replace('_', '-')}", help=PLAN_INPUTS[name], metavar=metavar)


@with_flags(Question, PLAN_INPUTS)
def command(
    trace: Annotated[Path | None, _option("trace", "FILE")] = None,
    busy_window_s: Annotated[str | None, _option("busy_window_s", "VALUE")] = None,
    sample_text: Annotated[str | None, _option("sample_text", "TEXT")] = None,
    all_plans: Annotated[bool, _option("all_plans")] = False,
    replay: Annotated[bool, _option("replay")] = False,
    scenario: Annotated[Path | None, _option("scenario", "FILE")] = None,
    save: Annotated[Path | None, _option("save", "FILE")] = None,
    profile: ProfileFlag = None,
    catalog: CatalogFlag = None,
    as_json: JsonFlag = False,
    csv: CsvFlag = None,
    **inputs: Any,
) -> None:
    """Which hardware, how many, and at what cost? For traffic and latency targets."""
    context = make_context(profile, catalog)
    inputs |= {"trace": trace, "busy_window_s": busy_window_s, "sample_text": sample_text}
    inputs = given(inputs | {"all_plans": all_plans or None, "replay": replay or None})
    is_long = trace or replay or scenario
    with output.progress("Planning") if is_long else nullcontext() as progress:
        if scenario:
            report = scenario_in(context, scenario, inputs, progress)
        else:
            report = plan_in(context, inputs, progress)
    output.emit(
        report["plans"], as_json=as_json, csv=csv, show=lambda: plan_tables.show(report, all_plans)
    )
    reports = report.get("workloads", [report])
    for each in reports:
        plan_tables.explain(each, as_json=as_json, named=len(reports) > 1)
    if save:
        write_atomically(save, saved(report))
        output.note(f"Wrote {save}")
    raise typer.Exit(0 if all(each["plans"] for each in reports) else 1)

"""Traffic and latency targets in, the cheapest fleet and its bill out."""

from collections.abc import Mapping
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Any

from calc.plan.cautions import question_warnings
from calc.plan.demand import demand_of
from calc.plan.misses import closest
from calc.plan.scenario_file import read_scenario, scenario_text
from calc.plan.search import Search, search, shortlist
from calc.prepared import Context
from infercalc.api.context import File, as_source, make_context
from infercalc.api.planning import words
from infercalc.api.planning.closer import load_curve, replay_plan, scenario_of
from infercalc.api.planning.inputs import asked
from infercalc.api.planning.rows import Row, plan_rows
from infercalc.export import plain
from intake.errors import InputError
from intake.text import Progress, write_atomically

__all__ = ["load_curve", "plan", "plan_in", "replay_plan", "saved", "scenario_in", "scenario_of"]

Report = dict[str, Any]

REPLAYED_PLANS = 3
_SUMMED = ("devices", "usd_per_hour", "usd_per_month", "usd_per_month_low", "usd_per_month_high")


def plan(
    model: str | None = None,
    *,
    scenario: File | None = None,
    save: str | PathLike[str] | None = None,
    profile: File | None = None,
    catalog: File | None = None,
    **inputs: Any,
) -> list[dict[str, Any]]:
    """Fleets that meet the targets, cheapest first; an empty list where none does.

    `inputs` takes the flags of `infercalc plan`, such as `rate=20, ttft_ms=1000`. Given devices or
    a budget and no traffic, those that carry the most come first. A scenario of several workloads
    gives the best plan of each. In a row, `rate` and the speeds are one replica's at the peak.
    """
    context, inputs = make_context(profile, catalog), {**inputs, "model": model}
    report = scenario_in(context, scenario, inputs) if scenario else plan_in(context, inputs)
    if save:
        write_atomically(Path(save), saved(report))
    return list(report["plans"])


def plan_in(
    context: Context, inputs: Mapping[str, Any], progress: Progress | None = None
) -> Report:
    """`plan` in full, for callers that hold a context. `trace` is a path, content or a `Trace`.

    plans, unpriced   rows that meet the targets, with a price and without one
    frontier          the priced rows of any layout that none beats in both cost and latency
    closest           with no plans: the nearest misses, each with the inputs to `relax`
    left_out          why, by the id of each device that has no row
    verdict, api      the answer, and the best plan against an API, in words
    demand, trace     the traffic and targets with their defaults, and what the trace held
    inputs            what asks this again with no trace or sample text
    warnings          those of the question and of the best plan
    """
    ask = asked(context, inputs, progress)
    question = ask.question
    found = search(question, demand_of(question, context.find_model(question.model)), context)
    warnings = [*ask.warnings, *question_warnings(found)]
    report = _rows(found, warnings, ask.extras.all_plans)
    plans = report["plans"]
    for row in plans[: REPLAYED_PLANS * ask.extras.replay]:
        row |= replay_plan(context, row, ask.busy, progress)
        row["warnings"] += [words.REPLAY_MISSES] * (not row["replay_meets_targets"])
    misses = [] if plans else closest(found)
    has_api = plans and plans[0].get("api_provider") and plans[0]["usd_per_hour"]
    return report | {
        "verdict": words.verdict(found, plans)
        if plans
        else words.no_plan_verdict(found, report["unpriced"], misses),
        "api": words.api_verdict(plans[0]) if has_api else None,
        "is_reverse": question.is_reverse,
        "closest": misses,
        "left_out": _left_out(found),
        "demand": asdict(found.demand),
        "trace": ask.trace,
        "inputs": plain(question.model_dump(exclude_unset=True)),
        "warnings": plans[0]["warnings"] if plans else warnings,
    }


def _rows(found: Search, warnings: list[str], all_plans: bool) -> Report:
    """Devices that the user owns need no price to say what traffic they carry."""
    question = found.question
    needs_price = not (question.is_reverse and not question.budget_usd_per_month)

    plans = [each for each in found.options if each.is_priced or not needs_price]
    unpriced = [each for each in found.options if needs_price and not each.is_priced]
    if not all_plans:
        short = shortlist([*plans, *unpriced])
        plans = [each for each in short if each.is_priced or not needs_price]
        unpriced = short[len(plans) :]
    lists = {
        "plans": plans,
        "unpriced": unpriced,
        "frontier": [each for each in found.options if each.is_frontier],
    }
    wanted = {option.row: option for options in lists.values() for option in options}
    rows: dict[int, Row] = dict(
        zip(wanted, plan_rows(found, list(wanted.values()), warnings), strict=True)
    )
    return {name: [rows[each.row] for each in options] for name, options in lists.items()}


def _left_out(found: Search) -> dict[str, str]:
    reasons = {each.setup.hardware: "it misses the targets" for each in found.candidates.setups}
    reasons |= {each.setup.hardware: "it needs more than your limits" for each in found.over_limit}
    for option in found.options:
        reasons.pop(option.setup.hardware, None)
    return found.candidates.left_out | reasons


def scenario_in(
    context: Context,
    scenario: File,
    changes: Mapping[str, Any] | None = None,
    progress: Progress | None = None,
) -> Report:
    """Plan each workload of a scenario file. `changes` replace the inputs of every one.

    workloads   the report of each, with its `name`
    total       the devices and the bill of their best plans together; None where one has none
    plans       one workload's plans, or the best of each of several, with `workload` and the total
    """
    changed = {name: value for name, value in (changes or {}).items() if value is not None}
    reports = []
    for name, inputs in read_scenario(as_source(scenario)).items():
        try:
            reports.append({"name": name, **plan_in(context, inputs | changed, progress)})
        except InputError as error:
            raise InputError(f"scenario, {name}: {error}") from None
    best: list[Row] = [next(iter(each["plans"]), {}) for each in reports]
    columns: dict[str, list[Any]] = {name: [row.get(name) for row in best] for name in _SUMMED}
    total = {name: None if None in each else sum(each) for name, each in columns.items()}
    if len(reports) == 1:
        return {**reports[0], "workloads": reports, "total": total}
    totals = {f"total_{name}": value for name, value in total.items()}
    return {
        "verdict": words.total_verdict(reports, total),
        "plans": [
            {"workload": each["name"], **row, **totals}
            for each, row in zip(reports, best, strict=True)
            if row
        ],
        "workloads": reports,
        "total": total,
    }


def saved(report: Report) -> str:
    """The text of a scenario file that gives this report again."""
    reports = report.get("workloads", [report])
    return scenario_text({each.get("name", "main"): each["inputs"] for each in reports})

"""Traffic and latency targets in, the cheapest fleet and its bill out."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Unpack

from infercalc.api.context import as_source, make_context
from infercalc.api.planning.documents import Documents
from infercalc.api.planning.inputs import Asked, asked, read_changes, still_true
from infercalc.api.planning.one_plan import load_curve, replay_plan, scenario_of
from infercalc.arguments import File, PlanArguments
from infercalc.columns.budget import budget_columns
from infercalc.columns.plan import Row, in_reading_order, plan_rows
from infercalc.results.plan import Plans
from infercalc.words import plan as words
from infercalc.words.api import api_verdict, no_api
from infercalc.words.headline import headline
from infercalc_calc.budget.budget import Budgets
from infercalc_calc.estimate.deploy import Context
from infercalc_calc.fleet.demand import demand_of
from infercalc_calc.fleet.job import search_job, settle_job
from infercalc_calc.fleet.limits import cheapest_within
from infercalc_calc.fleet.near_misses import closest
from infercalc_calc.fleet.recommend import recommended
from infercalc_calc.fleet.savings import savings
from infercalc_calc.fleet.scenario_file import read_scenario, scenario_text
from infercalc_calc.fleet.search import Option, Search, search, shortlist
from infercalc_calc.fleet.settle import settle
from infercalc_calc.inputs.plan import FleetLimits
from infercalc_intake.errors import InputError
from infercalc_intake.guard import guarding_files
from infercalc_intake.text import Progress
from infercalc_intake.values import validated
from infercalc_intake.writing import write_output

__all__ = [
    "load_curve",
    "plan",
    "plan_in",
    "replay_plan",
    "saved",
    "scenario_in",
    "scenario_of",
    "why_no_plan",
]

Report = dict[str, Any]

_OF_A_LOG = {
    "input_tokens",
    "output_tokens",
    "input_cv",
    "output_cv",
    "arrival_cv",
    "prefix_share",
    "miss_share",
    "turns",
}
_SUMMED = (
    *("devices", "usd_per_hour", "usd_per_month", "usd_per_month_low", "usd_per_month_high"),
    *("usd_per_month_autoscaled", "usd_per_month_best_mix", "usd_total"),
)


@guarding_files()
def plan(
    model: str | None = None,
    *,
    command: str | None = None,
    scenario: File | None = None,
    save: str | PathLike[str] | None = None,
    report: str | PathLike[str] | None = None,
    manifests: str | PathLike[str] | None = None,
    profile: File | None = None,
    catalog: File | None = None,
    **inputs: Unpack[PlanArguments],
) -> Plans:
    """Fleets that meet the targets, cheapest first. Where none does, the list has a `reason`.

    `inputs` takes the flags of `infercalc plan`, such as `rate=20, ttft_ms=1000`. Given devices or
    a budget and no traffic, those that carry the most come first. A scenario of several workloads
    gives the best plan of each. In a row, `rate` and the speeds are one replica's at the peak.
    `report` (.html or .xlsx) and `manifests` (.yaml) name files to write for the recommended plan.
    """
    context, given = make_context(profile, catalog), {**inputs, "model": model, "command": command}
    documents = Documents(report, manifests)
    answer = scenario_in(context, scenario, given) if scenario else plan_in(context, given)
    if save:
        write_output(Path(save), "save", saved(answer), has_result=bool(answer["plans"]))
    for path, field, content in documents.of(answer, context):
        write_output(path, field, content)
    plans = Plans(answer["plans"])
    if why := why_no_plan(answer):
        plans.reason, plans.closest = why["reason"], why["closest"]
    return plans


def why_no_plan(report: Report) -> dict[str, Any] | None:
    """The `reason` in words, and the `closest` misses, if some workload has no plan."""
    reports = report.get("workloads", [report])
    unplanned = [each for each in reports if not each["plans"]]
    if report["plans"] and not unplanned:
        return None
    own = [f"{each['name']}: {each['verdict']}" for each in unplanned] if len(reports) > 1 else []
    misses = [miss for each in unplanned for miss in each["closest"]]
    return {"reason": " ".join([report["verdict"], *own]), "closest": misses}


def plan_in(
    context: Context, inputs: Mapping[str, Any], progress: Progress | None = None
) -> Report:
    """`plan` in full, for callers that hold a context. `trace` is a path, content or a `Trace`.

    plans, unpriced   rows that meet the targets, with a price and without one
    frontier          the priced rows of any layout that none beats in both cost and latency
    closest           with no plans: the nearest misses, each with the inputs to `relax`
    left_out          why, by the id of each device that has no row
    best              the recommended plan
    budgets           the pools and the bills of each of the plans
    verdict, api      the answer, and the best plan against an API, in words
    headline          the answer in one sentence, which leaves out its `provisos`
    demand, trace     the traffic and targets with their defaults, and what the trace held
    inputs            what asks this again with no trace or sample text
    warnings          those of the question and of the best plan
    """
    ask = asked(context, inputs, progress)
    found = _answer(context, ask, {}, progress)
    report = _rows(found, ask)
    plans, best = report["plans"], report["best"]
    misses = [] if plans else closest(found, lambda changes: _answer(context, ask, changes))
    if not plans:
        verdict = in_short = words.no_plan_verdict(found, report["unpriced"], misses)
    elif ask.question.replicas and not ask.question.is_reverse:
        needed = _replicas_needed(context, ask, found)
        verdict, in_short = words.fleet_verdict(found, best, needed), headline(found, best, needed)
    else:
        verdict, in_short = words.verdict(found, plans[0], best), headline(found, best)
    return report | {
        "verdict": verdict,
        "headline": in_short,
        "provisos": words.provisos(found, plans[0], best) if plans else [],
        "api": best and (api_verdict(best, ask.question.provider) or no_api(ask.question, best)),
        "is_reverse": ask.question.is_reverse,
        "closest": misses,
        "left_out": _left_out(found),
        "demand": found.demand.figures | {"replicas": ask.question.replicas},
        "trace": ask.trace,
        "inputs": ask.inputs,
        "warnings": best["warnings"] if best else ask.warnings,
    }


def _answer(
    context: Context, ask: Asked, changes: dict[str, Any], progress: Progress | None = None
) -> Search:
    question = ask.question.model_copy(update=changes)
    demand = demand_of(question, context.find_model(question.model), ask.busy)
    progress = progress or (lambda _: None)
    if question.requests:
        found = search_job(question, demand, context)
        return settle_job(found, progress) if ask.replays else found
    found = search(question, demand, context)
    return settle(found, ask.busy, progress) if ask.replays else found


def _replicas_needed(context: Context, ask: Asked, found: Search) -> int | None:
    """In place of a fleet that misses its targets, the smallest of the same replicas."""
    if (judged := found.options[0]).meets_targets:
        return None
    setup = judged.setup
    same = {"replicas": None, "tp": (setup.tp,), "pp": (setup.pp,), "ep": setup.ep, "dp": setup.dp}
    return next((each.fleet.replicas for each in _answer(context, ask, same).options), None)


def _rows(found: Search, ask: Asked) -> Report:
    lists = _lists(found, ask.options.all_plans)
    wanted = {option.row: option for options in lists.values() for option in options}
    rows = dict(zip(wanted, plan_rows(found, list(wanted.values()), ask.warnings), strict=True))
    budgets = Budgets(found, list(wanted.values()))
    budget_of = {row: budgets.of(option) for row, option in wanted.items()}
    for row, option in wanted.items():
        billed = budget_columns(rows[row], budget_of[row], partial(budgets.usd_total, option))
        rows[row] = in_reading_order(billed)
    report: Report = {name: [rows[each.row] for each in options] for name, options in lists.items()}
    report["budgets"] = [budget_of[each.row] for each in lists["plans"]]
    if not (plans := report["plans"]):
        return report | {"best": None}
    place = recommended(plans, found.question.is_reverse)
    cheaper = savings(found, lists["plans"][place], ask.busy)
    plans[place] |= {"recommended": True, "advice": list(map(words.saving, cheaper))}
    return report | {"best": plans[place]}


def _lists(found: Search, all_plans: bool) -> dict[str, list[Option]]:
    plans = found.plans
    unpriced = [each for each in found.options if found.needs_price and not each.is_priced]
    if not all_plans:
        short = shortlist([*plans, *unpriced])
        plans = shortlist(plans)
        unpriced = short[len(plans) :]
    frontier = [each for each in found.options if each.is_frontier]
    return {"plans": plans, "unpriced": unpriced, "frontier": frontier}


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

    Among the changes, `devices` and `budget_usd_per_month` are limits on the total.

    workloads   the report of each, with its `name`
    total       the devices and the bill of their best plans together; None where one has none
    plans       one workload's plans, or the best of each of several, with `workload` and the total
    """
    changed, doubts = read_changes(context, changes or {})
    stored = read_scenario(as_source(scenario))
    limits = validated(FleetLimits, FleetLimits.among(changed) if len(stored) > 1 else {})
    changed = {name: v for name, v in changed.items() if name not in limits.model_fields_set}
    stale = {"too_long_share": None} if changed.keys() & {"max_model_len", "model"} else {}
    of_a_log = changed.keys() & _OF_A_LOG

    def planned(name: str, **more: Any) -> Report:
        try:
            inputs = still_true(stored[name], of_a_log) | stale | changed | more
            report = plan_in(context, inputs, progress)
            return {"name": name, **report, "warnings": [*doubts, *report["warnings"]]}
        except InputError as error:
            raise InputError(f"scenario, {name}: {error}") from None

    reports = [planned(name) for name in stored]
    if all(each["plans"] for each in reports) and _devices(reports) > (limits.devices or math.inf):
        reports = _on_fewer_devices(reports, limits.devices or 0, planned)
    best: list[Row] = [next(iter(each["plans"]), {}) for each in reports]
    columns: dict[str, list[Any]] = {name: [row.get(name) for row in best] for name in _SUMMED}
    total = {name: None if None in each else sum(each) for name, each in columns.items()}
    if len(reports) == 1:
        return {**reports[0], "workloads": reports, "total": total}
    totals = {f"total_{name}": value for name, value in total.items()}
    if broken := words.broken_limits(total, limits):
        return {"verdict": broken, "plans": [], "workloads": reports, "total": total}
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


def _devices(reports: list[Report]) -> int:
    return sum(each["plans"][0]["devices"] for each in reports)


def _on_fewer_devices(
    reports: list[Report], devices: int, planned: Callable[..., Report]
) -> list[Report]:
    """The cheapest plans that share these devices, or else those that take the fewest."""
    free = [each for each in reports if not each["is_reverse"]]
    fixed = _devices([each for each in reports if each["is_reverse"]])
    choices = [
        [(row["devices"], row["usd_per_month"]) for row in every["plans"]]
        for every in (planned(each["name"], all_plans=True, **_kept(each)) for each in free)
    ]
    allotted = cheapest_within(choices, devices - fixed)
    again = {
        each["name"]: planned(each["name"], devices=count, **_kept(each))
        for each, count in zip(free, allotted, strict=True)
    }
    return [again.get(each["name"], each) for each in reports]


def _kept(report: Report) -> dict[str, Any]:
    """Given devices, a workload with only a trace would ask what traffic fits."""
    return {} if report["inputs"].get("requests") else {"rate": report["demand"]["rate"]}


def saved(report: Report) -> str:
    """The text of a scenario file that gives this report again."""
    reports = report.get("workloads", [report])
    return scenario_text({each.get("name", "main"): each["inputs"] for each in reports})

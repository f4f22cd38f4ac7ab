"""The plan of each workload that the documents are about."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from infercalc_calc.budget.budget import Budget

Row = Mapping[str, Any]


class Workload(NamedTuple):
    name: str
    report: Row  # as `plan_in` gives it
    row: Row
    budget: Budget


def workloads_of(answer: Row) -> list[Workload]:
    """The recommended plan; or of several workloads, those plans that make up their total."""
    reports, found = answer.get("workloads", [answer]), []
    for report in reports:
        place = 0 if len(reports) > 1 else report["plans"].index(report["best"])
        budget = report["budgets"][place]
        name = report.get("name", "main")
        if name == "main" and len(reports) == 1:
            name = budget.pool.deployment.model.name.rstrip("/").rpartition("/")[2]
        found.append(Workload(name, report, report["plans"][place], budget))
    return found

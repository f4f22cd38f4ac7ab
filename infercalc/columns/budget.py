"""The columns that a plan's budget adds to its row."""

from collections.abc import Callable, Mapping
from typing import Any

from infercalc.export import plain
from infercalc.words.budget import budget_warnings
from infercalc_calc.budget.bills import Bill, Bills
from infercalc_calc.budget.budget import Budget

Row = dict[str, Any]

_AFTER = "usd_per_month"  # the column that they follow
_BILL_NAMES = ("", "_autoscaled", "_best_mix")


def budget_columns(
    row: Mapping[str, Any], budget: Budget, total_at: Callable[[float | None, float], float]
) -> Row:
    """`total_at` gives the total from the first bill and the capacity at an end of the range."""
    question, pool = budget.question, budget.pool
    added: Row = {
        **_bills(budget.bills),
        "usd_total_low": total_at(row["usd_per_month_low"], row["capacity_rate_high"]),
        "usd_total_high": total_at(row["usd_per_month_high"], row["capacity_rate_low"]),
        "months": len(question.growth),
        "growth_per_month": float(question.growth_per_month),
        "devices_last_month": pool.fleets[-1].devices,
        "cold_start_s": float(pool.cold_start_s),
        "survive": question.survive and str(question.survive),
    }
    if pool.hours_per_run:
        added |= {
            "requests_per_run": question.requests,
            "deadline_h": question.deadline_h,
            "runs_per_month": float(question.runs_per_month),
            "hours_per_run": pool.hours_per_run[0],
            "usd_per_run": row[_AFTER] and row[_AFTER] / question.runs_per_month,
        }
    if purchase := budget.purchase:
        added |= {
            "purchase_usd": purchase.usd,
            "rent_usd_per_month": purchase.rent_usd_per_month,
            "payback_months": purchase.payback_months,
        }
    items, place = list(row.items()), list(row).index(_AFTER) + 1
    joined = dict([*items[:place], *plain(added).items(), *items[place:]])
    return joined | {"warnings": [*row["warnings"], *budget_warnings(budget, row)]}


def _bills(bills: Bills | None) -> Row:
    columns: Row = {}
    for name, bill in zip(_BILL_NAMES, bills or [None] * 3, strict=True):
        if name:
            columns[f"usd_per_month{name}"] = bill and bill.usd_in(0)
        columns[f"usd_total{name}"] = bill and bill.usd_total
    first = next(iter(bills.best_mix.commitments), None) if bills else None
    is_rented = first and first.price.offer
    return columns | {
        "commitment_usd": bills and _committed_usd(bills.fixed),
        "best_mix_commitment_usd": bills and _committed_usd(bills.best_mix),
        "best_mix_committed_instances": first.instances if first and is_rented else 0,
        "best_mix_term_months": first.months if first and is_rented else None,
    }


def _committed_usd(bill: Bill) -> float:
    return float(sum(each.usd for each in bill.commitments if each.price.offer))

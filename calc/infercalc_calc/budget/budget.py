"""The budget of each plan: its pools, its bills, and what buying saves over renting."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from infercalc_calc.budget.bills import Bills, bills, fixed_bill
from infercalc_calc.budget.pools import Periods, Pool
from infercalc_calc.estimate.price import HOURS_PER_MONTH, Price
from infercalc_calc.fleet.job import job_fleet
from infercalc_calc.fleet.ownership import rated_kw
from infercalc_calc.fleet.search import Option, Search
from infercalc_calc.inputs.plan import PlanInputs


class Purchase(NamedTuple):
    """The first month's servers, against renting for the same traffic."""

    usd: float
    electricity_usd_per_month: float
    rent_usd_per_month: float | None  # only for the hours that need it
    rent: Price | None

    @property
    def payback_months(self) -> float | None:
        saved = (self.rent_usd_per_month or 0) - self.electricity_usd_per_month
        return self.usd / saved if saved > 0 else None


class Budget(NamedTuple):
    question: PlanInputs
    pool: Pool
    bills: Bills | None  # absent where there is no price
    purchase: Purchase | None


class Budgets:
    """Those of some options of a search."""

    def __init__(self, search: Search, options: Sequence[Option]) -> None:
        self._search, self._periods = search, Periods(search, options)

    def of(self, option: Option) -> Budget:
        search, pool = self._search, self._periods.pool(option)
        if not option.is_priced:
            return Budget(search.question, pool, None, None)
        purchase = _purchase(search, option) if option.fleet.price.is_owned else None
        return Budget(
            search.question, pool, bills(search.question, search.context.catalog, pool), purchase
        )

    def usd_total(self, option: Option, usd_per_month: float | None, rate: float) -> float:
        """The fixed fleet's at one end of its range, from the first bill and capacity there."""
        question = self._search.question
        if not (usd_per_month and question.growth_per_month):
            return (usd_per_month or math.inf) * len(question.growth)
        return fixed_bill(question, self._periods.fleets(option, option.capacity / rate)).usd_total


def _purchase(search: Search, option: Option) -> Purchase:
    question, devices = search.question, option.fleet.devices_billed
    kw = devices * (rated_kw(question, search.context.catalog.find(option.setup.hardware)) or 0)
    usd = devices * (question.purchase_usd_per_device or 0)
    return Purchase(usd, kw * question.usd_per_kwh * HOURS_PER_MONTH, *_rent(search, option))


def _rent(search: Search, option: Option) -> tuple[float | None, Price | None]:
    one_month = {"purchase_usd_per_device": None, "months": None, "growth_per_month": 0}
    renting = replace(search, question=search.question.model_copy(update=one_month))
    question, setup = renting.question, option.setup
    fleet = renting.fleet(setup, option.fleet.working)
    if option.pace and question.requests:
        ways = renting.prices(setup)
        fleet = job_fleet(question, question.requests, option.pace, setup.devices, ways) or fleet
    rented = option._replace(fleet=fleet)
    billed = Budgets(renting, [rented]).of(rented).bills
    return (billed.autoscaled.usd_total, fleet.price) if billed else (None, None)

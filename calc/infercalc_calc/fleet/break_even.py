"""A fleet against a hosted API: the monthly volume from which hosting is the cheaper."""

import math
from datetime import date
from typing import Any, NamedTuple

from infercalc_calc.estimate.price import SECONDS_PER_HOUR, SECONDS_PER_MONTH, Fleet
from infercalc_calc.fleet.demand import Demand
from infercalc_calc.fleet.job import hours_allowed, job_fleet
from infercalc_calc.fleet.placement import keeping
from infercalc_calc.fleet.search import Option
from infercalc_calc.fleet.sizing import working_needed
from infercalc_calc.inputs.kinds import MAX_RATE
from infercalc_calc.inputs.plan import PlanInputs
from infercalc_calc.model.model import Model
from infercalc_hardware.api_prices import ApiOffer, all_api_offers, api_offers

_MOST_ROUNDS = 1000
_SETTLED = 1 + 1e-7


class Api(NamedTuple):
    provider: str
    usd_per_m_input: float
    usd_per_m_output: float
    usd_per_m_cached_input: float
    as_of: date | None = None
    source: str | None = None
    retires_on: date | None = None

    def usd_per_request(self, demand: Demand) -> float:
        """The API is taken to find as much of each prompt cached as the fleet does."""
        cached = demand.input_tokens * demand.prefix_share
        prompt = (demand.input_tokens - cached) * self.usd_per_m_input
        answer = demand.output_tokens * self.usd_per_m_output
        return (prompt + cached * self.usd_per_m_cached_input + answer) / 1e6


def own_api_sellers(question: PlanInputs) -> list[str]:
    """Those of the user's providers that sell an API for any model."""
    offers = all_api_offers()
    return [name for name in question.provider if any(each.is_sold_by(name) for each in offers)]


def cheapest_api(question: PlanInputs, demand: Demand, model: Model) -> Api | None:
    """The user's price, or the cheapest listed: among their providers', if those sell any."""
    if question.api_usd_per_m_output:
        prompt, cached = question.api_usd_per_m_input or 0, question.api_usd_per_m_cached_input
        cached = prompt if cached is None else cached
        return Api("given by the user", prompt, question.api_usd_per_m_output, cached)
    sellers = own_api_sellers(question)
    offers = (x for x in api_offers(model.name) if not sellers or any(map(x.is_sold_by, sellers)))
    return min(map(_listed, offers), key=lambda api: api.usd_per_request(demand), default=None)


def _listed(offer: ApiOffer) -> Api:
    cached = offer.usd_per_m_cached_input or offer.usd_per_m_input
    return Api(**offer.model_dump(include=set(Api._fields)))._replace(usd_per_m_cached_input=cached)


def break_even(question: PlanInputs, demand: Demand, option: Option, api: Api) -> dict[str, Any]:
    """The volume is None where no fleet of this replica, at this price, ever beats the API."""
    per_request = api.usd_per_request(demand)
    requests = _least_volume(question, demand, option, per_request)
    return {
        **{f"api_{name}": value for name, value in api._asdict().items()},
        "api_usd_per_month": option.average_rate * SECONDS_PER_MONTH * per_request,
        "break_even_requests_per_month": requests,
        "break_even_output_tokens_per_month": requests and requests * demand.output_tokens,
    }


def _least_volume(
    question: PlanInputs, demand: Demand, option: Option, per_request: float
) -> float | None:
    """Take the requests that the API sells for a fleet's bill, size the fleet for them, and repeat.

    From the smallest fleet on, this stops at the first that carries as many as its bill would buy.
    """
    question = question.model_copy(update={"replicas": None, "devices": None})
    if not option.is_priced or _least_usd_per_request(question, demand, option) >= per_request:
        return None
    requests = 0.0
    for _ in range(_MOST_ROUNDS):
        is_absurd = requests > MAX_RATE * SECONDS_PER_MONTH
        if is_absurd or not (fleet := _fleet_for(question, demand, option, requests)):
            return None
        if (bought := fleet.usd_per_month / per_request) <= requests * _SETTLED:
            return bought
        requests = bought
    return None


def _least_usd_per_request(question: PlanInputs, demand: Demand, option: Option) -> float:
    """That of a fleet with no spares whose instances are all full."""
    lot = Fleet(1, option.fleet.replica_devices, option.fleet.price).filled()
    rate = option.capacity / (1 + question.headroom) / demand.peak_to_average
    if option.pace and lot.price.is_committed:
        run = option.pace.most_requests(hours_allowed(question), question.headroom)
        rate = run * question.runs_per_month / SECONDS_PER_MONTH
    elif option.pace:
        rate = option.pace.rate
    return lot.usd_per_hour / SECONDS_PER_HOUR / (lot.replicas * rate) if rate > 0 else math.inf


def _fleet_for(
    question: PlanInputs, demand: Demand, option: Option, requests_per_month: float
) -> Fleet | None:
    devices, price = option.fleet.replica_devices, option.fleet.price
    if option.pace:
        run = max(requests_per_month / question.runs_per_month, 1)
        return job_fleet(question, run, option.pace, devices, [price])
    peak = requests_per_month / SECONDS_PER_MONTH * demand.peak_to_average
    return keeping(
        question, max(working_needed(question, peak, option.capacity), 1), devices, price
    )

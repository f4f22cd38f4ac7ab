"""A fleet against a hosted API: the monthly volume from which hosting is the cheaper."""

import math
from typing import Any, NamedTuple

from calc.cost import HOURS_PER_MONTH, SECONDS_PER_HOUR
from calc.model.model import Model
from calc.plan.demand import Demand
from calc.plan.question import Question
from calc.plan.search import Option
from hardware.api_prices import api_offers

SECONDS_PER_MONTH = HOURS_PER_MONTH * SECONDS_PER_HOUR


class Api(NamedTuple):
    provider: str
    usd_per_m_input: float
    usd_per_m_output: float
    as_of: str | None

    def usd_per_request(self, demand: Demand) -> float:
        """With no discount for cached input."""
        prompt = demand.input_tokens * self.usd_per_m_input
        return (prompt + demand.output_tokens * self.usd_per_m_output) / 1e6


def cheapest_api(question: Question, demand: Demand, model: Model) -> Api | None:
    """The user's price, or the cheapest listed for this model at these lengths."""
    if question.api_usd_per_m_output:
        prompt = question.api_usd_per_m_input or 0
        return Api("given by the user", prompt, question.api_usd_per_m_output, None)
    listed = (
        Api(each.provider, each.usd_per_m_input, each.usd_per_m_output, each.as_of.isoformat())
        for each in api_offers(model.name)
    )
    return min(listed, key=lambda api: api.usd_per_request(demand), default=None)


def break_even(question: Question, demand: Demand, option: Option, api: Api) -> dict[str, Any]:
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
    question: Question, demand: Demand, option: Option, per_request: float
) -> float | None:
    """The requests that the API sells for the bill of the smallest fleet that can carry as many.

    Fleets grow by lots, each the replicas of one instance or the instances of one replica.
    """
    one = option.fleet._replace(replicas=1)
    lot_replicas = one.devices_billed // one.replica_devices
    lot_requests = one.usd_per_hour * HOURS_PER_MONTH / per_request
    average = option.capacity / (1 + question.headroom) / demand.peak_to_average
    carried = average * SECONDS_PER_MONTH
    gain = lot_replicas * carried - lot_requests
    if gain <= 0:
        return None
    return max(math.ceil(question.spare_replicas * carried / gain), 1) * lot_requests

"""What a fleet's hourly bill comes to by the month, the request and the token."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from calc.arrays import Array
from calc.cost import HOURS_PER_MONTH, SECONDS_PER_HOUR, usd_per_million
from calc.plan.ownership import drawn_share, rated_kw
from calc.plan.search import Option, Search
from calc.predict import Case
from calc.serving import static_batch
from calc.workload import Workload


def input_share(case: Case, load: Workload, decode_step: Array, running: Array) -> Array:
    """The prompt's share of the device time that a request takes.

    The running requests share each decode step. A prompt has one stage of a pipeline at a time.
    """
    lanes = np.minimum(case.replica.scheduler.lanes, np.maximum(running, 1))
    prompt = static_batch(case.replica, case.coefficients, load).ttft / lanes
    answer = (load.output_tokens - 1) * decode_step / np.maximum(running, 1)
    return np.asarray(prompt / (prompt + answer))


def unit_costs(search: Search, option: Option, prompt_share: float) -> dict[str, Any]:
    """At the average load. The two `_split` prices together make the bill once."""
    demand, fleet, rate = search.demand, option.fleet, option.average_rate
    hourly = fleet.usd_per_hour
    full_rate = (fleet.replicas - search.question.spare_replicas) * option.capacity
    return {
        "usd_per_hour": hourly,
        "usd_per_month": hourly * HOURS_PER_MONTH,
        "usd_per_request": hourly / (rate * SECONDS_PER_HOUR),
        "usd_per_m_output_tokens": usd_per_million(hourly, rate * demand.output_tokens),
        "usd_per_m_output_tokens_full_load": usd_per_million(
            hourly, full_rate * demand.peak_output_tokens
        ),
        "split_usd_per_m_input": usd_per_million(hourly * prompt_share, rate * demand.input_tokens),
        "split_usd_per_m_output": usd_per_million(
            hourly * (1 - prompt_share), rate * demand.output_tokens
        ),
    }


def energy(search: Search, option: Option, replica: Mapping[str, Any]) -> dict[str, Any]:
    """At the average load, spread over every replica. `replica` is one's estimate at the peak."""
    fleet = option.fleet
    rated = rated_kw(search.question, search.context.catalog.find(option.setup.hardware))
    running = replica["running"] * option.average_rate / (option.rate * fleet.replicas)
    idle = fleet.devices_billed - fleet.devices
    kw = rated and rated * (fleet.devices * drawn_share(running) + idle * drawn_share(0))
    tokens_an_hour = option.average_rate * search.demand.output_tokens * SECONDS_PER_HOUR
    return {
        "estimated_kw": kw,
        "estimated_kwh_per_m_output_tokens": kw and kw / tokens_an_hour * 1e6,
    }

"""What a fleet's hourly bill comes to by the month, the request and the token."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from infercalc_calc.arrays import Array
from infercalc_calc.estimate.predict import Predictor
from infercalc_calc.estimate.price import HOURS_PER_MONTH, SECONDS_PER_HOUR, usd_per_million
from infercalc_calc.fleet.ownership import BUSY_SHARE, IDLE_SHARE, drawn_share, rated_kw
from infercalc_calc.fleet.search import Option, Search
from infercalc_calc.serving.static import static_batch
from infercalc_calc.traffic.workload import Workload


def input_share(predictor: Predictor, load: Workload, decode_step: Array, running: Array) -> Array:
    """The prompt's share of the device time that a request takes.

    The running requests share each decode step. A prompt has one stage of a pipeline at a time.
    """
    lanes = np.minimum(predictor.station.scheduler.microbatches, np.maximum(running, 1))
    prompt = static_batch(predictor.station, load).ttft / lanes
    answer = (load.output_tokens - 1) * decode_step / np.maximum(running, 1)
    return np.asarray(prompt / (prompt + answer))


def _rate_while_paid(option: Option) -> float:
    """A job's requests all fall in the hours of its runs."""
    return option.average_rate * (HOURS_PER_MONTH / option.fleet.hours_per_month)


def unit_costs(search: Search, option: Option, prompt_share: float) -> dict[str, Any]:
    """At the average load. The two `_split` prices together make the bill once."""
    demand, fleet, rate = search.demand, option.fleet, _rate_while_paid(option)
    hourly, full_rate = fleet.usd_per_hour, fleet.working * option.capacity or np.nan
    return {
        "usd_per_hour": hourly,
        "usd_per_month": fleet.usd_per_month,
        "usd_per_request": hourly / (rate * SECONDS_PER_HOUR),
        "usd_per_m_output_tokens": usd_per_million(hourly, rate * demand.output_tokens),
        "usd_per_m_output_tokens_full_load": usd_per_million(
            hourly, full_rate * demand.peak_output_tokens or np.nan
        ),
        "split_usd_per_m_input": usd_per_million(hourly * prompt_share, rate * demand.input_tokens),
        "split_usd_per_m_output": usd_per_million(
            hourly * (1 - prompt_share), rate * demand.output_tokens
        ),
    }


def energy(search: Search, option: Option, station: Mapping[str, Any]) -> dict[str, Any]:
    """At the average load, spread over every replica. `replica` is one's estimate at the peak."""
    fleet, rate = option.fleet, _rate_while_paid(option)
    rated = rated_kw(search.question, search.context.catalog.find(option.setup.hardware))
    running = station["running"] * rate / (option.rate * fleet.replicas)
    idle = fleet.devices_billed - fleet.devices
    kw = rated and rated * (fleet.devices * drawn_share(running) + idle * drawn_share(0))
    if option.pace and rated:  # a job runs at full load or not at all
        busy = min(rate / (option.capacity * fleet.replicas), 1) * fleet.devices
        kw = rated * (busy * BUSY_SHARE + (fleet.devices_billed - busy) * IDLE_SHARE)
    tokens_an_hour = rate * search.demand.output_tokens * SECONDS_PER_HOUR
    return {
        "estimated_kw": kw,
        "estimated_kwh_per_m_output_tokens": kw and kw / tokens_an_hour * 1e6,
    }

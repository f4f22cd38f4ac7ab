import math

import pytest

from infercalc.api.context import make_context
from infercalc.api.plan import plan_in
from infercalc_hardware.catalog import shipped_catalog

SOLD = {"hardware": "h100-sxm", "as_of": "2026-01-01", "source": "a quote"}
OFFERS = [
    {"provider": "solo", "instance": "one", "usd_per_instance_hour": 4},
    *(
        {"provider": "solo", "instance": "one", "kind": "reserved"}
        | {"term_months": months, "usd_per_instance_hour": usd}
        for months, usd in ((12, 2.6), (36, 1.7))
    ),
    {"provider": "solo", "instance": "one", "region": "north", "usd_per_instance_hour": 5},
    {"provider": "quad", "instance": "four", "devices": 4, "usd_per_instance_hour": 12},
]
REPLICA = {"model": "Qwen/Qwen3-4B", "hardware": "h100-sxm", "provider": "solo", "tp": 1}


@pytest.fixture(scope="session")
def sellers():
    """A context with round prices: solo rents single devices, and quad hosts of four."""
    return make_context(catalog=shipped_catalog().extended([SOLD | each for each in OFFERS]))


@pytest.fixture(scope="session")
def answer(sellers):
    return lambda **inputs: plan_in(sellers, REPLICA | inputs)


@pytest.fixture(scope="session")
def predicted(answer):
    return lambda **inputs: answer(**inputs)["plans"][0]


@pytest.fixture(scope="session")
def by_hand(predicted):
    """A replica holds exactly 10 requests a second."""
    return lambda **inputs: predicted(**{"replica_rate": 10, "headroom": 0} | inputs)


@pytest.fixture(scope="session")
def day():
    return [1 - 0.8 * math.cos(2 * math.pi * hour / 24) for hour in range(24)]

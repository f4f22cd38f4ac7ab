import pytest

from infercalc.api.context import make_context
from infercalc.api.plan import plan_in
from infercalc_hardware.catalog import shipped_catalog

QUESTION = {
    "model": "meta-llama/Llama-3.1-8B-Instruct",
    "hardware": "h100-sxm",
    "rate": 100,
    "input_tokens": 1000,
    "output_tokens": 200,
    "ttft_ms": 500,
    "tpot_ms": 30,
}


@pytest.fixture(scope="session")
def context():
    return make_context(catalog=shipped_catalog())


@pytest.fixture(scope="session")
def ask(context):
    """The report for a small question with these changes. None takes an input away."""
    return lambda **changes: plan_in(context, QUESTION | changes)


@pytest.fixture(scope="session")
def best(ask):
    return lambda **changes: ask(**changes)["plans"][0]

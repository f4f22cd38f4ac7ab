import numpy as np
import pytest
from scipy import stats

from infercalc_calc.traffic.trace import Trace
from infercalc_measure.loadtest.schedule import Level, Loads, Request, poisson_level, trace_level
from infercalc_measure.loadtest.stream import Outcome
from infercalc_measure.loadtest.summary import summarise


def test_arrivals_are_poisson_and_lengths_have_the_asked_spread():
    loads = Loads(requests=5000, input_tokens=500, input_cv=0.5, output_tokens=20)
    level = poisson_level(loads, 10)
    gaps = np.diff([request.due_s for request in level.requests])
    assert stats.kstest(gaps, "expon", args=(0, 0.1)).pvalue > 0.05
    inputs = [request.input_tokens for request in level.requests]
    assert (np.mean(inputs), np.std(inputs)) == pytest.approx((500, 250), rel=0.05)
    assert {request.output_tokens for request in level.requests} == {20}


def test_a_level_is_seeded_and_bounded_in_count_and_time():
    assert poisson_level(Loads(seed=1), 2) == poisson_level(Loads(seed=1), 2)
    assert poisson_level(Loads(seed=1), 2) != poisson_level(Loads(seed=2), 2)
    assert len(poisson_level(Loads(), 2).requests) == 120
    assert len(poisson_level(Loads(requests=500, duration_s=10), 2).requests) == 20


def test_a_trace_is_cut_at_its_bound_and_gives_the_rate_of_what_is_left():
    trace = Trace(np.array([0, 0.5, 1, 1.5, 2, 50.0]), np.arange(10, 16), np.arange(6))
    level = trace_level(Loads(requests=4), trace)
    assert (level.rate, [r.output_tokens for r in level.requests]) == (2, [1, 1, 2, 3])
    assert trace_level(Loads(duration_s=10), trace).rate == 0.5


def test_a_summary_worked_by_hand():
    def answered(due, sent, chunks):
        return Outcome(due, sent, chunks[-1], chunks, chunks[-1], input_tokens=10, output_tokens=5)

    outcomes = [
        answered(0, 0, [0.1, 0.3, 0.5]),
        answered(1, 1.5, [1.7, 2.1, 2.5]),  # left half a second late, and that counts
        Outcome(2, 2, 4, error="too slow", timed_out=True),
        Outcome(3, 3, 3, error="HTTP 429"),
    ]
    level = Level([Request(10, 5)] * 4, duration_s=4, rate=1)
    fields, notes = summarise(level, outcomes, {"ttft": 0.5})
    expected = {
        "ttft_ms": (100 + 700) / 2,
        "tpot_ms": (100 + 200) / 2,
        "itl_ms": (200 + 400) / 2,
        "latency_ms": (500 + 1500) / 2,
        "output_tok_s": 10 / 4,
        "goodput_requests_s": 1 / 4,
        "mean_concurrency": (0.5 + 1 + 2) / 4,
        "error_rate": 0.5,
        "timeout_rate": 0.25,
    }
    assert {name: fields[name] for name in expected} == pytest.approx(expected)
    assert fields["noisy"]
    assert "fell behind" in notes[-1]

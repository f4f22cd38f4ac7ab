import numpy as np
import pytest

from infercalc_calc.traffic.trace import Trace
from infercalc_intake.errors import InputError


def trace_of(times):
    times = np.sort(times)
    lengths = np.arange(len(times)) + 1
    return Trace(times - times[0], lengths, lengths)


def poisson(rate, start, end, seed=0):
    random = np.random.default_rng(seed)
    return random.uniform(start, end, random.poisson(rate * (end - start)))


@pytest.mark.parametrize(("rate", "seconds"), [(0.05, 86_400), (1, 600), (5, 3_600), (200, 120)])
def test_chance_is_not_taken_for_a_peak(rate, seconds):
    traces = [trace_of(poisson(rate, 0, seconds, seed)) for seed in range(20)]
    ratios = [trace.busy_period().mean_rate / trace.mean_rate for trace in traces]
    assert min(ratios) >= 1
    assert np.mean(ratios) < 1.05


@pytest.mark.parametrize(("base", "peak", "length"), [(2, 10, 300), (0.1, 1, 300), (1, 3, 1_800)])
def test_a_real_peak_is_found(base, peak, length):
    extra = poisson(peak - base, 1_000, 1_000 + length, seed=1)
    busy = trace_of(np.concatenate([poisson(base, 0, 7_200), extra])).busy_period()
    assert busy.mean_rate == pytest.approx(peak, rel=0.12)


def test_a_chosen_window_keeps_its_own_requests_and_length():
    busy = trace_of([0.0, 50, 51, 52, 100]).busy_period(10)
    assert busy.arrival_s.tolist() == [0, 1, 2]
    assert busy.input_tokens.tolist() == [2, 3, 4]
    assert busy.mean_rate == 0.3


def test_paced_traffic_has_its_pace_in_any_window():
    trace = trace_of(np.arange(10_000) * 0.1)
    assert trace.mean_rate == pytest.approx(10)
    assert trace.busy_period().mean_rate == pytest.approx(10)
    assert trace.arrival_cv == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("cv", [1, 2])
def test_burstiness_of_gamma_gaps(cv):
    gaps = np.random.default_rng(0).gamma(1 / cv**2, size=50_000)
    assert trace_of(np.cumsum(gaps)).arrival_cv == pytest.approx(cv, rel=0.03)


def test_rescaling_changes_the_rate_alone():
    trace = trace_of(poisson(2, 0, 1_000))
    for part in (trace, trace.busy_period(60)):
        assert part.rescaled(30).mean_rate == pytest.approx(30)
        assert part.rescaled(30).arrival_cv == pytest.approx(part.arrival_cv)
    with pytest.raises(InputError, match="rate"):
        trace.rescaled(0)

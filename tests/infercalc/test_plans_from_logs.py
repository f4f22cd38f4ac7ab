"""A log as gateways really write it gives the plan of the traffic that it stands for."""

import json

import pytest

import infercalc

TARGETS = {"model": "Qwen/Qwen3-32B", "hardware": "h100-sxm", "ttft_ms": 1000, "tpot_ms": 50}


def plan(trace, **changes):
    return infercalc.plan(**TARGETS | changes, trace=trace)[0]


def log(heading, *cells, rows=200):
    """Five requests a second, whose last columns take each of `cells` in turn."""
    lines = (f"{n / 5},{cells[n % len(cells)]}" for n in range(rows))
    return "\n".join([f"time_s,{heading}", *lines]).encode()


def test_throttled_requests_are_demand_with_the_lengths_of_served_ones(faults):
    found = plan(faults / "trace-throttled.csv")
    assert found["fleet_rate"] == pytest.approx(5)
    assert found["average_input_tokens"] == pytest.approx(1000, rel=0.1)


@pytest.mark.parametrize("heading", ["status", "http_status", "error_type"])
@pytest.mark.parametrize(
    ("status", "rate"),
    [
        *((each, 5) for each in (408, 429, 499, 500, 503, 504, "timeout", "RateLimitError")),
        *((each, 2.5) for each in (400, 401, 404, 422, "invalid_request")),
    ],
)
def test_only_a_clients_own_mistake_is_no_demand(heading, status, rate):
    found = plan(log(f"input_tokens,output_tokens,{heading}", "900,100,", f",,{status}"))
    assert (found["fleet_rate"], found["average_input_tokens"]) == pytest.approx((rate, 900))


def test_a_unit_that_nothing_settles_is_asked_for(faults):
    with pytest.raises(infercalc.InputError, match="time_s or time_ms"):
        plan(faults / "trace-unit-unclear.csv")
    named = (faults / "trace-unit-unclear.csv").read_bytes().replace(b"timestamp", b"time_ms")
    assert plan(named)["fleet_rate"] == pytest.approx(5)


def test_unix_milliseconds_under_a_heading_in_seconds(faults):
    file = faults / "trace-milliseconds.csv"
    times = [int(line.split(",")[0]) for line in file.read_text().split()[1:]]
    assert plan(file)["fleet_rate"] == pytest.approx(1e3 * 39 / (max(times) - min(times)))


@pytest.mark.parametrize("stray", [None, "0", "1790900000"])
def test_a_stray_time_changes_no_fleet(faults, stray):
    heading, *rows = (faults / "trace-stray-time.csv").read_text().split()
    early, *others = sorted(rows, key=lambda row: float(row.split(",")[0]))
    rows = [f"{stray},1000,250" if stray else early, *others]
    dirty, clean = (plan("\n".join([heading, *each]).encode(), rate=5) for each in (rows, others))
    assert dirty["devices"] == clean["devices"] < 10


def test_a_log_that_is_mostly_silence_is_not_scaled_up():
    two_bursts = [f"{day * 86_400 + n / 5},1000,250" for day in (0, 12) for n in range(100)]
    with pytest.raises(infercalc.InputError, match="peak_to_average"):
        plan("\n".join(["time_s,input_tokens,output_tokens", *two_bursts]).encode(), rate=5)


def test_only_the_planned_models_requests_count(faults):
    assert plan(faults / "trace-two-models.csv")["fleet_rate"] == pytest.approx(1)
    never_named = plan(faults / "trace-two-models.csv", model="Qwen/Qwen3-8B")
    assert never_named["fleet_rate"] == pytest.approx(5)


@pytest.mark.parametrize("name", ["qwen3:32b", "hosted_vllm/Qwen/Qwen3-32B", "Qwen3-32B-FP8"])
def test_a_gateways_name_for_the_model_is_known(name):
    trace = log("input_tokens,output_tokens,model_name", f"900,100,{name}", "50,50,qwen3:4b")
    found = plan(trace)
    assert (found["fleet_rate"], found["average_input_tokens"]) == pytest.approx((2.5, 900))


def test_buckets_take_the_spread_of_real_traffic(faults):
    found = plan(faults / "trace-buckets.csv")
    assert (found["input_cv"], found["output_cv"]) == (0.9, 0.7)
    assert found["max_model_len"] > 5 * (found["input_tokens"] + found["output_tokens"])


def test_anthropics_input_count_leaves_out_the_cache(faults):
    found = plan(faults / "anthropic-usage.csv", ttft_ms=None)
    assert found["average_input_tokens"] == pytest.approx(39_000)
    assert found["prefix_share"] == pytest.approx(38 / 39)


@pytest.mark.parametrize(
    ("heading", "cells"),
    [
        ("prompt_tokens,cached_tokens", "1000,600"),
        ("prompt_tokens,cache_read_input_tokens", "1000,600"),
        ("input_tokens,input_cached_tokens", "1000,600"),
        ("prompt_tokens,prompt_cache_hit_tokens", "1000,600"),
        ("uncached_input_tokens,cache_read_input_tokens", "400,600"),
        ("inputTokens,cacheReadInputTokens,cacheWriteInputTokens", "100,600,300"),
    ],
)
def test_gateways_ways_to_count_cached_tokens(heading, cells):
    found = plan(log(f"output_tokens,{heading}", f"100,{cells}"))
    assert (found["average_input_tokens"], found["prefix_share"]) == pytest.approx((1000, 0.6))


def test_a_count_that_may_or_may_not_hold_the_cache_is_asked_about():
    with pytest.raises(infercalc.InputError, match="may or may not include"):
        plan(log("output_tokens,input_tokens,cache_read_input_tokens", "100,1000,600"))


def test_a_saved_plan_from_a_log_needs_the_log_no_more(faults, tmp_path):
    first = plan(faults / "trace-throttled.csv", save=tmp_path / "saved.json")
    assert "trace" not in json.loads((tmp_path / "saved.json").read_text())["workloads"][0]
    assert infercalc.plan(scenario=tmp_path / "saved.json")[0]["devices"] == first["devices"]

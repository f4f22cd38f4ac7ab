import pytest

import infercalc

MODEL, LARGE = "meta-llama/Llama-3.1-8B-Instruct", "meta-llama/Llama-3.1-70B-Instruct"
BASE = {"concurrency": 32, "input_tokens": 2048, "output_tokens": 256}


def compare(**changes):
    return {row["kind"]: row for row in infercalc.compare(MODEL, "h100-sxm", **BASE | changes)}


def estimate(**changes):
    return infercalc.estimate(**{"model": MODEL, "hardware": "h100-sxm"} | BASE | changes)


@pytest.fixture(scope="module")
def rows():
    return compare(with_weight_dtype="fp8", with_hardware="mi300x", with_engine="sglang")


@pytest.mark.parametrize(
    ("kind", "changes"),
    [
        ("baseline", {}),
        ("hardware", {"hardware": "mi300x"}),
        ("engine", {"engine": "sglang"}),
        ("weight_dtype", {"weight_dtype": "fp8"}),
        ("kv_dtype", {"kv_dtype": "fp8"}),
        ("prefix_caching", {"prefix_share": 0.5}),
        ("speculation", {"draft_tokens": 3}),
        ("parallelism", {"tp": 2}),
    ],
)
def test_a_row_is_the_estimate_of_its_change(rows, kind, changes):
    expected = estimate(**changes)
    for name in ("ttft_ms", "tpot_ms", "output_tok_s", "usd_per_m_output_tokens"):
        assert rows[kind][name] == pytest.approx(expected[name])
    assert rows[kind]["tpot_ms_ratio"] == pytest.approx(expected["tpot_ms"] / estimate()["tpot_ms"])


def test_what_no_measurement_backs_is_marked(rows):
    unbacked = {kind for kind, row in rows.items() if not row["backed"]}
    assert unbacked == {"no_kv_cache"}
    assert any("quality" in warning for warning in rows["weight_dtype"]["warnings"])


def test_two_replicas_share_the_users(rows):
    half, both = estimate(concurrency=16), rows["replicas"]
    assert both["tpot_ms"] == pytest.approx(half["tpot_ms"])
    assert both["output_tok_s"] == pytest.approx(2 * half["output_tok_s"])
    assert both["usd_per_hour"] == pytest.approx(2 * half["usd_per_hour"])
    lone = compare(concurrency=1)["replicas"]
    assert lone["output_tok_s_ratio"] == pytest.approx(1)
    assert lone["usd_per_m_output_tokens_ratio"] == pytest.approx(2)


def test_separate_pools_decode_unhindered_and_pay_for_the_transfer(rows):
    pools = rows["separate_pools"]
    assert pools["tpot_ms"] == pytest.approx(estimate()["decode_step_ms"], rel=0.05)
    # 2,048 tokens of 128 KiB, at half of NVLink's 450 GB/s, since both workers share a node
    assert pools["transfer_ms"] == pytest.approx(1.193, rel=0.01)
    assert pools["output_tok_s"] * pools["latency_ms"] / 1e3 / 256 == pytest.approx(32)


def test_without_a_cache_every_token_costs_a_prefill():
    uncached = compare(concurrency=1)["no_kv_cache"]
    prefill = estimate(concurrency=1, input_tokens=2048 + 128)["prefill_ms"]
    assert uncached["tpot_ms"] == pytest.approx(prefill, rel=0.01)
    assert "overloaded" in compare(concurrency=None, rate=5)["no_kv_cache"]["note"]


def test_speculation_stops_paying_where_the_estimate_says_so():
    short = {"input_tokens": 64, "output_tokens": 64, "acceptance_rate": 0.6}
    found = compare(**short)["speculation"]

    def gain(**changes):
        plain, drafted = (estimate(**short | changes, draft_tokens=k) for k in (0, 3))
        return plain["decode_step_ms"] / drafted["decode_step_ms"]

    limit, least = found["stops_paying_at_concurrency"], found["break_even_acceptance_rate"]
    assert gain(concurrency=int(limit * 0.9)) > 1 >= gain(concurrency=limit)
    assert gain(acceptance_rate=least) > 1 >= gain(acceptance_rate=least - 0.01)


def test_a_larger_model_gets_a_layout_that_holds_it():
    other = compare(with_model=LARGE)["model"]
    assert other["tp"] > 1
    assert other["tpot_ms"]


def test_three_devices_at_two_precisions_are_six_rows():
    asked = {"with_hardware": "h200-sxm,l40s", "with_weight_dtype": "bf16,fp8", "tp": 2}
    kinds = ("baseline", "hardware", "weight_dtype", "combined")
    rows = [r for r in infercalc.compare(LARGE, "h100-sxm", **BASE, **asked) if r["kind"] in kinds]
    grid = {(row["hardware"], row["weight_dtype"]): row for row in rows}
    assert len(rows) == len(grid) == 6
    assert grid["l40s", "fp8"]["change"] == "l40s, fp8 weights"
    assert grid["l40s", "fp8"]["devices"] < grid["l40s", "bf16"]["devices"]
    for (hardware, weights), row in grid.items():
        layout = {"tp": row["tp"], "pp": row["pp"]}
        one = estimate(model=LARGE, hardware=hardware, weight_dtype=weights, **layout)
        assert row["output_tok_s_per_device"] == pytest.approx(one["output_tok_s"] / one["devices"])


def test_too_many_combinations_are_refused():
    devices = [device["id"] for device in infercalc.hardware()[:30]]
    with pytest.raises(infercalc.InputError, match="over 200 combinations"):
        compare(with_hardware=devices, with_weight_dtype="fp8,int4,int8", with_kv_dtype="fp8")


def test_an_own_price_stays_with_its_device():
    found = compare(usd_per_device_hour=0.01, with_hardware="mi300x")
    assert found["hardware"]["usd_per_hour"] == estimate(hardware="mi300x")["usd_per_hour"]


@pytest.mark.parametrize(
    "flags",
    [
        ("--model", MODEL, "--rate", 500),
        ("--model", MODEL, "--load", "saturated", "--output-tokens", 1),
        ("--model", MODEL, "--load", "static", "--concurrency", 8, "--draft-tokens", 2),
        ("--model", LARGE),
    ],
)
def test_the_command_answers_at_the_edges(cli, flags):
    assert "baseline" in cli("compare", "--hardware", "h100-sxm", *flags).out
    assert (
        cli("compare", "--hardware", "h100-sxm", *flags, "--json").json()[0]["kind"] == "baseline"
    )

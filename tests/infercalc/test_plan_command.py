import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer, models, pre_tokenizers

import infercalc
from infercalc.results.plan import Plan
from infercalc_calc.inputs.plan import PlanInputs
from infercalc_calc.model.presets import preset_config

MODEL = "meta-llama/Llama-3.1-8B-Instruct"
INPUTS = {"hardware": "h100-sxm,l40s", "rate": 40, "ttft_ms": 500, "tpot_ms": 40}
PLAN = [
    "plan",
    "--model",
    MODEL,
    *(x for k, v in INPUTS.items() for x in (f"--{k.replace('_', '-')}", v)),
]
STORED = Path(__file__).parents[1] / "fixtures" / "stored" / "scenario-v1.json"


@pytest.fixture
def trace(tmp_path):
    """Fifty minutes at 2 requests a second, then ten at 8 with prompts twice as long."""
    random = np.random.default_rng(0)
    times = np.sort(np.append(random.uniform(0, 3000, 6000), random.uniform(3000, 3600, 4800)))
    frame = pd.DataFrame({"time_s": times, "input_tokens": np.where(times < 3000, 500, 1000)})
    frame.assign(output_tokens=100).to_csv(tmp_path / "trace.csv", index=False)
    return tmp_path / "trace.csv"


def test_json_is_what_the_function_returns(cli):
    result = cli(*PLAN, "--json")
    assert result.code == 0
    assert result.json() == infercalc.plan(MODEL, **INPUTS)


def test_the_table_marks_unmeasured_devices_and_names_the_unpriced(cli):
    result = cli(*PLAN, "--hardware", "h100-sxm,inferentia2,rtx-4090", "--replay")
    assert result.out.startswith("Cheapest: ")
    for text in (
        "inferentia2 (unmeasured)",
        "rtx-4090",
        "vllm serve",
        "Replayed, p95",
        "(estimate)",
    ):
        assert text in result.out


def test_a_miss_is_an_empty_list_and_says_what_to_relax(cli):
    result = cli(*PLAN, "--tpot-ms", 0.2, "--json")
    assert (result.code, result.json()) == (1, [])
    assert "raise tpot_ms to" in result.err


def test_bad_input_is_status_2(cli):
    result = cli(*PLAN, "--rate", "fast")
    assert result.code == 2
    assert "rate" in result.err


def test_the_csv_stands_alone_and_gives_the_same_numbers_to_estimate(cli, tmp_path):
    plans, again = tmp_path / "plans.csv", tmp_path / "again.csv"
    cli(*PLAN, "--csv", plans)
    assert cli("estimate", "--from", plans, "--csv", again).code == 0
    first, second = pd.read_csv(plans), pd.read_csv(again)
    for name in ("ttft_tail_ms", "tpot_tail_ms", "output_tok_s", "usd_per_m_output_tokens"):
        assert list(second[name]) == pytest.approx(list(first[name]))
    needed = ["target_ttft_ms", "fleet_rate", "price_source", "price_as_of", "profile"]
    assert first[[*needed, "infercalc_version", "usd_per_hour_high"]].notna().all(axis=None)


def test_the_csv_opens_with_the_columns_read_first_and_keeps_every_other(cli, tmp_path):
    plans = cli(*PLAN, "--json", "--csv", tmp_path / "plans.csv").json()
    columns = list(pd.read_csv(tmp_path / "plans.csv"))
    assert columns[:12] == [
        *("recommended", "model", "hardware", "devices", "replicas", "weight_dtype", "provider"),
        *("usd_per_month", "usd_per_m_output_tokens", "fleet_rate", "ttft_tail_ms", "tpot_tail_ms"),
    ]
    assert set(columns) == {name for plan in plans for name in plan} >= Plan.__required_keys__


def test_a_trace_is_sized_for_its_busy_period_and_billed_for_all_of_it(trace):
    plan = infercalc.plan(MODEL, trace=trace, hardware="l40s", tpot_ms=50, replay=True)[0]
    assert plan["fleet_rate"] == pytest.approx(3, rel=0.01)
    assert plan["fleet_peak_rate"] == pytest.approx(8, rel=0.05)
    assert plan["input_tokens"] == pytest.approx(1000, rel=0.02)
    assert plan["average_input_tokens"] == pytest.approx(722, rel=0.01)
    assert plan["replay_meets_targets"]
    rescaled = infercalc.plan(MODEL, trace=trace.read_bytes(), hardware="l40s", rate=30)[0]
    assert rescaled["fleet_peak_rate"] == pytest.approx(80, rel=0.05)


@pytest.mark.parametrize(
    "name", ["azure/conv-2023.csv", "azure/code-2023.csv", "mooncake/conversation.jsonl"]
)
def test_real_traces_are_planned(reference, name):
    trace = reference / "formats" / name
    plan = infercalc.plan(MODEL, trace=trace, hardware="h200-sxm", ttft_ms=5000, tpot_ms=50)[0]
    assert plan["fleet_peak_rate"] >= plan["fleet_rate"] * (1 - 1e-9)
    assert (plan["prefix_share"] > 0) == ("mooncake" in name)


def test_a_saved_scenario_gives_the_same_plans_without_its_trace(cli, trace, tmp_path):
    saved = tmp_path / "scenario.json"
    first = cli(*PLAN, "--trace", trace, "--save", saved, "--json").json()
    trace.unlink()
    assert cli("plan", "--scenario", saved, "--json").json() == first
    assert infercalc.plan(scenario=saved.read_bytes(), rate=400)[0]["fleet_rate"] == 400


def test_a_version_1_scenario_sums_its_workloads(cli):
    chat, reports = infercalc.plan(scenario=STORED)
    assert (chat["workload"], chat["devices"], reports["devices"]) == ("support chat", 20, 12)
    assert chat["total_usd_per_hour"] == pytest.approx(20 * 2 + 12 * 3)
    assert "$76.00 an hour" in cli("plan", "--scenario", STORED).out


def test_there_is_no_total_while_a_workload_has_no_plan(cli, tmp_path):
    scenario = json.loads(STORED.read_text())
    scenario["workloads"][0]["devices"] = 12
    (file := tmp_path / "scenario.json").write_text(json.dumps(scenario))
    result = cli("plan", "--scenario", file, "--json")
    assert result.code == 1
    assert [plan["total_usd_per_hour"] for plan in result.json()] == [None]
    assert "support chat" in result.err
    assert "no total" in cli("plan", "--scenario", file).out


def test_a_scenario_finds_its_trace_beside_it_but_content_alone_names_no_file(trace):
    workload = {"model": MODEL, "hardware": "l40s", "trace": trace.name}
    file = trace.with_name("scenario.json")
    file.write_text(json.dumps({"format_version": 1, "workloads": [workload]}))
    assert infercalc.plan(scenario=file)[0]["fleet_rate"] == pytest.approx(3, rel=0.01)
    with pytest.raises(infercalc.InputError, match="read from disk"):
        infercalc.plan(scenario=file.read_bytes())


def test_a_newer_scenario_is_refused():
    with pytest.raises(infercalc.InputError, match="newer infercalc"):
        infercalc.plan(scenario=b'{"format_version": 3}')


JUNK = st.recursive(
    st.none()
    | st.booleans()
    | st.floats()
    | st.integers()
    | st.sampled_from(["", "x", "1,2", "="]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.just("a"), inner),
    max_leaves=3,
)


@given(
    st.sampled_from([*PlanInputs.model_fields, "name", "trace", "replay", "busy_window_s"]),
    JUNK,
    st.none() | st.integers(0, 120),
)
def test_a_damaged_scenario_gives_plans_or_an_input_error(field, value, cut):
    workload = {"model": MODEL, "hardware": "l40s", "tp": 1, "rate": 1, field: value}
    text = json.dumps({"format_version": 1, "workloads": [workload]})
    try:
        plans = infercalc.plan(scenario=text[:cut].encode())
    except infercalc.InputError:
        return
    assert all(plan["usd_per_hour"] > 0 for plan in plans)


def test_sample_text_is_counted_by_the_models_own_tokenizer(tmp_path):
    tokenizer = Tokenizer(models.WordLevel({"?": 0}, unk_token="?"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    (config := tmp_path / "config.json").write_text(json.dumps(preset_config(MODEL)))
    assert infercalc.plan(config, sample_text="word " * 321, **INPUTS)[0]["input_tokens"] == 321

import json
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import infercalc
from infercalc.export import to_csv
from infercalc_calc.profile.coefficients import specs
from infercalc_calc.profile.stored import SHIPPED, load_profile

RUNS = Path(__file__).parents[1] / "fixtures" / "runs"
SETUP = {"model": "Qwen/Qwen3-8B", "hardware": "l40s", "engine": "vllm"}
NF4 = {"weight_dtype": "nf4", "engine_version": "0.19.0"}


def made_up(users, slowdown=1.5, **changes):
    """A server that is `slowdown` times slower than predicted at everything."""
    load = {**SETUP, "concurrency": users, "input_tokens": 1000, "output_tokens": 200, **changes}
    predicted = infercalc.estimate(**load)
    return {**load, **{name: predicted[name] * slowdown for name in ("ttft_ms", "tpot_ms")}}


def calibrated(rows):
    return json.dumps(infercalc.calibrate(rows)["profile"]).encode()


def shift(profile, **changes):
    inputs = {**SETUP, "concurrency": 12, **changes}
    before, after = (infercalc.estimate(**inputs, profile=each) for each in (None, profile))
    return after["tpot_ms"] / before["tpot_ms"]


def test_one_row_helps():
    assert shift(calibrated([made_up(8)])) == pytest.approx(1.5, rel=0.08)


def test_one_outlier_does_no_harm():
    rows = [*map(made_up, (1, 4, 32, 64)), made_up(16, slowdown=15)]
    assert shift(calibrated(rows)) == pytest.approx(1.5, rel=0.05)
    assert any("16 users is far from" in text for text in infercalc.calibrate(rows)["warnings"])


@pytest.mark.parametrize("slowdown", [3, 1e-3])
def test_one_bad_row_widens_no_range(slowdown):
    good = [made_up(users, 1.2) for users in (1, 8, 64)]
    with_bad = infercalc.calibrate([*good, made_up(32, 1.2 * slowdown)])
    assert with_bad["ranges"] == pytest.approx(infercalc.calibrate(good)["ranges"], rel=0.03)
    [warning] = [text for text in with_bad["warnings"] if "32 users" in text]
    assert "left out" in warning


def test_another_devices_figures_give_a_profile_and_are_pointed_out_first(cli):
    run = cli("calibrate", RUNS / "sheet-wrong-device.csv", "--json")
    assert (run.code, run.json()["applies_to"]) == (0, ["vllm on h100-sxm"])
    assert "l40s" in run.json()["warnings"][0]
    assert run.err.startswith("Warning: Check the hardware")


def test_one_row_within_its_range_clears_the_device():
    assert infercalc.calibrate([made_up(1, 1), made_up(8, 1.4), made_up(32, 1.4)])["warnings"] == []


@pytest.mark.parametrize(
    "setup",
    [
        {"prefix_share": 0.9, "input_tokens": 8000},
        {"draft_tokens": 3, "acceptance_rate": 0.8},
        {"graphs": False},
    ],
)
def test_a_setup_that_explains_the_figures_moves_no_coefficient(setup):
    result = infercalc.calibrate([made_up(users, 1, **setup) for users in (1, 4, 16)])
    assert (result["moved"], result["warnings"]) == ([], [])


def test_drafts_of_unknown_length_do_not_calibrate():
    with pytest.raises(infercalc.InputError, match="Give draft_tokens"):
        infercalc.calibrate([made_up(4, 0.5) | {"accept_length": 2.5}])


def test_noisy_rows_are_kept_out():
    noisy = {**made_up(12, slowdown=8), "noisy": True}
    assert calibrated([made_up(8), noisy]) == calibrated([made_up(8)])
    with pytest.raises(infercalc.InputError, match="noisy"):
        infercalc.calibrate([noisy])


def test_an_eager_run_does_not_become_another_engines_efficiency():
    profile = calibrated(
        [made_up(users, 2, engine="transformers", load="static") for users in (1, 8)]
    )
    assert shift(profile, engine="transformers", load="static") > 1.7
    assert shift(profile) == shift(profile, engine="transformers", graphs=True) == 1
    result = infercalc.estimate(**SETUP, profile=profile)
    assert any("the shipped coefficients" in warning for warning in result["warnings"])


def test_probes_carry_over_to_other_engines_on_that_device_alone():
    row = {**made_up(1, engine="transformers", load="static"), "probed_bandwidth_gb_s": 500}
    assert shift(calibrated([row])) > 1.05
    assert shift(calibrated([row]), hardware="l40") == 1


def test_the_range_narrows_only_for_what_was_measured():
    profile = calibrated([made_up(users) for users in (1, 4, 16, 32, 64)])
    same, other = (
        infercalc.estimate(name, "l40s", profile=profile)
        for name in ("Qwen/Qwen3-8B", "Qwen/Qwen3-4B")
    )
    assert (same["basis"], other["basis"]) == ("calibrated", "measured nearby")
    assert same["tpot_ms_high"] / same["tpot_ms"] < other["tpot_ms_high"] / other["tpot_ms"]


def test_a_run_lifts_the_warning_about_its_mechanism():
    profile = calibrated([made_up(8, 1.1, **NF4)])
    before, after = (infercalc.estimate(**SETUP, **NF4, profile=each) for each in (None, profile))
    assert "bitsandbytes" in " ".join(before["warnings"])
    assert "bitsandbytes" not in " ".join(after["warnings"])


def test_tails_at_a_rate_calibrate():
    """The server is a slower one than predicted, and only its tails are known to be."""
    load = {"input_tokens": 1000, "output_tokens": 200, "input_cv": 0.5, "output_cv": 0.5}
    slow = calibrated([made_up(users) for users in (1, 8, 32)])
    real = {
        rate: infercalc.estimate(**SETUP, **load, rate=rate, profile=slow)
        for rate in (0.3, 0.6, 0.9, 1.2)
    }
    figures = ("tpot_ms", "ttft_p99_ms", "tpot_p99_ms")
    runs = [
        SETUP | load | {"rate": rate} | {name: real[rate][name] for name in figures}
        for rate in (0.3, 0.6, 1.2)
    ]
    before, after = (
        infercalc.estimate(**SETUP, **load, rate=0.9, profile=each)
        for each in (None, calibrated(runs))
    )
    for name in figures[1:]:
        assert after[name] == pytest.approx(real[0.9][name], rel=0.1)
        assert before[name] < 0.8 * real[0.9][name]


def test_a_profile_holds_its_measurements_and_can_be_fitted_again(tmp_path):
    runs = [made_up(users) for users in (1, 8, 32)]
    first = infercalc.calibrate(runs, out=tmp_path / "ours.json")["profile"]
    assert [run["concurrency"] for run in first["measurements"]] == [1, 8, 32]
    assert infercalc.calibrate(tmp_path / "ours.json")["profile"]["factors"] == first["factors"]
    with pytest.raises(infercalc.InputError, match="holds none"):
        infercalc.calibrate(SHIPPED)


def test_a_profile_does_not_move_with_the_programs_priors(monkeypatch):
    before = infercalc.estimate(**SETUP, profile=SHIPPED)["tpot_ms"]
    monkeypatch.setitem(
        specs(), "weight_bandwidth", replace(specs()["weight_bandwidth"], prior=0.4)
    )
    assert infercalc.estimate(**SETUP, profile=SHIPPED)["tpot_ms"] == before


def test_from_a_file_to_a_larger_fleet(cli, tmp_path):
    rows, profile = tmp_path / "runs.csv", tmp_path / "ours.json"
    rows.write_bytes(to_csv([made_up(users) for users in (1, 8, 32, 64)]))
    report = cli("calibrate", rows, "--out", profile, "--json").json()
    assert report["applies_to"] == ["vllm on l40s"]
    assert report["moved"]
    assert all(row["before"] > 0.3 > 0.1 > row["after"] for row in report["errors"])
    checked = cli("validate", rows, "--profile", profile, "--json").json()
    assert not checked["in_sample"]
    assert all(row["median"] < 0.05 for row in checked["errors"])
    question = {"hardware": "l40s", "rate": 60, "input_tokens": 1000, "output_tokens": 200}
    before, after = (
        infercalc.plan("Qwen/Qwen3-8B", **question, profile=each)[0] for each in (None, profile)
    )
    assert after["devices"] > before["devices"]
    assert after["profile"] == "ours"


def test_with_nothing_stored_it_says_what_to_do(cli):
    run = cli("calibrate")
    assert run.code == 2
    assert "none are stored" in run.err


def test_a_newer_profile_is_refused():
    with pytest.raises(infercalc.InputError, match="newer infercalc"):
        load_profile(b'{"format_version": 3, "factors": {}}')


@given(
    st.integers(0, SHIPPED.stat().st_size), st.integers(0, 30), st.text('{}[]",:-09e', max_size=4)
)
def test_a_damaged_profile_gives_a_result_or_our_error(start, cut, junk):
    text = SHIPPED.read_text()
    try:
        result = infercalc.estimate(
            **SETUP, profile=(text[:start] + junk + text[start + cut :]).encode()
        )
    except infercalc.InputError:
        return
    assert result["tpot_ms"] > 0


def test_progress_is_shown(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("infercalc.cli.output._QUIET_S", 0)
    rows = "".join(f"Qwen/Qwen3-8B,l40s,{users},512,128,27\n" for users in (1, 2, 4))
    (sheet := tmp_path / "runs.csv").write_text(
        "model,hardware,concurrency,input_tokens,output_tokens,tpot_ms\n" + rows
    )
    lines = [line for line in cli("calibrate", sheet).err.splitlines() if "Calibrating" in line]
    assert (len(lines) > 2, lines[-1]) == (True, "Calibrating: 100%")

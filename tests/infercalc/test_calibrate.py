import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import infercalc
from calc.profile import SHIPPED, load_profile
from infercalc.export import to_csv

SETUP = {"model": "Qwen/Qwen3-8B", "hardware": "l40s", "engine": "vllm"}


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
    assert any("not among them" in warning for warning in result["warnings"])


def test_probes_carry_over_to_other_engines_on_that_device_alone():
    row = {**made_up(1, engine="transformers", load="static"), "probed_bandwidth_gb_s": 500}
    assert shift(calibrated([row])) > 1.1
    assert shift(calibrated([row]), hardware="l40") == 1


def test_the_range_narrows_only_for_what_was_measured():
    profile = calibrated([made_up(users) for users in (1, 4, 16, 32, 64)])
    same, other = (
        infercalc.estimate(name, "l40s", profile=profile)
        for name in ("Qwen/Qwen3-8B", "Qwen/Qwen3-4B")
    )
    assert (same["basis"], other["basis"]) == ("calibrated", "measured nearby")
    assert same["tpot_ms_high"] / same["tpot_ms"] < other["tpot_ms_high"] / other["tpot_ms"]


def test_a_load_test_lifts_the_warning_about_random_arrivals():
    profile = calibrated([made_up(None, 1.1, rate=1, load="open")])
    before, after = (
        infercalc.estimate(**SETUP, rate=1.5, profile=each) for each in (None, profile)
    )
    assert "random arrivals" in " ".join(before["warnings"])
    assert "random arrivals" not in " ".join(after["warnings"])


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
        load_profile(b'{"format_version": 2, "factors": {}}')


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

import pytest

import infercalc
from calc.engines import find_engine, find_release

SMALL = {"model": "Qwen/Qwen2.5-1.5B-Instruct", "hardware": "h100-sxm", "concurrency": 64}


@pytest.mark.parametrize(
    ("engine", "version", "year"),
    [
        ("vllm", "v0.6.4.dev4", 2024.87),
        ("TensorRT-LLM", "1.2.0rc2.post2", 2025.88),
        ("llamacpp", "b2900", 2024.37),
    ],
)
def test_versions_are_dated_however_they_are_spelled(engine, version, year):
    assert find_release(find_engine(engine), version, None).year == pytest.approx(year, abs=0.05)


def test_older_engines_are_slower_by_version_or_else_by_date():
    newest, dated, old = (
        infercalc.estimate(**SMALL, **age)["tpot_ms"]
        for age in ({}, {"date": "2025-06"}, {"engine_version": "0.5.0", "date": "2026-03"})
    )
    assert newest < dated < old


def test_no_speed_up_is_assumed_past_the_newest_measured_version():
    default, later = (infercalc.estimate(**SMALL, engine_version=v) for v in (None, "0.35.0"))
    assert later["tpot_ms"] == pytest.approx(default["tpot_ms"])
    assert (default["gpu_memory_utilization"], later["gpu_memory_utilization"]) == (0.9, 1.0)
    assert any("no later speed-up" in warning for warning in later["warnings"])


def test_a_mac_defaults_to_an_engine_that_runs_on_it():
    assert infercalc.estimate("Qwen/Qwen3-8B", "m4-max")["engine"] == "llama.cpp"
    asked = infercalc.estimate("Qwen/Qwen3-8B", "m4-max", engine="trtllm")
    assert any("does not run on it" in warning for warning in asked["warnings"])


def test_no_engine_is_older_than_its_first_release():
    first, before = (infercalc.estimate(**SMALL, date=date) for date in ("2023-01", "1990-01"))
    assert before["tpot_ms"] == first["tpot_ms"]
    assert any("as old as 1990-01" in warning for warning in before["warnings"])

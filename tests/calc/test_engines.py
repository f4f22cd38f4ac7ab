import subprocess
import sys

import pytest

import infercalc
from infercalc_calc.engines import find_engine
from infercalc_calc.engines.release import find_release

SMALL = {"model": "Qwen/Qwen2.5-1.5B-Instruct", "hardware": "h100-sxm", "concurrency": 64}
ACME = """
from infercalc_calc.engines.deployment import Settings
from infercalc_calc.engines.engine import Engine

class Acme(Engine):
    name, title, program = "acme", "Acme", "acme up"

    def defaults(self, release, accelerator):
        return Settings(0.8, 64, 4096, 16)

    def flags(self, deployment, served_name):
        return {"--batch": deployment.settings.max_num_seqs}
"""


@pytest.mark.parametrize(
    ("engine", "named", "since", "not_since"),
    [
        ("vllm", "v0.6.4.dev4", "0.6.4", "0.6.5"),
        ("vllm", "0.100.0+rocm", "0.35.0", "1.0.0"),
        ("vllm", "0.35.0", "0.35.0", "0.40.0"),
        ("TensorRT-LLM", "1.2.0rc2.post2", "1.2.0", "1.10.0"),
        ("llamacpp", "b10200 (abc)", "b9222", "b10201"),
    ],
)
def test_versions_compare_as_versions_however_they_are_spelled(engine, named, since, not_since):
    release = find_release(find_engine(engine), named, None)
    assert (release.since(since), release.since(not_since)) == (True, False)


def test_an_engine_is_added_in_one_file(tmp_path):
    (tmp_path / "acme.py").write_text(ACME)
    script = f"""
import infercalc, infercalc_calc.engines as engines
engines.__path__.append({str(tmp_path)!r})
print(infercalc.plan("Qwen/Qwen3-8B", hardware="l40s", engine="acme", rate=1)[0]["launch_command"])
"""
    command = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert command.startswith("acme up Qwen/Qwen3-8B --batch ")


def test_older_engines_are_slower_by_version_or_else_by_date():
    newest, dated, old = (
        infercalc.estimate(**SMALL, **age)["tpot_ms"]
        for age in ({}, {"date": "2025-06"}, {"engine_version": "0.5.0", "date": "2026-03"})
    )
    assert newest < dated < old


def test_no_speed_up_is_assumed_past_the_newest_measured_version():
    versions = find_engine("vllm").newest_measured, "0.40.0"
    measured, later = (infercalc.estimate(**SMALL, engine_version=v) for v in versions)
    assert later["tpot_ms"] == pytest.approx(measured["tpot_ms"], rel=0.01)
    assert any("has not been measured" in warning for warning in later["warnings"])


def test_a_mac_defaults_to_an_engine_that_runs_on_it():
    assert infercalc.estimate("Qwen/Qwen3-8B", "m4-max")["engine"] == "llama.cpp"
    asked = infercalc.estimate("Qwen/Qwen3-8B", "m4-max", engine="trtllm")
    assert "does not run on it" in asked["cannot_start"]


def test_no_engine_is_older_than_its_first_release():
    first, before = (infercalc.estimate(**SMALL, date=date) for date in ("2023-01", "1990-01"))
    assert before["tpot_ms"] == first["tpot_ms"]

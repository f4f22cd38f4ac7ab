"""No command loses a file or a result: to its own output, a closed pipe or Ctrl-C."""

import json
import os
import signal
import stat
import subprocess
import sys
from pathlib import Path

import pytest

import infercalc

PLAN = ("plan", "--model", "Qwen/Qwen3-8B", "--hardware", "l40s", "--rate", "2")
NO_PLAN = (*PLAN, "--ttft-ms", "1")
LOG = "time_s,input_tokens,output_tokens\n0,100,10\n1.5,100,10\n3,100,10\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))


@pytest.mark.parametrize("flag", ["--csv", "--save"])
@pytest.mark.parametrize(
    "spelling", ["log.csv", "./log.csv", "new/../log.csv", "~/log.csv", "soft.csv", "hard.csv"]
)
def test_an_input_is_never_replaced(cli, flag, spelling):
    Path("log.csv").write_text(LOG)
    Path("soft.csv").symlink_to("log.csv")
    Path("hard.csv").hardlink_to("log.csv")
    result = cli(*PLAN, "--trace", "log.csv", flag, spelling)
    assert (result.code, Path("log.csv").read_text()) == (2, LOG)
    assert "also read as trace" in result.err
    assert "Cheapest" in result.out


def test_nor_one_that_another_file_names(cli):
    Path("log.csv").write_text(LOG)
    workload = {"model": "Qwen/Qwen3-8B", "hardware": "l40s", "trace": "log.csv"}
    Path("s.json").write_text(json.dumps({"format_version": 1, "workloads": [workload]}))
    assert cli("plan", "--scenario", "s.json", "--csv", "log.csv").code == 2
    for name in ("log.csv", "s.json"):
        with pytest.raises(infercalc.InputError, match="left as it is"):
            infercalc.plan(scenario="s.json", save=name)
    assert Path("log.csv").read_text() == LOG


def test_nor_a_models_config(cli, faults):
    Path("config.json").write_bytes(config := (faults / "looped-layers.json").read_bytes())
    assert cli("model", ".", "--csv", "config.json").code == 2
    assert Path("config.json").read_bytes() == config


def test_two_outputs_cannot_share_a_file(cli):
    assert cli(*PLAN, "--csv", "out", "--save", "out").code == 2
    assert Path("out").read_text().startswith("recommended,model,")


def test_a_file_of_an_earlier_command_is_replaced_and_keeps_its_permissions(cli):
    assert cli(*PLAN, "--save", "out").code == 0
    assert cli("plan", "--scenario", "out").code == 0
    Path("out").chmod(0o600)
    assert cli(*PLAN, "--csv", "out").code == 0
    assert Path("out").read_text().startswith("recommended,model,")
    assert stat.S_IMODE(Path("out").stat().st_mode) == 0o600


def test_a_read_only_file_stays(cli):
    Path("out").write_text("kept")
    Path("out").chmod(0o444)
    assert "read-only" in cli(*PLAN, "--csv", "out").err
    assert (Path("out").read_text(), list(Path().glob(".*.tmp"))) == ("kept", [])


@pytest.mark.parametrize("flag", ["--csv", "--save"])
def test_no_result_leaves_a_file_alone(cli, flag):
    Path("out").write_text("kept")
    result = cli(*NO_PLAN, flag, "out")
    assert (result.code, Path("out").read_text()) == (1, "kept")
    assert "unchanged" in result.err


@pytest.mark.parametrize(("command", "status"), [(PLAN, 0), (NO_PLAN, 1)])
def test_a_closed_pipe_changes_neither_the_files_nor_the_status(command, status):
    reading, writing = os.pipe()
    os.close(reading)
    words = [sys.executable, "-m", "infercalc", *command, "--json", "--save", "s", "--csv", "c"]
    finished = subprocess.run(words, stdout=writing, stderr=writing)
    os.close(writing)
    assert finished.returncode == status
    assert json.loads(Path("s").read_text())["workloads"][0]["rate"] == 2
    assert Path("c").exists()


@pytest.mark.parametrize("module", ["typer", "numpy", "infercalc_calc.fleet.search"])
def test_ctrl_c_while_loading_prints_no_traceback(module):
    script = f"""
import os, signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.addaudithook(
    lambda event, given: event == "import" and given[0] == {module!r}
    and os.kill(os.getpid(), signal.SIGINT)
)
from infercalc.__main__ import run
run()
"""
    finished = subprocess.run([sys.executable, "-c", script, *PLAN], capture_output=True)
    assert (finished.returncode, finished.stderr) == (-signal.SIGINT, b"")


def test_an_errors_escape_codes_never_reach_the_terminal(cli):
    result = cli(*PLAN, "--trace", "\x1b[2Jgone.csv")
    assert "?[2Jgone.csv" in result.err


SHEET = "model,hardware,engine,load,concurrency,input_tokens,output_tokens,tpot_ms\n" + "".join(
    f"Qwen/Qwen3-8B,l40s,vllm,closed,{users},512,128,{tpot_ms}\n"
    for users, tpot_ms in ((1, 23), (8, 26), (32, 35))
)


@pytest.mark.parametrize(
    "command",
    [
        ("calibrate", "runs.csv", "--csv"),
        ("calibrate", "runs.csv", "--out"),
        ("validate", "runs.csv", "--csv"),
        ("import", "runs.csv", "--csv"),
        ("estimate", "--from", "runs.csv", "--csv"),
    ],
    ids=" ".join,
)
def test_measurements_outlast_every_command_that_reads_them(cli, command):
    Path("runs.csv").write_text(SHEET)
    result = cli(*command, "./runs.csv")
    assert (result.code, Path("runs.csv").read_text()) == (2, SHEET)
    assert "left as it is" in result.err


def test_scenarios_that_all_fail_leave_a_file_alone(cli):
    Path("rows.csv").write_text("model,hardware\nQwen/Qwen3-8B,abacus\n")
    Path("out").write_text("kept")
    assert cli("estimate", "--from", "rows.csv", "--csv", "out").code
    assert Path("out").read_text() == "kept"

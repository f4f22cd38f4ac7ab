"""Released names stay. public_surface.json lists them: add to it, and never take away."""

import inspect
import json
from pathlib import Path

import pytest
import typer.main

import infercalc
from infercalc.cli import build

PINNED = Path(__file__).with_name("public_surface.json")
STORED = Path(__file__).resolve().parents[1] / "fixtures" / "stored"
SETUP = {"model": "Qwen/Qwen3-8B", "hardware": "l40s"}
RUN = {**SETUP, "concurrency": 4, "input_tokens": 512, "output_tokens": 128, "tpot_ms": 40}


def surface():
    functions = {
        name: value
        for name in infercalc.__all__
        if inspect.isfunction(value := getattr(infercalc, name))
    }
    commands = typer.main.get_command(build()).commands
    checked, calibrated = infercalc.validate([RUN]), infercalc.calibrate([RUN])
    results = {
        "model": infercalc.model(SETUP["model"]),
        "hardware": infercalc.hardware()[0],
        "hardware ID": infercalc.hardware("l40s"),
        "estimate": infercalc.estimate(**SETUP, rate=1),
        "sweep": infercalc.sweep(**SETUP, rate=[1]),
        "plan": infercalc.plan(**SETUP, rate=5, input_tokens=512, output_tokens=128)[0],
        "compare": infercalc.compare(**SETUP)[0],
        "audit": infercalc.audit(b"llamacpp:requests_processing 0", **SETUP),
        "validate": checked,
        "measurement": checked["rows"][0],
        "validate errors": checked["errors"][0],
        "calibrate": calibrated,
        "calibrate moved": calibrated["moved"][0],
    }
    return {
        "names": infercalc.__all__,
        **{
            f"arguments of {name}": list(inspect.signature(f).parameters)
            for name, f in functions.items()
        },
        **{
            f"flags of {name}": [flag for p in c.params for flag in p.opts]
            for name, c in commands.items()
        },
        **{f"keys of {name}": list(result) for name, result in results.items()},
    }


def test_the_surface_is_the_pinned_one():
    pinned = {name: set(words.split()) for name, words in json.loads(PINNED.read_text()).items()}
    assert {name: set(words) for name, words in surface().items()} == pinned


def test_a_version_1_profile_gives_the_answer_that_it_gave():
    """It was calibrated on `RUN` alone."""
    load = {name: value for name, value in RUN.items() if name != "tpot_ms"}
    result = infercalc.estimate(**load, profile=STORED / "profile-v1.json")
    assert result["basis"] == "calibrated"
    assert result["tpot_ms"] == pytest.approx(RUN["tpot_ms"], rel=0.03)

import json
import os
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import Phase, settings

from infercalc.cli import main

REFERENCE = Path(__file__).resolve().parents[2] / "shared" / "reference"
NO_REFERENCE = "the reference data is not beside this checkout"

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=60,
    database=None,
    phases=[Phase.explicit, Phase.generate],  # shrinking a failure can take minutes
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Every test gets an empty data folder of its own."""
    folder = tmp_path / "home"
    monkeypatch.setenv("INFERCALC_HOME", str(folder))
    return folder


@pytest.fixture(scope="session")
def reference():
    if not REFERENCE.is_dir():
        pytest.skip(NO_REFERENCE)
    return REFERENCE


@pytest.fixture
def cli(capsys):
    """Run a command in this process: `cli("model", "gpt2", "--json").json()`."""

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stopped:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(
            code=stopped.value.code or 0, out=out, err=err, json=lambda: json.loads(out)
        )

    return run


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """In CI a skip is a failure, but for want of a GPU or of others' reference files."""
    report = yield
    excused = item.get_closest_marker("gpu") or NO_REFERENCE in str(report.longrepr)
    if report.skipped and os.environ.get("CI") and not excused:
        report.outcome = "failed"
        report.longrepr = f"Only GPU tests may skip in CI: {report.longrepr}"
    return report

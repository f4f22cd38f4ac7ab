import gc
import json
import os
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import Phase, settings

from infercalc.cli import main

REFERENCE = Path(__file__).resolve().parents[2] / "shared" / "reference"
NO_REFERENCE = "the reference data is not beside this checkout"
SLOW_FILES = ("test_fit.py", "test_browser.py", "test_walk.py", "test_bytes.py", "test_measure.py")

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=40,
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


@pytest.fixture(scope="session")
def faults():
    """Small inputs that each once gave a wrong answer."""
    return Path(__file__).with_name("fixtures") / "faults"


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


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Share out the tests among workers by file, so that a file's fixtures are built once.

    One worker takes all that need a browser: two browsers at once starve each other. The slow
    files start first, so that no worker is left with one when the others are done.
    """
    for item in items:
        group = "browser" if "browser" in item.fixturenames else item.path.stem
        item.add_marker(pytest.mark.xdist_group(group))
    items.sort(key=lambda item: item.path.name not in SLOW_FILES)


def pytest_collection_finish():
    """A decode run collects garbage several times, and need not search all of torch each time."""
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """In CI a skip is a failure, but for want of a GPU or of others' reference files."""
    report = yield
    excused = item.get_closest_marker("gpu") or NO_REFERENCE in str(report.longrepr)
    if report.skipped and os.environ.get("CI") and not excused:
        report.outcome = "failed"
        report.longrepr = f"Only GPU tests may skip in CI: {report.longrepr}"
    return report

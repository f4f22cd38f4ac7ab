"""Installed outside the checkout, the command and the dashboard work beside a user's own files."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import httpx
import pytest

ROOT = Path(__file__).resolve().parents[2]
USERS_MODULES = ("calc", "hardware", "measure", "intake")
PACKAGES = {"infercalc", *(f"infercalc_{name}" for name in USERS_MODULES)}

USERS_SCRIPT = """
import calc, hardware, intake, measure
import json, sys, infercalc

result = infercalc.estimate("qwen3-8b", "l40s")
print(json.dumps({
    "fits": result["fits"],
    "owners": [each.OWNER for each in (calc, hardware, intake, measure)],
    "files": [each.__file__ for name, each in sys.modules.items() if name.startswith("infercalc")],
}))
"""

FIRST_PAGE = """
import json
from importlib.resources import files
from streamlit.testing.v1 import AppTest

script = str(files("infercalc") / "dashboard" / "script.py")
page = AppTest.from_file(script, default_timeout=60)
page.query_params.update(model="Qwen/Qwen3-8B", hardware="l40s")
page.run()
assert not page.exception, page.exception[0].stack_trace
print(json.dumps({"script": script, "html": [each.proto.body for each in page.get("html")]}))
"""


@pytest.fixture(scope="module", params=["wheel", "git"])
def installed(request, tmp_path_factory):
    """The environment of a process that sees the installed copy before the checkout."""
    folder = tmp_path_factory.mktemp(request.param)
    if request.param == "git" and not (shutil.which("git") and (ROOT / ".git").exists()):
        pytest.skip("this is not a git checkout")
    pip = [sys.executable, "-m", "pip", "--quiet"]
    source = f"git+{ROOT.as_uri()}"
    if request.param == "wheel":
        if subprocess.run([*pip, "wheel", "--no-deps", "-w", folder, ROOT], check=False).returncode:
            pytest.skip("the build backend could not be fetched")
        source = next(folder.glob("*.whl"))
    subprocess.run([*pip, "install", "--no-deps", "--target", folder / "site", source], check=True)
    for name in USERS_MODULES:
        (folder / f"{name}.py").write_text("OWNER = 'the user'")
    return {
        "cwd": folder,
        "env": {**os.environ, "PYTHONPATH": str(folder / "site"), "INFERCALC_HOME": str(folder)},
    }


def python(installed, *arguments):
    return json.loads(subprocess.check_output([sys.executable, *arguments], **installed))


def test_only_our_own_names_are_installed_and_each_is_typed(installed):
    site = installed["cwd"] / "site"
    names = {path.name for path in site.iterdir() if path.suffix != ".dist-info"}
    assert names - {"bin"} == PACKAGES
    assert {path.parent.name for path in site.glob("*/py.typed")} == PACKAGES


def test_a_script_imports_it_beside_the_users_own_modules(installed):
    found = python(installed, "-c", USERS_SCRIPT)
    assert found["fits"]
    assert found["owners"] == ["the user"] * 4
    assert all(Path(file).is_relative_to(installed["cwd"] / "site") for file in found["files"])


def test_estimate(installed):
    command = "-m infercalc estimate --model qwen3-8b --hardware l40s --json"
    result = python(installed, *command.split())
    assert result["fits"]
    assert result["nearest"]


def test_the_dashboard_answers_on_its_first_page(installed):
    page = python(installed, "-c", FIRST_PAGE)
    assert Path(page["script"]).is_relative_to(installed["cwd"] / "site")
    [answer] = [body for body in page["html"] if 'class="ic-answer' in body]
    assert "L40S" in answer


def test_dashboard_starts(installed):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "infercalc", "dashboard", "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, **installed) as server:
        try:
            assert healthy(f"http://127.0.0.1:{port}/_stcore/health")
        finally:
            server.terminate()


def healthy(url):
    for _ in range(240):
        try:
            return httpx.get(url, trust_env=False).is_success
        except httpx.TransportError:
            time.sleep(0.25)
    return False

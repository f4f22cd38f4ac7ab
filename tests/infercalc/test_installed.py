"""Installed outside the checkout, the command and the dashboard still find all their files."""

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
    return {
        "cwd": folder,
        "env": {**os.environ, "PYTHONPATH": str(folder / "site"), "INFERCALC_HOME": str(folder)},
    }


def test_estimate(installed):
    where = [sys.executable, "-c", "import calc; print(calc.__file__)"]
    assert subprocess.check_output(where, text=True, **installed).startswith(str(installed["cwd"]))
    command = [
        sys.executable,
        "-m",
        "infercalc",
        "estimate",
        "--model",
        "qwen3-8b",
        "--hardware",
        "l40s",
        "--json",
    ]
    result = json.loads(subprocess.check_output(command, **installed))
    assert result["fits"]
    assert result["nearest"]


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

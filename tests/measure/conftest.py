import runpy
import shutil
from pathlib import Path

import pytest


@pytest.fixture(scope="module")
def llama_server():
    if not shutil.which("llama-server"):
        pytest.skip("llama-server is not on PATH")
    pytest.importorskip("torch")
    recipe = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "smollm2_gguf.py"))
    try:
        gguf = recipe["build"]()
    except OSError as error:
        pytest.skip(f"the model cannot be fetched: {error}")
    with recipe["serve"](slots=2) as url:
        yield url, gguf

"""Capacity and cost of LLM inference. Only the names in `__all__` are public.

Each function bears the name of its command, takes that command's flags as arguments and
returns what its `--json` prints. They load on first use, which keeps start-up quick.
"""

from importlib import import_module
from typing import Any

from intake.errors import InputError

__version__ = "1.0.0"

_MODULES = {
    "calibrate": "calibrate",
    "compare": "compare",
    "estimate": "estimate",
    "hardware": "hardware",
    "import_files": "runs",
    "loadtest": "loadtest",
    "measure": "measure",
    "model": "model",
    "plan": "plan",
    "runs": "runs",
    "sweep": "sweep",
    "validate": "validate",
}

__all__ = ["InputError", "__version__"]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'infercalc' has no attribute {name!r}")
    return getattr(import_module(f"infercalc.api.{_MODULES[name]}"), name)

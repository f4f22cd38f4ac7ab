"""Capacity and cost of LLM inference. Only the names in `__all__` are public.

Each function bears the name of its command, takes that command's flags as arguments and
returns what its `--json` prints. They load on first use, which keeps start-up quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from intake.errors import InputError

if TYPE_CHECKING:
    from infercalc.api.calibrate import calibrate
    from infercalc.api.compare import compare
    from infercalc.api.estimate import estimate
    from infercalc.api.hardware import hardware
    from infercalc.api.loadtest import loadtest
    from infercalc.api.measure import measure
    from infercalc.api.model import model
    from infercalc.api.plan import plan
    from infercalc.api.runs import import_files, runs
    from infercalc.api.sweep import sweep
    from infercalc.api.validate import validate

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

__all__ = [
    "InputError",
    "__version__",
    "calibrate",
    "compare",
    "estimate",
    "hardware",
    "import_files",
    "loadtest",
    "measure",
    "model",
    "plan",
    "runs",
    "sweep",
    "validate",
]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'infercalc' has no attribute {name!r}")
    return getattr(import_module(f"infercalc.api.{_MODULES[name]}"), name)

"""Capacity and cost of LLM inference. Only the names in `__all__` are public.

Each function bears the name of its command, takes that command's flags as arguments and
returns what its `--json` prints. They load on first use, which keeps start-up quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from infercalc_intake.errors import InputError

if TYPE_CHECKING:
    from infercalc.api.audit import audit
    from infercalc.api.calibrate import calibrate
    from infercalc.api.compare import compare
    from infercalc.api.estimate import estimate
    from infercalc.api.fits import fits
    from infercalc.api.hardware import hardware
    from infercalc.api.loadtest import loadtest
    from infercalc.api.measure import measure
    from infercalc.api.model import model
    from infercalc.api.plan import plan
    from infercalc.api.runs import import_files, runs
    from infercalc.api.sweep import sweep
    from infercalc.api.validate import validate

__version__ = "1.0.0"

__all__ = [
    "InputError",
    "__version__",
    "audit",
    "calibrate",
    "compare",
    "estimate",
    "fits",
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
    if name not in __all__:
        raise AttributeError(f"module 'infercalc' has no attribute {name!r}")
    module = "runs" if name == "import_files" else name
    return getattr(import_module(f"infercalc.api.{module}"), name)


def __dir__() -> list[str]:
    return __all__

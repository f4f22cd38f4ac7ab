"""Which engines serve which number formats on which devices."""

from calc.engines import BEFORE_AMPERE, Engine, default_engine, find_engine
from calc.model.precision import QUANTISED, WIDE
from hardware.accelerator import Accelerator

_NARROW_FLOATS = ("fp8", "nvfp4", "mxfp4")


def is_gguf(name: str) -> bool:
    return name not in WIDE and name not in QUANTISED


def usual_engine(accelerator: Accelerator, weights: str, cache: str) -> Engine:
    """The device's default, or llama.cpp for its own formats."""
    needs_llama = is_gguf(weights) or is_gguf(cache)
    return find_engine("llama.cpp") if needs_llama else default_engine(accelerator)


def obstacle(engine: Engine, accelerator: Accelerator, weights: str, cache: str) -> str | None:
    """Why no server could be started this way; None where one could."""
    if not engine.runs_on(accelerator):
        return f"{engine.title} does not run on it"
    for name in (weights, cache):
        loads = name not in QUANTISED if engine.name == "llama.cpp" else not is_gguf(name)
        if not loads and engine.name != "other":
            return f"{engine.title} does not serve {name}"
        too_old = name in _NARROW_FLOATS and accelerator.architecture in BEFORE_AMPERE
        if too_old or (name == "nvfp4" and accelerator.vendor != "NVIDIA"):
            return f"it has no kernels for {name}"
    return None

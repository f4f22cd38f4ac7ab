"""One module an engine. Each holds a subclass of `Engine`, and is found here by lying here."""

import pkgutil
from functools import cache
from importlib import import_module

from infercalc_calc.engines.engine import Engine
from infercalc_calc.engines.release import find_release
from infercalc_hardware.accelerator import Accelerator
from infercalc_intake.errors import unknown


@cache
def engines() -> dict[str, Engine]:
    """By name, in the order in which they are preferred as a default."""
    for module in pkgutil.iter_modules(__path__):
        import_module(f"{__name__}.{module.name}")
    kinds = sorted(Engine.__subclasses__(), key=lambda kind: (kind.preference, kind.name))
    return {kind.name: kind() for kind in kinds}


def find_engine(name: str) -> Engine:
    key = name.strip().casefold()
    for engine in engines().values():
        if key == engine.name or key in engine.aliases:
            return engine
    raise unknown("engine", name, engines())


def default_engine() -> Engine:
    return next(iter(engines().values()))


def usual_engine(accelerator: Accelerator, *formats: str, is_today: bool = True) -> Engine:
    """The engine that these formats were made for, or else the first that runs on the device.

    Unless an older release is asked for, it must still be built for the device today.
    """
    choices = [
        each
        for each in engines().values()
        if not (is_today and each.has_dropped(accelerator, find_release(each, None, None)))
    ]
    makers = [each for each in choices if any(map(each.is_own_format, formats))]
    return next(iter(makers or (each for each in choices if each.runs_on(accelerator))))

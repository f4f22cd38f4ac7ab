"""An engine at one point of its history. Its rules go by version, and its speed by age."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from packaging.version import Version

from infercalc_calc.engines.engine import Engine


@dataclass(frozen=True)
class Release:
    engine: Engine
    name: str | None  # as the user gave it; absent where only a date tells the release
    version: Version
    age: float  # years before the newest release that was measured

    def since(self, version: str) -> bool:
        return self.version >= _parsed(self.engine, version)

    def is_within(self, first: str | None, until: str | None) -> bool:
        return (not first or self.since(first)) and not (until and self.since(until))

    @property
    def is_named(self) -> bool:
        """Whether its version was stated, not inferred from a date."""
        return bool(self.name and self.engine.parse_version(self.name))

    @property
    def is_legacy(self) -> bool:
        return bool(self.engine.rewritten and not self.since(self.engine.rewritten))

    @property
    def is_unknown(self) -> bool:
        """Whether its name is of a release newer than any known or measured, or cannot be read."""
        newest = [each for each in (self.engine.newest_measured, self.engine.newest_known) if each]
        if not (self.name and newest):
            return False
        named = self.engine.parse_version(self.name)
        return named is None or all(named > _parsed(self.engine, each) for each in newest)


@lru_cache(maxsize=1024)
def find_release(engine: Engine, name: str | None, date_year: float | None) -> Release:
    """The release by its version, else by the date, else the newest that is known.

    The newest known has the speed of the newest measured, whichever of the two is later.
    """
    if not engine.newest_measured:
        return Release(engine, name, Version("0"), age=0)
    numbers = [_number(_parsed(engine, each)) for each in engine.releases]
    years, known = list(engine.releases.values()), engine.newest_known or engine.newest_measured
    measured = float(np.interp(_number(_parsed(engine, engine.newest_measured)), numbers, years))
    version = engine.parse_version(name or "")
    if not version and date_year and date_year < years[-1]:
        year = max(date_year, years[0])
        version = _version(round(float(np.interp(year, years, numbers)), 6))
        return Release(engine, name, version, age=max(0, measured - year))
    if not version or version >= _parsed(engine, known):
        return Release(engine, name or known, version or _parsed(engine, known), age=0)
    year = float(np.interp(_number(version), numbers, years))
    return Release(engine, name, version, age=max(0, measured - year))


@lru_cache(maxsize=256)
def _parsed(engine: Engine, text: str) -> Version:
    version = engine.parse_version(text)
    assert version, text
    return version


def _number(version: Version) -> int:
    """A scale on which to interpolate between releases: 0.6.4 is 604."""
    return version.major * 10_000 + version.minor * 100 + version.micro


def _version(number: float) -> Version:
    return Version(f"{number // 10_000:.0f}.{number % 10_000 // 100:.0f}.{int(number % 100)}")

"""A profile: the fitted factors, the ranges that they earned, and the evidence behind them."""

import json
import math
from collections.abc import Mapping
from functools import cache, cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from infercalc_calc.arrays import Array, Real
from infercalc_calc.engines import engines
from infercalc_calc.engines.deployment import Deployment
from infercalc_calc.profile.coefficients import Coefficients, bounded, specs
from infercalc_calc.profile.traits import (
    Key,
    Traits,
    key_of,
    neighbourhood,
    own_evidence,
    own_scopes,
    traits,
)
from infercalc_intake.errors import InputError, unknown
from infercalc_intake.text import Source, read_json
from infercalc_intake.values import validated

FORMAT_VERSION = 2
SHIPPED = Path(__file__).with_name("shipped.json")

Basis = Literal["calibrated", "measured nearby", "extrapolated", "unmeasured"]
Width = Annotated[float, Field(ge=1, le=1e3)]
Factors = dict[tuple[str, Key], float]
"""By coefficient and trait."""


class Ranges(NamedTuple):
    """Four measurements in five lie between prediction ÷ factor and prediction × factor."""

    prefill: Real  # TTFT of a static batch, and at a rate before any queue
    ttft: Real
    tpot: Real
    throughput: Real


class Factor(NamedTuple):
    coefficient: str
    trait: Annotated[Key, Field(min_length=1)]
    factor: Annotated[float, Field(ge=1e-6, le=1e6)]


class Profile(BaseModel):
    """Stored as JSON. It holds all that its coefficients rest on, so it stands alone."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    format_version: Literal[2] = 2
    name: Annotated[str, Field(max_length=200)]
    rows: int  # measurements that it was fitted to
    priors: dict[str, Annotated[float, Field(gt=0, le=1e6)]]
    release_years: dict[str, Annotated[float, Field(ge=2000, le=3000)]]  # of the newest measured
    factors: list[Factor]
    ranges: dict[Basis, tuple[Width, Width, Width, Width]]  # in the order of `Ranges`
    measured: list[Key]  # vendors, neighbourhoods and mechanisms that those rows cover
    calibrated: list[Annotated[Key, Field(min_length=3, max_length=3)]] = []  # see `own_scopes`
    own: list[Key] = []  # what the user's own rows vouch for: see `own_evidence`
    measurements: list[dict[str, Any]] = []  # those rows, so that it can be fitted again

    def traits(self, deployment: Deployment) -> Traits:
        name = deployment.engine.name
        newest = _release_years().get(name, 0)
        return traits(deployment, newest - self.release_years.get(name, newest))

    def coefficients(self, deployment: Deployment) -> Coefficients:
        return Coefficients(*bounded(self.logs(self.traits(deployment))).tolist())

    def logs(self, traits: Traits) -> Array:
        """ln of each coefficient before its bounds: the prior's, plus each trait's."""
        by_trait = self._logs_by_trait
        return sum(
            (weight * by_trait[t] for t, weight in traits if t in by_trait), self._prior_logs
        )

    def times(self, more: Mapping[tuple[str, Key], float], **changes: Any) -> Self:
        """A profile with further factors, and with other fields."""
        factors = {(name, trait): factor for name, trait, factor in self.factors}
        factors |= {key: float(f"{factors.get(key, 1) * x:.4g}") for key, x in more.items()}
        listed = [Factor(*key, factor) for key, factor in sorted(factors.items())]
        fields = {name: getattr(self, name) for name in type(self).model_fields}
        fields |= {"factors": listed, **changes}
        return type(self)(**fields)

    def basis(self, deployment: Deployment, mechanisms: list[str]) -> Basis:
        """How near the measurements come to a deployment."""
        backed = not self.unbacked(deployment, mechanisms)
        if backed and own_evidence(deployment, [])[0] in self.own:
            return "calibrated"
        if backed and neighbourhood(deployment) in self.measured:
            return "measured nearby"
        known = (deployment.accelerator.vendor,) in self.measured or self.applies_to(deployment)
        return "extrapolated" if known else "unmeasured"

    def applies_to(self, deployment: Deployment) -> bool:
        """Whether the user's own measurements were taken with this engine on this device."""
        return own_scopes(deployment)[0] in self.calibrated

    def unbacked(self, deployment: Deployment, mechanisms: list[str]) -> list[str]:
        """The mechanisms that neither published rows nor the user's own have exercised."""
        keys = zip(mechanisms, own_evidence(deployment, mechanisms)[1:], strict=True)
        return [name for name, key in keys if (name,) not in self.measured and key not in self.own]

    def as_text(self) -> str:
        """JSON with a line for each entry of a list, so that two profiles can be compared."""

        def lines(value: Any) -> str:
            if value and isinstance(value, list):
                return "[\n  " + ",\n  ".join(map(json.dumps, value)) + "\n ]"
            return json.dumps(value)

        fields = self.model_dump(mode="json").items()
        return "{\n" + ",\n".join(f' "{name}": {lines(value)}' for name, value in fields) + "\n}\n"

    def ranges_for(self, basis: Basis) -> Ranges:
        return Ranges(*self.ranges[basis])

    @cached_property
    def _prior_logs(self) -> Array:
        """A coefficient that is newer than the profile takes the value at which it does nothing."""
        return np.log(
            [self.priors.get(n, spec.neutral or spec.prior) for n, spec in specs().items()]
        )

    @cached_property
    def _logs_by_trait(self) -> dict[Key, Array]:
        table: dict[Key, Array] = {}
        columns = {name: column for column, name in enumerate(specs())}
        for name, trait, factor in self.factors:
            table.setdefault(trait, np.zeros(len(columns)))[columns[name]] += math.log(factor)
        return table


@cache
def _release_years() -> dict[str, float]:
    measured = (each for each in engines().values() if each.newest_measured)
    return {each.name: each.releases[str(each.newest_measured)] for each in measured}


def prior_profile() -> Profile:
    """What is known before any measurement."""
    return Profile(
        name="priors",
        rows=0,
        priors={name: spec.prior for name, spec in specs().items()},
        release_years=_release_years(),
        factors=[
            Factor(name, key_of(trait), factor)
            for name, spec in specs().items()
            for trait, factor in spec.known.items()
        ],
        ranges={},
        measured=[],
    )


@cache
def shipped_profile() -> Profile:
    return Profile.model_validate_json(SHIPPED.read_bytes())


def load_profile(source: Source | str | Profile | None) -> Profile:
    """The profile in a file, or with none the shipped one."""
    if source is None or isinstance(source, Profile):
        return source or shipped_profile()
    data = read_json(Path(source) if isinstance(source, str) else source, "profile")
    version = data.get("format_version") if isinstance(data, dict) else None
    if not isinstance(version, int | float) or "factors" not in data:
        raise InputError(
            "profile: this is not a profile. Make one with `infercalc calibrate --out`."
        )
    if version > FORMAT_VERSION:
        raise InputError(f"profile: format version {version} needs a newer infercalc. Upgrade it.")
    if version == 1:
        from infercalc_calc.profile.version_1 import migrated

        data = migrated(data)
    profile = validated(Profile, data, "profile")
    for name in {*profile.priors, *(each.coefficient for each in profile.factors)} - specs().keys():
        raise unknown("profile: factors", name, specs())
    needed = {"measured nearby", "extrapolated", "unmeasured"}
    needed |= {"calibrated"} if profile.calibrated else set()
    if missing := needed - set(profile.ranges):
        raise InputError(f"profile: ranges has no entry for {min(missing)!r}. Calibrate again.")
    return profile

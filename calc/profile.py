"""A profile: the fitted factors, the ranges that they earned, and the evidence behind them."""

import math
from functools import cache, cached_property
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from calc.arrays import Array, Real
from calc.coefficients import Coefficients, bounded, specs
from calc.deployment import Deployment
from calc.traits import Traits, neighbourhood, own_evidence, own_scopes
from intake.errors import InputError, unknown
from intake.text import Source, read_json
from intake.values import validated

FORMAT_VERSION = 1
SHIPPED = Path(__file__).with_name("shipped_profile.json")

Basis = Literal["calibrated", "measured nearby", "extrapolated", "unmeasured"]
Factor = Annotated[float, Field(ge=1e-6, le=1e6)]
Width = Annotated[float, Field(ge=1, le=1e3)]


class Ranges(NamedTuple):
    """Four measurements in five lie between prediction ÷ factor and prediction × factor."""

    prefill: Real  # TTFT of a static batch
    ttft: Real
    tpot: Real
    throughput: Real


class Profile(BaseModel):
    """Stored as JSON. A user's profile holds the shipped factors too, so it stands alone."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    format_version: Literal[1] = 1
    name: Annotated[str, Field(max_length=200)]
    rows: int  # measurements that it was fitted to
    factors: dict[str, dict[str, Factor]]  # by coefficient, then by trait
    ranges: dict[Basis, tuple[Width, Width, Width, Width]]  # in the order of `Ranges`
    measured: list[str]  # vendors, neighbourhoods and mechanisms that those rows cover
    calibrated: list[str] = []  # engines on devices that the user's own rows cover
    own: list[str] = []  # and the setups and mechanisms among them: see `traits.own_evidence`

    def coefficients(self, traits: Traits) -> Coefficients:
        return Coefficients(*bounded(self.logs(traits)).tolist())

    def logs(self, traits: Traits) -> Array:
        """ln of each coefficient before its bounds: the prior's, plus each trait's."""
        by_trait = self._logs_by_trait
        return sum((weight * by_trait[t] for t, weight in traits if t in by_trait), _prior_logs())

    def basis(self, deployment: Deployment, mechanisms: list[str]) -> Basis:
        """How near the measurements come to a deployment."""
        backed = not self.unbacked(deployment, mechanisms)
        if backed and own_evidence(deployment, [])[0] in self.own:
            return "calibrated"
        if backed and neighbourhood(deployment) in self.measured:
            return "measured nearby"
        known = deployment.accelerator.vendor in self.measured or self.applies_to(deployment)
        return "extrapolated" if known else "unmeasured"

    def applies_to(self, deployment: Deployment) -> bool:
        """Whether the user's own measurements were taken with this engine on this device."""
        return own_scopes(deployment)[0] in self.calibrated

    def unbacked(self, deployment: Deployment, mechanisms: list[str]) -> list[str]:
        """The mechanisms that neither published rows nor the user's own have exercised."""
        keys = zip(mechanisms, own_evidence(deployment, mechanisms)[1:], strict=True)
        return [name for name, key in keys if name not in self.measured and key not in self.own]

    def ranges_for(self, basis: Basis) -> Ranges:
        return Ranges(*self.ranges[basis])

    @cached_property
    def _logs_by_trait(self) -> dict[str, Array]:
        table: dict[str, Array] = {}
        for column, (name, spec) in enumerate(specs().items()):
            for trait, factor in (*spec.known.items(), *self.factors.get(name, {}).items()):
                table.setdefault(trait, np.zeros(len(specs())))[column] += math.log(factor)
        return table


@cache
def _prior_logs() -> Array:
    return np.log([spec.prior for spec in specs().values()])


@cache
def shipped_profile() -> Profile:
    return Profile.model_validate_json(SHIPPED.read_bytes())


def load_profile(source: Source | str | Profile | None) -> Profile:
    """The profile in a file, or with none the shipped one."""
    if source is None or isinstance(source, Profile):
        return source or shipped_profile()
    data = read_json(Path(source) if isinstance(source, str) else source, "profile")
    version = data.get("format_version") if isinstance(data, dict) else None
    if not isinstance(version, int) or "factors" not in data:
        raise InputError(
            "profile: this is not a profile. Make one with `infercalc calibrate --out`."
        )
    if version > FORMAT_VERSION:
        raise InputError(f"profile: format version {version} needs a newer infercalc. Upgrade it.")
    profile = validated(Profile, data, "profile")
    for name in profile.factors.keys() - specs().keys():
        raise unknown("profile: factors", name, specs())
    needed = {"measured nearby", "extrapolated", "unmeasured"}
    if missing := (needed | ({"calibrated"} if profile.calibrated else set())) - set(
        profile.ranges
    ):
        raise InputError(f"profile: ranges has no entry for {min(missing)!r}. Calibrate again.")
    return profile

"""A user's own profile: the shipped one, with factors for the engines and devices measured."""

from typing import Any, NamedTuple

import numpy as np

from calc.arrays import Array, Index
from calc.coefficients import specs
from calc.profile import Profile, Ranges
from calc.traits import own_evidence, own_scopes, traits
from measure.fit.accuracy import by_range, range_factors
from measure.fit.kernels import probe_readings
from measure.fit.solver import Evidence, fit, log_errors
from measure.rows import Rows

NOISE = np.array([0.1, 0.04, 0.04])  # about what separates two runs of one setup
FAR_OFF = 1.5  # a row this many times from its prediction vouches for nothing
LEAST_SPREAD = 0.5  # of any cost: one machine can be far slower than its class
MOST_FOLDS = 8
PROBE_SPREAD = 0.15
NARROWEST = Ranges(1.08, 1.15, 1.05, 1.05)
PRIOR_ROWS = 3  # the shipped range counts as this many rows, so that a few cannot overrule it


class Calibration(NamedTuple):
    profile: Profile
    before: Array  # ln(predicted ÷ measured), rows × metrics, under the starting profile
    after: Array  # each from a fit that left its row out; NaN where there was only one row


def calibrate(rows: Rows, start: Profile, name: str) -> Calibration:
    everything = np.arange(len(rows))
    before = log_errors(rows, everything, start)
    start = _with_probes(rows, start)
    after = np.full_like(before, np.nan)
    folds = everything % MOST_FOLDS
    for fold in np.unique(folds) if len(rows) > 1 else ():
        profile = fit_own(rows, everything[folds != fold], start)
        after[folds == fold] = log_errors(rows, everything[folds == fold], profile)
    scopes = {own_scopes(each.deployment)[0] for each in rows.setups}
    fitted = fit_own(rows, everything, start)
    explained = ~(np.abs(log_errors(rows, everything, fitted)) > np.log(FAR_OFF)).any(axis=1)
    vouched = {
        key
        for place in np.unique(rows.which[explained])
        for key in own_evidence(rows.setups[place].deployment, rows.setups[place].mechanisms)
    }
    update = {
        "name": name,
        "rows": start.rows + len(rows),
        "ranges": {**start.ranges, "calibrated": _ranges(rows, start, after)},
        "calibrated": sorted({*start.calibrated, *scopes}),
        "own": sorted({*start.own, *vouched}),
    }
    return Calibration(Profile(**{**fitted.model_dump(), **update}), before, after)


def fit_own(rows: Rows, index: Index, start: Profile) -> Profile:
    """Only factors that belong to an engine on a device may move, so nothing else changes."""
    unmeasured = any(rows.setups[place].basis == "unmeasured" for place in rows.which[index])

    def spread(name: str, trait: str) -> float:
        """As wide as all that the shipped factors could not know; mostly shared by the device."""
        if not trait.startswith("own:"):
            return 0
        whole = float(np.linalg.norm(list(specs()[name].spread.values())))
        whole = max(whole, LEAST_SPREAD * abs(specs()[name].costs))
        return whole * (0.35 if " at tp " in trait else 1.5 if unmeasured else 0.6)

    factors = fit(rows, Evidence(index, np.ones(len(index)), NOISE), start, spread)
    return Profile(**{**start.model_dump(), "factors": factors})


def _with_probes(rows: Rows, start: Profile) -> Profile:
    """Probes time the device and no engine, so they move that device's factors for every engine."""
    if not (readings := probe_readings(rows)):
        return start
    evidence = Evidence(np.arange(len(rows)), np.zeros(len(rows)), NOISE, readings)
    factors = fit(
        rows, evidence, start, lambda _, trait: PROBE_SPREAD * trait.startswith("device:")
    )
    return Profile(**{**start.model_dump(), "factors": factors})


def moved(rows: Rows, start: Profile, end: Profile, least: float = 0.03) -> list[dict[str, Any]]:
    """The coefficients that changed by more than `least`, for each setup that was measured."""
    found = {}
    for prepared in rows.setups:
        scope, classes = own_scopes(prepared.deployment)[1], traits(prepared.deployment)
        values = zip(start.coefficients(classes), end.coefficients(classes), strict=True)
        for (name, spec), (old, new) in zip(specs().items(), values, strict=True):
            if abs(np.log(new / old)) > least:
                figures = {"unit": spec.unit, "before": old, "after": new, "meaning": spec.meaning}
                found[scope, name] = {"scope": scope, "coefficient": name, **figures}
    return list(found.values())


def _ranges(rows: Rows, start: Profile, errors: Array) -> Ranges:
    """The left-out errors' ranges, pulled toward the widest that the rows had before.

    Throughput and TPOT rest on the same steps, so each stands in where the other is unmeasured.
    """
    old = np.max([start.ranges[each.basis] for each in rows.setups], axis=0)
    errors = by_range(rows, np.arange(len(rows)), errors)
    errors[:, 2:] = np.where(np.isnan(errors[:, 2:]), errors[:, :1:-1], errors[:, 2:])
    own = np.array(range_factors(errors, np.array(NARROWEST).tolist(), fewest=1))
    seen = np.count_nonzero(~np.isnan(errors), axis=0)
    trust = seen / (seen + PRIOR_ROWS)
    return Ranges(*np.round(own**trust * old ** (1 - trust), 3).tolist())

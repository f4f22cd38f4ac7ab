"""A user's own profile: the shipped one, with factors for the engines and devices measured."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from infercalc_calc.arrays import Array, Index
from infercalc_calc.profile.coefficients import specs
from infercalc_calc.profile.stored import Profile, Ranges
from infercalc_calc.profile.traits import Key, own_evidence, own_scopes, scope_name
from infercalc_intake.text import Progress
from infercalc_measure.fit.accuracy import by_range, range_factors
from infercalc_measure.fit.figures import log_errors, typical
from infercalc_measure.fit.kernels import probe_readings
from infercalc_measure.fit.solver import Evidence, fit
from infercalc_measure.measurement import Measurement
from infercalc_measure.rows import Rows

NOISE = np.array([0.1, 0.04, 0.04, 0.1, 0.04, 0.06, 0.06])
"""About what separates two runs of one setup, in the order of `FIGURES`."""
FAR_OFF = 1.5  # a row this many times from its prediction vouches for nothing
OUTLYING = np.array([3, FAR_OFF, FAR_OFF])  # TTFT scatters more than TPOT and throughput
LEAST_SPREAD = 0.5  # of any cost: one machine can be far slower than its class
MOST_FOLDS = 8
PROBE_SPREAD = 0.15
NARROWEST = Ranges(1.08, 1.15, 1.05, 1.05)
PRIOR_ROWS = 3  # the shipped range counts as this many rows, so that a few cannot overrule it


class Calibration(NamedTuple):
    profile: Profile
    before: Array  # ln(predicted ÷ measured), rows × metrics, under the starting profile
    after: Array  # each from a fit that left its row out; NaN where there was only one row
    outliers: NDArray[np.bool_]  # rows that the ranges leave out


def calibrate(
    rows: Rows, start: Profile, name: str, progress: Progress = lambda _: None
) -> Calibration:
    """`progress` is told the share of the fits that is done."""
    everything = np.arange(len(rows))
    before = typical(log_errors(rows, everything, start))
    start = _with_probes(rows, start)
    after = np.full_like(before, np.nan)
    folds = everything % MOST_FOLDS
    for fold in np.unique(folds) if len(rows) > 1 else ():
        profile = fit_own(rows, everything[folds != fold], start)
        after[folds == fold] = typical(log_errors(rows, everything[folds == fold], profile))
        progress((fold + 1) / (folds.max() + 2))
    scopes = {own_scopes(each.deployment)[0] for each in rows.setups}
    fitted = fit_own(rows, everything, start)
    progress(1)
    misses = np.abs(typical(log_errors(rows, everything, fitted)))
    explained = ~(misses > np.log(FAR_OFF)).any(axis=1)
    outliers = (misses > np.log(OUTLYING)).any(axis=1)
    if 2 * outliers.sum() >= len(rows):  # they are no exceptions, so the ranges must hold them
        outliers[:] = False
    usual = np.where(outliers[:, None], np.nan, after)
    vouched = {
        key
        for place in np.unique(rows.which[explained])
        for key in own_evidence(rows.setups[place].deployment, rows.setups[place].mechanisms)
    }
    update = {
        "name": name,
        "rows": start.rows + len(rows),
        "ranges": {**start.ranges, "calibrated": _ranges(rows, start, usual)},
        "calibrated": sorted({*start.calibrated, *scopes}),
        "own": sorted({*start.own, *vouched}),
        "measurements": [*start.measurements, *map(_as_stored, rows.measurements)],
    }
    return Calibration(fitted.times({}, **update), before, after, outliers)


def _as_stored(run: Measurement) -> dict[str, Any]:
    return run.model_dump(mode="json", exclude_defaults=True)


def fit_own(rows: Rows, index: Index, start: Profile) -> Profile:
    """Only factors that belong to an engine on a device may move, so nothing else changes."""
    unmeasured = any(rows.setups[place].basis == "unmeasured" for place in rows.which[index])
    narrow = {own_scopes(each.deployment)[1] for each in rows.setups}

    def spread(name: str, trait: Key) -> float:
        """As wide as all that the shipped factors could not know; mostly shared by the device."""
        if trait[0] != "own":
            return 0
        whole = float(np.linalg.norm(list(specs()[name].spread.values())))
        whole = max(whole, LEAST_SPREAD * abs(specs()[name].costs))
        return whole * (0.35 if trait[1:] in narrow else 1.5 if unmeasured else 0.6)

    return start.times(fit(rows, Evidence(index, np.ones(len(index)), NOISE), start, spread))


def _with_probes(rows: Rows, start: Profile) -> Profile:
    """Probes time the device and no engine, so they move that device's factors for every engine."""
    if not (readings := probe_readings(rows)):
        return start
    evidence = Evidence(np.arange(len(rows)), np.zeros(len(rows)), NOISE, readings)
    return start.times(
        fit(rows, evidence, start, lambda _, trait: PROBE_SPREAD * (trait[0] == "device"))
    )


def moved(rows: Rows, start: Profile, end: Profile, least: float = 0.03) -> list[dict[str, Any]]:
    """The coefficients that changed by more than `least`, for each setup that was measured."""
    found = {}
    for priced in rows.setups:
        scope = scope_name(own_scopes(priced.deployment)[1])
        values = zip(*(each.coefficients(priced.deployment) for each in (start, end)), strict=True)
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
    own = np.array(
        range_factors(errors, np.ones(len(rows)), np.array(NARROWEST).tolist(), fewest=1)
    )
    seen = np.count_nonzero(~np.isnan(errors), axis=0)
    trust = seen / (seen + PRIOR_ROWS)
    return Ranges(*np.round(own**trust * old ** (1 - trust), 3).tolist())

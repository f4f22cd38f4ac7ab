"""The one fitter: the factors that best explain some measurements, pulled toward a profile.

It finds the most probable factors when each ln(factor) has a normal prior and each error in
ln(measurement) follows Student's t, whose heavy tails keep an outlier from doing harm.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from calc.arrays import Array, Index, stack, take
from calc.coefficients import Coefficients, bounded
from calc.predict import serve
from calc.profile import Profile
from calc.traits import Traits, traits
from measure.fit.kernels import Reading
from measure.rows import Rows

NAMES = Coefficients._fields
DEGREES_OF_FREEDOM = 2
KERNEL_NOISE = 0.1
_NUDGE = 1e-4
_ENDLESS_MS = 1e7  # stands in for the TTFT of an overloaded replica

Factors = dict[str, dict[str, float]]
Spread = Callable[[str, str], float]
"""The prior's standard deviation for a coefficient and a trait; 0 holds the factor still."""


class Evidence(NamedTuple):
    """The rows of a fit. A weight is the share of a whole observation that a row counts as."""

    places: Index
    weights: Array
    noise: Array  # of ln(TTFT), ln(TPOT) and ln(throughput)
    readings: Sequence[Reading] = ()


class Predictor:
    """ln(TTFT ms, TPOT ms, tokens/s) of some rows, for trial sets of their coefficients."""

    def __init__(self, rows: Rows, index: Index, trials: int = 1) -> None:
        repeated = np.tile(index, trials)
        replicas = stack([each.case.replica for each in rows.setups])
        self._replica = take(replicas, rows.which[repeated])
        self._workload = take(rows.workload, repeated)

    def __call__(self, values: Array) -> Array:
        """`values` is [trials ×] rows × coefficients."""
        c = Coefficients(*np.ascontiguousarray(values.reshape(-1, len(NAMES)).T))
        service = serve(self._replica, c, self._workload)
        figures = (
            np.minimum(1e3 * service.ttft, _ENDLESS_MS),
            1e3 * service.tpot,
            service.throughput,
        )
        logs: Array = np.log(np.stack(figures, axis=-1))
        return logs.reshape(*values.shape[:-1], 3)


def log_errors(rows: Rows, index: Index, profile: Profile) -> Array:
    """ln(predicted ÷ measured) under a profile, rows × metrics; NaN where not measured."""
    logs = np.array([profile.logs(traits(each.deployment)) for each in rows.setups])
    predicted = Predictor(rows, index)(bounded(logs)[rows.which[index]])
    errors: Array = predicted - np.log(rows.observed[index])
    return errors


def fit(rows: Rows, evidence: Evidence, start: Profile, spread: Spread) -> Factors:
    """The factors of `start`, times those that the evidence calls for."""
    from scipy.optimize import minimize

    problem = _Problem(rows, evidence, start, spread)
    tolerance = min(0.02 * len(evidence.places) ** 0.5, 0.4)  # in deviations of the priors
    solution = minimize(
        problem.loss,
        np.zeros(len(problem.free)),
        jac=lambda z: problem.slopes(z.tobytes())[0],
        hess=lambda z: problem.slopes(z.tobytes())[1],
        method="trust-exact",
        options={"gtol": tolerance, "maxiter": 60, "initial_trust_radius": 3},
    )
    factors = {name: dict(by_trait) for name, by_trait in start.factors.items()}
    for (name, trait), moved in zip(problem.free, solution.x * problem.sigma, strict=True):
        if abs(moved) > 0.002:
            own = factors.setdefault(name, {})
            own[trait] = float(f"{own.get(trait, 1) * np.exp(moved):.4g}")
    return factors


class _Problem:
    """The unknowns are ln(factor) ÷ its prior's deviation, so each has a unit normal prior."""

    def __init__(self, rows: Rows, evidence: Evidence, start: Profile, spread: Spread) -> None:
        index, readings = evidence.places, evidence.readings
        used, self._which = np.unique(rows.which[index], return_inverse=True)
        classes = [traits(rows.setups[place].deployment) for place in used]
        classes += [reading.traits for reading in readings]
        labels = sorted({label for each in classes for label, _ in each})
        self.free = [(name, label) for name in NAMES for label in labels if spread(name, label)]
        self.sigma = np.array([spread(*each) for each in self.free])
        self._column = np.array([NAMES.index(name) for name, _ in self.free], np.intp)
        self._design = _memberships(classes, [label for _, label in self.free]) * self.sigma
        self._start = np.array([start.logs(each) for each in classes])
        self._predict = Predictor(rows, index)
        self._predict_nudged = Predictor(rows, index, len(NAMES))

        self._row, self._metric = np.nonzero(~np.isnan(rows.observed[index]))
        self._read = (
            np.arange(len(used), len(classes)),
            np.array([NAMES.index(r.coefficient) for r in readings], np.intp),
        )
        measured = rows.observed[index][self._row, self._metric]
        self._target = np.log([*measured, *(reading.value for reading in readings)])
        self._noise = np.array([*evidence.noise[self._metric], *[KERNEL_NOISE] * len(readings)])
        self._weight = np.array([*evidence.weights[self._row], *[1] * len(readings)])
        self.slopes = lru_cache(maxsize=1)(self._slopes)

    def loss(self, z: Array) -> float:
        misfit = np.log1p(self._residuals(self._logs(z)) ** 2 / DEGREES_OF_FREEDOM)
        return float((DEGREES_OF_FREEDOM + 1) * self._weight @ misfit + z @ z) / 2

    def _slopes(self, packed: bytes) -> tuple[Array, Array]:
        """The gradient and the Gauss-Newton curvature.

        A prediction depends on the factors only through its row's coefficients, so one nudge for
        each coefficient gives the slope for every factor.
        """
        z = np.frombuffer(packed)
        logs = self._logs(z)
        residuals, values, nudged = self._residuals(logs), bounded(logs), bounded(logs + _NUDGE)
        trials = np.where(np.eye(len(NAMES), dtype=bool)[:, None], nudged, values)
        change = self._predict_nudged(trials[:, self._which]) - self._predict(values[self._which])
        by_row = change[:, self._row, self._metric].T
        by_reading = np.eye(len(NAMES))[self._read[1]] * np.log(nudged / values)[self._read[0]]
        by_coefficient = np.vstack([by_row, by_reading]) / (_NUDGE * self._noise[:, None])
        owner = np.concatenate([self._which[self._row], self._read[0]])
        jacobian = by_coefficient[:, self._column] * self._design[owner]
        trust = self._weight * (DEGREES_OF_FREEDOM + 1) / (DEGREES_OF_FREEDOM + residuals**2)
        scaled = jacobian * np.sqrt(trust)[:, None]
        return jacobian.T @ (trust * residuals) + z, scaled.T @ scaled + np.eye(len(z))

    def _logs(self, z: Array) -> Array:
        moves = np.eye(len(NAMES))[self._column] * z[:, None]
        logs: Array = self._start + self._design @ moves
        return logs

    def _residuals(self, logs: Array) -> Array:
        values = bounded(logs)
        predicted = self._predict(values[self._which])[self._row, self._metric]
        residuals: Array = (
            np.concatenate([predicted, np.log(values[self._read])]) - self._target
        ) / self._noise
        return residuals


def _memberships(classes: list[Traits], labels: list[str]) -> Array:
    return np.array([[weights.get(label, 0) for label in labels] for weights in map(dict, classes)])

"""The one fitter: the factors that best explain some measurements, pulled toward a profile.

It finds the most probable factors when each ln(factor) has a normal prior and each error in
ln(measurement) follows Student's t, whose heavy tails keep an outlier from doing harm.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from infercalc_calc.arrays import Array, Index
from infercalc_calc.profile.coefficients import Coefficients, bounded
from infercalc_calc.profile.stored import Factors, Profile
from infercalc_calc.profile.traits import Key, Traits
from infercalc_measure.fit.figures import LogFigures, observed_figures
from infercalc_measure.fit.kernels import Reading
from infercalc_measure.rows import Rows

NAMES = Coefficients._fields
DEGREES_OF_FREEDOM = 1
KERNEL_NOISE = 0.1
_NUDGE = 1e-4
_STEEPEST = 30  # of ln(figure) against ln(coefficient); more is a jump, as by one whole slot
_MOST_STEPS = 40
_SETTLED = 0.05  # a gain in ln(probability) for each root of the rows, below which the fit stops

Spread = Callable[[str, Key], float]
"""The prior's standard deviation for a coefficient and a trait; 0 holds the factor still."""


class Evidence(NamedTuple):
    """The rows of a fit. A weight is the share of a whole observation that a row counts as."""

    places: Index
    weights: Array
    noise: Array  # of the logarithm of each of the `FIGURES`; the same for all rows, or row by row
    readings: Sequence[Reading] = ()


def fit(
    rows: Rows, evidence: Evidence, start: Profile, spread: Spread, guess: Factors | None = None
) -> Factors:
    """The further factors that the evidence calls for, by Levenberg and Marquardt's method."""
    from scipy.linalg import solve
    from threadpoolctl import threadpool_limits

    problem = _Problem(rows, evidence, start, spread)
    z = np.log([(guess or {}).get(key, 1) for key in problem.free]) / problem.sigma
    loss, damping = problem.loss(z), 0.3
    # The matrices are small, so that BLAS threads spend longer waiting than working.
    with threadpool_limits(limits=1, user_api="blas"):
        for _ in range(_MOST_STEPS):
            gradient, curvature = problem.slopes(z)
            before = loss
            while loss == before and damping < 1e6:
                step = solve(curvature + damping * np.eye(len(z)), gradient, assume_a="pos")
                for stretch in (1, 1.7, 3):  # heavy tails make the curvature too cautious
                    if not (trial := problem.loss(z - stretch * step)) < loss:
                        break
                    loss, best = trial, z - stretch * step
                z, damping = (z, damping * 8) if loss == before else (best, damping / 3)
            if before - loss < _SETTLED * len(evidence.places) ** 0.5 / 4:
                break
    moves = zip(problem.free, z * problem.sigma, strict=True)
    return {key: float(np.exp(move)) for key, move in moves if abs(move) > 0.002}


class _Problem:
    """The unknowns are ln(factor) ÷ its prior's deviation, so each has a unit normal prior."""

    def __init__(self, rows: Rows, evidence: Evidence, start: Profile, spread: Spread) -> None:
        self._index, readings = evidence.places, evidence.readings
        used, self._which = np.unique(rows.which[self._index], return_inverse=True)
        classes = [start.traits(rows.setups[place].deployment) for place in used]
        classes += [reading.traits for reading in readings]
        keys = sorted({key for each in classes for key, _ in each})
        self.free = [(name, key) for name in NAMES for key in keys if spread(name, key)]
        self.sigma = np.array([spread(*each) for each in self.free])
        self._column = np.array([NAMES.index(name) for name, _ in self.free], np.intp)
        self._design = _memberships(classes, [key for _, key in self.free]) * self.sigma
        self._start = np.array([start.logs(each) for each in classes])
        self._predict = LogFigures(rows)
        self._matters: Any = np.ones((len(NAMES), len(self._index)), bool)

        observed = observed_figures(rows)[self._index]
        self._row, self._figure = np.nonzero(~np.isnan(observed))
        self._read = (
            np.arange(len(used), len(classes)),
            np.array([NAMES.index(r.coefficient) for r in readings], np.intp),
        )
        noise = np.broadcast_to(evidence.noise, observed.shape)[self._row, self._figure]
        self._target = np.log([*observed[self._row, self._figure], *(r.value for r in readings)])
        self._noise = np.array([*noise, *[KERNEL_NOISE] * len(readings)])
        self._weight = np.array([*evidence.weights[self._row], *[1] * len(readings)])

    def loss(self, z: Array) -> float:
        values = bounded(self._logs(z))
        residuals = self._residuals(values, self._predict(self._index, values[self._which]))
        misfit = np.log1p(residuals**2 / DEGREES_OF_FREEDOM)
        return float((DEGREES_OF_FREEDOM + 1) * self._weight @ misfit + z @ z) / 2

    def slopes(self, z: Array) -> tuple[Array, Array]:
        """The gradient and the Gauss-Newton curvature.

        A prediction depends on the factors only through its row's coefficients, so one nudge for
        each coefficient gives the slope for every factor.
        """
        logs = self._logs(z)
        values, nudged = bounded(logs), bounded(logs + _NUDGE)
        predicted = self._predict(self._index, values[self._which])
        change = self._changes(values[self._which], nudged[self._which], predicted)
        by_row = change[:, self._row, self._figure].T
        by_reading = np.eye(len(NAMES))[self._read[1]] * np.log(nudged / values)[self._read[0]]
        by_coefficient = np.vstack([by_row, by_reading]) / (_NUDGE * self._noise[:, None])
        residuals = self._residuals(values, predicted)
        root = np.sqrt(
            self._weight * (DEGREES_OF_FREEDOM + 1) / (DEGREES_OF_FREEDOM + residuals**2)
        )
        owner = np.concatenate([self._which[self._row], self._read[0]])
        scaled = (by_coefficient * root[:, None]).astype(np.float32)[:, self._column]
        scaled *= self._design.astype(np.float32)[owner]
        return (root * residuals) @ scaled + z, scaled.T @ scaled + np.eye(len(z))

    def _changes(self, values: Array, nudged: Array, predicted: Array) -> Array:
        """Coefficients × rows × figures. One that a row does not depend on is nudged only once."""
        name, row = np.nonzero(self._matters)
        trials = values[row]
        trials[np.arange(len(row)), name] = nudged[row, name]
        change = np.zeros((*self._matters.shape, predicted.shape[1]))
        change[name, row] = np.nan_to_num(self._predict(self._index[row], trials) - predicted[row])
        change = np.clip(change, -_STEEPEST * _NUDGE, _STEEPEST * _NUDGE)
        self._matters = (np.abs(change) > 1e-4 * _NUDGE).any(axis=2)
        return change

    def _logs(self, z: Array) -> Array:
        moves = np.eye(len(NAMES))[self._column] * z[:, None]
        return np.asarray(self._start + self._design @ moves)

    def _residuals(self, values: Array, predicted: Array) -> Array:
        both = np.concatenate([predicted[self._row, self._figure], np.log(values[self._read])])
        return np.asarray((both - self._target) / self._noise)


def _memberships(classes: list[Traits], keys: list[Key]) -> Array:
    return np.array([[weights.get(key, 0) for key in keys] for weights in map(dict, classes)])

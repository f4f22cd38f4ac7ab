"""How the shipped factors are fitted to published rows, whether to all of them or to a fold."""

from collections import Counter
from collections.abc import Hashable, Sequence

import numpy as np

from calc.arrays import Array, Index
from calc.coefficients import specs
from calc.profile import Profile
from calc.traits import neighbourhood
from measure.fit.kernels import kernel_readings
from measure.fit.solver import Evidence, fit
from measure.rows import Rows

NOISE = np.array([0.2, 0.1, 0.1])
LEAST_MOVE = 0.04
PRIORS = Profile(name="priors", rows=0, factors={}, ranges={}, measured=[])


def pairs(rows: Rows) -> list[Hashable]:
    """Each row's (model shape, hardware). Llama 3 70B and Llama 3.3 70B are one shape."""
    return [
        (each.deployment.architecture, each.deployment.accelerator.id) for each in rows.prepared
    ]


def group_sizes(groups: Sequence[Hashable]) -> Array:
    sizes = Counter(groups)
    return np.array([sizes[group] for group in groups], float)


def fit_rows(rows: Rows, index: Index) -> Profile:
    """A profile, as yet without ranges, from the priors, the kernels and the rows at `index`.

    Rows of one model on one device and engine err together, so n of them count as √n. A first
    fit tries every factor that coefficients.toml allows. The second keeps those that moved, and a
    single release's only where the rows insist on it.
    """
    groups = list(zip(pairs(rows), (each.deployment.engine for each in rows.prepared), strict=True))
    weights = group_sizes([groups[row] for row in index]) ** -0.5
    evidence = Evidence(index, weights, NOISE, kernel_readings())
    tried = fit(rows, evidence, PRIORS, _spread)

    def spread_if_needed(name: str, trait: str) -> float:
        spread, moved = _spread(name, trait), abs(np.log(tried.get(name, {}).get(trait, 1)))
        return spread if moved > (spread if trait.startswith("release:") else LEAST_MOVE) else 0

    factors = fit(rows, evidence, PRIORS, spread_if_needed)
    return Profile(
        name="shipped", rows=len(index), factors=factors, ranges={}, measured=covered(rows, index)
    )


def covered(rows: Rows, index: Index) -> list[str]:
    """The vendors, neighbourhoods and mechanisms that these rows exercise."""
    found: set[str] = set()
    for place in np.unique(rows.which[index]):
        prepared = rows.setups[place]
        deployment = prepared.deployment
        found |= {deployment.accelerator.vendor, neighbourhood(deployment), *prepared.mechanisms}
    return sorted(found)


def _spread(name: str, trait: str) -> float:
    return specs()[name].spread.get(trait.partition(":")[0], 0)

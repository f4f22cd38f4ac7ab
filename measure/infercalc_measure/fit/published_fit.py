"""How the shipped factors are fitted to published rows, whether to all of them or to a fold."""

from collections import Counter
from collections.abc import Hashable, Sequence

import numpy as np

from infercalc_calc.arrays import Array, Index
from infercalc_calc.profile.coefficients import specs
from infercalc_calc.profile.stored import Profile, prior_profile
from infercalc_calc.profile.traits import PROBED_GPU, Key, neighbourhood
from infercalc_measure.fit.kernels import kernel_readings, probed_peak_factors
from infercalc_measure.fit.solver import Evidence, fit
from infercalc_measure.rows import Rows

NOISE = np.array([0.14, 0.07, 0.07, 0.2, 0.14, 0.25, 0.14])  # in the order of `FIGURES`
LEAST_MOVE = 0.04
LONE_ROW = 1.5  # the weight of a publisher's only row, against the priors and the kernels


def pairs(rows: Rows) -> list[Hashable]:
    """Each row's (model shape, hardware). Llama 3 70B and Llama 3.3 70B are one shape."""
    return [(each.deployment.architecture, each.deployment.accelerator.id) for each in rows.priced]


def group_sizes(groups: Sequence[Hashable]) -> Array:
    sizes = Counter(groups)
    return np.array([sizes[group] for group in groups], float)


def weights(rows: Rows, index: Index) -> Array:
    """What each row counts for. Rows that err together count as the root of their number.

    That holds for a publisher's rows of one model, device and engine, and again for its setups.
    """
    runs, all_pairs = [rows.measurements[row] for row in index], pairs(rows)
    setups = [
        (all_pairs[row], run.engine, run.source) for row, run in zip(index, runs, strict=True)
    ]
    in_setup = group_sizes(setups) ** -0.5
    _, publisher = np.unique([run.source or "" for run in runs], return_inverse=True)
    return np.asarray(LONE_ROW * in_setup * np.bincount(publisher, in_setup)[publisher] ** -0.5)


def fit_rows(rows: Rows, index: Index) -> Profile:
    """A profile, as yet without ranges, from the priors, the kernels and the rows at `index`.

    A first fit tries every factor that coefficients.toml allows. The second keeps those that moved
    by over 4%.
    """
    evidence = Evidence(index, weights(rows, index), NOISE, kernel_readings())
    priors = prior_profile()
    tried = fit(rows, evidence, priors, _spread)

    def spread_if_needed(name: str, trait: Key) -> float:
        moved = abs(np.log(tried.get((name, trait), 1)))
        return _spread(name, trait) if moved > LEAST_MOVE else 0

    factors = fit(rows, evidence, priors, spread_if_needed, guess=tried)
    factors |= {(name, PROBED_GPU): factor for name, factor in probed_peak_factors().items()}
    return priors.times(factors, name="shipped", rows=len(index), measured=covered(rows, index))


def covered(rows: Rows, index: Index) -> list[Key]:
    """The vendors, neighbourhoods and mechanisms that these rows exercise."""
    found: set[Key] = set()
    for place in np.unique(rows.which[index]):
        deployment, mechanisms = rows.setups[place].deployment, rows.setups[place].mechanisms
        found |= {
            neighbourhood(deployment),
            *((x,) for x in (deployment.accelerator.vendor, *mechanisms)),
        }
    return sorted(found)


def _spread(name: str, trait: Key) -> float:
    """Engines that are not known by name have nothing in common, so they share no factor."""
    return 0 if trait[1:2] == ("other",) else specs()[name].spread.get(trait[0], 0)

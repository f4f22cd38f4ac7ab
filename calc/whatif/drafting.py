"""Where speculative decoding stops paying: verifying drafts takes compute that a batch needs."""

import numpy as np

from calc.arrays import Array, Real
from calc.predict import Case
from calc.roofline import mean_context
from calc.serving import admitted
from calc.speculation import Speculation
from calc.step import token_seconds
from calc.workload import Workload

_POINTS = 400


def stops_paying_at(case: Case, load: Workload) -> int | None:
    """The running requests from which drafting never again helps; None if it does at the most."""
    most = admitted(case.replica, case.coefficients, load.input_tokens, load.output_tokens)
    users = np.unique(np.floor(np.geomspace(1, float(most), _POINTS)))
    paying = np.flatnonzero(_gain(case, load, users, case.replica.speculation) > 1)
    first_loss = paying[-1] + 1 if len(paying) else 0
    return int(users[first_loss]) if first_loss < len(users) else None


def least_acceptance(case: Case, load: Workload, running: float) -> float | None:
    """The acceptance rate from which drafting helps so many requests; None if none would."""
    rates = np.arange(100) / 100
    speculation = case.replica.speculation._replace(acceptance_rate=rates)
    paying = rates[_gain(case, load, running, speculation) > 1]
    return float(paying[0]) if len(paying) else None


def _gain(case: Case, load: Workload, users: Real, speculation: Speculation) -> Array:
    """Time between tokens without drafts ÷ that with them."""
    batch = np.maximum(users / case.replica.scheduler.lanes, 1)
    context = mean_context(load.input_tokens, load.output_tokens)
    plain, drafted = (
        token_seconds(case.replica._replace(speculation=each), case.coefficients, batch, context)
        for each in (Speculation(), speculation)
    )
    return np.asarray(plain / drafted)

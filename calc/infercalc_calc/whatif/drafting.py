"""Where speculative decoding stops paying: verifying drafts takes compute that a batch needs."""

import numpy as np

from infercalc_calc.arrays import Array, Real
from infercalc_calc.estimate.predict import Predictor
from infercalc_calc.model.speculation import Speculation
from infercalc_calc.serving.cycle import slots
from infercalc_calc.step.roofline import mean_context
from infercalc_calc.traffic.workload import Workload

_POINTS = 400


def stops_paying_at(predictor: Predictor, load: Workload) -> int | None:
    """The running requests from which drafting never again helps; None if it does at the most."""
    most = slots(predictor.station, load)
    users = np.unique(np.floor(np.geomspace(1, float(most), _POINTS)))
    paying = np.flatnonzero(_gain(predictor, load, users, predictor.station.speculation) > 1)
    first_loss = paying[-1] + 1 if len(paying) else 0
    return int(users[first_loss]) if first_loss < len(users) else None


def least_acceptance(predictor: Predictor, load: Workload, running: float) -> float | None:
    """The acceptance rate from which drafting helps so many requests; None if none would."""
    rates = np.arange(100) / 100
    speculation = predictor.station.speculation._replace(acceptance_rate=rates)
    paying = rates[_gain(predictor, load, running, speculation) > 1]
    return float(paying[0]) if len(paying) else None


def _gain(predictor: Predictor, load: Workload, users: Real, speculation: Speculation) -> Array:
    """Time between tokens without drafts ÷ that with them."""
    batch = np.maximum(users / predictor.station.scheduler.microbatches, 1)
    context = mean_context(load.input_tokens, load.output_tokens)
    plain, drafted = (
        predictor.station._replace(speculation=each).token_seconds(batch, context)
        for each in (Speculation(), speculation)
    )
    return np.asarray(plain / drafted)

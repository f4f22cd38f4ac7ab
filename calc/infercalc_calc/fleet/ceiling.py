"""Whether the hardware could serve a rate at all, were every kernel at its peak."""

import numpy as np

from infercalc_calc.arrays import Real
from infercalc_calc.estimate.predict import Predictor
from infercalc_calc.fleet.demand import Demand
from infercalc_calc.inputs.estimate import ReplicaInputs
from infercalc_calc.memory.shards import sequences_held
from infercalc_calc.step import roofline
from infercalc_calc.step.work import decode_bytes, decode_flops, prefill_flops
from infercalc_intake.errors import InputError


def check_replica_rate(
    predictor: Predictor, demand: Demand, rate: float, setup: ReplicaInputs
) -> None:
    """Refuse a measured rate that needs more than the peak FLOP/s or bandwidth."""
    shares = _shares_of_peaks(predictor, demand, rate)
    peak = max(shares, key=lambda name: float(np.max(shares[name])))
    if (share := float(np.max(shares[peak]))) > 1:
        devices = setup.devices
        raise InputError(
            f"replica_rate: {rate:g} requests/s at these lengths needs {share:.0%} of the peak "
            f"{peak} of {devices} × {setup.hardware}. Give the rate of one replica, with the tp, "
            "weight_dtype, lengths and prefix_share that it was measured at."
        )


def _shares_of_peaks(predictor: Predictor, demand: Demand, rate: float) -> dict[str, Real]:
    """Weights are read once for the largest batch that the memory could hold."""
    station, prompt, answer = predictor.station, demand.peak_input_tokens, demand.peak_output_tokens
    context, new = roofline.mean_context(prompt, answer), 1 - demand.prefix_share
    flops = prefill_flops(station.whole, prompt) * new
    flops += (answer - 1) * decode_flops(station.whole, 1, context)
    held = sequences_held(station.footprint, station.tight_pool_bytes, context - prompt * (1 - new))
    batch = np.maximum(held * station.groups, 1)
    moved = (answer - 1) * decode_bytes(station.whole, batch, context) / batch
    return {
        "FLOP/s": roofline.mfu(rate * flops, station.peak_flops),
        "bandwidth": roofline.mbu(moved, 1 / rate, station.peak_bandwidth),
    }

"""One batch, prefilled and then decoded together."""

import numpy as np

from infercalc_calc.serving.cycle import Service, slots
from infercalc_calc.serving.station import Station
from infercalc_calc.traffic.workload import Workload


def static_batch(station: Station, workload: Workload) -> Service:
    """It runs in waves if it does not fit at once. TTFT lasts until every request has a token."""
    size, inputs, outputs = workload.concurrency, workload.input_tokens, workload.output_tokens
    waves = np.ceil(size / slots(station, workload._replace(output_cv=0.0)) - 1e-9)
    running = size / waves
    microbatches = np.minimum(station.scheduler.microbatches, running)
    batch = running / microbatches
    prefill = station.prefill_seconds(inputs, workload.new_tokens, batch, microbatches)
    decode = station.token_seconds(batch, inputs + outputs / 2)
    generation = (outputs - 1) * decode
    total = waves * (prefill + generation)
    return Service(total - generation, decode, size * outputs / total, running, decode)

"""What a replica cannot do: hold more than its memory, or work faster than its peaks.

Every figure here leans toward the run, so that a real one passes: the fewest sequences that it
can have had in a step, the fewest experts, and peaks above the stated ones.
"""

from infercalc_calc.engines.deployment import Deployment
from infercalc_calc.memory.shards import held_footprint, sequence_bytes, weight_bytes_per_device
from infercalc_calc.model.speculation import tokens_per_step
from infercalc_calc.serving.station import Station
from infercalc_calc.step.roofline import mean_context
from infercalc_calc.step.work import (
    cache_read_bytes,
    decode_flops,
    prefill_flops,
    weight_read_bytes,
)
from infercalc_measure.measurement import Measurement

GIB = 2**30
MEMORY_MARGIN = 1.1  # for what a checkpoint holds otherwise than we count it

BANDWIDTH_MARGIN = {"datasheet": 1.15, "probed": 2.0}
"""Memory can be overclocked, and a probe can have had fewer threads or a busier machine."""

COMPUTE_MARGIN = {"datasheet": 1.15, "probed": 16.0}
"""Clocks can boost, and a CPU has integer and matrix units that a probe does not reach."""

CACHE_BYTES = {"datasheet": GIB / 4, "probed": GIB}
"""The largest on-chip caches of a GPU and of a CPU."""

CACHE_SPEEDUP = 5  # of a step that fits in them
MEDIAN_PROMPT = 0.25  # of the mean prompt, at least, where lengths are skewed


def memory_excess(run: Measurement, deployment: Deployment, station: Station) -> str | None:
    """Why the run cannot have fitted. Only a static batch is known to be held all at once."""
    if run.extrapolated:  # only a few of its layers ran
        return None
    held = run.concurrency if run.load == "static" and run.concurrency else 1
    caches = held_footprint(deployment)._replace(block_tokens=1)
    tokens = run.input_tokens * (1 - (run.cached_share or 0)) + run.output_tokens
    cache = float(sequence_bytes(caches, tokens)) * max(1, held // run.dp)
    return lacking_memory(deployment, cache)


def lacking_memory(deployment: Deployment, cache_bytes: float = 0) -> str | None:
    """Why a device cannot hold its share of the weights and this much cache."""
    device = deployment.accelerator
    needed = weight_bytes_per_device(deployment) + cache_bytes
    memory = device.memory_gb_nominal * GIB if device.unified_memory else device.memory_bytes
    if needed <= memory * MEMORY_MARGIN:
        return None
    return (
        f"in {deployment.precision.name} on {deployment.layout.devices} × {device.id} it needs "
        f"{needed / GIB:,.0f} GiB a device, which has {memory / GIB:,.0f}"
    )


def shares_of_peak(
    run: Measurement, deployment: Deployment, station: Station
) -> dict[str, tuple[float, str]]:
    """Each measured figure that beats the ceiling, with the share that it needs and of what."""
    peaks, beaten = deployment.accelerator.peaks, {}
    peak_flops = _peak_flops(deployment, station)
    in_cache = weight_read_bytes(station.whole, 1) <= CACHE_BYTES[peaks] * station.devices
    most_bandwidth = BANDWIDTH_MARGIN[peaks] * (CACHE_SPEEDUP if in_cache else 1)
    for metric, (bytes_s, flops_s) in _least_rates(run, station).items():
        if (share := bytes_s / station.peak_bandwidth) > most_bandwidth:
            beaten[metric] = float(share), "memory bandwidth"
        elif (share := flops_s / peak_flops) > COMPUTE_MARGIN[peaks]:
            beaten[metric] = float(share), "compute"
    return beaten


def _peak_flops(deployment: Deployment, station: Station) -> float:
    """Some kernels multiply quantised weights in 8 bits, whatever their format says."""
    device = deployment.accelerator
    narrow = max(device.flops("int8"), device.flops("fp8")) if deployment.precision.formats else 0
    return max(float(station.peak_flops), float(station.devices) * narrow)


def _least_rates(run: Measurement, station: Station) -> dict[str, tuple[float, float]]:
    """The bytes and the FLOPs a second that each measured figure takes, at least."""
    work, new = station.whole, 1 - (run.cached_share or 0)
    context = mean_context(run.input_tokens * new, run.output_tokens)
    weights = float(weight_read_bytes(work, 1))  # real routers can send every token one way
    cache, token_flops = (
        float(cache_read_bytes(work, context)),
        float(decode_flops(work, 1, context)),
    )
    prompt_flops = float(prefill_flops(work, run.input_tokens * new))
    step_tokens = _most_tokens_per_step(run, station)
    rates = {}
    if run.tpot_ms:
        batch, steps_s = _least_batch(run), 1e3 / run.tpot_ms / step_tokens
        rates["tpot_ms"] = (weights + batch * cache) * steps_s, batch * token_flops * steps_s
    if run.ttft_ms:
        typical = MEDIAN_PROMPT if run.stat == "median" else 1
        rates["ttft_ms"] = 1e3 * weights / run.ttft_ms, 1e3 * typical * prompt_flops / run.ttft_ms
    if run.output_tok_s:
        sharing = run.concurrency if run.load in ("static", "closed") else None
        requests_s = run.output_tok_s / run.output_tokens
        decoded_s = requests_s * (run.output_tokens - 1) / step_tokens
        token_bytes = cache + (weights / sharing if sharing else 0)
        prefilled_s = 0 if run.load == "static" else requests_s * prompt_flops  # some leave it out
        rates["output_tok_s"] = decoded_s * token_bytes, decoded_s * token_flops + prefilled_s
    return rates


def _most_tokens_per_step(run: Measurement, station: Station) -> float:
    if run.acceptance_rate is None and run.accept_length is None:
        return 1 + (run.draft_tokens or 0)
    return float(tokens_per_step(station.speculation))


def _least_batch(run: Measurement) -> float:
    """Sequences that decode together. Users may wait in a queue, which shows in their TTFT."""
    if run.load == "static" and run.concurrency:
        return run.concurrency
    if run.load != "closed" or not (run.concurrency and run.ttft_ms and run.tpot_ms):
        return 1
    if run.stat == "median" or run.output_tok_s:  # a throughput is the better evidence
        return 1
    decoding_ms = run.tpot_ms * (run.output_tokens - 1)
    return max(1, run.concurrency * decoding_ms / (run.ttft_ms + decoding_ms))

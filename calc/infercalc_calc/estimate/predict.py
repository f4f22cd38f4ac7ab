"""Every figure of an estimate that depends on the load, for arrays of rows."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from infercalc_calc.arrays import Array, Real, take
from infercalc_calc.estimate.price import usd_per_million
from infercalc_calc.memory.shards import sequence_bytes, sequences_held
from infercalc_calc.model.speculation import tokens_per_step
from infercalc_calc.profile.stored import Ranges
from infercalc_calc.serving.adapter_slots import service_with_slots, tails_with_slots
from infercalc_calc.serving.closed import closed_loop
from infercalc_calc.serving.cycle import Service
from infercalc_calc.serving.pools import closed_pools, open_loop
from infercalc_calc.serving.static import static_batch
from infercalc_calc.serving.station import Station
from infercalc_calc.step import roofline
from infercalc_calc.step.work import decode_bytes, decode_flops, prefill_flops
from infercalc_calc.traffic.workload import PERCENTILES, Load, Workload

_DEVIATIONS = 1.28  # of a normal variable, at the ends of an 80% range
Columns: TypeAlias = dict[str, NDArray[Any]]


class Predictor(NamedTuple):
    """All that a prediction needs but the load. An unknown price is NaN."""

    station: Station
    ranges: Ranges
    usd_per_hour: Real  # the replica's share of an instance that such replicas fill
    max_model_len: Real  # 0 where the engine takes it from the requests


def serve(station: Station, workload: Workload) -> Service:
    """Each row by the solver of its own kind of load."""
    is_open, is_pooled = workload.load == Load.OPEN, np.asarray(station.prefill_workers) > 0
    is_closed = (workload.load == Load.CLOSED) | (workload.load == Load.SATURATED)
    kinds = (
        (static_batch, (workload.load == Load.STATIC) & ~is_pooled),
        (closed_loop, is_closed & ~is_pooled),
        (closed_pools, np.logical_not(is_open) & is_pooled),
        (_open_loop, is_open),
    )
    figures = np.empty((len(Service._fields), np.size(workload.load)))
    for solver, chosen in kinds:
        if np.all(chosen):
            return solver(station, workload)
        if len(rows := np.flatnonzero(chosen)):
            found = solver(take(station, rows), take(workload, rows))
            for figure, values in zip(figures, found, strict=True):
                figure[rows] = values
    return Service(*figures)


def _open_loop(station: Station, workload: Workload) -> Service:
    return open_loop(station, workload).means()


def decode_mbu(station: Station, batch: Real, context: Real, tpot: Real) -> Real:
    """MBU of `batch` sequences that each get a token every `tpot` seconds, on decode workers."""
    step_seconds = tpot * tokens_per_step(station.speculation)
    step_bytes = decode_bytes(station.whole, np.maximum(batch / station.decode_workers, 1), context)
    return roofline.mbu(step_bytes, step_seconds, station.peak_bandwidth * station.worker_share)


def predict(predictor: Predictor, workload: Workload, refused: Any = False) -> Columns:
    """The columns of an estimate.

    Speeds are NaN where no setting would fit one request, and in the rows that are `refused`.
    """
    station = predictor.station
    service = service_with_slots(lambda each: serve(each, workload), station, workload)
    length = workload.input_tokens + workload.output_tokens
    runs = sequences_held(station.footprint, station.usable_pool(length), length) >= 1
    runs = runs & np.logical_not(refused)
    blank = np.where(runs, 1, np.nan)
    service = Service(*(figure * blank for figure in service))
    speeds = _speeds(predictor, workload, service)
    return {
        **memory_columns(predictor, workload, refused),
        **speeds,
        **_costs(predictor.usd_per_hour, speeds),
    }


def predict_tails(predictor: Predictor, workload: Workload, percentile: Real) -> Columns:
    """Percentiles under random arrivals: the usual four, and the one asked for as `_tail`."""
    names = [*(f"p{each}" for each in PERCENTILES), "tail"]
    wanted = [*PERCENTILES, percentile]
    found = tails_with_slots(
        lambda each: open_loop(each, workload).tails(wanted), predictor.station, workload, wanted
    )
    return {
        f"{metric}_{name}_ms": 1e3 * np.asarray(getattr(figures, metric))
        for metric in ("ttft", "tpot", "latency")
        for name, figures in zip(names, found, strict=True)
    }


def memory_columns(predictor: Predictor, workload: Workload, refused: Any = False) -> Columns:
    """`starts`: the pool holds one request. `fits`: it holds all the users at full length."""
    station = predictor.station
    length = workload.input_tokens + workload.output_tokens
    pool, groups = np.maximum(station.pool_bytes, 0), station.groups * station.decode_workers
    longest = np.maximum(length, predictor.max_model_len)
    starts = np.asarray(sequences_held(station.footprint, pool, longest) >= 1)
    held = np.floor(sequences_held(station.footprint, pool, length)) * groups * starts
    held = held * np.logical_not(refused)
    users = np.where(workload.load <= Load.CLOSED, workload.concurrency, 1)
    needed = np.ceil(users / groups) * sequence_bytes(station.footprint, length)
    needed = np.maximum(needed, sequence_bytes(station.footprint, longest))
    return {
        "fits": users <= held,
        "starts": starts,
        "max_concurrency": held.astype(np.int64),
        "kv_needed_bytes_per_device": needed,
        "short_bytes_per_device": np.maximum(needed - station.pool_bytes, 0),
    }


def _speeds(predictor: Predictor, workload: Workload, service: Service) -> dict[str, Array]:
    station, ranges = predictor.station, predictor.ranges
    input_tokens, output_tokens = workload.input_tokens, workload.output_tokens
    context = roofline.mean_context(input_tokens, output_tokens)
    batch = np.maximum(service.running / station.decode_workers, 1)
    step_flops = decode_flops(station.whole, batch, context)
    least_tpot = roofline.roofline_seconds(
        decode_bytes(station.whole, batch, context),
        step_flops,
        station.peak_bandwidth * station.worker_share,
        station.peak_flops * station.worker_share,
    ) / tokens_per_step(station.speculation)
    ceiling = batch * station.decode_workers / least_tpot
    requests_s = service.throughput / output_tokens
    computed = prefill_flops(station.whole, input_tokens) * (1 - workload.prefix_share)
    request_flops = computed + (output_tokens - 1) * step_flops / batch
    is_closed = (workload.load == Load.CLOSED) | (workload.load == Load.SATURATED)
    ttft_range = np.where(is_closed, ranges.ttft, ranges.prefill)
    mbu = decode_mbu(station, service.running, context, service.tpot)
    figures = {
        "ttft_ms": 1e3 * service.ttft,
        "ttft_ms_low": 1e3 * service.ttft / ttft_range,
        "ttft_ms_high": 1e3 * service.ttft * ttft_range,
        "tpot_ms": 1e3 * service.tpot,
        "tpot_ms_low": 1e3 * np.maximum(service.tpot / ranges.tpot, least_tpot),
        "tpot_ms_high": 1e3 * service.tpot * ranges.tpot,
        "output_tok_s": service.throughput,
        "output_tok_s_low": service.throughput / ranges.throughput,
        "output_tok_s_high": np.minimum(service.throughput * ranges.throughput, ceiling),
        "overloaded": np.asarray(service.overloaded) > 0,
        "latency_ms": 1e3 * roofline.latency(service.ttft, service.tpot, output_tokens),
        "requests_s": requests_s,
        "user_tok_s": 1 / service.tpot,
        "ceiling_tok_s": ceiling,
        "running": service.running,
        "decode_step_ms": 1e3 * service.decode_step,
        "mbu": mbu,
        "decode_step_mbu": mbu * service.tpot / service.decode_step,
        "mfu": roofline.mfu(requests_s * request_flops, station.peak_flops),
    }
    columns = {name: np.asarray(figure) for name, figure in figures.items()}
    if len(rows := np.flatnonzero(workload.load == Load.OPEN)):
        _open_ranges(take(predictor, rows), take(workload, rows), columns, rows)
    return columns


def _open_ranges(
    predictor: Predictor, workload: Workload, columns: dict[str, Array], rows: Any
) -> None:
    """Queues magnify an error in speed, so rerun them with a slower and a faster replica.

    The throughput of a finite run also depends on how its random arrivals happen to fall.
    """
    factor = predictor.ranges.tpot
    luck = np.exp(_DEVIATIONS * workload.arrival_cv / np.sqrt(workload.requests))
    for end, scale, further in (("high", factor, np.maximum), ("low", 1 / factor, np.minimum)):
        other = _open_loop(predictor.station.slower(scale), workload)
        for name, seconds in (("ttft_ms", other.ttft), ("tpot_ms", other.tpot)):
            column = columns[f"{name}_{end}"]
            column[rows] = further(column[rows], 1e3 * seconds)
        name, throughput = (
            ("low", other.throughput / luck) if end == "high" else ("high", other.throughput * luck)
        )
        columns[f"output_tok_s_{name}"][rows] = np.minimum(
            throughput, columns["ceiling_tok_s"][rows]
        )


def _costs(usd_per_hour: Real, speeds: dict[str, Array]) -> Columns:
    name = "usd_per_m_output_tokens"
    ends = {"": "", "_low": "_high", "_high": "_low"}
    return {
        name + end: np.asarray(usd_per_million(usd_per_hour, speeds["output_tok_s" + other]))
        for end, other in ends.items()
    }

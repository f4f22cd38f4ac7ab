"""Every figure of an estimate that depends on the load, for arrays of rows."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from calc import roofline
from calc.arrays import Array, Real, take
from calc.coefficients import Coefficients, slower
from calc.cost import usd_per_million
from calc.profile import Ranges
from calc.queueing import open_loop, tails
from calc.replica import Replica
from calc.serving import Service, closed_loop, static_batch, usable_pool
from calc.shard import sequence_bytes, sequences_held
from calc.speculation import tokens_per_step
from calc.work import decode_bytes, decode_flops, prefill_flops
from calc.workload import PERCENTILES, Load, Workload

Columns: TypeAlias = dict[str, NDArray[Any]]


class Case(NamedTuple):
    """All that a prediction needs but the load. An unknown price is NaN."""

    replica: Replica
    coefficients: Coefficients
    ranges: Ranges
    usd_per_hour: Real
    max_model_len: Real  # 0 where the engine takes it from the requests


def serve(replica: Replica, c: Coefficients, workload: Workload) -> Service:
    """Each row by the model of its own kind of load."""
    kinds = (
        (static_batch, workload.load == Load.STATIC),
        (closed_loop, (workload.load == Load.CLOSED) | (workload.load == Load.SATURATED)),
        (open_loop, workload.load == Load.OPEN),
    )
    figures = np.empty((len(Service._fields), np.size(workload.load)))
    for model, chosen in kinds:
        if np.all(chosen):
            return model(replica, c, workload)
        if len(rows := np.flatnonzero(chosen)):
            figures[:, rows] = model(take(replica, rows), take(c, rows), take(workload, rows))
    return Service(*figures)


def decode_mbu(replica: Replica, batch: Real, context: Real, tpot: Real) -> Real:
    """MBU of `batch` sequences that each get a token every `tpot` seconds."""
    step_seconds = tpot * tokens_per_step(replica.speculation)
    step_bytes = decode_bytes(replica.whole, batch, context)
    return roofline.mbu(step_bytes, step_seconds, replica.peak_bandwidth)


def predict(case: Case, workload: Workload) -> Columns:
    """The columns of an estimate. Speeds are NaN where no setting would fit one request."""
    replica = case.replica
    service = serve(replica, case.coefficients, workload)
    length = workload.input_tokens + workload.output_tokens
    runs = sequences_held(replica.footprint, usable_pool(replica, length), length) >= 1
    blank = np.where(runs, 1, np.nan)
    service = Service(*(figure * blank for figure in service))
    speeds = _speeds(case, workload, service)
    return {**memory_columns(case, workload), **speeds, **_costs(case.usd_per_hour, speeds)}


def predict_tails(case: Case, workload: Workload, percentile: Real) -> Columns:
    """Percentiles under random arrivals: the usual four, and the one asked for as `_tail`."""
    names = [*(f"p{each}" for each in PERCENTILES), "tail"]
    found = tails(case.replica, case.coefficients, workload, [*PERCENTILES, percentile])
    return {
        f"{metric}_{name}_ms": 1e3 * np.asarray(getattr(figures, metric))
        for metric in ("ttft", "tpot", "latency")
        for name, figures in zip(names, found, strict=True)
    }


def memory_columns(case: Case, workload: Workload) -> Columns:
    """`starts`: the pool holds one request. `fits`: it holds all the users at full length."""
    replica = case.replica
    length = workload.input_tokens + workload.output_tokens
    pool = np.maximum(replica.pool_bytes, 0)
    longest = np.maximum(length, case.max_model_len)
    starts = np.asarray(sequences_held(replica.footprint, pool, longest) >= 1)
    held = np.floor(sequences_held(replica.footprint, pool, length)) * replica.shape.dp * starts
    users = np.where(workload.load <= Load.CLOSED, workload.concurrency, 1)
    needed = np.ceil(users / replica.shape.dp) * sequence_bytes(replica.footprint, length)
    needed = np.maximum(needed, sequence_bytes(replica.footprint, longest))
    return {
        "fits": users <= held,
        "starts": starts,
        "max_concurrency": held.astype(np.int64),
        "kv_needed_bytes_per_device": needed,
        "short_bytes_per_device": np.maximum(needed - replica.pool_bytes, 0),
    }


def _speeds(case: Case, workload: Workload, service: Service) -> dict[str, Array]:
    replica, ranges = case.replica, case.ranges
    input_tokens, output_tokens = workload.input_tokens, workload.output_tokens
    context = roofline.mean_context(input_tokens, output_tokens)
    batch = np.maximum(service.running, 1)
    step_flops = decode_flops(replica.whole, batch, context)
    least_tpot = roofline.roofline_seconds(
        decode_bytes(replica.whole, batch, context),
        step_flops,
        replica.peak_bandwidth,
        replica.peak_flops,
    ) / tokens_per_step(replica.speculation)
    ceiling = batch / least_tpot
    requests_s = service.throughput / output_tokens
    computed = prefill_flops(replica.whole, input_tokens) * (1 - workload.prefix_share)
    request_flops = computed + (output_tokens - 1) * step_flops / batch
    ttft_range = np.where(workload.load == Load.STATIC, ranges.prefill, ranges.ttft)
    mbu = decode_mbu(replica, batch, context, service.tpot)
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
        "overloaded": np.isinf(service.ttft),
        "latency_ms": 1e3 * roofline.latency(service.ttft, service.tpot, output_tokens),
        "requests_s": requests_s,
        "user_tok_s": 1 / service.tpot,
        "ceiling_tok_s": ceiling,
        "running": service.running,
        "decode_step_ms": 1e3 * service.decode_step,
        "mbu": mbu,
        "decode_step_mbu": mbu * service.tpot / service.decode_step,
        "mfu": roofline.mfu(requests_s * request_flops, replica.peak_flops),
    }
    columns = {name: np.asarray(figure) for name, figure in figures.items()}
    if len(rows := np.flatnonzero(workload.load == Load.OPEN)):
        _open_ranges(take(case, rows), take(workload, rows), columns, rows)
    return columns


def _open_ranges(case: Case, workload: Workload, columns: dict[str, Array], rows: Any) -> None:
    """Queues magnify an error in speed, so rerun them with a slower and a faster replica."""
    factor = case.ranges.throughput
    for end, scale, further in (("high", factor, np.maximum), ("low", 1 / factor, np.minimum)):
        other = open_loop(case.replica, slower(case.coefficients, scale), workload)
        for name, seconds in (("ttft_ms", other.ttft), ("tpot_ms", other.tpot)):
            column = columns[f"{name}_{end}"]
            column[rows] = further(column[rows], 1e3 * seconds)
        opposite = columns["output_tok_s_low" if end == "high" else "output_tok_s_high"]
        opposite[rows] = other.throughput + 0 * opposite[rows]  # keeps NaN where nothing runs


def _costs(usd_per_hour: Real, speeds: dict[str, Array]) -> Columns:
    name = "usd_per_m_output_tokens"
    ends = {"": "", "_low": "_high", "_high": "_low"}
    return {
        name + end: np.asarray(usd_per_million(usd_per_hour, speeds["output_tok_s" + other]))
        for end, other in ends.items()
    }

"""Separate prefill and decode pools (Patel et al., Splitwise, 2024). No measurement backs this.

One replica decodes the whole load with no prompt in its steps. Replicas of the same layout
prefill for it, and send each prompt's cache over the network once it is complete.
"""

import math
from typing import NamedTuple

import numpy as np

from calc.arrays import stack
from calc.links import NETWORK_EFFICIENCY, NETWORK_LATENCY, network_bandwidth
from calc.predict import serve
from calc.prepared import Prepared
from calc.roofline import latency
from calc.serving import Service, static_batch
from calc.shard import sequence_bytes
from calc.workload import Load, Workload

PREFILL_LOAD = 0.7  # the share of its time that a prefill replica may be busy


class Pools(NamedTuple):
    """Means, in seconds."""

    ttft: float
    tpot: float
    throughput: float  # output tokens a second
    transfer: float
    prefill_replicas: float  # that one decode replica needs; not rounded


def transfer_seconds(prepared: Prepared, input_tokens: float) -> float:
    """Each device sends its own share of the cache, all at once."""
    size = sequence_bytes(prepared.case.replica.footprint, input_tokens)
    bandwidth = network_bandwidth(prepared.deployment.accelerator) * NETWORK_EFFICIENCY
    return NETWORK_LATENCY + float(size) / bandwidth


def separate_pools(prepared: Prepared, load: Workload) -> Pools:
    case = prepared.case
    kind = Load.CLOSED if load.load == Load.STATIC else load.load
    decode = _service(prepared, load._replace(load=kind, prefix_share=1.0))
    rate = float(decode.throughput / load.output_tokens)
    prompt = load._replace(concurrency=1, output_tokens=1, output_cv=0)
    prefill = float(static_batch(case.replica, case.coefficients, prompt).ttft)
    needed = rate * prefill / PREFILL_LOAD
    if kind == Load.CLOSED and load.concurrency == 1:
        prompt = prompt._replace(load=Load.CLOSED)
    else:
        prompt = prompt._replace(load=Load.OPEN, rate=rate / math.ceil(needed))
    transfer = transfer_seconds(prepared, float(load.input_tokens))
    ttft = float(_service(prepared, prompt).ttft + transfer + decode.ttft)
    if kind == Load.CLOSED:
        rate = float(load.concurrency / latency(ttft, decode.tpot, load.output_tokens))
    return Pools(ttft, float(decode.tpot), rate * float(load.output_tokens), transfer, needed)


def _service(prepared: Prepared, load: Workload) -> Service:
    case = stack([prepared.case])
    found = serve(case.replica, case.coefficients, stack([load]))
    return Service(*(float(figure[0]) for figure in map(np.atleast_1d, found)))

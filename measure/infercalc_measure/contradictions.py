"""Figures of one run that cannot all be true, whatever it ran on."""

from collections.abc import Iterator
from itertools import pairwise

from infercalc_calc.traffic.workload import PERCENTILES
from infercalc_measure.loads import latency_s
from infercalc_measure.measurement import Measurement

SLACK = 2.0
"""How far figures that should agree may differ: means of skewed times, and short runs, do."""

ROUNDING = 1.05
FEW_REQUESTS = 20  # so few can arrive far faster than their rate, by chance
SEVERAL_USERS = 4
ONE_USER = 1.25  # requests in flight, at most, that a throughput of one user implies


def contradictions(run: Measurement) -> Iterator[str]:
    """Each disagreement between the run's own figures, with its likely cause."""
    yield from _of_times(run)
    yield from _of_throughput(run)
    if (
        run.draft_tokens is not None
        and (run.accept_length or 0) > (run.draft_tokens + 1) * ROUNDING
    ):
        yield (
            f"accept_length is {run.accept_length:g}, but a step with {run.draft_tokens:g} "
            f"draft_tokens gives at most {run.draft_tokens + 1:g}. Correct one of them."
        )


def _of_times(run: Measurement) -> Iterator[str]:
    if run.latency_ms and run.ttft_ms and run.ttft_ms > run.latency_ms * ROUNDING:
        yield (
            f"ttft_ms is {run.ttft_ms:g}, more than the whole latency_ms of {run.latency_ms:g}. "
            "Is the latency in seconds?"
        )
    for metric in ("ttft", "tpot", "itl", "latency"):
        names = [f"{metric}_p{percentile}_ms" for percentile in PERCENTILES]
        given = [name for name in names if getattr(run, name)]
        for lower, higher in pairwise(given):
            if getattr(run, lower) > getattr(run, higher) * ROUNDING:
                yield f"{lower} is above {higher}. Are the columns swapped, or in different units?"


def _of_throughput(run: Measurement) -> Iterator[str]:
    if not run.output_tok_s:
        return
    said = f"output_tok_s is {run.output_tok_s:,.6g}"
    requests_s = run.output_tok_s / run.output_tokens
    too_high = "Does it count the prompts' tokens too, or several replicas?"
    by_chance = run.requests and run.requests <= FEW_REQUESTS
    if run.load == "open" and run.rate and requests_s > run.rate * SLACK and not by_chance:
        offered = run.rate * run.output_tokens
        yield f"{said}, but the rate asks for only {offered:,.0f} tokens a second. {too_high}"
    if run.load not in ("static", "closed") or not run.concurrency:
        return
    busy = requests_s * latency_s(vars(run))
    if busy > run.concurrency * SLACK:
        most = run.output_tok_s * run.concurrency / busy
        yield (
            f"{said}, but at these times {run.concurrency} user(s) get {most:,.0f} tokens a "
            f"second. {too_high} Or is the concurrency too low?"
        )
    timed_whole = run.ttft_ms and run.tpot_ms and not run.error_rate
    if timed_whole and run.concurrency >= SEVERAL_USERS and busy < ONE_USER:
        yield (
            f"{said}, which at these times is one user's and not that of {run.concurrency}. "
            "Give the total over all users, and the times in milliseconds."
        )

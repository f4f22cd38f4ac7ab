"""The one gate that every measurement passes, whatever its origin.

A run is refused if it cannot have fitted, beats its hardware's ceiling, or contradicts itself.
Stored runs pass it again whenever they are used, so older ones are held to it too.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from infercalc_calc.engines.deployment import Deployment
from infercalc_calc.estimate.deploy import Context, PricedDeployment
from infercalc_calc.model.load import load_model
from infercalc_calc.profile.stored import shipped_profile
from infercalc_hardware.catalog import load_catalog
from infercalc_intake.errors import InputError
from infercalc_measure import store
from infercalc_measure.ceilings import memory_excess, shares_of_peak
from infercalc_measure.contradictions import contradictions
from infercalc_measure.measurement import Measurement
from infercalc_measure.progress import Failure
from infercalc_measure.rows import to_rows

SECONDS_SLIP = 50
"""A time that needs this many times the peak was not taken on some other setup."""

CHECK_SETUP = "Check the model, hardware, tp and weight_dtype"


class Refusal(NamedTuple):
    reason: str  # what cannot be true, and the likely cause
    blames_setup: bool = False  # so other runs that were given the same setup are in doubt too


def usual_context() -> Context:
    """The user's catalog, and the shipped profile."""
    return Context(load_catalog(), shipped_profile(), cache(load_model))


def refusals(runs: Sequence[Measurement], context: Context) -> dict[int, Refusal]:
    """The runs that cannot be true, by their place in the list.

    One whose model or device is not known here is checked only against itself.
    """
    rows = to_rows(runs, context)
    setups = dict(zip(rows.places, rows.priced, strict=True))
    found = {place: _refusal(run, setups.get(place)) for place, run in enumerate(runs)}
    return {place: refusal for place, refusal in found.items() if refusal}


def refused(run: Measurement, reason: str, where: str = "") -> Failure:
    """The run's figures, so that they can be corrected and imported, and why it was not stored."""
    error = f"{where}: refused: {reason}" if where else f"refused: {reason}"
    return run.model_dump(exclude={"id"}) | {"error": error, "refused": True}


def keep(run: Measurement) -> Measurement | Failure:
    """Store a run that was just measured. If it can't be, the failure still holds its figures."""
    if refusal := refusals([run], usual_context()).get(0):
        return refused(run, refusal.reason)
    try:
        store.save([run])
    except InputError as error:
        return run.model_dump(exclude={"id"}) | {"error": f"not stored: {error}"}
    return run.identified()


def _refusal(run: Measurement, priced: PricedDeployment | None) -> Refusal | None:
    if priced:
        deployment, station = priced.deployment, priced.predictor.station
        if excess := memory_excess(run, deployment, station):
            cause = f"{CHECK_SETUP}. A run that was partly offloaded to the CPU cannot be used."
            return Refusal(f"the run cannot have fitted: {excess}. {cause}", blames_setup=True)
        for metric, (share, peak) in shares_of_peak(run, deployment, station).items():
            return _too_fast(run, deployment, metric, share, peak)
    return next(map(Refusal, contradictions(run)), None)


def _too_fast(
    run: Measurement, deployment: Deployment, metric: str, share: float, peak: str
) -> Refusal:
    devices = f"{deployment.layout.devices} × {deployment.accelerator.id}"
    fact = f"{metric} of {getattr(run, metric):.5g} needs {share:,.0%} of the {peak} of {devices}."
    timed_by_hand = not run.duration_s and not run.requests
    if metric != "output_tok_s" and share > SECONDS_SLIP and timed_by_hand:
        return Refusal(f"{fact} Is it in seconds, and not milliseconds?")
    decoding_ms = (run.tpot_ms or 0) * (run.output_tokens - 1)
    if metric == "tpot_ms" and not timed_by_hand and decoding_ms < (run.ttft_ms or 0):
        other = (
            "If answers arrived in one piece, a proxy buffers the stream: test the server itself"
        )
    elif metric == "ttft_ms" or peak == "compute":
        other = "If prompts came from a prefix cache, give cached_share"
    else:
        other = "If decoding was speculative, give draft_tokens and accept_length"
    return Refusal(f"{fact} {CHECK_SETUP}. {other}.", blames_setup=True)

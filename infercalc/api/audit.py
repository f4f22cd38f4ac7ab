"""An audit of a running server, from its own metrics."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Unpack, cast

from infercalc.api.auditing.pool import with_our_pool
from infercalc.api.auditing.sizing import Sizing, size_fleet
from infercalc.api.context import make_context
from infercalc.api.estimate import estimate_in
from infercalc.api.runs import given
from infercalc.arguments import AuditArguments, File
from infercalc.export import plain
from infercalc.results.audit import Audit
from infercalc.words import audit as words
from infercalc_calc.estimate.deploy import Context
from infercalc_calc.estimate.from_command import with_command
from infercalc_calc.fleet.scenario_file import scenario_text
from infercalc_calc.inputs.estimate import ReplicaInputs
from infercalc_calc.model.load import load_model
from infercalc_intake.errors import InputError
from infercalc_intake.guard import guarding_files
from infercalc_intake.text import Progress
from infercalc_intake.values import validated
from infercalc_intake.writing import write_output
from infercalc_measure import store as stored
from infercalc_measure.audit.activity import ratio
from infercalc_measure.audit.observe import observe
from infercalc_measure.audit.settings import Goals, RequestHints, Watch
from infercalc_measure.audit.traffic import Traffic, busiest
from infercalc_measure.compare import compare
from infercalc_measure.measurement import Measurement, stamp, with_notes
from infercalc_measure.stated import Stated, completed

STEADY = 1.5
"""The peak ÷ the average, up to which a period's means stand for one load."""

_PREDICTED = (
    *("mbu", "predicted_mbu", "predicted_ttft_ms", "predicted_tpot_ms", "basis"),
    *("predicted_ttft_ms_low", "predicted_ttft_ms_high", "predicted_ttft_p95_ms"),
    *("predicted_tpot_ms_low", "predicted_tpot_ms_high", "predicted_tpot_p95_ms"),
)
_PLANNED = ("model", "engine", "input_tokens", "output_tokens", "input_cv", "output_cv")


@guarding_files()
def audit(
    sources: File | Sequence[File],
    *,
    command: str | None = None,
    store: bool = False,
    save: str | PathLike[str] | None = None,
    profile: File | None = None,
    catalog: File | None = None,
    progress: Progress = lambda _: None,
    **flags: Unpack[AuditArguments],
) -> Audit:
    """What a server does, beside the prediction, and how many replicas its traffic needs.

    `sources` are two saved scrapes, /metrics URLs, or a Prometheus server's URL, and perhaps a
    start-up log. `flags` are those of `infercalc audit`, such as `hardware="l4", duration_s=60`.
    `command` is the line that started the server, and is read for the model and its settings.
    `store` keeps one replica's share as a measurement. `save` writes a scenario for `plan`.
    """
    inputs = given(flags)
    own = {*Watch.model_fields, *RequestHints.model_fields, *Goals.model_fields}
    beside = {name: value for name, value in inputs.items() if name not in own}
    told, doubts = with_command(command, beside, Stated.model_fields, load_model)
    stated = validated(Stated, told).checked()
    if store:
        stored.check_writable()
    listed = [sources] if isinstance(sources, str | bytes | PathLike) else sources
    result = audit_in(make_context(profile, catalog), listed, stated, inputs, progress)
    result["warnings"] += doubts
    result["added"] = bool(
        store and result["measurement"] and stored.save([Measurement(**result["measurement"])])
    )
    if save:
        has_traffic = all(result[name] for name in ("rate", "input_tokens", "output_tokens"))
        write_output(Path(save), "save", scenario(result, inputs), has_result=has_traffic)
    return cast(Audit, result)


def audit_in(
    context: Context,
    sources: Sequence[File],
    stated: Mapping[str, Any],
    flags: Mapping[str, Any],
    progress: Progress = lambda _: None,
) -> dict[str, Any]:
    """`audit`, for callers that hold a context. `stated` is checked already, and nothing is kept.

    A source that is given as bytes is only ever read as a file's content.
    """
    watch, hints, goals = (
        validated(Watch, Watch.among(flags)),
        validated(RequestHints, RequestHints.among(flags)),
        validated(Goals, Goals.among(flags)),
    )
    if "cached_share" in stated:
        raise InputError(
            "cached_share: the metrics give it. For a llama-server that counts no cached tokens, "
            "give both --input-tokens and --output-tokens."
        )

    def setup_of(told: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
        return completed(stated, told, "the server", {"tp": 1}, context)

    seen = observe(sources, watch, stated.get("engine"), setup_of, progress)
    dialect, dp = seen.served.dialect, int({**seen.told, **stated}.get("dp") or 1)
    whole = Traffic.of(seen.window, dialect, hints, dp)
    busy = Traffic.of(busiest(seen.window, dialect), dialect, whole.hints(), dp)
    setup, assumed = setup_of(given(whole.activity.setup) | seen.told)
    result = dict.fromkeys(Audit.__annotations__) | _measured(whole, busy)
    result |= _memory(context, setup, whole, dp)
    sizing = None
    if whole.is_complete:
        run = _measurement(setup, whole, result["peak_to_average"], assumed)
        result |= _predicted(context, run, whole)
        if not result["error"] and busy.is_complete:
            sizing = size_fleet(context, setup, busy, goals)
    result["capacity_rate"], result["replicas_needed"] = sizing or Sizing(None, None)
    result["verdict"], result["reason"] = words.verdict(whole, busy, goals, sizing)
    unused = words.unused([*RequestHints.among(flags)]) if whole.counts_requests else []
    result["warnings"] = [*words.warnings(result, whole, seen.window.disturbed, assumed), *unused]
    return dict(plain(result | {"added": False}))


def workload(result: Mapping[str, Any], flags: Mapping[str, Any]) -> dict[str, Any]:
    """The audited traffic and the targets among `flags`, as inputs of `plan` for any hardware."""
    goals = validated(Goals, Goals.among(given(flags))).model_dump(exclude_unset=True)
    names = (*_PLANNED, "weight_dtype", "kv_dtype", "prefix_share", "peak_to_average")
    traffic = {name: result[name] for name in names} | {"rate": result["offered_rate"]}
    return given(traffic) | goals


def scenario(result: Mapping[str, Any], flags: Mapping[str, Any]) -> str:
    return scenario_text({"audit": workload(result, flags)})


def _measured(whole: Traffic, busy: Traffic) -> dict[str, Any]:
    did, seconds = whole.activity, whole.duration_s
    peak = ratio(busy.offered_rate, whole.offered_rate)
    return {
        "replicas": round(whole.replicas),
        "duration_s": seconds,
        "rate": whole.rate,
        "offered_rate": whole.offered_rate,
        "peak_to_average": peak and max(peak, 1),
        **whole.lengths(),
        "input_tok_s": ratio(did.prompt_tokens, seconds),
        "output_tok_s": ratio(did.output_tokens, seconds),
        **whole.times(),
        "queue_ms": did.queue_time and 1e3 * did.queue_time.mean,
        "running": whole.running,
        "waiting": whole.waiting,
        "kv_usage": did.kv_usage,
        "preemptions": did.preemptions,
        "error_rate": ratio(did.failed, did.requests),
        "accept_length": did.setup.get("accept_length"),
    }


def _memory(context: Context, setup: dict[str, Any], whole: Traffic, dp: int) -> dict[str, Any]:
    """The setup as it was understood, and its pool."""
    echo = estimate_in(context, ReplicaInputs.among(setup))
    names = (
        "model",
        "hardware",
        "engine",
        "engine_version",
        "weight_dtype",
        "kv_dtype",
        "tp",
        "dp",
    )
    tokens = whole.activity.kv_tokens and round(whole.activity.kv_tokens * dp)
    ours = with_our_pool(context, setup)["predicted_kv_tokens"]
    return {name: echo[name] for name in names} | {"kv_tokens": tokens, "predicted_kv_tokens": ours}


def _measurement(
    setup: Mapping[str, Any], whole: Traffic, peak: float | None, assumed: list[str]
) -> Measurement:
    fields, notes = (
        {"source": "audit", **stamp(), **given(whole.one_replica()), **setup},
        assumed[:],
    )
    if whole.replicas > 1:
        notes.append(f"the mean of {whole.replicas:.3g} replicas")
    if (peak or 1) > STEADY:
        fields["noisy"] = True
        notes.append(f"noisy: the load peaked at {peak:.1f} times its mean")
    try:
        return validated(Measurement, with_notes(fields, notes)).identified()
    except InputError as error:
        raise InputError(f"sources: the metrics give no possible run. {error}") from None


def _predicted(context: Context, run: Measurement, whole: Traffic) -> dict[str, Any]:
    """MFU is in proportion to the requests served, whose FLOPs are the same on both sides."""
    [row] = compare([run], context)
    if row.get("error"):
        return {"error": row["error"]}
    load = run.model_dump(include={"load", "rate", "concurrency"})
    ours = estimate_in(context, ReplicaInputs.among(vars(run)) | whole.lengths() | load)
    served = ratio(run.requests_s, ours["requests_s"])
    found = {name: row.get(name) for name in _PREDICTED} | {
        "mfu": served and ours["mfu"] * served,
        "predicted_mfu": ours["mfu"],
        "predicted_output_tok_s": row["predicted_output_tok_s"] * whole.replicas,
        "measurement": run.model_dump(exclude_defaults=True),
    }
    if whole.has_backlog:  # the prediction is of the batch, without the queue before it
        found |= {name: None for name in found if "ttft" in name}
    return found

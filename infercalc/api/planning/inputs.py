"""From what a caller hands in, traces and sample text included, to a question."""

from collections.abc import Mapping, Set
from dataclasses import replace
from os import PathLike
from typing import Any, NamedTuple

from infercalc.api.context import as_source
from infercalc_calc.estimate.deploy import Context
from infercalc_calc.estimate.from_command import with_command
from infercalc_calc.fleet.from_trace import (
    length_inputs,
    over_time_inputs,
    trace_inputs,
    trace_warnings,
)
from infercalc_calc.inputs.budget import OverTime
from infercalc_calc.inputs.plan import PlanInputs, PlanOptions
from infercalc_calc.inputs.shared import EngineSettings
from infercalc_calc.traffic import saved
from infercalc_calc.traffic.readers import read_trace
from infercalc_calc.traffic.trace import Trace
from infercalc_intake.errors import InputError
from infercalc_intake.text import Progress
from infercalc_intake.values import validated

_LENGTHS = ("input_tokens", "output_tokens")
_SHARES = {"prefix_share", "miss_share"}


class Asked(NamedTuple):
    question: PlanInputs
    options: PlanOptions
    busy: Trace | None  # a trace's busy period, unless it has only totals
    trace: dict[str, Any] | None  # what was found in the trace
    warnings: list[str]

    @property
    def replays(self) -> bool:
        """A log or a job is replayed unless the user says not to."""
        if "replay" in self.options.model_fields_set:
            return self.options.replay
        return self.busy is not None or bool(self.question.requests)

    @property
    def inputs(self) -> dict[str, Any]:
        """What asks this again, with no trace or sample text."""
        inputs = self.question.model_dump(mode="json", exclude_unset=True)
        if self.question.requests:
            return inputs | ({} if self.replays else {"replay": False})
        if not self.replays:
            if self.busy and self.busy.paths:  # its prefixes decide the hits
                inputs |= {saved.KEY: saved.as_saved(self.busy), "replay": False}
            return inputs
        return inputs | ({saved.KEY: saved.as_saved(self.busy)} if self.busy else {"replay": True})


def read_changes(context: Context, inputs: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """The inputs that are set, with those of a `command` among them, and its warnings."""
    beside = {name: value for name, value in inputs.items() if name != "command"}
    return with_command(inputs.get("command"), beside, PlanInputs.model_fields, context.find_model)


def still_true(stored: dict[str, Any], changed: Set[str]) -> dict[str, Any]:
    """A scenario's inputs, less a saved log whose figures are `changed`.

    A log's prefixes still bound a share that is stated anew.
    """
    if not changed:
        return stored
    busy = stored.get(saved.KEY)
    bounds_it = isinstance(busy, dict) and "paths" in busy and changed <= _SHARES
    return stored | {"miss_share": None} | ({} if bounds_it else {saved.KEY: None})


def asked(context: Context, inputs: Mapping[str, Any], progress: Progress | None) -> Asked:
    given, warnings = read_changes(context, inputs)
    ask = _asked(context, given, progress)
    return ask._replace(warnings=[*warnings, *ask.warnings])


def _asked(context: Context, given: dict[str, Any], progress: Progress | None) -> Asked:
    busy = saved.from_saved(given.pop(saved.KEY)) if saved.KEY in given else None
    options = validated(PlanOptions, PlanOptions.among(given))
    given = {name: v for name, v in given.items() if name not in PlanOptions.model_fields}
    given["model"] = options.model
    model = context.find_model(options.model)
    if options.sample_text:
        given["input_tokens"] = _sample_tokens(options.model, options.sample_text, given)
    if options.trace is None:
        for name in ("busy_window_s", "trace_fields"):
            if getattr(options, name):
                raise InputError(f"{name}: it is a part of a trace. Give trace too.")
        return Asked(validated(PlanInputs, given), options, busy, None, [])
    _check_with_trace(given)
    logged = _trace(options.trace, options.trace_fields, progress)
    trace = logged.of_model(model.name)
    _check_pauses(trace, given)
    is_job = "requests" in given  # which takes only the lengths of the log
    busy = trace if is_job else trace.busy_period(options.busy_window_s)
    figures = trace_inputs(trace, busy)
    if not (is_job or "peak_to_average" in given):
        over_time = validated(OverTime, OverTime.among(given))
        figures |= over_time_inputs(trace, figures["peak_to_average"], over_time)
    figures |= length_inputs(
        trace,
        validated(EngineSettings, EngineSettings.among(given)).max_model_len,
        model.max_context,
    )
    if "prefix_share" in given:
        figures.pop("miss_share", None)
    if given.keys() & _SHARES:
        busy = replace(busy, cached_tokens=None)
    if given.keys() & {"users", "requests", "devices", "budget_usd_per_month"}:
        del figures["rate"]
    summary = {
        "format": trace.format,
        "requests": len(trace),
        "unserved_requests": 0 if trace.unserved is None else int(trace.unserved.sum()),
        "other_models_requests": len(logged) - len(trace),
        "left_out_requests": trace.left_out,
        "duration_s": trace.duration_s,
        "rate": trace.mean_rate,
        "busy_window_s": busy.duration_s,
        "busy_rate": busy.mean_rate,
    }
    question = validated(PlanInputs, figures | given)
    warnings = trace_warnings(trace)
    return Asked(
        question,
        options,
        None if trace.bucket_s or is_job else busy.first(saved.MOST_REQUESTS),
        summary,
        warnings,
    )


def _check_pauses(trace: Trace, given: Mapping[str, Any]) -> None:
    """Scaling up an average that is mostly silence would multiply the peak with it."""
    scaled = given.keys() & {"rate", "users"}
    if scaled and "peak_to_average" not in given and trace.paused_s > trace.duration_s / 2:
        raise InputError(
            f"{scaled.pop()}: the trace is silent for {trace.paused_s / trace.duration_s:.0%} of "
            "its time, which may be idle hours or holes in the log. Give peak_to_average too, or "
            "use one unbroken stretch of the log."
        )


def _sample_tokens(model: str, text: str, given: Mapping[str, Any]) -> int:
    from infercalc_calc.model.tokens import count_tokens

    if "input_tokens" in given:
        raise InputError("sample_text: it sets input_tokens. Give one of the two.")
    return max(count_tokens(model, text), 1)


def _check_with_trace(given: Mapping[str, Any]) -> None:
    for name in given.keys() & {*_LENGTHS, *(f"peak_{each}" for each in _LENGTHS)}:
        raise InputError(f"{name}: a trace has its own lengths. Give one of the two.")
    if "turns" in given:
        raise InputError("turns: a trace has its own sessions. Give one of the two.")
    if "images" in given:
        raise InputError("images: a trace's lengths count their tokens already. Leave images out.")


def _trace(source: Any, fields: Mapping[str, str] | None, progress: Progress | None) -> Trace:
    if isinstance(source, Trace):
        return source
    if not isinstance(source, str | bytes | PathLike):
        raise InputError("trace: give a file's name or its content.")
    return read_trace(as_source(source), progress, fields)

"""From what a caller hands in, traces and sample text included, to a question."""

from collections.abc import Mapping
from os import PathLike
from typing import Annotated, Any, NamedTuple

from pydantic import BaseModel, Field

from calc.plan.question import Question
from calc.plan.recorded import trace_inputs, trace_length
from calc.prepared import Context
from calc.scenario import Name
from calc.traffic.trace import Trace, read_trace
from infercalc.api.context import as_source
from intake.errors import InputError
from intake.text import Progress
from intake.values import Flag, Positive, validated

_LENGTHS = ("input_tokens", "output_tokens")


class Extras(BaseModel):
    """The inputs that are no part of the question, or settled before it is put."""

    model: Name
    sample_text: Annotated[str, Field(min_length=1)] | None = None
    busy_window_s: Positive | None = None
    all_plans: Flag = False
    replay: Flag = False


class Asked(NamedTuple):
    question: Question
    extras: Extras
    busy: Trace | None  # a trace's busy period
    trace: dict[str, Any] | None  # what was found in the trace
    warnings: list[str]


def asked(context: Context, inputs: Mapping[str, Any], progress: Progress | None) -> Asked:
    given = {name: value for name, value in inputs.items() if value is not None}
    extras, source = validated(Extras, given), given.pop("trace", None)
    given = {name: v for name, v in given.items() if name not in Extras.model_fields}
    given["model"] = extras.model
    model = context.find_model(extras.model)
    if extras.sample_text:
        given["input_tokens"] = _sample_tokens(extras.model, extras.sample_text, given)
    if source is None:
        if extras.busy_window_s:
            raise InputError("busy_window_s: it is a part of a trace. Give trace too.")
        return Asked(validated(Question, given), extras, None, None, [])
    _check_with_trace(given)
    trace = _trace(source, progress)
    busy = trace.busy_period(extras.busy_window_s)
    figures = trace_inputs(trace, busy)
    figures["max_model_len"], too_long = trace_length(trace, model.max_context)
    if given.keys() & {"users", "devices", "budget_usd_per_month"}:
        del figures["rate"]
    warnings = [*trace.warnings, *_trace_warnings(trace, too_long, given)]
    summary = {
        "format": trace.format,
        "requests": len(trace),
        "duration_s": trace.duration_s,
        "rate": trace.mean_rate,
        "busy_window_s": busy.duration_s,
        "busy_rate": busy.mean_rate,
    }
    return Asked(validated(Question, figures | given), extras, busy, summary, warnings)


def _sample_tokens(model: str, text: str, given: Mapping[str, Any]) -> int:
    from calc.model.tokens import count_tokens

    if "input_tokens" in given:
        raise InputError("sample_text: it sets input_tokens. Give one of the two.")
    return max(count_tokens(model, text), 1)


def _check_with_trace(given: Mapping[str, Any]) -> None:
    for name in given.keys() & {*_LENGTHS, *(f"peak_{each}" for each in _LENGTHS)}:
        raise InputError(f"{name}: a trace has its own lengths. Give one of the two.")


def _trace(source: Any, progress: Progress | None) -> Trace:
    if isinstance(source, Trace):
        return source
    if not isinstance(source, str | bytes | PathLike):
        raise InputError("trace: give a file's name or its content.")
    return read_trace(as_source(source), progress)


def _trace_warnings(trace: Trace, too_long: int, given: Mapping[str, Any]) -> list[str]:
    found = []
    if too_long:
        found.append(f"{too_long:,} of the trace's requests are longer than the model's context.")
    if trace.prefix_share and "prefix_share" not in given:
        found.append(
            f"{trace.prefix_share:.0%} of the trace's prompt tokens are taken as cached, which "
            "needs a large cache and routing by prefix. Give prefix_share 0 to plan without."
        )
    return found

"""An audit of a running server, from scrapes of its metrics that the visitor uploads.

No field here takes an address or a path, so the dashboard contacts no server for anyone.
"""

import re
from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import streamlit as st

from infercalc import formatting as form
from infercalc.api.audit import audit_in, scenario, workload
from infercalc.dashboard import (
    collecting,
    inputs,
    labels,
    link,
    state,
    stating,
    tables,
    text,
    uploads,
)
from infercalc.dashboard.visitor import visitor
from infercalc.dashboard.workspace import file_name
from infercalc.words.audit import LOAD, SPEED, figure_rows
from infercalc.words.estimate import plural
from infercalc_calc.estimate.deploy import Context
from infercalc_intake.errors import InputError
from infercalc_measure.measurement import Measurement

Result = Mapping[str, Any]

_FORM = "audit"
_TITLES = labels.WHAT_RAN | {"ttft_ms": "TTFT target, ms", "tpot_ms": "TPOT target, ms"}
_MAIN = (*stating.MAIN, "duration_s", "ttft_ms", "tpot_ms")
_MORE = (*stating.MORE, "served_model", "labels", "input_tokens", "output_tokens", "rate")
_FIGURES = {"mbu": SPEED["mbu"], **SPEED, **LOAD}
_COLUMNS = {"figure": "Figure", "measured": "Measured", "predicted": "Predicted"}
_TONES: dict[str, text.Tone] = {"healthy": "good", "oversized": "warning", "idle": "info"}
_DIGITS_IN_A_LINK = 4


class Audited(NamedTuple):
    result: Result
    given: dict[str, str]
    files: list[str]


def show(context: Context) -> None:
    audited: Audited | None = visitor().workspace.audit
    with st.container():
        if audited:
            _outcome(audited)
        else:
            text.answer(
                "Is a running server healthy, and how many replicas does its traffic need? "
                "Upload two scrapes of its metrics.",
                "info",
            )
    _form(context)
    if audited:
        text.command(["audit", *audited.files], audited.given)


def _form(context: Context) -> None:
    text.heading(
        "Scrapes",
        "Save the /metrics page of vLLM, SGLang or llama-server twice, under its usual traffic. "
        "For several replicas, give each one's pair: they are matched in the order of their names.",
    )
    text.code(
        "curl -s localhost:8000/metrics > before.txt; sleep 300; "
        "curl -s localhost:8000/metrics > after.txt"
    )
    with st.form(_FORM, border=False):
        with st.container(key="pair-scrapes"):
            for column, which in zip(st.columns(2), ("Earlier", "Later"), strict=True):
                key = f"{_FORM}-{which.lower()}"
                column.file_uploader(f"{which} scrape", accept_multiple_files=True, key=key)
        with st.container(key="fields-audit"):
            stating.fields(_FORM, _MAIN, _TITLES)
            with st.expander("More about the server"):
                st.file_uploader("Start-up log", accept_multiple_files=True, key=f"{_FORM}-log")
                stating.fields(_FORM, _MORE, _TITLES)
        stating.submit("Audit", "Reading the scrapes", partial(_submitted, context))


def _submitted(context: Context) -> None:
    """The last audit goes first, or it would stand under a refusal as if it were the answer."""
    given = stating.typed(_FORM, (*_MAIN, *_MORE))
    earlier, later, logs = (
        sorted(stating.files(f"{_FORM}-{name}")) for name in ("earlier", "later", "log")
    )
    workspace = visitor().workspace
    workspace.audit = None
    if not earlier or len(earlier) != len(later):
        raise InputError("Upload an earlier and a later scrape of each replica.")
    files = [*(file for pair in zip(earlier, later, strict=True) for file in pair), *logs]
    names = [name for name, _ in files]
    try:
        stated = stating.checked(context, given)
        result = audit_in(context, [content for _, content in files], stated, given)
    except InputError as error:
        named = re.sub(r"^file (\d+)", lambda found: f"“{names[int(found[1]) - 1]}”", str(error))
        raise InputError(labels.in_page_words(named, _TITLES)) from None
    checked = {name: file_name(str(value)) for name, value in stated.items()}
    flags = given | checked | uploads.flags()  # a link to the Hub, as typed, may carry a token
    workspace.audit = Audited(result, flags, [f"./{name}" for name in names])
    visitor().tell("The audit is at the top of the page.", "info")


def _outcome(audited: Audited) -> None:
    result = audited.result
    if result["error"]:
        text.answer(f"These figures cannot be those of this setup: {result['error']}", "bad")
    else:
        tone = _TONES.get(result["verdict"], "bad")
        text.answer(f"{result['verdict'].capitalize()}. {result['reason']}", tone)
    text.note(_setup(audited))
    text.notices(result["warnings"])
    _next_steps(audited)
    tables.table(figure_rows(result, _FIGURES), _COLUMNS, "audit", export=[result])


def _setup(audited: Audited) -> str:
    result = audited.result
    device = labels.known_devices().get(result["hardware"], result["hardware"])
    period = f", over {form.number(result['duration_s'])} s" * bool(result["duration_s"])
    return (
        f"{plural(result['replicas'], 'replica')} of {labels.model_name(result['model'])} in "
        f"{result['weight_dtype']} on {device}, TP {result['tp']}{period}. Predictions are those "
        f"of {'your' if 'profile' in audited.given else 'the shipped'} profile."
    )


def _next_steps(audited: Audited) -> None:
    result = audited.result
    with st.container(horizontal=True):
        if all(result[name] for name in ("offered_rate", "input_tokens", "output_tokens")):
            inputs.button("Plan for this traffic", partial(_plan, audited), type="primary")
            saved = scenario({**result, "model": file_name(result["model"])}, audited.given)
            tables.save(saved, "traffic.json", "Save it as a scenario")
        if result["measurement"]:
            inputs.button("Keep it among your runs", partial(_keep, result["measurement"]))


def _plan(audited: Audited) -> None:
    """Nothing of Plan's last question stays in force, apart from the bill."""
    asked = workload(audited.result, audited.given) | {"hardware": audited.result["hardware"]}
    last = [name for name in state.scenario() if name.startswith("plan.") and name != "plan.bill"]
    changes = dict.fromkeys((*last, "view.plan", "prefix_share"))
    state.update(changes | {link.plan_name(name): _short(v) for name, v in asked.items()})
    state.go_to("Plan")


def _short(value: Any) -> Any:
    return float(f"{value:.{_DIGITS_IN_A_LINK}g}") if isinstance(value, float) else value


def _keep(run: Mapping[str, Any]) -> None:
    is_new = collecting.save([Measurement(**run)])
    visitor().tell(f"Run {run['id']} is {'now' if is_new else 'already'} among your runs.")

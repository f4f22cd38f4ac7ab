"""Scenario files, and several workloads on one bill."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import streamlit as st

from calc.plan.question import Question
from calc.plan.scenario_file import MOST_WORKLOADS, read_scenario, scenario_text
from calc.prepared import Context
from infercalc.api.plan import saved, scenario_in
from infercalc.dashboard import inputs, question, state, tables, text
from infercalc.dashboard.visitor import visitor
from intake.errors import InputError
from intake.values import validated

_BILL = {
    "workload": "Workload",
    "model": "Model",
    "hardware": "Hardware",
    "devices": "Devices",
    "usd_per_hour": "USD an hour",
    "usd_per_month": "USD a month",
    "provider": "Provider",
}


def load(file_name: str, content: bytes) -> None:
    """The first workload becomes the scenario; several also become the bill."""
    workloads = {name: _checked(name, given) for name, given in read_scenario(content).items()}
    first, *others = workloads.values()
    question.adopt(first)
    visitor().workloads = workloads if others else {}
    visitor().tell(f"Loaded {file_name}. Plan answers it.")


def _checked(name: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """Sample text is counted here, where a visitor's rights are known."""
    kept = {key: value for key, value in given.items() if value is not None and key != "replay"}
    if (sample := kept.pop("sample_text", None)) is not None:
        kept["input_tokens"] = question.sample_tokens(str(kept.get("model", "")), str(sample))
    return validated(Question, kept, f"scenario, {name}").model_dump(exclude_unset=True)


def show(context: Context, report: Mapping[str, Any]) -> None:
    guest = visitor()
    text.heading("Keep it", "A scenario file loads under Files, and runs with --scenario.")
    with st.container(horizontal=True):
        tables.save(saved(dict(report)), "scenario.json", "Save the scenario")
        inputs.button("Add to a bill of several workloads", partial(_add, report["inputs"]))
    if not guest.workloads:
        return
    file = scenario_text(guest.workloads)
    text.heading("The bill", "The best plan of each workload, as it was when you added it.")
    with text.reporting():
        bill = guest.remembered("bill", file, lambda: scenario_in(context, file.encode()))
        reports = bill["workloads"]
        rows = bill["plans"] if len(reports) > 1 else bill["plans"][:1]
        text.notice(bill["verdict"])
        tables.table([{"workload": reports[0]["name"], **row} for row in rows], _BILL, "bill")
    with st.container(horizontal=True, vertical_alignment="bottom"):
        name = st.selectbox("Workload", list(guest.workloads), on_change=state.touch, width=320)
        inputs.button("Edit a copy", lambda: question.adopt(guest.workloads[name]))
        inputs.button("Remove", lambda: guest.workloads.pop(name, None))
        tables.save(file, "workloads.json", "Save them all")


def _add(given: dict[str, Any]) -> None:
    workloads = visitor().workloads
    if len(workloads) >= MOST_WORKLOADS:
        raise InputError(f"A bill has at most {MOST_WORKLOADS} workloads. Remove one first.")
    model = given["model"].rpartition("/")[2][:100]
    names = (f"{model} {number}" for number in range(1, MOST_WORKLOADS + 1))
    workloads[next(name for name in names if name not in workloads)] = given

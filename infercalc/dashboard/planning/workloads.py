"""Scenario files, and several workloads on one bill."""

import itertools
from collections.abc import Mapping
from functools import partial
from typing import Any

import streamlit as st

from infercalc.api.plan import scenario_in, why_no_plan
from infercalc.dashboard import inputs, state, tables, text, uploads, waiting
from infercalc.dashboard.planning import documents, question
from infercalc.dashboard.visitor import visitor
from infercalc.dashboard.workspace import file_name
from infercalc.words.estimate import plural
from infercalc_calc.estimate.deploy import Context
from infercalc_calc.fleet.scenario_file import (
    MOST_WORKLOADS,
    Workloads,
    read_scenario,
    scenario_text,
)
from infercalc_calc.inputs.plan import PlanInputs, PlanOptions
from infercalc_calc.traffic import saved
from infercalc_intake.errors import InputError
from infercalc_intake.values import validated

_BILL = {
    "workload": "Workload",
    "model": "Model",
    "hardware": "Hardware",
    "devices": "Devices",
    "usd_per_hour": "USD an hour",
    "usd_per_month": "USD a month",
    "provider": "Provider",
}


def _bill() -> Workloads:
    upload = uploads.one("plan.bill")
    return dict(upload.value) if upload else {}


def _as_change(bill: Workloads) -> dict[str, str | None]:
    """Every version of the bill is kept, so that Back returns to the one before."""
    if len(bill) > MOST_WORKLOADS:
        raise InputError(f"A bill has at most {MOST_WORKLOADS} workloads. Remove some first.")
    if not bill:
        return {"plan.bill": None}
    name, content = f"bill of {plural(len(bill), 'workload')}", scenario_text(bill).encode()
    return {"plan.bill": visitor().workspace.add("bill", name, content, lambda _: bill).reference}


def _free_name(stem: str, bill: Workloads) -> str:
    return next(name for n in itertools.count(1) if (name := f"{stem} {n}") not in bill)


def load(name: str, content: bytes) -> None:
    """The first workload becomes the question; several also join the bill."""
    loaded = {title: _checked(title, given) for title, given in read_scenario(content).items()}
    changes = question.asking(next(iter(loaded.values())))
    words, earlier = f"Loaded {name}. Plan answers it.", _bill()
    if len(loaded) > 1:
        bill = dict(earlier)
        for title, given in loaded.items():
            if given not in earlier.values():
                bill[_free_name(title, bill) if title in bill else title] = given
        changes |= _as_change(bill)
    if kept := sum(given not in loaded.values() for given in earlier.values()):
        words += f" The bill keeps its {plural(kept, 'other workload')}."
    state.update_undoably(changes, words)


def _checked(name: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """A model that is named as an uploaded file is that file."""
    kept = {key: value for key, value in given.items() if value is not None}
    kept.pop("all_plans", None)
    if (sample := kept.pop("sample_text", None)) is not None:
        kept["input_tokens"] = question.sample_tokens(str(kept.get("model", "")), str(sample))
    workload = _workload(kept, f"scenario, {name}")
    return workload | {"model": uploads.model_reference(workload["model"])}


def _workload(given: Mapping[str, Any], where: str) -> dict[str, Any]:
    """Checked, and in one spelling, so that equal workloads compare equal."""
    own = {name: value for name, value in given.items() if name not in ("replay", saved.KEY)}
    workload = validated(PlanInputs, own, where).model_dump(mode="json", exclude_unset=True)
    workload |= validated(PlanOptions, PlanOptions.among(given), where).model_dump(
        include={"replay"}, exclude_unset=True
    )
    if saved.KEY in given:
        workload[saved.KEY] = saved.as_saved(saved.from_saved(given[saved.KEY]))
    return workload


def _file(workloads: Workloads) -> str:
    return scenario_text({name: uploads.with_file_names(each) for name, each in workloads.items()})


def _on_this_model(asked: Mapping[str, Any]) -> dict[str, Any]:
    return _workload({**asked, "model": state.scenario()["model"]}, "scenario")


def save_button(asked: Mapping[str, Any]) -> None:
    alone = _file({"main": _on_this_model(asked)})
    tables.save(alone, "workload.json" if _bill() else "scenario.json", "Scenario")


def add_button(asked: Mapping[str, Any]) -> None:
    """A bill counts the first plan of each workload."""
    meaning = "Several workloads on one bill have a total, and one report."
    inputs.button("Add to a bill", partial(_add, _on_this_model(asked)), help=meaning)


def show_bill(context: Context) -> None:
    """It does not depend on the question on show."""
    if not (bill := _bill()):
        return
    text.heading("The bill", "Each workload with the inputs that it had when you added it.")
    with text.reporting():
        content = scenario_text(bill).encode()
        with waiting.showing("Planning the bill") as done:
            report = uploads.remembered(
                "bill", content, lambda: scenario_in(context, content, None, done)
            )
        reports = report["workloads"]
        rows = report["plans"] if len(reports) > 1 else report["plans"][:1]
        text.notice(report["verdict"])
        rows = [uploads.with_file_names({"workload": reports[0]["name"], **row}) for row in rows]
        tables.table(rows, _BILL, "bill")
        if not why_no_plan(report):
            with st.container(horizontal=True, vertical_alignment="center"):
                documents.buttons(context, report, "bill")
    for name, workload in bill.items():
        with st.container(horizontal=True, vertical_alignment="center"):
            text.note(name)
            inputs.button("Edit a copy", partial(_edit, name, workload), name)
            inputs.button("Remove", partial(_remove, name), name)
    tables.save(_file(bill), "scenario.json", "Save the scenario")


def _add(workload: dict[str, Any]) -> None:
    bill = _bill()
    for name, known in bill.items():
        if known == workload:
            visitor().tell(f"This workload is on the bill, as {name}.")
            return
    name = _free_name(file_name(workload["model"]).rpartition("/")[2][:100], bill)
    state.update_undoably(_as_change(bill | {name: workload}), f"Added {name} to the bill.")


def _edit(name: str, workload: Mapping[str, Any]) -> None:
    state.update_undoably(question.asking(workload), f"The inputs are now those of {name}.")


def _remove(name: str) -> None:
    others = {title: each for title, each in _bill().items() if title != name}
    state.update_undoably(_as_change(others), f"Removed {name} from the bill.")

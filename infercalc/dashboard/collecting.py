"""The visitor's own measurements: importing other tools' result files, and deleting runs."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import streamlit as st

from infercalc.api.auditing.pool import is_startup, with_our_pool
from infercalc.dashboard import inputs, replica, state, text, uploads
from infercalc.dashboard.visitor import visitor
from infercalc.words.audit import pool_verdict
from infercalc.words.estimate import plural
from infercalc_calc.engines import engines
from infercalc_calc.estimate.deploy import Context
from infercalc_calc.model.load import load_model
from infercalc_calc.model.presets import preset_ids
from infercalc_intake.errors import InputError
from infercalc_intake.values import validated
from infercalc_measure import store
from infercalc_measure.importers.complete import StatedLoad, import_file
from infercalc_measure.measurement import Measurement
from infercalc_measure.stated import Stated, lasting_name

ONLY = "only."
FILTERS = ("hardware", "engine", "model")
MAX_UPLOADED_ROWS = 20_000
_CHOSEN = {"model": "Model that ran", "hardware": "Device", "engine": "Engine that served"}
_TYPED = {
    "tp": "Tensor parallelism",
    "weight_dtype": "Weight format",
    "engine_version": "Engine version",
    "concurrency": "Users",
    "rate": "Requests/s",
}
_SHOWN = 3


def own_measurements() -> tuple[list[Measurement], list[str]]:
    """The store's, and what is wrong with it; for a visitor from elsewhere, their uploads."""
    guest = visitor()
    return store.load() if guest.trusted else (list(guest.workspace.measurements.values()), [])


def _save(found: Sequence[Measurement]) -> int:
    """Returns how many were new."""
    guest = visitor()
    if guest.trusted:
        return len(store.save(found))
    before = guest.workspace.measurements
    kept = before | {each.id: each for each in found}
    if len(kept) > MAX_UPLOADED_ROWS:
        raise InputError(f"A visitor may upload at most {MAX_UPLOADED_ROWS:,} measurements.")
    guest.workspace.measurements = kept
    return len(kept) - len(before)


def delete(ids: Sequence[str]) -> None:
    """A profile that was fitted to them, and a filter that matched only them, go too."""
    guest, everything = visitor(), own_measurements()[0]
    gone = [each for each in everything if each.id in ids]
    if not gone:
        return
    kept = [each for each in everything if each.id not in ids]
    if guest.trusted:
        store.delete(each.id for each in gone)
    else:
        guest.workspace.measurements = {each.id: each for each in kept}
    filters = state.pick(FILTERS, ONLY).items()
    changes: dict[str, None] = {}
    if not any(all(getattr(each, name) == value for name, value in filters) for each in kept):
        changes = {ONLY + name: None for name in FILTERS}
    profile = uploads.one("profile")
    is_stale = profile is not None and not set(ids).isdisjoint(profile.fitted_to)
    if is_stale:
        changes["profile"] = None
    state.removed(_in_words(gone), partial(_save, gone), changes)
    if is_stale:
        guest.tell("Your profile was fitted to them, so the shipped one is back in use.", "info")


def _in_words(runs: Sequence[Measurement]) -> str:
    setups = list(dict.fromkeys(f"{each.model} on {each.hardware}" for each in runs))
    more = f" and {len(setups) - _SHOWN} more" * (len(setups) > _SHOWN)
    return f"{plural(len(runs), 'run')} of {', '.join(setups[:_SHOWN])}{more}"


def import_form(context: Context) -> None:
    """Each import gets a new form, or its files and settings would be the next one's too."""
    text.note(
        "Results of vLLM, SGLang, GuideLLM, AIPerf or llama-bench, or a CSV of runs. Fill in only "
        "what the files do not say."
    )
    form = f"import-{visitor().imports}"
    devices = replica.device_titles(context)
    choices: dict[str, dict[str, Any]] = {
        "model": {"options": preset_ids(), "accept_new_options": True},
        "hardware": {"options": devices, "format_func": devices.__getitem__},
        "engine": {"options": list(engines())},
    }
    with st.form(form, border=False), st.container(key="fields-import"):
        st.file_uploader("Result files", accept_multiple_files=True, key=f"{form}-files")
        for column, (name, label) in zip(st.columns(len(_CHOSEN)), _CHOSEN.items(), strict=True):
            unsaid: dict[str, Any] = {"index": None, "placeholder": "As the file says"}
            column.selectbox(label, key=f"{form}-{name}", **choices[name], **unsaid)
        for column, (name, label) in zip(st.columns(len(_TYPED)), _TYPED.items(), strict=True):
            column.text_input(label, key=f"{form}-{name}")
        submit = inputs.guarded(partial(_submitted, context, form))
        st.form_submit_button("Import", on_click=submit, type="primary")


def _submitted(context: Context, form: str) -> None:
    guest = visitor()
    if form != f"import-{guest.imports}":
        return
    files = [(file.name, file.getvalue()) for file in st.session_state[f"{form}-files"] or ()]
    typed = {name: (st.session_state[f"{form}-{name}"] or "").strip() for name in _CHOSEN | _TYPED}
    _import(context, files, {name: value for name, value in typed.items() if value})
    guest.imports += 1


def _import(context: Context, files: list[tuple[str, bytes]], stated: dict[str, Any]) -> None:
    if not files:
        raise InputError("Choose at least one file.")
    load = validated(StatedLoad, {name: stated.pop(name, None) for name in StatedLoad.model_fields})
    setup = _checked(context, stated)
    unread: list[str] = []
    results = [
        each
        for name, data in files
        for each in import_file(data, name, setup, load.fields(), context, unread.append)
    ]
    found = [each for each in results if isinstance(each, Measurement)]
    added = _save(found)
    known = f" {len(found) - added:,} were here already." * (added < len(found))
    state.update({ONLY + name: None for name in FILTERS})
    guest = visitor()
    guest.tell(f"Added {plural(added, 'measurement')}.{known}", "good" if found else "bad")
    if overruled := _overruled(found, setup | load.model_dump(exclude_none=True)):
        guest.tell(f"The file states its own, so these were not used: {overruled}.", "info")
    if unread:
        guest.tell(" ".join(unread[:5]), "info")
    others = [each for each in results if not isinstance(each, Measurement)]
    for row in filter(is_startup, others):
        guest.tell(pool_verdict(with_our_pool(context, row)), "info")
    if failures := [each["error"] for each in others if "error" in each]:
        guest.tell(f"{len(failures):,} not added. {' '.join(failures[:5])}", "bad")


def _checked(context: Context, stated: Mapping[str, Any]) -> dict[str, Any]:
    """The model and the device are looked up with the visitor's rights, and not the server's."""
    others = {name: value for name, value in stated.items() if name not in ("model", "hardware")}
    setup = validated(Stated, others).checked()
    if model := stated.get("model"):
        setup["model"] = lasting_name(model) if visitor().trusted else load_model(model).name
    if device := stated.get("hardware"):
        setup["hardware"] = context.catalog.find(device).id
    return setup


def _overruled(found: Sequence[Measurement], stated: Mapping[str, Any]) -> str:
    """The fields of the form that some run does not have as they were given."""
    return "; ".join(
        f"{label} {stated[name]}"
        for name, label in (_CHOSEN | _TYPED).items()
        if name in stated
        and any(str(getattr(e, name)).casefold() != str(stated[name]).casefold() for e in found)
    )

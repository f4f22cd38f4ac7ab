"""The visitor's own measurements: importing other tools' result files, and deleting runs."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import streamlit as st

from infercalc.api.auditing.pool import is_startup, with_our_pool
from infercalc.dashboard import labels, state, stating, text, uploads
from infercalc.dashboard.visitor import visitor
from infercalc.dashboard.workspace import file_name
from infercalc.words.audit import pool_verdict
from infercalc.words.estimate import plural
from infercalc_calc.estimate.deploy import Context
from infercalc_intake.errors import InputError
from infercalc_intake.values import validated
from infercalc_measure import store
from infercalc_measure.importers.complete import StatedLoad, import_file
from infercalc_measure.measurement import Measurement

ONLY = "only."
FILTERS = ("hardware", "engine", "model")
MAX_UPLOADED_ROWS = 20_000
_MORE = (*stating.MORE, "cached_share", *StatedLoad.model_fields)
_SHOWN = 3


def own_measurements() -> tuple[list[Measurement], list[str]]:
    """The store's, and what is wrong with it; for a visitor from elsewhere, their uploads."""
    guest = visitor()
    return store.load() if guest.trusted else (list(guest.workspace.measurements.values()), [])


def save(found: Sequence[Measurement]) -> int:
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
    state.removed(_in_words(gone), partial(save, gone), changes)
    if is_stale:
        guest.tell("Your profile was fitted to them, so the shipped one is back in use.", "info")


def _in_words(runs: Sequence[Measurement]) -> str:
    setups = list(dict.fromkeys(f"{file_name(each.model)} on {each.hardware}" for each in runs))
    more = f" and {len(setups) - _SHOWN} more" * (len(setups) > _SHOWN)
    return f"{plural(len(runs), 'run')} of {', '.join(setups[:_SHOWN])}{more}"


def import_form(context: Context) -> None:
    """Each import gets a new form, or its files and settings would be the next one's too."""
    text.note(
        "Results of vLLM, SGLang, GuideLLM, AIPerf or llama-bench, a CSV of runs, or a start-up "
        "log. Fill in only what the files do not say."
    )
    form = f"import-{visitor().imports}"
    with st.form(form, border=False), st.container(key="fields-import"):
        st.file_uploader("Result files", accept_multiple_files=True, key=f"{form}-files")
        stating.fields(form, stating.MAIN)
        with st.expander("More about the setup and the load"):
            stating.fields(form, _MORE)
        stating.submit("Import", "Reading the files", partial(_submitted, context, form))


def _submitted(context: Context, form: str) -> None:
    guest = visitor()
    if form == f"import-{guest.imports}":
        stated = stating.typed(form, (*stating.MAIN, *_MORE))
        _import(context, stating.files(f"{form}-files"), stated)
        guest.imports += 1


def _import(context: Context, files: list[stating.File], stated: Mapping[str, str]) -> None:
    if not files:
        raise InputError("Choose at least one file.")
    load = validated(StatedLoad, StatedLoad.among(stated))
    setup = stating.checked(context, stated)
    unread: list[str] = []
    results = [
        each
        for name, data in files
        for each in import_file(data, name, setup, load.fields(), context, unread.append)
    ]
    found = [each for each in results if isinstance(each, Measurement)]
    added = save(found)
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


def _overruled(found: Sequence[Measurement], stated: Mapping[str, Any]) -> str:
    """The fields of the form that some run does not have as they were given."""
    return "; ".join(
        f"{label} {stated[name]}"
        for name, label in labels.WHAT_RAN.items()
        if name in stated
        and any(str(getattr(e, name)).casefold() != str(stated[name]).casefold() for e in found)
    )

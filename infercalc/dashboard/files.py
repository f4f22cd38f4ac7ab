"""The foot of the sidebar: files that the visitor brings and takes away, and what was removed."""

from functools import partial

import streamlit as st

from infercalc.dashboard import inputs, link, state, tables, text, uploads
from infercalc.dashboard.planning import workloads
from infercalc.dashboard.visitor import visitor
from infercalc.export import to_json
from infercalc_calc.model.load import load_upload
from infercalc_calc.profile.stored import load_profile

_OUTLAST_A_QUESTION = ("profile", "catalog", "plan.bill")
_REMOVALS_SHOWN = 20


def show() -> None:
    with st.expander("Files"):
        inputs.upload("Model config", "config", _take_model, "A Hugging Face config.json.")
        meaning = "A scenario saved from Plan, or with `infercalc plan --save`."
        inputs.upload("Scenario", "scenario", workloads.load, meaning)
        meaning = "A profile from the Measure page or from `infercalc calibrate`."
        inputs.upload("Profile", "profile", _take_profile, meaning)
    if profile := uploads.one("profile"):
        text.notice(f"Predictions use your profile: {profile.value.name}.")
        content = to_json(profile.value.model_dump())
        tables.save(content, uploads.PROFILE_FILE, "Download the profile")
        words = f"Dropped your profile, {profile.value.name}."
        drop = partial(state.update_undoably, {"profile": None}, words)
        inputs.button("Use the shipped profile", drop)
    if removals := visitor().workspace.removals[-_REMOVALS_SHOWN:]:
        with st.expander("Removed"):
            for removal in reversed(removals):
                text.note(removal.what)
                inputs.button("Put back", partial(state.put_back, removal), removal)
    inputs.button("Start again", _start_again, type="tertiary")


def _start_again() -> None:
    dropped = dict.fromkeys(state.scenario().keys() - _OUTLAST_A_QUESTION)
    words = "Cleared the inputs. Your profile, devices, prices and bill stay."
    state.update_undoably(dropped | link.OPENING, words)


def _take_model(name: str, content: bytes) -> None:
    upload = visitor().workspace.add("model", name, content, partial(load_upload, content))
    state.update({"model": upload.reference})


def _take_profile(name: str, content: bytes) -> None:
    upload = visitor().workspace.add("profile", name, content, lambda _: load_profile(content))
    state.update_undoably({"profile": upload.reference}, f"Applied the profile in {name}.")

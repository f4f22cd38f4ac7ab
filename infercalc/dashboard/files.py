"""The foot of the sidebar: files that the visitor brings, and takes away."""

import streamlit as st

from calc.profile import load_profile
from infercalc.dashboard import inputs, state, tables, text, workloads
from infercalc.dashboard.visitor import PROFILE_FILE, visitor
from infercalc.export import to_json


def show() -> None:
    guest = visitor()
    with st.expander("Files"):
        meaning = "A Hugging Face config.json. It stays in this tab, so a link cannot carry it."
        inputs.upload("Model config", "config", guest.add_model, meaning)
        meaning = "A scenario saved from Plan, or with `infercalc plan --save`."
        inputs.upload("Scenario", "scenario", workloads.load, meaning)
        meaning = "A profile from the Measure page or from `infercalc calibrate`."
        inputs.upload("Profile", "profile", _apply_profile, meaning)
    if guest.profile:
        text.notice(f"Predictions use your profile: {guest.profile.name}.")
        tables.save(to_json(guest.profile.model_dump()), PROFILE_FILE, "Download the profile")
        inputs.button("Use the shipped profile", lambda: setattr(guest, "profile", None))
    inputs.button("Start again", _start_again, type="tertiary")


def _start_again() -> None:
    visitor().trace = None
    state.replace(state.OPENING)


def _apply_profile(name: str, content: bytes) -> None:
    visitor().profile = load_profile(content)
    visitor().tell(f"Applied the profile in {name}.")

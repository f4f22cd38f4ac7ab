"""Fitting a profile to the visitor's measurements, and what came of it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import streamlit as st

from infercalc import formatting as form
from infercalc.api.calibrate import calibrate_in
from infercalc.dashboard import inputs, state, tables, text
from infercalc.dashboard.visitor import visitor
from infercalc.export import to_json
from infercalc.results import declared
from infercalc.words.estimate import plural
from infercalc_calc.estimate.deploy import Context
from infercalc_calc.profile.stored import Profile, shipped_profile
from infercalc_measure.measurement import Measurement

_FILE = "calibrated.json"
_RANGES = {"ttft": "TTFT", "tpot": "TPOT"}
_MOVED = {
    "scope": "For",
    "coefficient": "Coefficient",
    "before": "Before",
    "after": "After",
    "unit": "Unit",
    "meaning": "Meaning",
}


def show(context: Context, measurements: list[Measurement]) -> None:
    workspace, ids = visitor().workspace, [each.id for each in measurements]
    text.heading(
        "Calibrate",
        f"Fit the shipped profile to {plural(len(ids), 'measurement')}. Only predictions for the "
        "same engine on the same device change.",
    )
    if inputs.button("Calibrate", type="primary"):
        with text.reporting(), st.spinner("Fitting", show_time=True):
            start = replace(context, profile=shipped_profile())  # or the rows would count twice
            workspace.calibration = ids, calibrate_in(start, measurements)
    if workspace.calibration and workspace.calibration[0] == ids:
        _outcome(*workspace.calibration)


def _outcome(ids: list[str], result: Mapping[str, Any]) -> None:
    def change(row: Mapping[str, Any]) -> str:
        after = f" to {form.percent(row['after'])}" if row["after"] is not None else " (unchecked)"
        return f"{declared(row['metric']).label} from {form.percent(row['before'])}{after}"

    changes = "; ".join(map(change, result["errors"]))
    ranges = ", ".join(
        f"{_RANGES.get(name, name)} {factor:.2f}" for name, factor in result["ranges"].items()
    )
    text.notices(
        [
            f"Median error, on rows left out of the fit: {changes}.",
            f"It applies to {'; '.join(result['applies_to'])}.",
            f"Its 80% ranges, as factors either way: {ranges}.",
        ],
        "good",
    )
    text.notices(result["warnings"][:20])
    with st.container(horizontal=True):
        inputs.button("Apply the profile", lambda: _apply(ids, result["profile"]), type="primary")
        tables.save(to_json(result["profile"]), _FILE, "Download it")
    if result["moved"]:
        with st.expander(f"Coefficients that moved ({len(result['moved'])})"):
            tables.table(result["moved"], _MOVED, "moved")
    text.code(text.shell_line(["calibrate", "runs.csv"], {"out": _FILE}))


def _apply(ids: list[str], profile: Mapping[str, Any]) -> None:
    content, fitted = to_json(profile).encode(), Profile.model_validate(profile)
    upload = visitor().workspace.add("profile", _FILE, content, lambda _: fitted, tuple(ids))
    words = "Applied. Size, Plan and Compare now use your profile."
    state.update_undoably({"profile": upload.reference}, words)

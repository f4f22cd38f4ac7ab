"""Measure: predicted against measured, for published runs and the visitor's own."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import streamlit as st

from infercalc import formatting as form
from infercalc.api.validate import validate_in
from infercalc.dashboard import (
    calibrating,
    collecting,
    inputs,
    measuring,
    state,
    tables,
    text,
    uploads,
)
from infercalc.dashboard.charts import measure as charts
from infercalc.dashboard.charts.base import draw
from infercalc.dashboard.collecting import FILTERS, ONLY
from infercalc.dashboard.visitor import visitor
from infercalc.results import declared
from infercalc.words.estimate import plural
from infercalc_calc.estimate.deploy import Context
from infercalc_measure.measurement import Measurement
from infercalc_measure.published import published

Result = Mapping[str, Any]

NAMES = (*measuring.NAMES, "view.runs", "view.metric", *(ONLY + name for name in FILTERS))

_SOURCES = {"published": "Published runs", "own": "Your runs"}
_METRICS = {name: declared(name).label for name in ("mbu", "ttft_ms", "tpot_ms", "output_tok_s")}
_ROWS = {
    "error": "Not used, because",
    "model": "Model",
    "hardware": "Hardware",
    "engine": "Engine",
    "concurrency": "Users",
    "rate": "Requests/s",
    "input_tokens": "In",
    "output_tokens": "Out",
    "mbu": "MBU measured",
    "predicted_mbu": "MBU predicted",
    "tpot_ms": "TPOT measured, ms",
    "predicted_tpot_ms": "TPOT predicted, ms",
    "ttft_ms": "TTFT measured, ms",
    "predicted_ttft_ms": "TTFT predicted, ms",
    "output_tok_s": "Tokens/s measured",
    "predicted_output_tok_s": "Tokens/s predicted",
    "tp": "TP",
    "weight_dtype": "Weights",
    "load": "Load",
    "peaks": "Peaks",
    "mbu_from": "MBU from",
    "noisy": "Noisy",
    "source": "Source",
    "date": "Date",
    "note": "Note",
    "url": "Link",
}
_OWN_ROWS = _ROWS | {"id": "Id"}
_ERRORS = {
    "test": "Test",
    "metric": "Figure",
    "rows": "Rows",
    "median": "Median error",
    "p90": "90th percentile",
}
_HELD_OUT = {"pairs": "Setups held out", "publishers": "Publishers held out"}


def sidebar(context: Context) -> None:
    source = inputs.switch("view.runs", "Runs", _SOURCES, clears=[ONLY + n for n in FILTERS])
    measurements = published() if source == "published" else collecting.own_measurements()[0]
    for name in FILTERS:
        present = sorted({getattr(each, name) for each in measurements}, key=str.casefold)
        inputs.choice(ONLY + name, present, "All", "")
        if wanted := state.scenario().get(ONLY + name):
            measurements = [each for each in measurements if getattr(each, name) == wanted]


def show(context: Context) -> None:
    filters = state.pick(FILTERS, ONLY)
    if state.scenario().get("view.runs") == "own":
        _own(context, filters)
    else:
        _published(context, filters)


def _overall(errors: tables.Rows) -> list[dict[str, Any]]:
    return [dict(row) for row in errors if row["group"] == "all"]


def _medians(errors: tables.Rows) -> str:
    return ", ".join(
        f"{form.percent(row['median'])} on {declared(row['metric']).label}"
        for row in _overall(errors)
    )


def _published(context: Context, filters: dict[str, str]) -> None:
    result = uploads.remembered("published", filters, lambda: validate_in(context, **filters))
    held_out = result["cross_validated"]
    text.answer(
        "For a model and a device that the fit never saw together, the median error is "
        f"{_medians(held_out['pairs'])}.",
        "info",
    )
    inputs.button("Measure or import your own", _open_own)
    _comparison(
        result,
        f"{plural(len(result['rows']), 'published run')}. This plot is in-sample: the profile was "
        "fitted to these runs, so it flatters. The held-out errors are the ones to expect.",
        {title: held_out[scheme] for scheme, title in _HELD_OUT.items()},
    )
    text.heading("The runs")
    tables.table(result["rows"], _ROWS, "published")
    text.command(["validate"], filters | uploads.flags())


def _open_own() -> None:
    state.update({"view.runs": "own"} | {ONLY + name: None for name in FILTERS})


def _own(context: Context, filters: dict[str, str]) -> None:
    under_way = measuring.running()
    measurements, problems = collecting.own_measurements()
    with st.container():
        text.notices(problems[:10], "bad")
        if not measurements:
            text.answer("You have no measurements yet. Add some to calibrate your plans.", "info")
        else:
            with text.reporting():
                _own_results(context, measurements, filters)
    text.heading("Add measurements")
    run, bring = st.tabs(["Run on this machine", "Import files"], default=_first_tab())
    with run:
        measuring.form(under_way)
    with bring:
        collecting.import_form(context)
    if visitor().trusted:
        text.command(["runs"], {})
    else:
        text.note("Your runs are not stored on this server. Download the table to keep them.")
        text.command(["validate", "runs.csv"], filters | uploads.flags())


def _first_tab() -> str | None:
    return None if visitor().trusted else "Import files"


def _own_results(
    context: Context, everything: Sequence[Measurement], filters: dict[str, str]
) -> None:
    asked = filters, [each.id for each in everything]
    result = uploads.remembered("own", asked, lambda: validate_in(context, everything, **filters))
    rows = result["rows"]
    runs = plural(len(rows), "measurement")
    if result["errors"]:
        used = plural(sum("error" not in row for row in rows), "measurement")
        text.answer(
            f"Against your {used}, the median error is {_medians(result['errors'])}.", "info"
        )
    _unused(rows)
    if noisy := sum(row["noisy"] for row in rows):
        text.notice(f"Noisy, and left out of a calibration: {noisy} of {runs}.")
    fitted = uploads.one("profile") or result["in_sample"]
    _comparison(
        result,
        "Runs that the profile was fitted to are in-sample here, which flatters it. Calibrating "
        "shows the error on rows left out."
        if fitted
        else "The shipped profile was not fitted to these runs.",
    )
    ticked = tables.table(rows, _OWN_ROWS, "runs", select=True)
    if ticked:
        ids = tuple(rows[place]["id"] for place in ticked)
        inputs.button(f"Delete {plural(len(ids), 'run')}", partial(collecting.delete, ids), ids)
    if usable := {row["id"] for row in rows if "error" not in row}:
        calibrating.show(context, [each for each in everything if each.id in usable])


def _unused(rows: tables.Rows) -> None:
    """Runs that cannot be true or cannot be predicted stay in the table, marked."""
    if errors := [row["error"] for row in rows if "error" in row]:
        lines = [
            f"Marked in the table, and left out of every error and calibration: {len(errors):,} "
            f"of {plural(len(rows), 'run')}. Delete them, and import them with the right setup.",
            *(error[0].upper() + error[1:] for error in list(dict.fromkeys(errors))[:5]),
        ]
        text.notices(lines, "bad")


def _comparison(result: Result, about: str, held_out: Result | None = None) -> None:
    text.heading("Predicted against measured", about)
    metric = inputs.switch("view.metric", "Figure", _METRICS)
    if metric == "mbu":
        text.note("MBU: the bytes that a decode step must read ÷ TPOT ÷ the peak bandwidth.")
    rows = charts.comparable(result["rows"], metric)
    if not rows:
        text.notice(f"None of these runs has both a measured and a predicted {_METRICS[metric]}.")
    elif len(rows) <= charts.MOST_PAIRS:
        draw(charts.pairs(rows, metric), "measured")
    else:
        draw(charts.agreement(rows, metric), "measured")
    if held_out:
        tests = {**held_out, "In-sample, the runs above": result["errors"]}
        errors = [{"test": name, **row} for name, found in tests.items() for row in found]
        shown = [row | {"metric": declared(row["metric"]).label} for row in _overall(errors)]
        text.heading("Errors", "Held-out figures are cross-validated over all the published runs.")
        tables.table(shown, _ERRORS, "errors", export=errors)

"""Measure: predicted against measured, for published runs and the visitor's own."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import streamlit as st

from infercalc import formatting as form
from infercalc.api.validate import validate_in
from infercalc.dashboard import (
    auditing,
    calibrating,
    collecting,
    inputs,
    labels,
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
from infercalc.dashboard.workspace import file_name
from infercalc.results import declared
from infercalc.words.estimate import plural
from infercalc_calc.engines import engines
from infercalc_calc.estimate.deploy import Context
from infercalc_intake.errors import InputError
from infercalc_measure.measurement import Measurement
from infercalc_measure.published import published

Result = Mapping[str, Any]

NAMES = (*measuring.NAMES, "view.runs", "view.metric", *(ONLY + name for name in FILTERS))

_SOURCES = {"published": "Published runs", "own": "Your runs", "audit": "Audit a server"}
_METRICS = {name: declared(name).label for name in ("mbu", "ttft_ms", "tpot_ms", "output_tok_s")}
_ROWS = {
    "model": "Model",
    "hardware": "Hardware",
    "tp": "TP",
    "weight_dtype": "Weights",
    "engine": "Engine",
    "concurrency": "Users",
    "rate": "Requests/s",
    "mbu": "MBU measured",
    "predicted_mbu": "MBU predicted",
    "error": "Not used, because",
    "input_tokens": "In",
    "output_tokens": "Out",
    "tpot_ms": "TPOT measured, ms",
    "predicted_tpot_ms": "TPOT predicted, ms",
    "ttft_ms": "TTFT measured, ms",
    "predicted_ttft_ms": "TTFT predicted, ms",
    "output_tok_s": "Tokens/s measured",
    "predicted_output_tok_s": "Tokens/s predicted",
    "kv_dtype": "KV cache",
    "pp": "PP",
    "dp": "DP",
    "engine_version": "Engine version",
    "load": "Load",
    "peaks": "Peaks",
    "mbu_from": "MBU from",
    "noisy": "Noisy",
    "source": "Source",
    "date": "Date",
    "note": "Note",
    "url": "Link",
    "id": "Run",
}
_OWN_ROWS = {"id": "Run"} | _ROWS  # warnings name a run by its id
_NAMED_RUNS = 5
_ERRORS = {
    "test": "Test",
    "metric": "Figure",
    "median": "Median error",
    "p90": "90th percentile",
    "rows": "Runs",
}
_HELD_OUT = {"pairs": "Setups held out", "publishers": "Publishers held out"}


def sidebar(context: Context) -> None:
    source = state.scenario().get("view.runs")
    if source == "audit":
        return
    measurements = collecting.own_measurements()[0] if source == "own" else published()
    names = {
        "hardware": labels.known_devices(),
        "engine": {name: engine.title for name, engine in engines().items()},
    }
    for name in FILTERS:
        present = {getattr(each, name) for each in measurements}
        titles = {each: names.get(name, {}).get(each) or file_name(each) for each in present}
        ordered = dict(sorted(titles.items(), key=lambda pair: pair[1].casefold()))
        inputs.choice(ONLY + name, ordered, "All", "")
        if wanted := state.scenario().get(ONLY + name):
            measurements = [each for each in measurements if getattr(each, name) == wanted]


def show(context: Context) -> None:
    source = inputs.switch("view.runs", "Runs", _SOURCES, clears=[ONLY + n for n in FILTERS])
    filters = state.pick(FILTERS, ONLY)
    if source == "audit":
        auditing.show(context)
    elif source == "own":
        _own(context, filters)
    else:
        _published(context, filters)


def _validated(
    context: Context, filters: dict[str, str], own: Sequence[Measurement] | None = None
) -> Result | None:
    """None where the filters match no run. The page then says so, and offers to clear them."""
    name, asked = "own" if own else "published", (filters, [each.id for each in own or ()])
    try:
        with st.spinner("Predicting the runs"):
            return uploads.remembered(name, asked, lambda: validate_in(context, own, **filters))
    except InputError as error:
        text.notice(str(error), "bad")
    if filters:
        inputs.button("Show all runs", partial(state.update, {ONLY + n: None for n in FILTERS}))
    return None


def _overall(errors: tables.Rows) -> list[dict[str, Any]]:
    """Those of all the runs, with MBU first."""
    found = (dict(row) for row in errors if row["group"] == "all")
    return sorted(found, key=lambda row: row["metric"] != "mbu")


def _medians(errors: tables.Rows) -> str:
    return ", ".join(
        f"{form.percent(row['median'])} on {declared(row['metric']).label}"
        for row in _overall(errors)
    )


def _published(context: Context, filters: dict[str, str]) -> None:
    if not (result := _validated(context, filters)):
        return
    held_out = result["cross_validated"]
    in_sample = [
        f"Over {plural(row['rows'], 'published run')} that the profile was fitted to, the median "
        f"error is {_medians([row])}."
        for row in _overall(result["errors"])
        if row["metric"] == "mbu"
    ]
    unseen = (
        "For a model and a device that the fit never saw together, the median error is "
        f"{_medians(held_out['pairs'])}."
    )
    text.answer(" ".join([*in_sample, unseen]), "info")
    _comparison(
        result,
        "This plot is in-sample, so it flatters. The held-out errors are the ones to expect.",
    )
    text.heading(
        "Errors",
        "Held-out figures are cross-validated over all the published runs. MBU is the bytes of a "
        "step ÷ TPOT, so expect about TPOT's held-out error for it.",
    )
    tests = {"In-sample": result["errors"]}
    tests |= {title: held_out[scheme] for scheme, title in _HELD_OUT.items()}
    _errors([{"test": name, **row} for name, found in tests.items() for row in found])
    text.heading("The runs")
    tables.table(result["rows"], _ROWS, "published")
    text.command(["validate"], filters | uploads.flags())


def _own(context: Context, filters: dict[str, str]) -> None:
    under_way = measuring.running()
    measurements, problems = collecting.own_measurements()
    with st.container():
        text.notices(problems[:10], "bad")
        if not measurements:
            text.answer("You have no measurements yet. Add some to calibrate your plans.", "info")
        elif result := _validated(context, filters, measurements):
            _own_results(context, measurements, result)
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


def _own_results(context: Context, everything: Sequence[Measurement], result: Result) -> None:
    rows = result["rows"]
    runs = plural(len(rows), "measurement")
    if result["errors"]:
        used = plural(sum("error" not in row for row in rows), "measurement")
        text.answer(
            f"Against your {used}, the median error is {_medians(result['errors'])}.", "info"
        )
    _unused(rows)
    if noisy := [row for row in rows if row["noisy"]]:
        text.notice(
            f"Noisy, and left out of a calibration: {len(noisy)} of {runs} ({_ids(noisy)})."
        )
    fitted = uploads.one("profile") or result["in_sample"]
    _comparison(
        result,
        "Runs that the profile was fitted to are in-sample here, which flatters it. Calibrating "
        "shows the error on rows left out."
        if fitted
        else "The shipped profile was not fitted to these runs.",
    )
    text.heading("The runs", "Tick any to delete them.")
    ticked = tables.table(rows, _OWN_ROWS, "runs", select=True)
    if ticked:
        ids = tuple(rows[place]["id"] for place in ticked)
        inputs.button(f"Delete {plural(len(ids), 'run')}", partial(collecting.delete, ids), ids)
    if result["errors"]:
        text.heading("Errors")
        _errors(result["errors"])
    if usable := {row["id"] for row in rows if "error" not in row}:
        calibrating.show(context, [each for each in everything if each.id in usable])


def _ids(rows: tables.Rows) -> str:
    more = len(rows) - _NAMED_RUNS
    return ", ".join(row["id"] for row in rows[:_NAMED_RUNS]) + f" and {more:,} more" * (more > 0)


def _unused(rows: tables.Rows) -> None:
    """Runs that cannot be true or cannot be predicted stay in the table, marked."""
    if unused := [row for row in rows if "error" in row]:
        reasons = list(dict.fromkeys(row["error"] for row in unused))[:_NAMED_RUNS]
        lines = [
            f"Marked in the table, and left out of every error and calibration: {len(unused):,} "
            f"of {plural(len(rows), 'run')}. Delete them, and import them with the right setup.",
            *(
                f"Run {_ids([row for row in unused if row['error'] == reason])}: {reason}"
                for reason in reasons
            ),
        ]
        text.notices(lines, "bad")


def _comparison(result: Result, about: str) -> None:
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


def _errors(errors: tables.Rows) -> None:
    """The download also has the errors of each kind of model, engine and vendor."""
    shown = [row | {"metric": declared(row["metric"]).label} for row in _overall(errors)]
    tables.table(shown, _ERRORS, "errors", export=errors)

"""Predicted beside measured, row by row."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from infercalc_calc.arrays import Array, stack, take
from infercalc_calc.estimate.deploy import Context
from infercalc_calc.estimate.predict import Columns, decode_mbu
from infercalc_calc.estimate.table import estimate_columns
from infercalc_calc.step import roofline
from infercalc_calc.traffic.workload import Load
from infercalc_measure import gate
from infercalc_measure.measurement import Measurement
from infercalc_measure.rows import METRICS, Rows, to_rows

SMALL_PREFILL = 0.1  # of a request's time, below which a throughput gives a TPOT
NO_ROOM = f"by our count its weights leave no room for one request. {gate.CHECK_SETUP}."


def compare(
    measurements: Sequence[Measurement], context: Context | None = None
) -> list[dict[str, Any]]:
    """Each measurement's fields, its MBU, the predictions, and their errors as fractions.

    A row that cannot be predicted has `error` instead. So has one that the gate has `refused`.
    """
    context = context or gate.usual_context()
    refusals = gate.refusals(measurements, context)
    passed = [each for place, each in enumerate(measurements) if place not in refusals]
    rows = to_rows(passed, context)
    found = dict(zip(rows.places, _results(rows) if len(rows) else (), strict=True))
    found |= {place: {"error": error} for place, error in rows.errors.items()}
    results = (found[place] for place in range(len(passed)))
    return [
        measurement.model_dump()
        | {"refused": place in refusals}
        | ({"error": f"refused: {refusals[place].reason}"} if place in refusals else next(results))
        for place, measurement in enumerate(measurements)
    ]


def predicted_columns(rows: Rows) -> Columns:
    return estimate_columns(
        rows.setups, rows.which, rows.workload, np.full(len(rows), 95.0), did_run=True
    )


def measured_mbu(rows: Rows, predicted: Columns) -> tuple[Array, NDArray[np.bool_]]:
    """MBU from the measured TPOT, and whether that TPOT had to be derived from a throughput.

    The batch is the users; where they queue or arrive at random, it follows from the measured
    times by Little's law. Predictions decide only which of these cases holds.
    """
    workload = rows.workload
    ttft, tpot, throughput = (
        rows.observed[:, 0] / 1e3,
        rows.observed[:, 1] / 1e3,
        rows.observed[:, 2],
    )
    users, gaps = workload.concurrency, workload.output_tokens - 1
    all_run = (workload.load <= Load.CLOSED) & (predicted["running"] > users - 0.5)
    decoding = gaps * predicted["decode_step_ms"] / predicted["latency_ms"]
    derived = np.isnan(tpot) & ~np.isnan(throughput) & all_run & (decoding > 1 - SMALL_PREFILL)
    tpot = np.where(derived, users / throughput, tpot)
    latency = roofline.latency(ttft, tpot, workload.output_tokens)
    offered = np.where(workload.load == Load.OPEN, workload.rate, users / latency)
    requests_s = np.where(np.isnan(throughput), offered, throughput / workload.output_tokens)
    batch = np.where(
        all_run | (users == 1) & (workload.load <= Load.CLOSED), users, requests_s * gaps * tpot
    )
    station = take(stack([each.predictor.station for each in rows.setups]), rows.which)
    context = roofline.mean_context(workload.input_tokens, workload.output_tokens)
    return np.asarray(decode_mbu(station, np.maximum(batch, 1), context, tpot)), derived


def _as_measured(rows: Rows, predicted: Columns) -> Columns:
    """For a run at a rate that gives its median times, the medians, with the means' ranges."""
    is_median = np.array([run.stat == "median" for run in rows.measurements])
    medians = dict(predicted)
    for metric in ("ttft", "tpot"):
        median, mean = predicted.get(f"{metric}_p50_ms", np.nan), predicted[f"{metric}_ms"]
        scale = np.divide(
            median, mean, out=np.ones(len(rows)), where=is_median & np.isfinite(median)
        )
        medians |= {
            name: predicted[name] * scale for name in predicted if name.startswith(f"{metric}_ms")
        }
    return medians


def _results(rows: Rows) -> list[dict[str, Any]]:
    predicted = _as_measured(rows, predicted_columns(rows))
    mbu, derived = measured_mbu(rows, predicted)
    columns = {
        "mbu": mbu,
        "predicted_mbu": predicted["mbu"],
        "mbu_error": predicted["mbu"] / mbu - 1,
    }
    for metric, observed in zip(METRICS, rows.observed.T, strict=True):
        for end in ("", "_low", "_high"):
            columns[f"predicted_{metric}{end}"] = predicted[metric + end]
        columns[f"{metric}_error"] = predicted[metric] / observed - 1
    for tail in ("ttft_p95_ms", "tpot_p95_ms"):
        columns[f"predicted_{tail}"] = predicted.get(tail, np.full(len(rows), np.nan))
    return [
        {
            **{name: _finite(column[row]) for name, column in columns.items()},
            "mbu_from": None if np.isnan(mbu[row]) else "throughput" if derived[row] else "tpot",
            "peaks": priced.deployment.accelerator.peaks,
            "basis": priced.basis,
        }
        if np.isfinite(predicted["output_tok_s"][row])
        else {"error": NO_ROOM}
        for row, priced in enumerate(rows.priced)
    ]


def _finite(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None

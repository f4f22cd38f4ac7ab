"""Predicted beside measured, row by row."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from calc import roofline
from calc.arrays import Array, stack, take
from calc.predict import Columns, decode_mbu
from calc.prepared import Context
from calc.profile import shipped_profile
from calc.table import estimate_columns
from calc.workload import Load
from hardware.catalog import load_catalog
from measure.measurement import Measurement
from measure.rows import METRICS, Rows, to_rows

SMALL_PREFILL = 0.1  # of a request's time, below which a throughput gives a TPOT


def compare(
    measurements: Sequence[Measurement], context: Context | None = None
) -> list[dict[str, Any]]:
    """Each measurement's fields, its MBU, the predictions, and their errors as fractions.

    A row that cannot be predicted has `error` instead.
    """
    rows = to_rows(measurements, context or Context(load_catalog(), shipped_profile()))
    results = iter(_results(rows) if len(rows) else ())
    return [
        {
            **measurement.model_dump(),
            **({"error": rows.errors[place]} if place in rows.errors else next(results)),
        }
        for place, measurement in enumerate(measurements)
    ]


def predicted_columns(rows: Rows) -> Columns:
    return estimate_columns(rows.setups, rows.which, rows.workload, np.full(len(rows), 95.0))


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
    replica = take(stack([each.case.replica for each in rows.setups]), rows.which)
    context = roofline.mean_context(workload.input_tokens, workload.output_tokens)
    return np.asarray(decode_mbu(replica, np.maximum(batch, 1), context, tpot)), derived


def _results(rows: Rows) -> list[dict[str, Any]]:
    predicted = predicted_columns(rows)
    mbu, derived = measured_mbu(rows, predicted)
    columns = {"mbu": mbu, "predicted_mbu": predicted["mbu"]}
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
            "peaks": prepared.deployment.accelerator.peaks,
            "basis": prepared.basis,
        }
        for row, prepared in enumerate(rows.prepared)
    ]


def _finite(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None

"""Rows of scenarios in, columns of estimates out. One row and a million take this same path."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from calc.arrays import Array, Index, stack, take
from calc.budget import logged_tokens, token_counting
from calc.cautions import load_warning_flags
from calc.predict import Columns, predict, predict_tails
from calc.prepared import Prepared
from calc.scenario import LOADS
from calc.workload import Load, Workload

BLOCK_ROWS = 16384  # the arrays of one block stay in the processor's cache


def estimate_columns(
    setups: Sequence[Prepared], which: Index, workload: Workload, percentile: Array
) -> Columns:
    """Row i is `setups[which[i]]` under row i of `workload`. `flags` holds its warnings as bits.

    Percentile columns appear where some row has random arrivals, and are NaN in the others.
    """
    cases = stack([each.case for each in setups])
    counting = stack([token_counting(each.deployment) for each in setups])
    max_context = np.array([each.deployment.model.max_context or np.inf for each in setups])
    columns: Columns = {}

    def put(found: Columns, rows: Any) -> None:
        for name, values in found.items():
            if name not in columns:
                empty = np.nan if values.dtype.kind == "f" else 0
                columns[name] = np.full(len(which), empty, values.dtype)
            columns[name][rows] = values

    for start in range(0, len(which), BLOCK_ROWS):
        rows = slice(start, start + BLOCK_ROWS)
        index, load = which[rows], take(workload, rows)
        if (index == index[0]).all():
            index = index[0]  # one setup: its numbers serve every row as scalars
        case = take(cases, index)
        found = predict(case, load)
        context = np.maximum(load.input_tokens + load.output_tokens, case.max_model_len)
        put({"kv_tokens": logged_tokens(take(counting, index), context), **found}, rows)
        put({"flags": load_warning_flags(case, load, found, max_context[index])}, rows)
        random = np.flatnonzero((load.load == Load.OPEN) & ~np.isnan(found["tpot_ms"]))
        if len(random):
            wanted = percentile[start + random]
            put(predict_tails(take(case, random), take(load, random), wanted), start + random)
    return columns


def traffic_columns(workload: Workload, percentile: Array) -> Columns:
    """The load as inputs of `estimate`: NaN where one does not apply to a row's kind of load."""
    is_open = workload.load == Load.OPEN
    users = np.asarray(workload.concurrency).astype(np.int64).astype(object)
    return {
        **{name: np.asarray(values) for name, values in workload._asdict().items()},
        "load": np.array(LOADS, dtype=object)[np.asarray(workload.load).astype(np.intp)],
        "concurrency": np.where(workload.load <= Load.CLOSED, users, np.nan),
        "rate": np.where(is_open, workload.rate, np.nan),
        "percentile": np.where(is_open, percentile, np.nan),
    }

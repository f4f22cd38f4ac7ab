"""Rows of scenarios in, columns of estimates out. One row and a million take this same path."""

from collections.abc import Sequence
from enum import IntFlag, auto
from typing import Any

import numpy as np

from infercalc_calc.arrays import Array, Index, stack, take
from infercalc_calc.estimate.deploy import PricedDeployment
from infercalc_calc.estimate.predict import Columns, predict, predict_tails
from infercalc_calc.inputs.kinds import LOADS
from infercalc_calc.memory.pool import logged_tokens, token_counting
from infercalc_calc.traffic.workload import Load, Workload, too_long_share

BLOCK_ROWS = 16384  # the arrays of one block stay in the processor's cache


class Doubt(IntFlag):
    NEEDS_ALL_MEMORY = auto()
    PAST_CONTEXT = auto()
    NEAR_OVERLOAD = auto()


def estimate_columns(
    setups: Sequence[PricedDeployment],
    which: Index,
    workload: Workload,
    percentile: Array,
    did_run: bool = False,
) -> Columns:
    """Row i is `setups[which[i]]` under row i of `workload`. `flags` holds its `Doubt`s.

    Percentile columns appear where some row has random arrivals, and are NaN in the others.
    A row that the engine would refuse has no speeds, unless it is known that the rows `did_run`.
    """
    predictors = stack([each.predictor for each in setups])
    counting = stack([token_counting(each.deployment) for each in setups])
    max_context = np.array([each.deployment.model.max_context or np.inf for each in setups])
    can_start = np.array([did_run or not each.cannot_start for each in setups])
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
        predictor = take(predictors, index)
        length = load.input_tokens + load.output_tokens
        too_long = (
            (length > predictor.max_model_len) & (predictor.max_model_len > 0) & (not did_run)
        )
        found = predict(predictor, load, refused=too_long | ~can_start[index])
        found["starts"] = found["starts"] & can_start[index]
        found["too_long_share"] = too_long_share(load, predictor.max_model_len)
        context = np.maximum(length, predictor.max_model_len)
        put({"kv_tokens": logged_tokens(take(counting, index), context), **found}, rows)
        put({"flags": _doubts(load, found, context > max_context[index])}, rows)
        random = np.flatnonzero((load.load == Load.OPEN) & ~np.isnan(found["tpot_ms"]))
        if len(random):
            wanted = percentile[start + random]
            put(predict_tails(take(predictor, random), take(load, random), wanted), start + random)
    return columns


def _doubts(load: Workload, found: Columns, past_context: Any) -> Index:
    runs = ~np.isnan(found["tpot_ms"])
    applies = {
        Doubt.NEEDS_ALL_MEMORY: runs & ~found["starts"],
        Doubt.PAST_CONTEXT: runs & past_context,
        Doubt.NEAR_OVERLOAD: ~found["overloaded"] & np.isinf(found["ttft_ms_high"]),
    }
    return np.asarray(sum(np.where(rows, int(doubt), 0) for doubt, rows in applies.items()))


def traffic_figures(workload: Workload, percentile: Array) -> Columns:
    """The load as inputs of `estimate`: NaN where one does not apply to a row's kind of load."""
    is_open = workload.load == Load.OPEN
    return {
        **{name: np.asarray(values) for name, values in workload._asdict().items()},
        "requests": np.where(np.isfinite(workload.requests), workload.requests, np.nan),
        "rate": np.where(is_open, workload.rate, np.nan),
        "percentile": np.where(is_open, percentile, np.nan),
    }


def traffic_columns(workload: Workload, percentile: Array) -> Columns:
    """The same with loads by name and users as whole numbers, which is too slow for a sweep."""
    users = np.asarray(workload.concurrency).astype(np.int64).astype(object)
    return traffic_figures(workload, percentile) | {
        "load": np.array(LOADS, dtype=object)[np.asarray(workload.load).astype(np.intp)],
        "concurrency": np.where(workload.load <= Load.CLOSED, users, np.nan),
    }

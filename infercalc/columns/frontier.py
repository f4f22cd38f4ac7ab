"""The best trades of tokens/s a device against tokens/s a user."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from infercalc_calc.arrays import Array, Index

_SAME_WORK = ("model", "input_tokens", "output_tokens")


def on_frontier(frame: pd.DataFrame) -> NDArray[np.bool_]:
    """The rows that no other beats in one of the two speeds while it matches them in the other.

    A row's rivals have its model and lengths. One that does not carry its load has no part.
    """
    rows = np.flatnonzero(frame["fits"].to_numpy() & frame["ttft_ms"].notna().to_numpy())
    work = frame.groupby(list(_SAME_WORK), sort=False, observed=True).ngroup().to_numpy()
    user, device = (frame[name].to_numpy() for name in ("user_tok_s", "output_tok_s_per_device"))
    found = np.zeros(len(frame), bool)
    found[rows] = _unbeaten(work[rows].astype(np.intp), user[rows], device[rows])
    return found


def _unbeaten(group: Index, x: Array, y: Array) -> NDArray[np.bool_]:
    """From the highest x down, a point stays if its y is a record. Equal points stay together."""
    order = np.lexsort((-y, -x, group))
    group, x, y = group[order], x[order], y[order]
    is_new = np.ones(len(order), bool)
    is_new[1:] = (group[1:] != group[:-1]) | (x[1:] != x[:-1]) | (y[1:] != y[:-1])
    group, y = group[is_new], y[is_new]
    best = pd.Series(y).groupby(group).cummax().to_numpy()
    is_record = np.ones(len(y), bool)
    is_record[1:] = (group[1:] != group[:-1]) | (y[1:] > best[:-1])
    found = np.empty(len(order), bool)
    found[order] = is_record[np.cumsum(is_new) - 1]
    return found

"""The best trades of tokens/s a device against tokens/s a user."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

_SAME_WORK = ("model", "input_tokens", "output_tokens")


def on_frontier(frame: pd.DataFrame) -> NDArray[np.bool_]:
    """The rows that no other beats in one of the two speeds while it matches them in the other.

    A row's rivals have its model and lengths. One that does not carry its load has no part. From
    the fastest for a user downward, a row stays if its speed for a device is a record.
    """
    rows = np.flatnonzero(frame["fits"].to_numpy() & frame["ttft_ms"].notna().to_numpy())
    codes = [pd.factorize(frame[name])[0] for name in _SAME_WORK]
    work = np.ravel_multi_index(codes, [each.max() + 1 for each in codes])
    user, device = (frame[name].to_numpy() for name in ("user_tok_s", "output_tok_s_per_device"))
    rows = rows[np.argsort(-user[rows])]
    rows = rows[device[rows] == pd.Series(device[rows]).groupby(work[rows]).cummax()]
    records = pd.DataFrame({"work": work[rows], "user": user[rows], "device": device[rows]})
    found = np.zeros(len(frame), bool)
    found[rows] = _wins_ties(records, "user", "device") & _wins_ties(records, "device", "user")
    return found


def _wins_ties(records: pd.DataFrame, tied: str, other: str) -> NDArray[np.bool_]:
    """Whether no rival that is as fast in one speed is faster in the other."""
    best = records.groupby(["work", tied], sort=False)[other].transform("max")
    return (records[other] == best).to_numpy()

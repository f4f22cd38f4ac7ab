"""The setups of a comparison as their users grow: a sweep with a curve for each."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from infercalc.columns.frames import Coded, Failures, estimate_frame, spread
from infercalc.results.estimate import Echo
from infercalc_calc.estimate.deploy import Context
from infercalc_calc.inputs.kinds import MAX_CONCURRENCY
from infercalc_calc.profile.stored import shipped_profile

POINTS_A_CURVE = 16
_LOAD = ("load", "concurrency", "rate", "percentile", "requests")
_KEPT = tuple(name for name in Echo.__annotations__ if name not in _LOAD)


def curves_in(context: Context, setups: Sequence[Mapping[str, Any]]) -> pd.DataFrame:
    """`sweep`'s columns for rows of `compare`, each from one user to as many as its memory holds.

    `id` is the row's `change`. Each setup must hold at least one user.
    """
    if setups[0]["profile"] != context.profile.name:  # `compare` put its rows on one footing
        context = replace(context, profile=shipped_profile())
    counts = [_user_counts(setup) for setup in setups]
    which = np.repeat(np.arange(len(setups)), list(map(len, counts)))
    columns = {name: Coded([setup[name] for setup in setups], which) for name in _KEPT}
    loads = ["static" if setup["load"] == "static" else "closed" for setup in setups]
    users = [each for curve in counts for each in curve]
    columns |= {"load": Coded(loads, which), "concurrency": Coded(users, np.arange(len(users)))}
    frame = estimate_frame(context, columns, Failures(len(users), {}))
    frame.insert(0, "id", spread([setup["change"] for setup in setups], which))
    return frame


def _user_counts(setup: Mapping[str, Any]) -> list[int]:
    """Users beyond the engine's limit only queue, and so add no point to the curve."""
    slots = setup["max_num_seqs"] * setup["dp"] * (setup["decode_workers"] or 1)
    most = min(setup["max_concurrency"], slots, MAX_CONCURRENCY)
    counts = {round(each) for each in np.geomspace(1, most, POINTS_A_CURVE).tolist()}
    return sorted(counts | {min(setup["concurrency"] or 1, most)})

"""The memory that an engine reports, beside ours."""

from typing import Any

from infercalc.api.estimate import estimate_in
from infercalc_calc.engines import find_engine
from infercalc_calc.estimate.deploy import Context
from infercalc_calc.inputs.estimate import ReplicaInputs
from infercalc_measure.importers.complete import STARTUP_LOG
from infercalc_measure.startup.logged import MEMORY


def is_startup(row: object) -> bool:
    """Whether a result of an import is a start-up log's."""
    return isinstance(row, dict) and row.get("source") == STARTUP_LOG and not row.get("id")


def with_our_pool(context: Context, logged: Any) -> dict[str, Any]:
    """A setup and its figures of `MEMORY`, with the prediction and the error of each.

    An engine that reserves slots takes the tokens that it was told to, so only their bytes are
    predicted.
    """
    ours = estimate_in(context, ReplicaInputs.among(logged))
    if find_engine(ours["engine"]).reserves_slots:
        sequences = (logged.get("kv_tokens") or 0) / (ours["input_tokens"] + ours["output_tokens"])
        ours["kv_pool_bytes_per_device"] = round(sequences * ours["sequence_bytes_per_device"])
        ours["kv_tokens"] = None
    found = dict(logged)
    for name in MEMORY:
        is_known = logged.get(name) and ours[name] is not None
        found[f"predicted_{name}"] = ours[name]
        found[f"{name}_error"] = ours[name] / logged[name] - 1 if is_known else None
    return found

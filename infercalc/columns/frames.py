"""Many scenarios as one table. Each distinct value is checked once, and each setup made once."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pydantic import BaseModel, create_model

from infercalc import __version__
from infercalc.columns.frontier import on_frontier
from infercalc.columns.replica import replica_echo, replica_facts
from infercalc.export import LIST_SEPARATOR
from infercalc.words.warnings import load_warnings, setup_warnings
from infercalc_calc.arrays import Array, Index
from infercalc_calc.estimate.additions import with_image_tokens
from infercalc_calc.estimate.deploy import Context, PricedDeployment, deploy
from infercalc_calc.estimate.load import as_number, fill_workload
from infercalc_calc.estimate.table import Doubt, estimate_columns, traffic_figures
from infercalc_calc.inputs.estimate import EstimateInputs, LoadInputs, ReplicaInputs
from infercalc_calc.inputs.kinds import LOADS
from infercalc_calc.traffic.workload import Load
from infercalc_intake.errors import InputError
from infercalc_intake.values import validated

MAX_SETUPS = 100_000


class Coded(NamedTuple):
    """A column as its distinct values, None for an absent one, and each row's index into them."""

    values: Sequence[Any]
    codes: Index


class Failures:
    """The first thing that is wrong with each row."""

    def __init__(self, rows: int, known: Mapping[int, InputError]) -> None:
        self.messages: list[str | None] = [None, *map(str, known.values())]
        self.codes = np.zeros(rows, np.intp)
        self.codes[list(known)] = np.arange(len(known)) + 1

    def add(self, results: Sequence[object], codes: Index) -> None:
        """Rows fail where their entry of `results` is an error."""
        numbers = np.zeros(len(results), np.intp)
        for place, result in enumerate(results):
            if isinstance(result, InputError):
                numbers[place] = len(self.messages)
                self.messages.append(str(result))
        if numbers.any():
            self.codes = np.where(self.codes, self.codes, numbers[codes])


def estimate_frame(
    context: Context, columns: Mapping[str, Coded], failures: Failures
) -> pd.DataFrame:
    """A row of estimates for each row of inputs. A bad row has only its `error`."""
    rows = len(failures.codes)
    given = {name: _traffic(name, columns.get(name), failures) for name in LoadInputs.model_fields}
    _check_loads(given, failures)
    is_open = (given["load"] == Load.OPEN) | (np.isnan(given["load"]) & ~np.isnan(given["rate"]))
    kinds = [
        Coded((False, True), flag.astype(np.intp)) for flag in (is_open, given["prefix_share"] > 0)
    ]
    setups, which = _setups(context, columns, kinds)
    failures.add(setups, which)
    good = np.flatnonzero(failures.codes == 0)
    frame = pd.DataFrame()
    if len(good):
        rows_kept = good if len(good) < rows else slice(None)
        ready = [each for each in setups if isinstance(each, PricedDeployment)]
        place = np.cumsum([isinstance(each, PricedDeployment) for each in setups]) - 1
        given = {name: values[rows_kept] for name, values in given.items()}
        frame = _estimates(context, ready, place[which[rows_kept]], given)
    if len(good) < rows:
        whole = {"int64": "Int64", "int32": "Int32", "bool": "boolean"}
        frame = frame.astype({k: whole[str(t)] for k, t in frame.dtypes.items() if str(t) in whole})
        frame = frame.set_axis(good).reindex(range(rows))
    frame["error"] = spread(failures.messages, failures.codes)
    return frame


def spread(values: Sequence[Any], codes: Index) -> Any:
    """`values[codes]` as a column: numbers as numbers, and text as categories."""
    if all(isinstance(value, bool) for value in values):
        return np.array(values)[codes]
    if all(isinstance(value, int) for value in values):
        return np.array(values, np.int32 if max(values) < 2**31 else np.int64)[codes]
    if any(isinstance(value, int | float) for value in values):
        return np.array(values, float)[codes]
    places, names = pd.factorize(np.array(values, object))
    small = places.astype(np.min_scalar_type(-len(values)))
    return pd.Categorical.from_codes(small[codes], pd.Index(names), validate=False)


def _estimates(
    context: Context, setups: list[PricedDeployment], which: Index, given: dict[str, Array]
) -> pd.DataFrame:
    percentile = given.pop("percentile")
    limits = np.array([as_number(each.setup.max_model_len) for each in setups])
    images = np.array([each.deployment.images.tokens for each in setups])
    workload = fill_workload(
        given, np.where(images, np.maximum(limits - images.round(), 2), limits)[which]
    )
    results = estimate_columns(
        setups, which, with_image_tokens(workload, images[which]), percentile
    )
    for values in results.values():
        if values.dtype.kind == "f":
            values[np.isinf(values)] = np.nan  # as `estimate` gives None
    shown, pairs = pd.factorize(which << len(Doubt) | results.pop("flags"))
    notes = [setup_warnings(each, context) for each in setups]
    warnings = [
        LIST_SEPARATOR.join([*load_warnings(pair), *notes[pair >> len(Doubt)]])
        for pair in pairs.tolist()
    ]

    def by_setup(records: list[dict[str, Any]]) -> dict[str, Any]:
        return {key: spread([record[key] for record in records], which) for key in records[0]}

    columns = {
        **by_setup([replica_echo(each) for each in setups]),
        **traffic_figures(workload, percentile),
        "load": spread(LOADS, np.asarray(workload.load).astype(np.intp)),
        **results,
        **by_setup([replica_facts(each) for each in setups]),
        **by_setup(
            [{"profile": context.profile.name, "infercalc_version": __version__}] * len(setups)
        ),
        "warnings": spread(warnings, shown),
    }
    users = np.asarray(workload.concurrency).astype(np.int32)
    columns["concurrency"] = pd.arrays.IntegerArray(users, np.asarray(workload.load > Load.CLOSED))
    columns["output_tok_s_per_device"] = columns["output_tok_s"] / columns["devices"]
    frame = pd.DataFrame(columns, copy=False)
    frame["frontier"] = on_frontier(frame)
    return frame


def _traffic(name: str, column: Coded | None, failures: Failures) -> Array:
    default = LoadInputs.model_fields[name].default
    if column is None:
        return np.broadcast_to(float(as_number(default)), len(failures.codes))
    checked = [
        default if v is None else _checked(_field(name), {name: v}, name) for v in column.values
    ]
    failures.add(checked, column.codes)
    numbers = [np.nan if isinstance(value, InputError) else as_number(value) for value in checked]
    return np.array(numbers, float)[column.codes]


def _check_loads(given: Mapping[str, Array], failures: Failures) -> None:
    """Only which of load, rate and concurrency are given matters, so try each mix of them once."""
    mixes = [
        {"load": load, "rate": rate, "concurrency": users}
        for load in (None, *LOADS)
        for rate in (None, 1)
        for users in (None, 1)
    ]
    load = np.nan_to_num(given["load"], nan=-1).astype(np.intp) + 1
    codes = 4 * load + 2 * ~np.isnan(given["rate"]) + ~np.isnan(given["concurrency"])
    failures.add([_checked(LoadInputs, mix, "load") for mix in mixes], codes)


def _setups(
    context: Context, columns: Mapping[str, Coded], kinds: list[Coded]
) -> tuple[list[PricedDeployment | InputError], Index]:
    named = {name: column for name, column in columns.items() if name in ReplicaInputs.model_fields}
    which = np.zeros(len(kinds[0].codes), np.intp)
    for column in (*named.values(), *kinds):
        if len(column.values) > 1:
            which = pd.factorize(which * len(column.values) + column.codes)[0]
    if which.max() >= MAX_SETUPS:
        raise InputError(f"More than {MAX_SETUPS:,} different setups in one call. Split them.")
    examples = np.zeros(which.max() + 1, np.intp)
    examples[which] = np.arange(len(which))
    setups: list[PricedDeployment | InputError] = []
    for row in examples:
        fields = {name: column.values[column.codes[row]] for name, column in named.items()}
        try:
            setup = validated(ReplicaInputs, {k: v for k, v in fields.items() if v is not None})
            setups.append(deploy(setup, context, *(bool(kind.codes[row]) for kind in kinds)))
        except InputError as error:
            setups.append(error)
    return setups, which


@cache
def _field(name: str) -> type[BaseModel]:
    """A model with this one field of a scenario."""
    field = EstimateInputs.model_fields[name]
    definition: dict[str, Any] = {name: (field.annotation, field)}
    return create_model("Field", **definition)


def _checked(model: type[BaseModel], data: dict[str, Any], name: str) -> Any:
    try:
        return getattr(validated(model, data), name)
    except InputError as error:
        return error

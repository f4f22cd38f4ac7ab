"""Scenario files: the inputs of one or several plans, as versioned JSON."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from infercalc_intake.errors import InputError
from infercalc_intake.text import Source, read_json

FORMAT_VERSION = 2  # it only added inputs, so a file of version 1 is read as it is
MOST_WORKLOADS = 50
MAX_BYTES = 16 * 2**20

Workloads = dict[str, dict[str, Any]]
"""The inputs of `plan`, by the name of each workload."""


def scenario_text(workloads: Mapping[str, Mapping[str, Any]]) -> str:
    listed = [{"name": name, **inputs} for name, inputs in workloads.items()]
    text = json.dumps({"format_version": FORMAT_VERSION, "workloads": listed}, indent=2)
    return re.sub(r"\n {10,}", "", text) + "\n"  # each column of a busy period on one line


def read_scenario(source: Source) -> Workloads:
    """The workloads of a file. Their inputs are checked when they are planned."""
    data = read_json(source, "scenario", max_bytes=MAX_BYTES)
    stated = (
        str(data.get("format_version"))[:9].removesuffix(".0") if isinstance(data, dict) else ""
    )
    version = int(stated) if stated.isdecimal() else 0
    if version > FORMAT_VERSION:
        raise InputError(f"scenario: format version {version} needs a newer infercalc. Upgrade it.")
    if not version or not isinstance(data.get("workloads"), list):
        raise InputError(
            "scenario: this is not a scenario, which has format_version and a list of workloads. "
            "Make one with `infercalc plan --save FILE`."
        )
    for key in data.keys() - {"format_version", "workloads"}:
        raise InputError(f"scenario: {key[:60]!r} is not known here. Put inputs in each workload.")
    if not 1 <= len(data["workloads"]) <= MOST_WORKLOADS:
        raise InputError(f"scenario: workloads should have from 1 to {MOST_WORKLOADS} entries.")
    workloads: Workloads = {}
    for number, entry in enumerate(data["workloads"], 1):
        if not isinstance(entry, dict):
            raise InputError(f"scenario: workload {number} should be an object of plan's inputs.")
        name = str(entry.pop("name", None) or f"workload {number}")[:200]
        if name in workloads:
            raise InputError(f"scenario: two workloads are named {name!r}. Rename one.")
        workloads[name] = _with_trace_found(entry, source)
    return workloads


def _with_trace_found(inputs: dict[str, Any], source: Source) -> dict[str, Any]:
    """A trace lies relative to the file. Content alone has no folder, and so may name none."""
    if inputs.get("trace") is None:
        return inputs
    if isinstance(source, bytes) or not isinstance(inputs["trace"], str):
        raise InputError(
            "scenario: trace must be a file name, in a scenario that is read from disk. "
            "`infercalc plan --trace FILE --save FILE` keeps the trace's figures in its place."
        )
    return inputs | {"trace": Path(source).parent / inputs["trace"]}

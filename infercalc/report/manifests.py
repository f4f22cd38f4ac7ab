"""The manifests as one YAML file, with what to do before applying it."""

import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

import yaml

from infercalc import __version__
from infercalc.report.workloads import Workload
from infercalc.words.estimate import plural
from infercalc_calc.fleet.launch import launch
from infercalc_calc.inputs.kinds import Routing
from infercalc_calc.kubernetes.nodes import node_selector
from infercalc_calc.kubernetes.objects import PROMETHEUS, Object, object_names, objects
from infercalc_calc.kubernetes.pods import TOKEN_KEY, TOKEN_SECRET
from infercalc_calc.kubernetes.workers import workers_of
from infercalc_calc.model.sources.hub import hub_id


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def as_yaml(found: Sequence[Object]) -> str:
    """Arguments are quoted, since Kubernetes would read a bare `1e3` or `y` as no text."""
    return yaml.dump_all(found, Dumper=_Dumper, sort_keys=False, explicit_start=True, width=1000)


def _text(dumper: yaml.SafeDumper, text: str) -> yaml.Node:
    is_plain = len(text) > 1 and (text[0].isalpha() or text.startswith(("--", "/")))
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, None if is_plain else '"')


_Dumper.add_representer(str, _text)


def manifests_of(workloads: Sequence[Workload]) -> str:
    text = _comment(f"Written by infercalc {__version__}. It has not been tried on a cluster.")
    text += _comment(
        f"For gated weights: kubectl create secret generic {TOKEN_SECRET} "
        f"--from-file={TOKEN_KEY}=FILE"
    )
    names = object_names([each.name for each in workloads])
    for name, workload in zip(names, workloads, strict=True):
        budget = workload.budget
        found = objects(name, budget.question, budget.pool, _most_replicas(workload))
        for each in found:
            each["metadata"]["annotations"] = {"infercalc/workload": workload.name}
        text += "\n" + "".join(map(_comment, _notes(name, workload, found))) + as_yaml(found)
    return text


def _most_replicas(workload: Workload) -> int:
    """The slow end of the range, unless the user has set a limit."""
    question = workload.budget.question
    is_limited = question.replicas or question.devices or question.budget_usd_per_month
    return 0 if is_limited else workload.row["replicas_high"] or 0


def _notes(name: str, workload: Workload, found: Sequence[Object]) -> Iterator[str]:
    question, row = workload.budget.question, workload.row
    specs = {each["kind"]: each["spec"] for each in found}
    yield f"{name}: {plural(row['replicas'], 'replica')} on {row['devices']} {row['hardware']}."
    if not row["meets_targets"]:
        yield "This fleet misses its targets."
    if scaler := specs.get("ScaledObject"):
        yield (
            f"KEDA keeps {scaler['minReplicaCount']} to {scaler['maxReplicaCount']} replicas; "
            "without it there is only one. It needs a Prometheus that scrapes these pods and "
            f"labels each series with its pod. Put its address in place of {PROMETHEUS}."
        )
    if "LeaderWorkerSet" in specs:
        yield (
            "Install the LeaderWorkerSet controller first. The predicted speed needs the nodes' "
            "fast network, so add your cluster's resource for it, such as vpc.amazonaws.com/efa."
        )
    if "hours_per_run" in row:
        yield "The bill is for the runs alone: apply this before each, and delete it afterwards."
    elif workload.budget.pool.replica.prefill:
        yield "The router is given each worker's address, so the pools have no scaler."
    elif row["replicas"] > 1 and row["routing"] != Routing.RANDOM:
        yield (
            f"The plan needs {row['routing']} routing of each request, and a plain Service is "
            "random. Put a gateway before it, or plan with --routing random."
        )
    phases = workers_of(workload.budget.pool)
    notes = (launch(each.deployment, question.model, joins_nodes=True).note for each in phases)
    yield from dict.fromkeys(filter(None, notes))
    if not node_selector(phases[0].deployment.accelerator, phases[0].fleet):
        yield "No node label is known for this device. Add a nodeSelector if nodes differ."
    if not hub_id(workload.budget.pool.deployment.model.name):
        yield "The model is not named by its Hugging Face id, so mount a volume with its files."


def _comment(text: str) -> str:
    """Whatever the text holds, it stays on lines that begin with #."""
    printable = "".join(each if each.isprintable() else " " for each in text)
    lines = textwrap.wrap(printable, 98, break_long_words=False, break_on_hyphens=False)
    return "".join(f"# {line}\n" for line in lines)

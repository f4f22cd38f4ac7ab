"""The objects of one workload: its pools, their Service, and a scaler or a router."""

import re
from collections.abc import Sequence
from itertools import permutations
from typing import Any

from infercalc_calc.budget.pools import Pool
from infercalc_calc.engines.container import Member
from infercalc_calc.estimate.price import Fleet
from infercalc_calc.fleet.launch import ROUTER_POLICIES
from infercalc_calc.fleet.placement import keeping
from infercalc_calc.inputs.budget import Loss
from infercalc_calc.inputs.plan import PlanInputs
from infercalc_calc.kubernetes.nodes import ZONE, nodes_per_replica, spread
from infercalc_calc.kubernetes.pods import container_of, pod_spec, start_limit_s
from infercalc_calc.kubernetes.workers import Workers, workers_of

Object = dict[str, Any]

PROMETHEUS = "http://prometheus-operated.monitoring.svc:9090"
ROUTER_IMAGE, ROUTER_PORT = "python:3.12-slim", 8000
LONGEST_NAME = 36  # which leaves room for what controllers append
_LWS = "leaderworkerset.sigs.k8s.io"
_NAME, _PART = "app.kubernetes.io/name", "app.kubernetes.io/component"
_LONGEST_WINDOW_S = 3600  # that an autoscaler takes


def object_names(texts: Sequence[str]) -> list[str]:
    """A DNS label for each. Where one would be or begin another, all get their number first."""
    names = list(map(_label, texts))
    if any(f"{one}-".startswith(f"{other}-") for one, other in permutations(names, 2)):
        return [_label(f"w{number}-{text}") for number, text in enumerate(texts, 1)]
    return names


def _label(text: str) -> str:
    words = re.findall(r"[a-z0-9]+", text.casefold())
    name = "-".join(words if words and words[0][0].isalpha() else ["llm", *words])
    return name[:LONGEST_NAME].rstrip("-")


def objects(name: str, question: PlanInputs, pool: Pool, most_replicas: int = 0) -> list[Object]:
    """Clients use the Service `name`, or `name-leader` where that name is a LeaderWorkerSet's.

    A service with no router gets a scaler, which may go up to `most_replicas`.
    """
    if pool.replica.prefill:
        return _with_router(name, question, pool)
    [workers], is_scaled = workers_of(pool), not pool.hours_per_run
    workload = _workload(name, question, workers, _smallest(question, pool) if is_scaled else None)
    service = f"{name}-leader" if workload["kind"] == "LeaderWorkerSet" else name
    found = [workload, _service(service, _serving(name), _port(workers))]
    if is_scaled:
        found.append(_scaler(workload, question, pool, most_replicas))
    return found


def _object(api_version: str, kind: str, name: str, spec: Object) -> Object:
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec}


def _serving(name: str) -> dict[str, str]:
    return {_NAME: name, _PART: "server"}


def _port(workers: Workers) -> int:
    return container_of(workers.deployment, Member()).port


def _nodes(workers: Workers) -> int:
    return nodes_per_replica(workers.deployment.accelerator, workers.fleet)


def _smallest(question: PlanInputs, pool: Pool) -> Fleet:
    """The fleet of the first month's quietest hour."""
    first, working = pool.fleets[0], int(pool.working[0].min())
    if working >= first.working:
        return first
    return keeping(question, working, first.replica_devices, first.price)


def _workload(name: str, question: PlanInputs, workers: Workers, scaled_to: Fleet | None) -> Object:
    """A scaler owns the number of replicas, down to `scaled_to`. A router needs each by name."""
    labels, nodes = _serving(name), _nodes(workers)
    fleet = scaled_to or workers.fleet
    scraped = {"prometheus.io/scrape": "true", "prometheus.io/port": str(_port(workers))}
    leader = {
        "metadata": {"labels": labels, "annotations": scraped},
        "spec": pod_spec(workers, question.model, Member(nodes))
        | {"topologySpreadConstraints": spread(fleet, question.survive, labels)},
    }
    size = {} if scaled_to else {"replicas": fleet.replicas}
    if nodes > 1:
        worker = _worker(name, question, workers)
        group = {"size": nodes, "leaderTemplate": leader, "workerTemplate": worker}
        spec: Object = size | {"leaderWorkerTemplate": group}
        return _object("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", name, spec)
    pods = {"selector": {"matchLabels": labels}, "template": leader}
    if workers.deployment.role == "both":
        patience = {"progressDeadlineSeconds": start_limit_s(workers)}
        return _object("apps/v1", "Deployment", name, size | patience | pods)
    named = {"serviceName": name, "podManagementPolicy": "Parallel"}
    return _object("apps/v1", "StatefulSet", name, size | named | pods)


def _worker(name: str, question: PlanInputs, workers: Workers) -> Object:
    """To survive a zone, each replica must lie within one."""
    spec = pod_spec(workers, question.model, Member(_nodes(workers), is_leader=False))
    if question.survive is Loss.ZONE:
        with_its_leader = {
            "topologyKey": ZONE,
            "labelSelector": {"matchLabels": _serving(name)},
            "matchLabelKeys": [f"{_LWS}/group-index"],
        }
        required = {"requiredDuringSchedulingIgnoredDuringExecution": [with_its_leader]}
        spec["affinity"] = {"podAffinity": required}
    return {"metadata": {"labels": {_NAME: name, _PART: "worker"}}, "spec": spec}


def _service(name: str, selector: dict[str, str], port: int, **more: Any) -> Object:
    ports = [{"name": "http", "port": port, "targetPort": "http"}]
    return _object("v1", "Service", name, {**more, "selector": selector, "ports": ports})


def _scaler(workload: Object, question: PlanInputs, pool: Pool, most_replicas: int) -> Object:
    """KEDA asks for ⌈the requests in flight in all pods ÷ the threshold⌉ replicas.

    The spares for a zone grow with the load, so a lower threshold keeps them. Other spares are a
    fixed number, which is added to the query.
    """
    name, fleet = workload["metadata"]["name"], pool.fleets[0]
    standing = question.spare_replicas if question.survive is Loss.ZONE else fleet.spares
    threshold = max(round(pool.in_flight * fleet.replicas / (fleet.replicas - standing), 2), 0.01)
    pods = (
        f"{name}-[0-9]+" if workload["kind"] == "LeaderWorkerSet" else f"{name}-[a-z0-9]+-[a-z0-9]+"
    )
    metrics = container_of(pool.deployment, Member()).in_flight_metrics
    terms = [f'sum({metric}{{pod=~"{pods}"}})' for metric in metrics]
    trigger = {
        "serverAddress": PROMETHEUS,
        "query": " + ".join(terms + [f"{standing} * {threshold}"] * bool(standing)),
        "threshold": str(threshold),
        "ignoreNullValues": "false",  # metrics that are missing must not shrink the fleet
    }
    most_devices = max(each.devices for each in pool.fleets)
    window = {"stabilizationWindowSeconds": min(round(question.scale_down_s), _LONGEST_WINDOW_S)}
    spec = {
        "scaleTargetRef": {key: workload[key] for key in ("apiVersion", "kind")} | {"name": name},
        "minReplicaCount": _smallest(question, pool).replicas,
        "maxReplicaCount": max(most_replicas, -(-most_devices // fleet.replica_devices)),
        "pollingInterval": 15,
        "advanced": {"horizontalPodAutoscalerConfig": {"behavior": {"scaleDown": window}}},
        "triggers": [{"type": "prometheus", "metadata": trigger}],
    }
    return _object("keda.sh/v1alpha1", "ScaledObject", name, spec)


def _with_router(name: str, question: PlanInputs, pool: Pool) -> list[Object]:
    """The router is given each replica's address, so the pools keep their planned sizes."""
    found, addresses = [], []
    for workers in workers_of(pool):
        role = workers.deployment.role
        own, port = f"{name}-{role}", _port(workers)
        found.append(_workload(own, question, workers, None))
        if _nodes(workers) == 1:  # a LeaderWorkerSet makes this Service itself
            found.append(_service(own, _serving(own), port, clusterIP="None"))
        for replica in range(workers.fleet.replicas):
            addresses += [f"--{role}", f"http://{own}-{replica}.{own}:{port}"]
    labels = {_NAME: name, _PART: "router"}
    template = {"metadata": {"labels": labels}, "spec": _router_pod(pool, addresses)}
    copies = 2 if question.survive else 1
    spec = {"replicas": copies, "selector": {"matchLabels": labels}, "template": template}
    router = _object("apps/v1", "Deployment", f"{name}-router", spec)
    return [*found, router, _service(name, labels, ROUTER_PORT)]


def _router_pod(pool: Pool, addresses: list[str]) -> Object:
    """The router is a package apart from its engine, which the pod installs as it starts."""
    router = pool.deployment.engine.router
    assert router, "an engine with a container has a router"
    listening = ["--host", "0.0.0.0", "--port", str(ROUTER_PORT)]
    container = {
        "name": "router",
        "image": ROUTER_IMAGE,
        "command": ["sh", "-c", f'pip install {router.package} && exec "$@"', "sh"],
        "args": [
            *router.command,
            *listening,
            "--policy",
            ROUTER_POLICIES[pool.routing],
            *addresses,
        ],
        "ports": [{"name": "http", "containerPort": ROUTER_PORT}],
        "readinessProbe": {"tcpSocket": {"port": "http"}, "periodSeconds": 10},
    }
    return {"enableServiceLinks": False, "containers": [container]}

"""The pod of a replica, or of one of its nodes."""

import math
import shlex
from typing import Any

from infercalc_calc.engines.container import DRAIN_S, Container, Member
from infercalc_calc.engines.deployment import Deployment
from infercalc_calc.fleet.launch import launch
from infercalc_calc.kubernetes.nodes import RESOURCES, node_selector
from infercalc_calc.kubernetes.workers import Workers
from infercalc_intake.errors import InputError

TOKEN_SECRET, TOKEN_KEY = "huggingface", "token"
SHARED_MEMORY_GIB = 20  # and the CPU cache, which vLLM keeps there
LEAST_START_S, _START_PROBE_S = 1800, 15
_USUAL_GRACE_S = 30


def container_of(deployment: Deployment, member: Member) -> Container:
    if container := deployment.engine.container(deployment, member):
        return container
    nodes = f" across {member.nodes} nodes" * (member.nodes > 1)
    raise InputError(
        f"manifests: no container is known for {deployment.engine.title} "
        f"{deployment.release.name or ''} on {deployment.accelerator.id}{nodes}. They are written "
        "for today's vllm and sglang: choose another engine or hardware, or use launch_command."
    )


def start_limit_s(workers: Workers) -> int:
    return max(math.ceil(2 * workers.cold_start_s), LEAST_START_S)


def pod_spec(workers: Workers, model: str, member: Member) -> dict[str, Any]:
    """Only a leader answers over HTTP."""
    deployment, fleet = workers.deployment, workers.fleet
    container = container_of(deployment, member)
    resource = RESOURCES[deployment.accelerator.vendor]
    selector = node_selector(deployment.accelerator, fleet)
    shared_gib = SHARED_MEMORY_GIB + math.ceil(deployment.settings.kv_offload_gb or 0)
    return {
        "enableServiceLinks": False,  # a Service named vllm would set VLLM_PORT to a URL
        "terminationGracePeriodSeconds": DRAIN_S + _USUAL_GRACE_S,
        **({"nodeSelector": selector} if selector else {}),
        "tolerations": [{"key": resource, "operator": "Exists", "effect": "NoSchedule"}],
        "containers": [
            {
                "name": deployment.engine.name,
                "image": container.image,
                **_command(deployment, model, container),
                "env": _environment(container),
                "resources": {"limits": {resource: fleet.replica_devices // member.nodes}},
                "volumeMounts": [
                    {"name": "shm", "mountPath": "/dev/shm"},
                    {"name": "cache", "mountPath": "/root/.cache"},
                ],
                **(_endpoint(container, start_limit_s(workers)) if member.is_leader else {}),
            }
        ],
        "volumes": [
            {"name": "shm", "emptyDir": {"medium": "Memory", "sizeLimit": f"{shared_gib}Gi"}},
            {"name": "cache", "emptyDir": {}},
        ],
    }


def _command(deployment: Deployment, model: str, container: Container) -> dict[str, list[str]]:
    """Kubernetes would expand `$(NAME)` in the user's text, and reads `$$` as a plain `$`."""
    words = shlex.split(launch(deployment, model).command or "")
    program, *arguments = [*(word.replace("$", "$$") for word in words), *container.flags]
    if not container.rank_multiple:
        return {"command": [program], "args": arguments}
    flag, factor = container.rank_multiple
    script = f'exec "$@" {flag} $$((LWS_WORKER_INDEX * {factor}))'
    return {"command": ["sh", "-c", script, "sh", program], "args": arguments}


def _environment(container: Container) -> list[dict[str, Any]]:
    token = {"name": TOKEN_SECRET, "key": TOKEN_KEY, "optional": True}
    variables: list[dict[str, Any]] = [{"name": "HF_TOKEN", "valueFrom": {"secretKeyRef": token}}]
    if name := container.own_address_variable:
        variables.append({"name": name, "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}})
    return variables + [{"name": name, "value": v} for name, v in container.environment.items()]


def _endpoint(container: Container, start_s: int) -> dict[str, Any]:
    def probe(path: str, period_s: int, failures: int) -> dict[str, Any]:
        return {
            "httpGet": {"path": path, "port": "http"},
            "periodSeconds": period_s,
            "timeoutSeconds": container.health_timeout_s,
            "failureThreshold": failures,
        }

    return {
        "ports": [{"name": "http", "containerPort": container.port}],
        "startupProbe": probe("/health", _START_PROBE_S, math.ceil(start_s / _START_PROBE_S)),
        "readinessProbe": probe(container.ready_path, 10, 3),
        "livenessProbe": probe("/health", 10, 3),
    }

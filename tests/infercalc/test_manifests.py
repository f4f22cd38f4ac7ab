"""The manifests, against Kubernetes' own schemas and what the engines and controllers ask for."""

import json
import math
import re
import shlex
import subprocess
from dataclasses import replace

import kubernetes_validate
import pytest
import yaml

import infercalc
from infercalc.api.context import make_context
from infercalc.api.plan import plan_in
from infercalc.report.manifests import as_yaml
from infercalc_calc.estimate.deploy import deploy
from infercalc_calc.kubernetes.objects import object_names, objects

CHAT = {"model": "Qwen/Qwen3-8B", "hardware": "h100-sxm", "use_case": "chat", "rate": 120, "tp": 1}
WIDE = {"model": "deepseek-ai/DeepSeek-R1-0528", "hardware": "h200-sxm", "provider": "aws"}
WIDE |= {"rate": 5, "use_case": None, "tp": 8, "pp": 2}
GROUPS = WIDE | {"tp": 1, "pp": 1, "dp": 16, "ep": 16}
SCALER_FIELDS = {"scaleTargetRef", "minReplicaCount", "maxReplicaCount", "pollingInterval"}
SCALER_FIELDS |= {"cooldownPeriod", "advanced", "triggers"}


def validate(found):
    """Custom resources have no schema here, so their fields are listed, and their pods checked."""
    for each in found:
        spec = each["spec"]
        if each["kind"] == "ScaledObject":
            assert (each["apiVersion"], set(spec) <= SCALER_FIELDS) == ("keda.sh/v1alpha1", True)
            (trigger,) = spec["triggers"]
            assert trigger["type"] == "prometheus"
            assert set(trigger["metadata"]) == {
                "serverAddress",
                "query",
                "threshold",
                "ignoreNullValues",
            }
            assert all(isinstance(value, str) for value in trigger["metadata"].values())
        elif each["kind"] == "LeaderWorkerSet":
            assert each["apiVersion"] == "leaderworkerset.x-k8s.io/v1"
            assert set(spec) <= {"replicas", "leaderWorkerTemplate"}
            group = spec["leaderWorkerTemplate"]
            assert set(group) == {"size", "leaderTemplate", "workerTemplate"}
            pods = (group[f"{name}Template"] for name in ("leader", "worker"))
            validate([{"apiVersion": "v1", "kind": "Pod", **pod} for pod in pods])
        else:
            kubernetes_validate.validate(each, kubernetes_validate.latest_version(), strict=True)
    return found


@pytest.fixture
def written(tmp_path):
    def write(**inputs):
        path = tmp_path / "fleet.yaml"
        plans = infercalc.plan(**CHAT | inputs, manifests=path)
        found = validate(list(yaml.safe_load_all(path.read_text())))
        return next(x for x in plans if x["recommended"]), {x["kind"]: x for x in found}

    return write


def words(pod):
    (container,) = pod["spec"]["containers"]
    return [*container["command"], *container["args"]]


def selects(service, pod):
    return service["spec"]["selector"].items() <= pod["metadata"]["labels"].items()


@pytest.mark.parametrize(
    ("inputs", "image", "resource", "port"),
    [
        ({"provider": "aws"}, "vllm/vllm-openai:v0.35.0", "nvidia.com/gpu", 8000),
        ({"engine": "sglang", "tp": 2}, "lmsysorg/sglang:v1.0.1", "nvidia.com/gpu", 30000),
        ({"hardware": "mi300x"}, "vllm/vllm-openai-rocm:v0.35.0", "amd.com/gpu", 8000),
        ({"hardware": "mi355x", "engine": "sglang"}, "-rocm720-mi35x", "amd.com/gpu", 30000),
        ({"hardware": "tpu-v6e", "tp": 4}, "vllm/vllm-tpu:v0.35.0", "google.com/tpu", 8000),
    ],
)
def test_a_deployment_runs_the_plans_own_command(written, inputs, image, resource, port):
    plan, found = written(**inputs)
    pod = found["Deployment"]["spec"]["template"]
    (container,) = pod["spec"]["containers"]
    command = shlex.split(plan["launch_command"])
    assert words(pod)[: len(command)] == command
    assert container["image"].endswith(image)
    assert container["resources"]["limits"] == {resource: plan["devices_per_replica"]}
    assert container["ports"][0]["containerPort"] == port
    assert ("0.0.0.0" in words(pod)) == (plan["engine"] == "sglang")
    start = container["startupProbe"]
    assert start["periodSeconds"] * start["failureThreshold"] > plan["cold_start_s"]
    assert {"name": "shm", "mountPath": "/dev/shm"} in container["volumeMounts"]
    assert selects(found["Service"], pod)
    assert "replicas" not in found["Deployment"]["spec"]


@pytest.mark.parametrize(
    ("provider", "selector"),
    [
        ("azure", {"node.kubernetes.io/instance-type": "Standard_ND96isr_H100_v5"}),
        ("lambda", {"nvidia.com/gpu.product": "NVIDIA-H100-80GB-HBM3"}),
    ],
)
def test_pods_ask_for_the_nodes_that_were_priced(written, provider, selector):
    pod = written(provider=provider)[1]["Deployment"]["spec"]["template"]
    assert pod["spec"]["nodeSelector"] == selector


@pytest.mark.parametrize("survive", [None, "replica", "host", "zone"])
def test_at_the_peak_the_scaler_asks_for_the_plans_fleet(written, survive):
    plan, found = written(
        rate=400, hourly_load=[1] * 12 + [4] * 12, survive=survive, provider="aws"
    )
    scaler = found["ScaledObject"]["spec"]
    trigger, size = scaler["triggers"][0]["metadata"], plan["replicas"]
    setup = {name: plan[name] for name in infercalc.api.plan.scenario_of(plan)}
    spread_out = {"rate": plan["fleet_peak_rate"] / size, "arrival_cv": size**-0.5}
    one = infercalc.estimate(**setup | spread_out)
    in_flight = size * one["rate"] * one["latency_ms"] / 1e3
    added = re.search(r"\+ (\d+) \* ([\d.]+)$", trigger["query"])
    query = in_flight + (int(added[1]) * float(added[2]) if added else 0)
    assert 0.85 * size <= math.ceil(query / float(trigger["threshold"])) <= size
    assert 1 <= scaler["minReplicaCount"] < size <= scaler["maxReplicaCount"]
    assert scaler["scaleTargetRef"]["name"] == found["Deployment"]["metadata"]["name"]


@pytest.mark.parametrize(
    ("survive", "key"),
    [("host", "kubernetes.io/hostname"), ("zone", "topology.kubernetes.io/zone")],
)
def test_the_spread_that_the_plan_counts_on_is_a_rule(written, survive, key):
    plan, found = written(provider="coreweave", survive=survive)
    rule = found["Deployment"]["spec"]["template"]["spec"]["topologySpreadConstraints"][0]
    assert (rule["topologyKey"], rule["whenUnsatisfiable"]) == (key, "DoNotSchedule")
    assert rule["minDomains"] == (3 if survive == "zone" else plan["instances"])


@pytest.mark.parametrize(
    ("engine", "address"), [("vllm", "--master-addr"), ("sglang", "--dist-init-addr")]
)
def test_a_replica_on_two_nodes_is_a_leader_and_a_worker(written, engine, address):
    _, found = written(**WIDE, engine=engine, survive="zone")
    group = found["LeaderWorkerSet"]["spec"]["leaderWorkerTemplate"]
    leader, worker = group["leaderTemplate"], group["workerTemplate"]
    assert group["size"] == 2
    for pod in (leader, worker):
        line = " ".join(words(pod))
        assert f"--nnodes 2 --node-rank $(LWS_WORKER_INDEX) {address} $(LWS_LEADER_ADDRESS)" in line
        assert pod["spec"]["containers"][0]["resources"]["limits"] == {"nvidia.com/gpu": 8}
    assert ("--headless" in words(worker), "--headless" in words(leader)) == (
        engine == "vllm",
        False,
    )
    assert "livenessProbe" not in worker["spec"]["containers"][0]
    assert (selects(found["Service"], leader), selects(found["Service"], worker)) == (True, False)
    assert found["Service"]["metadata"]["name"].endswith("-leader")
    assert found["ScaledObject"]["spec"]["scaleTargetRef"]["kind"] == "LeaderWorkerSet"


def test_a_worker_starts_at_its_own_attention_group(written):
    group = written(**GROUPS)[1]["LeaderWorkerSet"]["spec"]["leaderWorkerTemplate"]
    started = [word.replace("$$", "$") for word in words(group["workerTemplate"])]
    started[started.index("vllm")] = "/bin/echo"
    ran = subprocess.run(
        started, env={"LWS_WORKER_INDEX": "1", "PATH": "/bin"}, capture_output=True
    )
    assert b"--data-parallel-size-local 8" in ran.stdout
    assert b"--headless" in ran.stdout
    assert ran.stdout.endswith(b" --data-parallel-start-rank 8\n")


def test_a_job_has_its_replicas_and_no_scaler(written):
    plan, found = written(rate=None, requests="1M", deadline_h=3, replay=False)
    assert found["Deployment"]["spec"]["replicas"] == plan["replicas"]
    assert "ScaledObject" not in found


@pytest.mark.parametrize(
    ("engine", "mode", "roles"),
    [
        ("vllm", "--vllm-pd-disaggregation", ("kv_producer", "kv_consumer")),
        ("sglang", "--pd-disaggregation", ("mode prefill", "mode decode")),
    ],
)
def test_two_pools_get_their_router(engine, mode, roles):
    context = make_context()
    budget = plan_in(context, WIDE | {"engine": engine, "pp": 1})["budgets"][0]
    phases = {"prefill_workers": 3, "prefill_tp": 8, "decode_workers": 2, "tp": 16}
    system = deploy(budget.pool.replica.setup.model_copy(update=phases), context)
    pool = replace(budget.pool, replica=system, fleets=[system.fleet(1)])
    found = validate(list(yaml.safe_load_all(as_yaml(objects("r1", budget.question, pool)))))
    specs = {(x["kind"], x["metadata"]["name"]): x["spec"] for x in found}
    prefills, decodes = specs["StatefulSet", "r1-prefill"], specs["LeaderWorkerSet", "r1-decode"]
    assert (prefills["replicas"], decodes["replicas"]) == (3, 2)
    assert specs["Service", prefills["serviceName"]]["clusterIP"] == "None"
    pods = prefills["template"], decodes["leaderWorkerTemplate"]["leaderTemplate"]
    for pod, role in zip(pods, roles, strict=True):
        assert role in " ".join(words(pod))
        assert ("status.podIP" in json.dumps(pod)) == (engine == "vllm")
    router = specs["Deployment", "r1-router"]["template"]
    port = pods[0]["spec"]["containers"][0]["ports"][0]["containerPort"]
    assert mode in words(router)
    assert re.findall(r"--(prefill|decode) (\S+)", " ".join(words(router))) == [
        (role, f"http://r1-{role}-{n}.r1-{role}:{port}")
        for role, count in (("prefill", 3), ("decode", 2))
        for n in range(count)
    ]
    assert selects({"spec": specs["Service", "r1"]}, router)


def test_names_stay_text_and_secrets_stay_out(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_very_secret")
    names = ["chat", "Chat!", "1e3", "x\n---\nkind: Secret # $(HOME)", "日本語"]
    config = tmp_path / "a $(HF_TOKEN)\nkind: b" / "config.json"
    config.parent.mkdir()
    sizes = {
        "num_hidden_layers": 4,
        "hidden_size": 512,
        "num_attention_heads": 8,
        "vocab_size": 999,
    }
    config.write_text(json.dumps({"model_type": "llama", "intermediate_size": 999, **sizes}))
    small = {
        "model": str(config),
        "hardware": "l4",
        "rate": 1,
        "input_tokens": 50,
        "output_tokens": 50,
    }
    workloads = [{"name": name, **small} for name in names]
    scenario, path = tmp_path / "all.json", tmp_path / "all.yaml"
    scenario.write_text(json.dumps({"format_version": 2, "workloads": workloads}))
    assert cli("plan", "--scenario", scenario, "--manifests", path).code == 0
    found = validate(list(yaml.safe_load_all(path.read_text("utf-8"))))
    deployments = [each for each in found if each["kind"] == "Deployment"]
    assert len(found) == 3 * len({each["metadata"]["name"] for each in deployments}) == 15
    assert [x["metadata"]["annotations"]["infercalc/workload"] for x in deployments] == names
    assert words(deployments[0]["spec"]["template"])[2] == str(config.parent).replace("$", "$$")
    assert "hf_very_secret" not in path.read_text("utf-8")


def test_no_name_begins_another():
    assert object_names(["Chat", "9 lives"]) == ["chat", "llm-9-lives"]
    assert object_names(["chat", "chat-2"]) == ["w1-chat", "w2-chat-2"]


def test_an_engine_with_no_known_container_is_refused(tmp_path):
    with pytest.raises(infercalc.InputError, match="manifests: no container is known for TensorRT"):
        infercalc.plan(**CHAT, engine="trtllm", manifests=tmp_path / "fleet.yaml")
    assert not list(tmp_path.glob("*.yaml"))

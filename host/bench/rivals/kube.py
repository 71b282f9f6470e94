"""kube-scheduler with its default plugins, on Node objects that have no kubelet."""

import itertools
import json
import re
import time
from functools import partial
from pathlib import Path

from .control_plane import PODS, control_plane
from .harness import Api, Json, free_port, in_parallel, running, say, until
from .standard import Standard

DECISIONS = 300
SAMPLE = re.compile(
    r"^scheduler_scheduling_algorithm_duration_seconds_(sum|count) (\S+)", re.MULTILINE
)


def _node(node: Json) -> Json:
    size = {"cpu": node["capacity"]["cpu"], "memory": node["capacity"]["memory"], "pods": 110}
    return {
        "metadata": {"name": node["name"], "labels": node["labels"]},
        "spec": {"taints": node.get("taints", []), "unschedulable": "eligible" in node},
        "status": {"capacity": size, "allocatable": size},
    }


def _app(workload: Json) -> Json:
    return {"app": workload.get("class", workload["name"])}


def _pod(name: str, workload: Json, spec: Json) -> Json:
    container = {"name": "c", "image": "app:1", "resources": {"requests": workload["requests"]}}
    metadata = {"name": name, "labels": _app(workload)}
    return {"metadata": metadata, "spec": {"containers": [container]} | spec}


def _rules(workload: Json) -> Json:
    rules: Json = {"nodeSelector": {it["attribute"]: it["value"] for it in workload["constraints"]}}
    for it in workload.get("affinities", []):
        match = {"key": it["attribute"], "operator": "In", "values": [it["value"]]}
        preferred = [{"weight": int(it["weight"]), "preference": {"matchExpressions": [match]}}]
        rules["affinity"] = {
            "nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preferred}
        }
    for it in workload.get("spread", []):
        across = {"topologyKey": it["attribute"], "labelSelector": {"matchLabels": _app(workload)}}
        rules["topologySpreadConstraints"] = [
            across | {"maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway"}
        ]
    return rules


def _is_bound(api: Api, name: str) -> bool:
    time.sleep(0.1)
    return "nodeName" in api(f"GET {PODS}/{name}")["spec"]


def _mean_decision_us(api: Api, folder: Path, requests: list[Json], percent: int) -> float:
    """A percentage of 0 is the default sampling."""
    config = {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "clientConnection": {"kubeconfig": "admin.conf", "qps": 5000, "burst": 5000},
        "leaderElection": {"leaderElect": False},
        "percentageOfNodesToScore": percent,
    }
    (folder / "scheduler.json").write_text(json.dumps(config))
    port = free_port()
    line = f"""kube-scheduler --config scheduler.json --bind-address 127.0.0.1 --secure-port {port}
        --cert-dir certs --authorization-always-allow-paths /metrics"""
    metrics = Api(port, ca=folder / "certs/kube-scheduler.crt")

    def schedule(names: list[str]) -> dict[str, float]:
        # One at a time, so that the API server is idle while the scheduler decides.
        for name, request in zip(names, itertools.cycle(requests)):
            api(f"POST {PODS}", _pod(name, request, _rules(request)))
            until(f"{name} is bound", partial(_is_bound, api, name), every=0)
        return {part: float(value) for part, value in SAMPLE.findall(metrics.text("GET /metrics"))}

    with running(line, folder):
        # The first decisions build its snapshot of the cluster, and are left out.
        warm = schedule([f"warm-{percent}-{number}" for number in range(20)])
        done = schedule([f"timed-{percent}-{number}" for number in range(DECISIONS)])
    if done["count"] - warm["count"] != DECISIONS:
        raise RuntimeError("kube-scheduler tried some pods twice, so they did not fit")
    return 1e6 * (done["sum"] - warm["sum"]) / DECISIONS


def measure(standard: Standard) -> dict[str, float]:
    folder = standard.folder / "kube"
    with control_plane(folder) as api:
        say("kube-scheduler: creating nodes and pods")
        in_parallel(
            lambda node: api.text("POST /api/v1/nodes", _node(node)), standard.fleet["nodes"]
        )
        workloads = {it["name"]: it for it in standard.fleet["workloads"]}
        allocations = enumerate(standard.fleet["allocations"])
        bound = (
            _pod(f"p{number}", workloads[it["workload"]], {"nodeName": it["node"]})
            for number, it in allocations
        )
        in_parallel(lambda pod: api.text(f"POST {PODS}", pod), bound)
        say("kube-scheduler: scheduling")
        return {
            "all_us": _mean_decision_us(api, folder, [standard.workloads["request"]], 100),
            "sampled_us": _mean_decision_us(api, folder, standard.queries(), 0),
        }

"""Pods bound a second, end to end, in the shapes of Kubernetes' own scheduler_perf.

Each scheduler starts as a standby and reads the cluster, with the pods already pending. The clock
runs from when it takes its Lease until a watch has seen the last of them bound. Billet runs under
the name `default-scheduler`, so that both are given the very same pods.
"""

import asyncio
import json
import ssl
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from pathlib import Path

from .control_plane import PODS, TOKEN, control_plane
from .harness import Api, Json, free_port, in_parallel, running, say, until

SHAPES = ("basic", "spreading", "anti-affinity", "preemption")
LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases"
HOST, ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
MEASURED = "labelSelector=role%3Dmeasured"
CONNECTIONS = 32
VICTIMS_PER_NODE = 4


def _node(number: int) -> Json:
    size = {"cpu": "4", "memory": "32Gi", "pods": "110"}
    labels = {HOST: f"n{number}", ZONE: f"zone-{number % 3}"}
    return {
        "metadata": {"name": f"n{number}", "labels": labels},
        "status": {"capacity": size, "allocatable": size},
    }


def _pod(name: str, role: str, cpu: str, spec: Json) -> Json:
    requests = {"cpu": cpu, "memory": "500Mi"}
    container = {"name": "c", "image": "app:1", "resources": {"requests": requests}}
    # With no grace period, a victim goes without a kubelet's help.
    own = {"containers": [container], "terminationGracePeriodSeconds": 0}
    return {"metadata": {"name": name, "labels": {"role": role}}, "spec": own | spec}


def _measured_pod(shape: str, number: int) -> Json:
    selector = {"matchLabels": {"role": "measured"}}
    spread = {"maxSkew": 5, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule"}
    apart = [{"labelSelector": selector, "topologyKey": HOST}]
    rules: dict[str, Json] = {
        "basic": {},
        "spreading": {"topologySpreadConstraints": [spread | {"labelSelector": selector}]},
        "anti-affinity": {
            "affinity": {
                "podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": apart}
            }
        },
        "preemption": {"priorityClassName": "high"},
    }
    return _pod(f"m{number}", "measured", "3" if shape == "preemption" else "100m", rules[shape])


class Bench:
    def __init__(self, api: Api, folder: Path, nodes: int) -> None:
        self.api, self.folder, self.nodes = api, folder, nodes

    def count(self, shape: str) -> int:
        return self.nodes // 5 if shape == "preemption" else 3 * self.nodes // 5

    def reset(self, shape: str) -> None:
        """Leaves just the shape's pending pods, and for preemption every node full."""
        self.api.text(f"DELETE {PODS}?{MEASURED}&gracePeriodSeconds=0")
        pods = [_measured_pod(shape, number) for number in range(self.count(shape))]
        if shape == "preemption":
            existing = {pod["metadata"]["name"] for pod in self.api(f"GET {PODS}")["items"]}
            for number in range(VICTIMS_PER_NODE * self.nodes):
                if f"v{number}" not in existing:
                    node = {"nodeName": f"n{number % self.nodes}"}
                    pods.append(_pod(f"v{number}", "victim", "900m", node))
        in_parallel(lambda pod: self.api.text(f"POST {PODS}", pod), pods)

    def pods_per_second(self, shape: str, begin: Callable[[], Callable[[], float]]) -> float:
        """`begin` sets the binding off, and returns a way to ask later when it began."""
        version = self.api(f"GET {PODS}?limit=1")["metadata"]["resourceVersion"]
        bound = f"{MEASURED}&fieldSelector=spec.nodeName!%3D"
        events = self.api.lines(f"{PODS}?watch=1&resourceVersion={version}&{bound}")
        began_at = begin()
        left = self.count(shape)
        for event in events:
            left -= event.startswith(b'{"type":"ADDED"')
            if left == 0:
                break
        ended_at = time.time()
        if left > 0:
            raise RuntimeError(f"the watch ended with {left} pods unbound")
        self._check(shape)
        return self.count(shape) / (ended_at - began_at())

    def _check(self, shape: str) -> None:
        pods = self.api(f"GET {PODS}?{MEASURED}")["items"]
        nodes = [int(pod["spec"]["nodeName"][1:]) for pod in pods]
        zones = [sum(node % 3 == zone for node in nodes) for zone in range(3)]
        if shape == "spreading" and max(zones) - min(zones) > 5:
            raise RuntimeError(f"the zones got {zones}")
        if shape in ("anti-affinity", "preemption") and len(set(nodes)) < len(nodes):
            raise RuntimeError("two pods share a node")

    @contextmanager
    def _lease_held(self, name: str) -> Iterator[Callable[[], Callable[[], float]]]:
        """Keeps a scheduler standing by, and gives the function that lets it lead."""
        held = {"holderIdentity": "bench", "leaseDurationSeconds": 3600}
        lease = self.api(f"POST {LEASES}", {"metadata": {"name": name}, "spec": held})

        def acquired_at() -> float:
            at = self.api(f"GET {LEASES}/{name}")["spec"]["acquireTime"]
            return datetime.fromisoformat(at).timestamp()

        def release() -> Callable[[], float]:
            # Lets the cluster settle after the scheduler's own start.
            time.sleep(3)
            self.api(f"PUT {LEASES}/{name}", lease | {"spec": {}})
            return acquired_at

        yield release
        self.api.text(f"DELETE {LEASES}/{name}")

    def billet(self, shape: str) -> float:
        say(f"{shape}: Billet")
        self.reset(shape)
        port = free_port()
        line = f"""billet serve --kubernetes --kubeconfig admin.conf --listen 127.0.0.1:{port}
            --scheduler-name default-scheduler --scheduler-namespace kube-system
            --store store-{shape}"""
        with self._lease_held("default-scheduler") as release, running(line, self.folder):
            until("Billet is ready", partial(Api(port).text, "GET /readyz"))
            return self.pods_per_second(shape, release)

    def kube_scheduler(self, shape: str, percent: int) -> float:
        """A percentage of 0 is the default sampling."""
        say(f"{shape}: kube-scheduler, {'all nodes' if percent else 'sampling'}")
        self.reset(shape)
        config = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": "admin.conf", "qps": 5000, "burst": 5000},
            "percentageOfNodesToScore": percent,
        }
        (self.folder / "scheduler.json").write_text(json.dumps(config))
        port = free_port()
        line = f"""kube-scheduler --config scheduler.json --bind-address 127.0.0.1
            --secure-port {port} --cert-dir certs"""
        health = Api(port, ca=self.folder / "certs/kube-scheduler.crt")
        with self._lease_held("kube-scheduler") as release, running(line, self.folder):
            until("kube-scheduler is ready", partial(health.text, "GET /readyz"))
            return self.pods_per_second(shape, release)

    def bindings_alone(self) -> float:
        """Nothing watches meanwhile, and nothing is decided."""
        say("basic: bindings alone")
        self.reset("basic")
        time.sleep(3)
        return asyncio.run(self._post_bindings())

    async def _post_bindings(self) -> float:
        context = ssl.create_default_context(cafile=self.folder / "certs/apiserver.crt")
        numbers = iter(range(self.count("basic")))

        async def post() -> None:
            reader, writer = await asyncio.open_connection("127.0.0.1", self.api.port, ssl=context)
            for number in numbers:
                body = f'{{"metadata":{{"name":"m{number}"}},"target":{{"name":"n{number}"}}}}'
                writer.write(
                    f"POST {PODS}/m{number}/binding HTTP/1.1\r\nHost: bench\r\n"
                    f"Authorization: Bearer {TOKEN}\r\nContent-Type: application/json\r\n"
                    f"Content-Length: {len(body)}\r\n\r\n{body}".encode()
                )
                reply = await reader.readuntil(b"}\n")
                if not reply.startswith(b"HTTP/1.1 201"):
                    raise RuntimeError(reply.decode())
            writer.close()

        started = time.monotonic()
        await asyncio.gather(*(post() for _ in range(CONNECTIONS)))
        return self.count("basic") / (time.monotonic() - started)


def report(folder: Path, nodes: int, shapes: list[str] | tuple[str, ...]) -> None:
    def row(shape: str, ours: float, name: str, theirs: float) -> None:
        figures = f"{ours:,.0f}/s | {name}: {theirs:,.0f}/s | {ours / theirs:.2f}×"
        print(f"| {shape} | {figures} |", flush=True)

    with control_plane(folder / "pods") as api:
        say("creating nodes")
        in_parallel(lambda number: api.text("POST /api/v1/nodes", _node(number)), range(nodes))
        high = {"metadata": {"name": "high"}, "value": 10}
        api.text("POST /apis/scheduling.k8s.io/v1/priorityclasses", high)
        bench = Bench(api, folder / "pods", nodes)
        print("| Shape | Billet | Against | Ratio |\n|---|---|---|---|")
        # Preemption is the last, since its victims stay.
        for shape in (shape for shape in SHAPES if shape in shapes):
            ours = bench.billet(shape)
            row(shape, ours, "kube-scheduler, sampling", bench.kube_scheduler(shape, 0))
            if shape == "basic":
                row(shape, ours, "kube-scheduler, all nodes", bench.kube_scheduler(shape, 100))
                row(shape, ours, "bindings alone", bench.bindings_alone())

"""A Nomad server, with nodes that are registered over its RPC port and have no client."""

import http.server
import json
import socket
import statistics
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager

import msgpack  # type: ignore

from .harness import Api, Json, free_port, in_parallel, running, say, until
from .standard import Standard, amount

MHZ_PER_CORE = 1000
DECISIONS = 300
CLIENTS = 8


class _NoConsul(http.server.BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.send_error(404)

    def log_message(self, format: str, *args: object) -> None:
        pass


@contextmanager
def _consul() -> Iterator[str]:
    """Nomad polls Consul whatever it is told, so it is given an address of ours."""
    with http.server.HTTPServer(("127.0.0.1", 0), _NoConsul) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


def _node(node: Json) -> Json:
    cores = int(amount(node["capacity"]["cpu"]))
    network = {
        "Mode": "host",
        "Device": "lo",
        "CIDR": "127.0.0.1/32",
        "IP": "127.0.0.1",
        "MBits": 1000,
    }
    is_closed = "eligible" in node or "taints" in node
    return {
        "ID": str(uuid.uuid4()),
        "SecretID": str(uuid.uuid4()),
        "Name": node["name"],
        "Datacenter": "dc1",
        "NodePool": "default",
        "Status": "ready",
        "SchedulingEligibility": "ineligible" if is_closed else "eligible",
        "Attributes": {"kernel.name": "linux", "nomad.version": "1.11.3", "driver.exec": "1"},
        "Meta": node["labels"],
        "Drivers": {"exec": {"Detected": True, "Healthy": True}},
        "NodeResources": {
            "Cpu": {
                "CpuShares": cores * MHZ_PER_CORE,
                "TotalCpuCores": cores,
                "ReservableCpuCores": [*range(cores)],
            },
            "Memory": {"MemoryMB": int(amount(node["capacity"]["memory"])) >> 20},
            "Disk": {"DiskMB": int(amount(node["capacity"]["disk"])) >> 20},
            "Networks": [network],
        },
    }


def _register(port: int, nodes: list[Json]) -> None:
    with socket.create_connection(("127.0.0.1", port)) as connection:
        connection.sendall(b"\x01")
        replies = msgpack.Unpacker(
            connection.makefile("rb", buffering=0), raw=True, strict_map_key=False
        )
        for number, node in enumerate(nodes):
            header = {"ServiceMethod": "Node.Register", "Seq": number}
            connection.sendall(
                msgpack.packb(header) + msgpack.packb({"Region": "global", "Node": _node(node)})
            )
            error, _ = next(replies).get(b"Error"), next(replies)
            if error:
                raise RuntimeError(error)


def _job(workload: Json) -> Json:
    def rule(it: Json) -> Json:
        return {"LTarget": f"${{meta.{it['attribute']}}}", "Operand": "=", "RTarget": it["value"]}

    cpu, memory = (amount(workload["requests"][it]) for it in ("cpu", "memory"))
    resources = {"CPU": round(cpu * MHZ_PER_CORE), "MemoryMB": int(memory) >> 20}
    task = {
        "Name": "t",
        "Driver": "exec",
        "Config": {"command": "/bin/true"},
        "Resources": resources,
    }
    # With no client to report on it, a deployment would never end.
    group = {
        "Name": "g",
        "Count": workload.get("count", 1),
        "Tasks": [task],
        "Update": {"MaxParallel": 0},
    }
    return {
        "ID": workload["name"],
        "TaskGroups": [group],
        "Constraints": [rule(it) for it in workload.get("constraints", [])],
        "Affinities": [
            rule(it) | {"Weight": int(it["weight"])} for it in workload.get("affinities", [])
        ],
        "Spreads": [
            {"Attribute": f"${{meta.{it['attribute']}}}", "Weight": 50}
            for it in workload.get("spread", [])
        ],
    }


def _place(api: Api, workload: Json) -> None:
    """Returns once its placements are committed."""
    submitted = api("POST /v1/jobs", {"Job": _job(workload)})
    evaluation = {"Status": "pending", "ModifyIndex": submitted["EvalCreateIndex"]}
    while evaluation["Status"] == "pending":
        evaluation = api(
            f"GET /v1/evaluation/{submitted['EvalID']}?index={evaluation['ModifyIndex']}"
        )
    if evaluation["Status"] != "complete" or evaluation.get("FailedTGAllocs"):
        raise RuntimeError(f"Nomad did not place {workload['name']}: {evaluation}")


def _stream(api: Api, workloads: list[Json]) -> dict[str, float]:
    metrics = []
    for workload in workloads:
        _place(api, workload)
        (allocation,) = api(f"GET /v1/job/{workload['name']}/allocations")
        metrics.append(api(f"GET /v1/allocation/{allocation['ID']}")["Metrics"])
    return {
        "mean_us": statistics.mean(it["AllocationTime"] for it in metrics) / 1e3,
        "median_us": statistics.median(it["AllocationTime"] for it in metrics) / 1e3,
        "nodes": statistics.median(
            it["NodesEvaluated"] - it["NodesFiltered"] - it["NodesExhausted"] for it in metrics
        ),
    }


def _placements_per_second(api: Api, workload: Json, seconds: int) -> float:
    placed, started = [], time.monotonic()

    def client(number: int) -> None:
        while time.monotonic() < started + seconds:
            _place(api, workload | {"name": f"commit-{number}-{time.monotonic_ns()}"})
            placed.append(workload["count"])

    in_parallel(client, range(CLIENTS), CLIENTS)
    return float(sum(placed)) / (time.monotonic() - started)


def measure(standard: Standard, committed: Json, seconds: int) -> Json:
    folder, ports = (
        standard.folder / "nomad",
        {name: free_port() for name in ("http", "rpc", "serf")},
    )
    folder.mkdir()
    with _consul() as consul:
        config = {
            "data_dir": str(folder / "data"),
            "bind_addr": "127.0.0.1",
            "advertise": dict.fromkeys(ports, "127.0.0.1"),
            "ports": ports,
            "disable_update_check": True,
            "log_level": "WARN",
            "server": {"enabled": True, "bootstrap_expect": 1, "heartbeat_grace": "2h"},
            "consul": {
                "address": consul,
                "auto_advertise": False,
                "server_auto_join": False,
                "client_auto_join": False,
            },
        }
        (folder / "server.json").write_text(json.dumps(config))
        with running("nomad agent -config server.json", folder):
            api, scheduler = Api(ports["http"]), "POST /v1/operator/scheduler/configuration"
            # Spreading leaves about ten allocations on each node, as the standard fleet has.
            until("Nomad leads", lambda: api(scheduler, {"SchedulerAlgorithm": "spread"}))
            until("its keys are ready", lambda: api("GET /.well-known/jwks.json")["keys"])
            say("Nomad: registering nodes and jobs")
            nodes = standard.fleet["nodes"]
            in_parallel(lambda part: _register(ports["rpc"], nodes[part::8]), range(8))
            in_parallel(lambda workload: _place(api, workload), standard.fleet["workloads"], 4)
            api(scheduler, {"SchedulerAlgorithm": "binpack"})
            say("Nomad: scheduling")
            streams = {
                kind: _stream(api, standard.stream(kind, DECISIONS))
                for kind in ("plain", "preferring")
            }
            return streams | {"placements_per_s": _placements_per_second(api, committed, seconds)}

"""Ordinary work around the decision, on this build and on a baseline, each on a fresh server."""

import json
import os
import re
import statistics
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from .harness import Api, Json, say, until
from .server import repeating, serving
from .standard import Standard

# By measure. A failed request has no figure.
Figures = dict[str, float | None]
# Its balance score rests on every node, so none of these scorers' scores is kept.
SLOW_POLICY = {"scorers": [{"plugin": "balance", "name": f"b{it}"} for it in range(60)]}


@dataclass
class Server:
    api: Api
    process: int

    def cpu_s(self, work: Callable[[], object]) -> float | None:
        def used() -> float:
            fields = Path(f"/proc/{self.process}/stat").read_text().rsplit(")", 1)[1].split()
            return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

        before = used()
        try:
            work()
        except RuntimeError as error:
            say(str(error)[:200])
            return None
        return used() - before

    def declare(self, workloads: list[Json], **more: Json) -> Json:
        return self.api("POST /v1/workloads", {"workloads": workloads, "explain": 0} | more)


@dataclass
class Build:
    program: str
    folder: Path

    @contextmanager
    def serving(self, fleet: Json, flags: str = "") -> Iterator[Server]:
        with tempfile.TemporaryDirectory(dir=self.folder) as scratch:
            file = Path(scratch) / "fleet.json"
            file.write_text(json.dumps(fleet))
            started = serving(self.folder, f"{scratch}/store", f"{file} {flags}", self.program)
            with started as (api, process):
                # A new server saves a snapshot of its fleet, which is no part of the work.
                server = Server(api, process)
                until("it is idle", lambda: (server.cpu_s(lambda: time.sleep(1.2)) or 0) < 0.05)
                yield server

    def standard(self, nodes: int) -> Json:
        return json.loads(Standard.write(nodes, self.folder).read_text())


def _plain_nodes(count: int, cpu: int) -> list[Json]:
    capacity = {"cpu": cpu, "memory": f"{4 * cpu}Gi"}
    return [{"name": f"n{it:05}", "capacity": capacity} for it in range(count)]


def _seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def anti_affinity(build: Build) -> Figures:
    workloads = [
        {
            "name": f"w{it}",
            "count": 3,
            "labels": {"app": f"w{it}"},
            "requests": {"cpu": 1},
            "anti_affinity": [{"selector": {"app": f"w{it}"}}],
        }
        for it in range(10_000)
    ]
    with build.serving({"nodes": _plain_nodes(2000, 64)}) as server:
        cpu = server.cpu_s(lambda: server.declare(workloads))
    return {"10,000 workloads with `anti_affinity`, CPU s": cpu}


def preemption(build: Build) -> Figures:
    nodes = _plain_nodes(5000, 16)
    fleet = {
        "nodes": nodes,
        "workloads": [
            {"name": f"low{it}", "count": 20, "priority": 10, "requests": {"cpu": 4}}
            for it in range(1000)
        ],
        "allocations": [
            {"workload": f"low{it // 20}", "node": nodes[it % 5000]["name"]} for it in range(20_000)
        ],
    }
    urgent = [{"name": f"u{it}", "priority": 90, "requests": {"cpu": 4}} for it in range(1000)]
    with build.serving(fleet) as server:
        server.api(
            "PUT /v1/policies/default", {"preemption": True, "scorers": [{"plugin": "binpack"}]}
        )

        def work() -> None:
            if len(server.declare(urgent)["placements"]) != len(urgent):
                raise RuntimeError("some urgent jobs were not placed")

        return {"1,000 jobs that preempt, CPU s": server.cpu_s(work)}


def drain(build: Build) -> Figures:
    fleet = build.standard(5000)
    draining = [it | {"status": "draining"} for it in fleet["nodes"][::10]]
    figures: Figures = {}
    for state in ("fresh", "warm"):
        with build.serving(fleet) as server:
            if state == "warm":
                server.declare([{"name": "first", "requests": {"cpu": 1, "memory": "1Gi"}}])

            def work(server: Server = server) -> None:
                server.api("POST /v1/nodes", {"nodes": draining})
                until("replicas move", lambda: server.api("GET /v1/migrations")["migrations"], 0.25)

            figures[f"Draining 500 nodes, {state} server, CPU s"] = server.cpu_s(work)
    return figures


def moves(build: Build) -> Figures:
    with build.serving(build.standard(2000)) as server:
        goal = {"objective": "policy", "max_moves": 10}
        cpu = server.cpu_s(lambda: server.api("POST /v1/rebalance", goal))
    return {"Ten moves by policy, CPU s": cpu}


def one_class(build: Build) -> Figures:
    jobs = [
        {"name": f"j{it}", "class": "sweep", "kind": "batch", "requests": {"cpu": 8}}
        for it in range(4100)
    ]
    with build.serving({"nodes": _plain_nodes(100, 8)}) as server:
        server.declare(jobs[:100])
        cpu = server.cpu_s(lambda: server.declare(jobs[100:]))
    return {"4,000 pending jobs of one class, CPU s": cpu}


def small_query(build: Build) -> Figures:
    small = {"workloads": [{"name": "small", "requests": {"cpu": 1}}]}
    large = {"name": "large", "count": 30_000, "requests": {"cpu": "100m"}}
    with build.serving(build.standard(5000)) as server:

        def ask() -> float:
            time.sleep(0.005)
            return _seconds(lambda: server.api.text("POST /v1/placements", small))

        def p99(times: list[float]) -> float:
            return sorted(times)[len(times) * 99 // 100]

        alone = p99([ask() for _ in range(300)][100:])
        done = threading.Event()

        def ask_large() -> None:
            while not done.is_set():
                server.api.text("POST /v1/placements", {"workloads": [large], "explain": 1})

        threads = [threading.Thread(target=ask_large) for _ in range(2)]
        for thread in threads:
            thread.start()
        time.sleep(0.2)
        beside, deadline = [], time.monotonic() + 6
        while time.monotonic() < deadline:
            beside.append(ask())
        done.set()
        for thread in threads:
            thread.join()
    return {"A small query beside two large ones, p99 against alone": p99(beside) / alone}


def long_pass(build: Build) -> Figures:
    timeout_s = 3
    nodes = _plain_nodes(2000, 64)
    gate = {"attribute": "gate", "value": "open"}
    alive = {it["name"] for it in nodes}
    heard = [time.monotonic()]
    with build.serving({"nodes": nodes}, f"--heartbeat-timeout {timeout_s}s") as server:
        api = server.api

        def beat() -> None:
            if "n00001" in alive:
                heard[0] = time.monotonic()
            api("POST /v1/heartbeats", {"nodes": sorted(alive)})

        with repeating(0.5, beat):
            api("PUT /v1/policies/default", SLOW_POLICY)
            server.declare([{"name": f"w{it}", "constraints": [gate]} for it in range(8000)])
            # Its reply may wait for the pass that it sets off.
            opened = {"nodes": [it | {"labels": {"gate": "open"}} for it in nodes]}
            opener = threading.Thread(target=api, args=("POST /v1/nodes", opened))
            opener.start()
            alive.remove("n00001")
            time.sleep(0.5)
            late: list[float] = []

            def watch() -> None:
                until(
                    "it is down", lambda: api("GET /v1/nodes/n00001").get("status") == "down", 0.02
                )
                late.append(time.monotonic() - heard[0] - timeout_s)

            watcher = threading.Thread(target=watch)
            watcher.start()
            cordon = _seconds(lambda: api("PATCH /v1/nodes/n00002", {"eligible": False}))
            watcher.join()
            opener.join()
    return {
        "A cordon during a long pass, s": cordon,
        "Marking a silent node down during it, s late": late[0],
    }


def finished_jobs(build: Build) -> Figures:
    with build.serving({"nodes": _plain_nodes(200, 64)}, "--keep-finished 1s") as server:
        for first in range(0, 200_000, 1000):
            names = [f"job-{it}" for it in range(first, first + 1000)]
            server.declare([{"name": it, "kind": "batch", "requests": {"cpu": 1}} for it in names])
            outcomes = [{"workload": it, "success": True} for it in names]
            server.api("POST /v1/outcomes", {"outcomes": outcomes})
        until("the jobs are gone", lambda: not server.api("GET /v1/workloads")["workloads"], 1)
        time.sleep(12)
        status = Path(f"/proc/{server.process}/status").read_text()
    return {"Memory after 200,000 jobs, MiB": int(re.findall(r"VmRSS:\s+(\d+)", status)[0]) / 1024}


WORK = {
    it.__name__: it
    for it in (
        anti_affinity,
        preemption,
        drain,
        moves,
        one_class,
        small_query,
        long_pass,
        finished_jobs,
    )
}


def _cell(values: list[float | None]) -> str:
    known = [it for it in values if it is not None]
    if len(known) < len(values):
        return "failed"
    spread = f" ({min(known):.3g} to {max(known):.3g})" if len(known) > 1 else ""
    return f"{statistics.median(known):.3g}{spread}"


def _ratio(old: float | None, new: float | None) -> float | None:
    """The clock counts hundredths of a second, so less than that counts as one."""
    return None if old is None or new is None else old / max(new, 0.01)


def report(folder: Path, names: list[str], baseline: Path | None, runs: int) -> None:
    builds = [Build("billet", folder)]
    if baseline:
        builds.append(Build(str(baseline.resolve()), folder))
    print("| Work | This build | Baseline | Baseline ÷ this |\n|---|---|---|---|")
    for name in names or WORK:
        results = [[WORK[name](build) for build in builds] for _ in range(runs)]
        for measure in results[0][0]:
            cells = [_cell([run[at][measure] for run in results]) for at in range(len(builds))]
            if baseline:
                cells.append(_cell([_ratio(old[measure], new[measure]) for new, old in results]))
            print(f"| {measure} | {' | '.join(cells)} |", flush=True)

"""A server with tokens, and the example agent on each of its nodes."""

import json
import sys
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import httpx

from live import CHECKOUT, TIMEOUT_S, BilletServer, Program, wait_for

ADMIN_TOKEN = "the-secret-of-the-test"
AGENT_TOKEN = "the-secret-of-the-agents"
TOKENS = [
    {"name": "test", "roles": ["admin"], "token": ADMIN_TOKEN},
    {"name": "agents", "roles": ["read", "report"], "token": AGENT_TOKEN},
]


class Start(NamedTuple):
    """A replica's process, as it has described itself."""

    replica: str
    node: str
    pid: int
    supervisor_pid: int
    team: str

    def is_alive(self) -> bool:
        try:
            status = Path(f"/proc/{self.pid}/stat").read_text()
        except (FileNotFoundError, ProcessLookupError):
            return False
        return status.rpartition(") ")[2][0] != "Z"


class Cluster:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.programs: list[Program] = []
        self.agents: dict[str, Program] = {}
        self.markers = 0
        (folder / "tokens.yaml").write_text(json.dumps({"tokens": TOKENS}))
        (folder / "token").write_text(AGENT_TOKEN)
        (folder / "starts").touch()
        self.port = 0
        self.start_server()
        self.http = httpx.Client(
            base_url=self.server.url,
            headers={"Authorization": f"Bearer {ADMIN_TOKEN}", "Connection": "close"},
            timeout=TIMEOUT_S,
        )

    def close(self) -> None:
        for program in reversed(self.programs):
            program.stop()
            print(f"--- {program.log.name}\n{program.log.read_text()}")
        (self.folder / "test-is-over").touch()
        for start in self.starts():
            self.wait_until_gone(start)

    def next_log(self, name: str) -> Path:
        return self.folder / f"{len(self.programs)}-{name}.log"

    def start_server(self, *flags: str, store: str = "store") -> None:
        files: list[str | Path] = ["--store", self.folder / store]
        files += ["--tokens", self.folder / "tokens.yaml"]
        self.server = BilletServer([*files, *flags], self.next_log("server"), self.port)
        self.port = self.server.port
        self.programs.append(self.server)

    def start_agent(self, node: str, url: str | None = None) -> Program:
        command: list[str | Path] = [sys.executable, CHECKOUT / "examples/agent/agent.py"]
        command += ["--server", url or self.server.url, "--token-file", self.folder / "token"]
        command += ["--node", node, "--state", self.folder / node, "--restart-delay", "0"]
        command += ["--", CHECKOUT / "tests/agent/replica", self.folder]
        self.agents[node] = Program(command, self.next_log(f"agent-{node}"))
        self.programs.append(self.agents[node])
        return self.agents[node]

    def call(self, method: str, path: str, body: object = None) -> Any:
        response = self.http.request(method, path, json=body)
        assert response.is_success, f"{method} {path}: {response.text}"
        return response.json()

    def add_node(self, node: str) -> None:
        spec = {"capacity": {"cpu": 64, "memory": "64Gi"}, "labels": {"host": node}}
        self.call("PUT", f"/v1/nodes/{node}", spec)

    def declare(self, name: str, **fields: object) -> None:
        self.call("PUT", f"/v1/workloads/{quote(name, safe='')}", {"requests": {"cpu": 1}} | fields)

    def run(self, name: str, **fields: object) -> Start:
        """Declares a workload of one replica, and waits for its first process."""
        self.declare(name, **fields)
        return self.wait_for_start(f"{name}/0")

    def allocation(self, workload: str) -> Any:
        [allocation] = self.call("GET", f"/v1/allocations?workload={workload}")["allocations"]
        return allocation

    def starts(self, replica: str | None = None) -> list[Start]:
        starts = []
        for line in (self.folder / "starts").read_text().split("\n")[:-1]:
            name, node, pid, supervisor_pid, team = line.split(" ")
            if replica in (None, name):
                starts.append(Start(name, node, int(pid), int(supervisor_pid), team))
        return starts

    def wait_for_start(self, replica: str, nth: int = 1) -> Start:
        return wait_for(f"start {nth} of {replica}", lambda: self.starts(replica)[nth - 1 :])[0]

    def wait_until_gone(self, start: Start) -> None:
        wait_for(f"the end of {start}", lambda: not start.is_alive())

    def end(self, start: Start, status: int) -> None:
        """Has the process exit by itself."""
        (self.folder / f"exit-{start.pid}").write_text(str(status))
        self.wait_until_gone(start)

    def wait_for_outcome(self, workload: str) -> bool:
        """Whether the server has recorded the job's one replica as a success."""
        path = f"/v1/workloads/{workload}"
        [finished] = wait_for(
            f"the outcome of {workload}", lambda: self.call("GET", path).get("finished")
        )
        return bool(finished["success"])

    def catch_up(self, node: str) -> None:
        """Returns once the node's agent has acted on every change so far.

        It runs a short job there. That lets a test assert that something else did not happen.
        """
        self.markers += 1
        name = f"marker-{self.markers}"
        self.end(self.run(name, kind="batch", at=[node]), 0)
        assert self.wait_for_outcome(name)

    def assert_undisturbed(self, start: Start) -> None:
        """Asserts that the process still runs, and that it is its replica's only one so far."""
        self.catch_up(start.node)
        assert self.starts(start.replica) == [start]
        assert start.is_alive()
        assert not (self.folder / f"terminated-{start.pid}").exists()

"""`billet serve` under load from wrk."""

import itertools
import json
import os
import random
import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from .harness import Api, Json, free_port, output, running, say, until
from .standard import Standard

SCRIPT = Path(__file__).with_name("load.lua").resolve()
CONNECTIONS = 32
SWAPPED = ["load", "thermal", "policy", "feedback", "headroom", "spread"]


@contextmanager
def serving(
    folder: Path, store: str, fleet: Path | str = "", program: str = "billet"
) -> Iterator[tuple[Api, int]]:
    """Gives its API and its process id, once it is ready."""
    api = Api(free_port())
    with running(
        f"{program} serve {fleet} --store {store} --listen 127.0.0.1:{api.port}", folder
    ) as process:
        until("Billet is ready", lambda: api("GET /readyz"), every=0.02)
        yield api, process.pid


@contextmanager
def repeating(seconds: float, work: Callable[[], object]) -> Iterator[None]:
    stop, failures = threading.Event(), []

    def repeat() -> None:
        due = time.monotonic()
        while not stop.wait(max(0, due - time.monotonic())):
            due += seconds
            try:
                work()
            except (OSError, RuntimeError) as error:
                failures.append(error)

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
    if failures:
        raise failures[0]


def _stolen_seconds() -> float:
    """On a shared machine, the 99th percentile follows this."""
    return int(Path("/proc/stat").read_text().split()[8]) / os.sysconf("SC_CLK_TCK")


def wrk(
    api: Api, path: str, file: Path, connections: int, seconds: int, pause_ms: float = 0
) -> Json:
    url = f"http://127.0.0.1:{api.port}{path}"
    line = f"wrk -t1 -c{connections} -d{seconds} -s {SCRIPT} {url} -- {file} {pause_ms} {api.port}"
    before = _stolen_seconds()
    result = json.loads(output(line, file.parent).splitlines()[-1])
    if result["errors"]:
        raise RuntimeError(f"{result['errors']} requests to {path} failed")
    say(f"the hypervisor took {_stolen_seconds() - before:.1f} s of CPU in these {seconds} s")
    return result


def bodies(file: Path, workloads: list[Json]) -> Path:
    file.write_text(
        "".join(json.dumps({"workloads": [it | {"name": "NAME"}]}) + "\n" for it in workloads)
    )
    return file


def _telemetry(nodes: list[Json], rng: random.Random) -> bytes:
    def metrics() -> Json:
        return {"cpu_load": rng.randrange(950) / 10, "temp": rng.randrange(350, 850) / 10}

    return json.dumps(
        {"samples": [{"node": it["name"], "metrics": metrics()} for it in nodes]}
    ).encode()


def measure(standard: Standard, committed: Json, seconds: int) -> Json:
    folder, rng, results = standard.folder, random.Random(1), {}
    queries = bodies(folder / "queries", standard.queries())
    reports = itertools.cycle([_telemetry(standard.fleet["nodes"], rng) for _ in range(3)])
    weights = itertools.count(1)
    with serving(folder, "store", standard.file) as (api, _):

        def swap() -> None:
            weight = 1 + next(weights) / 100
            api(
                "PUT /v1/policies/default",
                {"scorers": [{"plugin": it, "weight": weight} for it in SWAPPED]},
            )

        with repeating(10, lambda: api("POST /v1/metrics", next(reports))):
            say("Billet: queries")
            results["full"] = wrk(api, "/v1/placements", queries, CONNECTIONS, seconds)
            pause_ms = 2000 * CONNECTIONS / results["full"]["per_s"]
            results["half"] = wrk(api, "/v1/placements", queries, CONNECTIONS, seconds, pause_ms)
            with repeating(1, swap):
                results["swapping"] = wrk(
                    api, "/v1/placements", queries, CONNECTIONS, seconds, pause_ms
                )
            api("POST /v1/policies/default/rollback?version=1")

            say("Billet: commits")
            before, started = api("GET /v1/status")["replicas"], time.monotonic()
            wrk(api, "/v1/workloads", bodies(folder / "commits", [committed]), 8, seconds)
            elapsed, after = time.monotonic() - started, api("GET /v1/status")["replicas"]
            if after["pending"] > before["pending"]:
                raise RuntimeError("the fleet filled up")
            return results | {"placements_per_s": (after["placed"] - before["placed"]) / elapsed}


def measure_restart(standard: Standard, nodes: int) -> dict[str, float]:
    say(f"Billet: {nodes:,} nodes")
    folder, query = standard.folder, {"workloads": [standard.workloads["request"]]}
    with serving(folder, "large", Standard.write(nodes, folder)) as (api, _):
        api("PUT /v1/workloads/last", {})
        # Long enough for it to save a snapshot, as a server that has been running has.
        time.sleep(nodes / 5000 + 1)
    started = time.monotonic()
    with serving(folder, "large") as (api, process):
        ready_s = time.monotonic() - started
        for number in range(20):
            api("POST /v1/placements", query)
            api(f"PUT /v1/workloads/after-{number}", {"count": 10})
        time.sleep(12)
        status = Path(f"/proc/{process}/status").read_text()
    kib = {field: int(size) for field, size in re.findall(r"(VmRSS|VmHWM):\s+(\d+)", status)}
    return {
        "ready_s": ready_s,
        "resident_mib": kib["VmRSS"] / 1024,
        "peak_mib": kib["VmHWM"] / 1024,
    }

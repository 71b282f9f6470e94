"""How each command and route grows, from the standard fleet to one ten times the size."""

import json
import time
from collections.abc import Callable
from functools import partial

from .harness import Api, Json, output, say
from .server import serving
from .standard import Standard

COMMANDS = [
    "place FLEET request.json --json",
    "place FLEET request.json --explain all --out out.json --json",
    "why request node-000007 FLEET request.json",
    "status FLEET",
    "rebalance FLEET --max-moves 5",
    "simulate FLEET --trace trace.csv",
]


def _seconds(work: Callable[[], object], tries: int) -> float:
    def once() -> float:
        started = time.perf_counter()
        work()
        return time.perf_counter() - started

    return min(once() for _ in range(tries))


def _routes(standard: Standard, api: Api) -> dict[str, Json]:
    """Each route's body. A body that lists nodes lists them all."""
    nodes, asked = standard.fleet["nodes"], {"workloads": [standard.workloads["request"]]}
    names, policy = [it["name"] for it in nodes], {"scorers": [{"plugin": "binpack"}]}
    mirror = [
        {"workload": f"mirrored-{name}", "node": name, "requests": {"cpu": "1m"}} for name in names
    ]
    reads = """nodes nodes/node-000007 workloads workloads/app-1 allocations jobs profiles
        status migrations fleet servers decisions sources links policies backup
        events?oldest&follow=false"""
    return dict.fromkeys([f"GET /v1/{it}" for it in reads.split()] + ["GET /metrics"]) | {
        "POST /v1/placements": asked,
        "POST /v1/why": asked | {"workload": "request", "node": names[7]},
        "POST /v1/workloads": asked,
        "PUT /v1/workloads/everywhere?explain=0": {"kind": "system"},
        "DELETE /v1/workloads/everywhere": None,
        "POST /v1/outcomes": {"workload": "request", "success": True},
        "POST /v1/metrics": {"samples": [{"node": it, "metrics": {"temp": 50}} for it in names]},
        "POST /v1/heartbeats": {"nodes": names},
        "POST /v1/nodes": {"nodes": nodes},
        "PUT /v1/nodes/new": {},
        "DELETE /v1/nodes/new": None,
        "PUT /v1/sources/other/allocations": {"allocations": mirror},
        "PUT /v1/policies/default": policy,
        "POST /v1/policies/default/rollback": None,
        "POST /v1/rebalance": {"max_moves": 5},
        "POST /v1/restore?force": api.text("GET /v1/backup").encode(),
    }


def _times(standard: Standard) -> dict[str, float]:
    folder, size, times = standard.folder, len(standard.fleet["nodes"]), {}
    say(f"growth: {size:,} nodes")
    (folder / "request.json").write_text(json.dumps({"workloads": [standard.workloads["request"]]}))
    (folder / "trace.csv").write_text(
        "arrival,runtime,cpu\n" + "".join(f"{it},50,1\n" for it in range(100))
    )
    for command in COMMANDS:
        line = "billet " + command.replace("FLEET", str(standard.file))
        times[f"billet {command}"] = _seconds(partial(output, line, folder), 1)
    with serving(folder, f"growth-{size}", standard.file) as (api, _):
        for route, body in _routes(standard, api).items():
            sent = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
            times[route] = _seconds(
                partial(api.text, route, sent), 2 if route.startswith("GET") else 1
            )
    return times


def report(standard: Standard) -> None:
    output(f"billet place {standard.file}", standard.folder)
    small, large = (
        _times(standard),
        _times(Standard.of(10 * len(standard.fleet["nodes"]), standard.folder)),
    )
    print("| | Standard | Ten times | Ratio |\n|---|---|---|---|")
    for name, seconds in small.items():
        ratio = large[name] / seconds
        print(f"| `{name}` | {1e3 * seconds:.1f} ms | {1e3 * large[name]:.1f} ms | {ratio:.1f}× |")

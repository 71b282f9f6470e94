"""How queues, groups, drains and plans grow with ten times the nodes and ten times the work."""

import json
import resource
from collections.abc import Callable
from pathlib import Path

from .harness import Json, output, say

NOW = "2026-01-05T10:00:00Z"
# A fleet of so many nodes with work to match, and the command that does that work.
Case = tuple[Json, str]


def _nodes(count: int) -> list[Json]:
    return [
        {
            "name": f"n{index:05}",
            "capacity": {"cpu": 16},
            "labels": {"zone": f"z{index % 3}", "rack": f"r{index // 20}"},
        }
        for index in range(count)
    ]


def _running(count: int, cpu: int, per_node: int, **fields: Json) -> Json:
    """So many nodes, each with replicas of `per_node` services."""
    nodes = _nodes(count)
    services = count * per_node // 10
    return {
        "nodes": nodes,
        "workloads": [
            {"name": f"s{index}", "count": 10, "requests": {"cpu": cpu}} | fields
            for index in range(services)
        ],
        "allocations": [
            {"workload": f"s{slot // 10}", "node": nodes[slot % count]["name"], "placed_at": NOW}
            for slot in range(10 * services)
        ],
    }


def _jobs(count: int, fields: Callable[[int], Json]) -> list[Json]:
    job = {"kind": "batch", "requests": {"cpu": 4}, "submitted_at": NOW}
    return [job | {"name": f"j{index}"} | fields(index) for index in range(count)]


def fair_share(size: int) -> Case:
    """Twice as much work as fits, from a team for every 25 nodes."""
    teams = size // 25
    queues = [{"name": f"q{team}", "weight": 1 + team % 3} for team in range(teams)]
    jobs = _jobs(8 * size, lambda index: {"queue": f"q{index % teams}"})
    return {"nodes": _nodes(size), "queues": queues, "workloads": jobs}, "place"


def reclaim(size: int) -> Case:
    fleet = _running(size, 4, 4, queue="borrower")
    fleet["queues"] = [{"name": "borrower"}, {"name": "owner", "guaranteed": {"cpu": 4 * size}}]
    fleet["workloads"] += _jobs(size // 2, lambda _: {"queue": "owner"})
    return fleet, "place --policy preempting.yaml"


def expected_starts(size: int) -> Case:
    fleet = _running(size, 4, 4, duration="2h")
    fleet["workloads"] += _jobs(2 * size, lambda index: {"duration": f"{10 + index % 50}m"})
    return fleet, "place --policy easy"


def gangs_in_racks(size: int) -> Case:
    within = [{"attribute": "rack", "required": True}]
    jobs = _jobs(size // 5, lambda index: {"count": 16, "gang": f"g{index}", "within": within})
    return {"nodes": _nodes(size), "workloads": jobs}, "place"


def affinity(size: int) -> Case:
    fleet = _running(size, 2, 2)
    for service in fleet["workloads"]:
        service["labels"] = {"app": service["name"]}
    services = len(fleet["workloads"])

    def near(index: int) -> Json:
        selector = {"app": f"s{index % services}"}
        return {"affinity_to": [{"selector": selector, "attribute": "rack"}]}

    fleet["workloads"] += _jobs(size, near)
    return fleet, "place"


def drain(size: int) -> Case:
    fleet = _running(size, 3, 4, spread=[{"attribute": "zone"}])
    for node in fleet["nodes"][::10]:
        node["status"] = "draining"
    return fleet, "place"


def consolidate(size: int) -> Case:
    return _running(size, 2, 4), "rebalance --objective consolidate"


def capacity(size: int) -> Case:
    return _running(size, 2, 4), "capacity s0"


def advise(size: int) -> Case:
    return _running(size, 2, 4), "advise"


CASES = (
    fair_share,
    reclaim,
    expected_starts,
    gangs_in_racks,
    affinity,
    drain,
    consolidate,
    capacity,
    advise,
)


def _cpu_s(case: Case, folder: Path) -> float:
    def used() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    fleet, command = case
    (folder / "case.json").write_text(json.dumps(fleet))
    explain = " --explain 1" if command.startswith("place") else ""
    before = used()
    # Status 3 says that some replicas wait, as many of these are meant to.
    output(f"billet {command} case.json --now {NOW} --json{explain}", folder, statuses=(0, 3))
    return used() - before


def report(folder: Path, nodes: int) -> None:
    (folder / "preempting.yaml").write_text("{extends: default, preemption: true}")
    print(f"| CPU time | {nodes // 10:,} nodes | {nodes:,} nodes | Ratio |\n|---|---|---|---|")
    for case in CASES:
        say(case.__name__)
        # This compiles whatever plugins it needs.
        _cpu_s(case(50), folder)
        small, large = (_cpu_s(case(size), folder) for size in (nodes // 10, nodes))
        print(f"| {case.__name__} | {small:.2f} s | {large:.2f} s | {large / small:.0f}× |")

"""Measures `billet rebalance --objective consolidate` against proven optima and lower bounds."""

import argparse
import csv
import json
import random
import statistics
import subprocess
import tarfile
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

Json = dict[str, Any]
RESOURCES = ("cpu", "memory")


def billet(line: str, fleet: Json) -> tuple[Json, float]:
    """The answer to a command about a fleet, and the seconds that the whole process took."""
    with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
        json.dump(fleet, file)
        file.flush()
        started = time.monotonic()
        command = ["billet", *line.split(), file.name, "--json"]
        printed = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
        return json.loads(printed), time.monotonic() - started


def consolidate(fleet: Json, flags: str = "") -> tuple[Json, float]:
    return billet(f"rebalance --objective consolidate {flags}", fleet)


def one_item_a_node(instance: str) -> Json:
    """A `.vbp` file has the number of resources, the capacities, and then the items."""
    rows = [[int(word) for word in line.split()] for line in instance.splitlines() if line.strip()]
    names = [f"r{number}" for number in range(rows[0][0])]
    sizes = [row[:-1] for row in rows[3:] for _ in range(row[-1])]
    capacity = dict(zip(names, rows[1], strict=True))
    return {
        "nodes": [{"name": f"n{at}", "capacity": capacity} for at in range(len(sizes))],
        "workloads": [
            {"name": f"w{at}", "requests": dict(zip(names, size, strict=True))}
            for at, size in enumerate(sizes)
        ],
        "allocations": [{"workload": f"w{at}", "node": f"n{at}"} for at in range(len(sizes))],
    }


def vector_packing(folder: Path) -> None:
    ours, published = defaultdict(list), defaultdict(list)
    with tarfile.open(folder / "instances.tar.gz") as archive:
        members = {Path(member.name).parts[-2:]: member for member in archive}
        for row in csv.DictReader((folder / "optima.csv").read_text().splitlines()):
            file = archive.extractfile(members[row["set"], f"{row['instance']}.vbp"])
            assert file is not None
            plan, _ = consolidate(one_item_a_node(file.read().decode()), "--time-limit 2s")
            optimum = int(row["optimum"])
            ours[row["set"]].append(plan["consolidation"]["nodes"]["after"] / optimum - 1)
            published[row["set"]].append(int(row["best_published"]) / optimum - 1)
    for name, excesses in ours.items():
        print(
            f"{name}: {len(excesses)} instances, {excesses.count(0)} at the optimum; mean excess "
            f"{statistics.mean(excesses):.2%}, published {statistics.mean(published[name]):.2%}"
        )


def scatter(rng: random.Random, nodes: list[Json], workloads: list[Json]) -> Json:
    """Puts each replica on a random node that takes it. One that finds none is left out."""
    free = {node["name"]: dict(node["capacity"]) for node in nodes}
    weights = [node["capacity"]["cpu"] for node in nodes]
    draws = iter(rng.choices(nodes, weights, k=40 * sum(spec["count"] for spec in workloads)))
    allocations = []
    for spec in workloads:
        hosts: list[Json] = []
        for number in range(spec["count"]):
            for _ in range(40):
                node = next(draws)
                left = free[node["name"]]
                is_allowed = all(
                    node["labels"][rule["attribute"]] == rule["value"]
                    for rule in spec.get("constraints", [])
                )
                is_apart = "anti_affinity" not in spec or all(host is not node for host in hosts)
                is_in_turn = "spread" not in spec or node["labels"]["zone"] == f"z{number % 3}"
                fits = all(spec["requests"][name] <= left[name] for name in RESOURCES)
                if is_allowed and is_apart and is_in_turn and fits:
                    for name in RESOURCES:
                        left[name] -= spec["requests"][name]
                    hosts.append(node)
                    break
        spec["count"] = len(hosts)
        allocations += [{"workload": spec["name"], "node": host["name"]} for host in hosts]
    return {"nodes": nodes, "workloads": workloads, "allocations": allocations}


def small_fleet(seed: int) -> Json:
    rng = random.Random(seed)
    nodes: list[Json] = []
    for number in range(rng.randint(8, 14)):
        cpu, memory = rng.choice([(16, 64), (32, 64), (32, 128)])
        labels = {"disk": rng.choice(["ssd", "ssd", "hdd"])}
        capacity = {"cpu": cpu, "memory": memory}
        nodes.append({"name": f"n{number}", "capacity": capacity, "labels": labels})
    workloads: list[Json] = []
    cpu_left = rng.uniform(0.4, 0.7) * sum(node["capacity"]["cpu"] for node in nodes)
    while cpu_left > 0:
        cpu, count = rng.randint(1, 10), rng.randint(1, 3)
        requests = {"cpu": cpu, "memory": rng.randint(cpu, 5 * cpu)}
        spec: Json = {"name": f"w{len(workloads)}", "count": count, "requests": requests}
        if rng.random() < 0.25:
            spec["constraints"] = [{"attribute": "disk", "value": rng.choice(["ssd", "hdd"])}]
        if rng.random() < 0.4:
            spec["anti_affinity"] = [{}]
        if rng.random() < 0.1:
            spec["disruption_limit"] = rng.randint(0, 1)
        workloads.append(spec)
        cpu_left -= cpu * count
    return scatter(rng, nodes, workloads)


def proven_optimum(fleet: Json) -> tuple[int, int] | None:
    """The fewest nodes, and the fewest moves to those. It ignores the order of the moves."""
    # Imported here, so that the other parts need nothing but Python.
    from ortools.sat.python import cp_model

    model = cp_model.CpModel()
    nodes = {node["name"]: node for node in fleet["nodes"]}
    is_used = {name: model.new_bool_var(name) for name in nodes}
    counts, moves = {}, []
    for spec in fleet["workloads"]:
        homes = [held["node"] for held in fleet["allocations"] if held["workload"] == spec["name"]]
        own_moves = []
        for name, node in nodes.items():
            rules = spec.get("constraints", [])
            is_allowed = all(node["labels"][rule["attribute"]] == rule["value"] for rule in rules)
            most = (1 if "anti_affinity" in spec else spec["count"]) if is_allowed else 0
            count = counts[spec["name"], name] = model.new_int_var(0, most, "")
            model.add(count <= most * is_used[name])
            own_moves.append(model.new_int_var(0, most, ""))
            model.add(own_moves[-1] >= count - homes.count(name))
        model.add(sum(counts[spec["name"], name] for name in nodes) == spec["count"])
        model.add(sum(own_moves) <= spec.get("disruption_limit", spec["count"]))
        moves += own_moves
    for name, node in nodes.items():
        for resource in RESOURCES:
            loads = [
                spec["requests"][resource] * counts[spec["name"], name]
                for spec in fleet["workloads"]
            ]
            model.add(sum(loads) <= node["capacity"][resource] * is_used[name])

    solver = cp_model.CpSolver()
    solver.parameters.max_time_in_seconds = 60
    solver.parameters.num_workers = 8
    optima = []
    for objective in (sum(is_used.values()), sum(moves)):
        model.minimize(objective)
        if solver.solve(model) != cp_model.OPTIMAL:
            return None
        optima.append(round(solver.objective_value))
        model.add(objective == optima[-1])
    return optima[0], optima[1]


def small_fleets(first_seed: int) -> None:
    matched, unproven, ratios = 0, 0, []
    for seed in range(first_seed, first_seed + 100):
        fleet = small_fleet(seed)
        plan, _ = consolidate(fleet)
        ours = plan["consolidation"]["nodes"]["after"], len(plan["moves"])
        optimum = proven_optimum(fleet)
        if optimum is None:
            unproven += 1
        elif ours[0] == optimum[0]:
            matched += 1
            ratios.append(ours[1] / optimum[1] if optimum[1] else 1.0)
        if ours != optimum:
            print(f"seed {seed}: nodes and moves are {ours}, and the optimum {optimum}", flush=True)
    print(
        f"{matched} of 100 at the optimum, {unproven} with none proven; "
        f"{statistics.mean(ratios) - 1:.1%} more moves on average"
    )


def large_fleet() -> Json:
    """5,000 nodes of four types in three zones, and 50,000 replicas of services."""
    rng = random.Random(1)
    nodes = []
    for number in range(5000):
        cpu, gibibytes = rng.choice([(32, 128), (64, 256), (64, 512), (96, 384)])
        labels = {"zone": f"z{number % 3}", "disk": rng.choice(["ssd", "ssd", "hdd"])}
        capacity = {"cpu": cpu, "memory": gibibytes << 30}
        nodes.append({"name": f"n{number}", "capacity": capacity, "labels": labels})
    workloads: list[Json] = []
    left = 50_000
    while left > 0:
        count = min(left, rng.choice([1, 1, 2, 3, 3, 6, 6, 12, 30]))
        cores = rng.choice([0.25, 0.5, 1, 1, 2, 2, 4, 4, 8, 16])
        requests = {"cpu": cores, "memory": int(cores * rng.choice([2, 4, 4, 8]) * 2**30)}
        spec: Json = {"name": f"w{len(workloads)}", "count": count, "requests": requests}
        if rng.random() < 0.2:
            spec["constraints"] = [{"attribute": "disk", "value": "ssd"}]
        if count > 1 and rng.random() < 0.3:
            spec["anti_affinity"] = [{}]
        if count > 2 and rng.random() < 0.3:
            spec["spread"] = [{"attribute": "zone"}]
        if count == 1 and rng.random() < 0.05:
            spec["disruption_limit"] = 0
        workloads.append(spec)
        left -= count
    return scatter(rng, nodes, workloads)


def openb_fleet(folder: Path) -> Json:
    """Every second pod of the trace, placed by the default policy, which spreads them."""
    lines = (folder / "openb_pod_list_default.csv").read_text().splitlines()
    with tempfile.TemporaryDirectory() as scratch:
        pods, placed = Path(scratch, "pods.csv"), Path(scratch, "placed.json")
        pods.write_text("\n".join(lines[::2]))
        nodes = folder / "openb_node_list_gpu_node.csv"
        command = ["billet", "place", str(nodes), str(pods), "--out", str(placed)]
        subprocess.run(command, check=False, stdout=subprocess.DEVNULL)
        fleet: Json = json.loads(placed.read_text())
    return fleet


def report(fleet: Json) -> None:
    plan, seconds = consolidate(fleet)
    nodes = plan["consolidation"]["nodes"]
    _, to_read = billet("status", fleet)
    excess = nodes["after"] / nodes["lower_bound"] - 1
    print(
        f"{len(fleet['allocations'])} replicas on {nodes['before']} nodes: {nodes['after']} after "
        f"{len(plan['moves'])} moves, {excess:.2%} over the bound "
        f"of {nodes['lower_bound']}; {seconds:.1f} s, {seconds / to_read:.1f}× `billet status`"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parts = parser.add_subparsers(dest="part", required=True)
    parts.add_parser("vector-packing").add_argument("folder", type=Path)
    parts.add_parser("small", help="needs ortools").add_argument("--seed", type=int, default=0)
    parts.add_parser("large")
    parts.add_parser("openb").add_argument("folder", type=Path)
    args = parser.parse_args()
    if args.part == "vector-packing":
        vector_packing(args.folder)
    elif args.part == "small":
        small_fleets(args.seed)
    else:
        report(large_fleet() if args.part == "large" else openb_fleet(args.folder))


if __name__ == "__main__":
    main()

"""Times `billet rebalance` beside Ganeti's hbal, and has each judge the other's result."""

import argparse
import json
import random
import subprocess
import tempfile
import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

GROUP = "11111111-1111-1111-1111-111111111111"
OWN_MEMORY = 4096


@dataclass
class Node:
    name: str
    memory: int
    disk: int
    cores: int
    free_memory: int
    free_disk: int
    reserves: Counter[str] = field(default_factory=Counter)


def lopsided(size: int) -> str:
    """A cluster in hbal's format: ten mirrored instances a node, unevenly spread, keeping N+1."""
    rng = random.Random(1)
    shapes = [rng.choice([(192 << 10, 3 << 20, 24), (256 << 10, 4 << 20, 32)]) for _ in range(size)]
    nodes = [
        Node(f"n{at:04}", memory, disk, cores, memory - OWN_MEMORY, disk)
        for at, (memory, disk, cores) in enumerate(shapes)
    ]
    popularity = [rng.random() + 0.05 for _ in nodes]
    instances: list[str] = []
    while len(instances) < 10 * size:
        primary, standby = rng.choices(nodes, popularity, k=2)
        memory, disk = rng.choice([2, 4, 8, 16]) << 10, rng.choice([20, 50, 100, 200]) << 10
        cores = rng.choice([1, 2, 4])
        if (
            primary is standby
            or primary.free_memory - memory <= max(primary.reserves.values(), default=0)
            or standby.free_memory <= standby.reserves[primary.name] + memory
            or min(primary.free_disk, standby.free_disk) < disk
        ):
            continue
        primary.free_memory -= memory
        primary.free_disk -= disk
        standby.free_disk -= disk
        standby.reserves[primary.name] += memory
        instances.append(
            f"i{len(instances):05}|{memory}|{disk}|{cores}|running|Y"
            f"|{primary.name}|{standby.name}|drbd||1"
        )
    rows = [
        f"{it.name}|{it.memory}|{OWN_MEMORY}|{it.free_memory}|{it.disk}|{it.free_disk}|{it.cores}"
        f"|N|{GROUP}|12||N|0|0|1.0"
        for it in nodes
    ]
    policy = "|128,1,1024,1,1,1|128,1,1024,1,1,1;32768,8,1048576,16,8,12|drbd,plain|8.0|64.0"
    return "\n".join(
        [f"default|{GROUP}|preferred||", "", *rows, "", *instances, "", "", policy, ""]
    )


def run(*command: str | Path) -> tuple[float, str]:
    start = time.perf_counter()
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return time.perf_counter() - start, output


def hbal_score(cluster: Path) -> str:
    _, output = run("hbal", "--quiet", "--verbose", "-t", cluster, "-l", "0")
    return output.partition("Initial score: ")[2].split()[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cluster", help="a .data file, or a number of nodes to generate")
    parser.add_argument("--billet", default="billet", help="the binary")
    parser.add_argument("--max-moves", default="10000")
    parser.add_argument("--hbal", action="store_true", help="run hbal too, and keep to its moves")
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        cluster, budget = Path(args.cluster), args.max_moves
        if args.cluster.isdigit():
            cluster = Path(folder, "cluster.data")
            cluster.write_text(lopsided(int(args.cluster)))

        def report(name: str, result: Path, moves: int, seconds: float, verdict: str = "") -> None:
            total = json.loads(run(args.billet, "status", result, "--json")[1])["balance"]["total"]
            verdict = verdict or (hbal_score(result) if args.hbal else "-")
            print(f"{name:16}{moves:6}{seconds:10.2f}{verdict:>14}{total:14.8f}", flush=True)

        # The first run of a binary compiles the built-in plugins.
        run(args.billet, "rebalance", cluster, "--max-moves", "0")
        print(f"{'':16}{'moves':>6}{'seconds':>10}{'by hbal':>14}{'six parts':>14}")
        report("at the start", cluster, 0, 0)
        if args.hbal:
            seconds, output = run("hbal", "-t", cluster, "-l", budget, "-S", Path(folder, "hbal"))
            budget = output.partition("Solution length=")[2].split()[0]
            # It saves free memory stale, and so misjudges its own file.
            verdict = output.partition("improved from ")[2].split()[2] if int(budget) else ""
            report("hbal", Path(folder, "hbal.balanced"), int(budget), seconds, verdict)
        for weights in ("hbal", "default"):
            result = Path(folder, f"{weights}.data")
            options = ["--weights", weights, "--max-moves", budget, "--out", str(result), "--json"]
            seconds, output = run(args.billet, "rebalance", cluster, *options)
            report(f"billet, {weights}", result, len(json.loads(output)["moves"]), seconds)


if __name__ == "__main__":
    main()

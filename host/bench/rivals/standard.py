"""The standard fleet and workloads, as `billet-bench` makes them."""

import json
import random
from dataclasses import dataclass
from pathlib import Path

from .harness import Json, output

UNITS = {"Ti": 2**40, "Gi": 2**30, "Mi": 2**20, "Ki": 2**10, "m": 0.001}


def amount(quantity: Json) -> float:
    text = str(quantity)
    unit = next((unit for unit in UNITS if text.endswith(unit)), "")
    return float(text.removesuffix(unit)) * UNITS.get(unit, 1)


@dataclass
class Standard:
    folder: Path
    file: Path
    fleet: Json
    workloads: Json

    @staticmethod
    def write(nodes: int, folder: Path) -> Path:
        file = folder / f"fleet-{nodes}.json"
        if not file.exists():
            file.write_text(output(f"billet-bench fleet --nodes {nodes}", folder))
        return file

    @classmethod
    def of(cls, nodes: int, folder: Path) -> "Standard":
        file = cls.write(nodes, folder)
        return cls(
            folder,
            file,
            json.loads(file.read_text()),
            json.loads(output("billet-bench workloads", folder)),
        )

    def bench(self, line: str, times: int = 1) -> Json:
        nodes = len(self.fleet["nodes"]) * times
        return json.loads(output(f"billet-bench {line} --nodes {nodes}", self.folder))

    def queries(self) -> list[Json]:
        """Varied sizes, half of them with an affinity and a spread."""
        return self.stream("plain", 50) + self.stream("preferring", 50)

    def stream(self, kind: str, count: int) -> list[Json]:
        shapes = random.Random(1).choices(self.workloads[kind], k=count)
        return [shape | {"name": f"{kind}-{number}"} for number, shape in enumerate(shapes)]

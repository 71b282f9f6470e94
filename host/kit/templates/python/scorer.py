from dataclasses import dataclass
from typing import Annotated

from billet_sdk import UNKNOWN, VETO, Node, Scorer, Setup, clamp, export, is_unknown


@dataclass
class Config:
    limit: Annotated[float, "Degrees Celsius above which a node is refused"] = 80


@export
class Cooler(Scorer):
    """Prefers cool nodes, and refuses hot ones."""

    name = "my-scorer"

    def __init__(self, config: Config, setup: Setup) -> None:
        if config.limit <= 0:
            raise ValueError("limit must be above 0")
        self.limit = config.limit
        setup.range(0, 100).may_veto()
        # `billet plugin inputs` lists all that a scorer can read.
        self.temp = setup.number("node.metric.temp")

    def score(self, node: Node) -> float:
        temp = node[self.temp]
        if is_unknown(temp):
            return UNKNOWN
        if temp > self.limit:
            return VETO
        return clamp(100 * (1 - temp / self.limit), 0, 100)

    def explain(self, node: Node) -> str:
        temp = node[self.temp]
        return "no temperature" if is_unknown(temp) else f"{temp:g} °C"

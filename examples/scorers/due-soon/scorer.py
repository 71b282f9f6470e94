"""For a policy's `order`: the workload with the least time to spare goes first.

A workload says how soon after submission it must end with a label, such as `due_hours: "8"`.
"""

from dataclasses import dataclass
from typing import Annotated

from billet_sdk import Node, Scorer, Setup, clamp, export, is_unknown


@dataclass
class Config:
    usual_hours: Annotated[float, "When a workload without a valid label is due"] = 72


def hours(seconds: float) -> float:
    return 0 if is_unknown(seconds) else seconds / 3600


@export
class DueSoon(Scorer):
    """Orders waiting workloads by the time that they have to spare."""

    name = "due-soon"

    def __init__(self, config: Config, setup: Setup) -> None:
        self.config = config
        setup.range(-10_000, 10_000)
        self.due = setup.text("waiting.label.due_hours")
        self.waited = setup.number("waiting.waited")
        self.duration = setup.number("waiting.duration")

    def spare_hours(self, node: Node) -> float:
        # An exception would be a fault, so one bad label would undo the order for everyone.
        label = node[self.due] or ""
        due = float(label) if label.isdecimal() else self.config.usual_hours
        return due - hours(node[self.waited]) - hours(node[self.duration])

    def score(self, node: Node) -> float:
        return clamp(-self.spare_hours(node), -10_000, 10_000)

    def explain(self, node: Node) -> str:
        return f"{self.spare_hours(node):.1f} h to spare"

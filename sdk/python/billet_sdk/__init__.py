"""Write a Billet scorer: subclass `Scorer` in `scorer.py`, and mark it with `@export`."""

from ._inputs import Input, Node, Setup
from ._scorer import UNKNOWN, VETO, NoConfig, Scorer, clamp, export, is_unknown

__all__ = [
    "UNKNOWN",
    "VETO",
    "Input",
    "NoConfig",
    "Node",
    "Scorer",
    "Setup",
    "clamp",
    "export",
    "is_unknown",
]

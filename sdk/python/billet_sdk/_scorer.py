"""The class that an author writes."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, TypeVar

from ._inputs import Node

VETO = -math.inf
"""The score that refuses a node. Declare it first, with `Setup.may_veto`."""

UNKNOWN = math.nan
"""The score of a node that the scorer cannot judge. The policy says what it counts as."""

is_unknown = math.isnan


def clamp(value: float, lowest: float, highest: float) -> float:
    """Unlike `min` and `max`, this keeps an unknown value unknown."""
    return lowest if value < lowest else highest if value > highest else value  # noqa: FURB136


@dataclass
class NoConfig:
    """The config of a scorer that has no settings."""


class Scorer(ABC):
    """Scores nodes for a workload, from each node's inputs and the config alone.

    A subclass defines `__init__(self, config, setup)`. The annotation of `config` is a dataclass,
    which a policy's `config` is checked against. Raise `ValueError` there to refuse a config.
    The first line of the subclass's docstring is the plugin's description.
    """

    name: ClassVar[str]
    version: ClassVar[str] = "0.1.0"

    @abstractmethod
    def score(self, node: Node) -> float:
        """A number in the declared range, `UNKNOWN` or `VETO`. Higher is better."""

    @abstractmethod
    def explain(self, node: Node) -> str:
        """A short phrase on why the node got its score."""


S = TypeVar("S", bound=type[Scorer])
exported: list[type[Scorer]] = []


def export(scorer: S) -> S:
    """Makes a `Scorer` the plugin."""
    exported.append(scorer)
    return scorer

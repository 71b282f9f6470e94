"""What a scorer declares when it is configured, and how it reads a node."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Generic, Literal, Protocol, TypeVar

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)
Shape = Literal["number", "text", "number list", "text list"]


class Input(int, Generic[T_co]):
    """Names one input; read it with `node[input]`."""


class Node(Protocol):
    """One candidate node. At run time it is a tuple, so a read costs next to no fuel."""

    def __getitem__(self, input: Input[T], /) -> T: ...


@dataclass
class Declared:
    name: str
    shape: Shape
    for_reasons: bool


class Setup:
    """Collects a scorer's inputs and its range, which is 0 to 100 unless it says otherwise."""

    def __init__(self) -> None:
        self.declared: list[Declared] = []
        self.lowest = 0.0
        self.highest = 100.0
        self.vetoes = False
        self._for_reasons = False

    def range(self, lowest: float, highest: float) -> Setup:
        """A score outside this range is a fault. An unknown one counts as `lowest` by default."""
        self.lowest, self.highest = float(lowest), float(highest)
        return self

    def may_veto(self) -> Setup:
        self.vetoes = True
        return self

    def number(self, name: str) -> Input[float]:
        """NaN where it is unknown."""
        return Input(self._declare(name, "number"))

    def text(self, name: str) -> Input[str | None]:
        return Input(self._declare(name, "text"))

    def number_list(self, name: str) -> Input[Sequence[float]]:
        return Input(self._declare(name, "number list"))

    def text_list(self, name: str) -> Input[Sequence[str]]:
        return Input(self._declare(name, "text list"))

    @contextmanager
    def for_reasons(self) -> Iterator[None]:
        """Inputs declared inside reach `explain` alone; `score` reads them as unknown or empty."""
        outer, self._for_reasons = self._for_reasons, True
        try:
            yield
        finally:
            self._for_reasons = outer

    def _declare(self, name: str, shape: Shape) -> int:
        for slot, known in enumerate(self.declared):
            if (known.name, known.shape) == (name, shape):
                known.for_reasons &= self._for_reasons
                return slot
        self.declared.append(Declared(name, shape, self._for_reasons))
        return len(self.declared) - 1

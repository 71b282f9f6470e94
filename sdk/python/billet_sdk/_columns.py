"""Turns the columns of one call into a tuple for each node."""

import math
from collections.abc import Iterable
from itertools import pairwise, repeat
from typing import Any

from wit_world.imports import types

from ._inputs import Declared, Shape

ABSENT: dict[Shape, object] = {
    "number": math.nan,
    "text": None,
    "number list": (),
    "text list": (),
}
SHAPES: dict[type, Shape] = {
    types.Column_Number: "number",
    types.Column_Numbers: "number",
    types.Column_Text: "text",
    types.Column_Texts: "text",
    types.Column_NumberList: "number list",
    types.Column_NumberLists: "number list",
    types.Column_TextList: "text list",
    types.Column_TextLists: "text list",
}


def _values(column: types.Column, rows: int) -> Iterable[object]:
    if isinstance(column, types.Column_Numbers):
        return column.value
    if isinstance(column, types.Column_Texts):
        return map(dict(enumerate(column.value.values)).get, column.value.codes)
    if isinstance(column, types.Column_NumberLists | types.Column_TextLists):
        lists = column.value
        return [lists.values[start:end] for start, end in pairwise(lists.offsets)]
    return repeat(column.value, rows)


def nodes(declared: list[Declared], batch: types.Batch) -> Iterable[Any]:
    """The host sends the inputs of `score`, and to `explain` also those for reasons."""
    columns: list[Iterable[object]] = [repeat(ABSENT[it.shape], batch.rows) for it in declared]
    sent = sorted(range(len(declared)), key=lambda slot: declared[slot].for_reasons)
    for slot, column in zip(sent, batch.columns, strict=False):
        asked, shape = declared[slot], SHAPES[type(column)]
        if shape != asked.shape:
            raise TypeError(f"input {asked.name} is a {shape}, but was declared as a {asked.shape}")
        columns[slot] = _values(column, batch.rows)
    return zip(*columns, strict=True) if columns else repeat((), batch.rows)

"""Turns a config dataclass into a JSON Schema, and a policy's config into an instance of it."""

import dataclasses
import json
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

SCALARS: dict[object, str] = {
    bool: "boolean",
    int: "integer",
    float: "number",
    str: "string",
    NoneType: "null",
}


def schema(kind: Any) -> dict[str, Any]:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is Annotated:
        return schema(arguments[0]) | {"description": str(arguments[1])}
    if origin is Literal:
        return {"enum": list(arguments)}
    if origin in (Union, UnionType):
        return {"anyOf": [schema(option) for option in arguments]}
    if origin is list:
        return {"type": "array", "items": schema(arguments[0])}
    if origin is dict:
        return {"type": "object", "additionalProperties": schema(arguments[1])}
    if dataclasses.is_dataclass(kind):
        return _record_schema(kind)
    if kind in SCALARS:
        return {"type": SCALARS[kind]}
    raise TypeError(
        f"a config cannot hold {kind}; use bool, int, float, str, None, Literal, "
        "list[T], dict[str, T] or a dataclass"
    )


def _record_schema(kind: Any) -> dict[str, Any]:
    hints = get_type_hints(kind, include_extras=True)
    properties = {field.name: schema(hints[field.name]) for field in dataclasses.fields(kind)}
    for field in dataclasses.fields(kind):
        if type(field.default) in SCALARS:
            properties[field.name]["default"] = field.default
    return {
        "type": "object",
        "properties": properties,
        "required": _required(kind),
        "additionalProperties": False,
    }


def _required(kind: Any) -> list[str]:
    return [
        field.name
        for field in dataclasses.fields(kind)
        if field.default is field.default_factory is dataclasses.MISSING
    ]


def read(kind: Any, value: Any, path: str = "config") -> Any:
    """Raises `ValueError`, naming the field, if `value` is not of that kind."""
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is Literal and value in arguments:
        return value
    if origin in (Union, UnionType):
        errors = []
        for option in arguments:
            try:
                return read(option, value, path)
            except ValueError as error:
                errors.append(error)
        raise errors[0]
    if origin is list and isinstance(value, list):
        return [read(arguments[0], item, f"{path}[{at}]") for at, item in enumerate(value)]
    if origin is dict and isinstance(value, dict):
        return {key: read(arguments[1], item, f"{path}.{key}") for key, item in value.items()}
    if dataclasses.is_dataclass(kind) and isinstance(value, dict):
        return _read_record(kind, value, path)
    if type(value) is kind or (kind is float and type(value) is int):
        return float(value) if kind is float else value
    expected = schema(kind).get("type") or f"one of {json.dumps(arguments)}"
    raise ValueError(f"{path} is {json.dumps(value)}; expected {expected}")


def _read_record(kind: Any, value: dict[str, Any], path: str) -> Any:
    hints = get_type_hints(kind)
    known = [field.name for field in dataclasses.fields(kind)]
    for key in value:
        if key not in known:
            raise ValueError(f"unknown field {path}.{key}; expected: {', '.join(known) or 'none'}")
    for key in _required(kind):
        if key not in value:
            raise ValueError(f"missing field {path}.{key}")
    return kind(**{key: read(hints[key], item, f"{path}.{key}") for key, item in value.items()})

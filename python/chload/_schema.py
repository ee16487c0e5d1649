"""The `schema=` keyword, in a form from which the native module makes an Arrow schema.

The library chooses the column type of each field, and converts and checks each value.
"""

from __future__ import annotations

import dataclasses
import datetime as dt
import enum
import types
import typing
import uuid
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from typing import Any, NamedTuple

from ._extras import require
from .errors import ConfigError

UNKNOWN = "unknown"
"""The kind of a field whose column type follows the data."""

# In order: a bool is also an int, and a datetime also a date.
_SCALAR_KINDS: dict[type, str] = {
    bool: "bool",
    int: "int",
    float: "float",
    Decimal: "decimal",
    str: "text",
    bytes: "text",
    dt.datetime: "timestamp",
    dt.date: "date",
    dt.time: "int",
    dt.timedelta: "int",
    uuid.UUID: "uuid",
}


class Field(NamedTuple):
    """A field of a class. The native module has an Arrow type for each `kind`."""

    kind: str
    members: tuple[Field, ...] = ()
    """The item of a `list`, or the key and the value of a `map`."""
    nullable: bool = False
    name: str = ""


class Fields(list[Field]):
    """The fields of a class."""


class Arrow(NamedTuple):
    """An Arrow schema."""

    schema: object
    extensions: list[str]
    """The names of its extension types that PyArrow has registered. They are declared as text."""


def declare(schema: Any, native: bool) -> Arrow | Fields:
    """An Arrow schema, or the fields of a class. `native` is for `nested="native"`."""
    if isinstance(schema, type) and isinstance(getattr(schema, "model_fields", None), Mapping):
        hints = {name: field.annotation for name, field in schema.model_fields.items()}  # type: ignore[attr-defined]
    elif isinstance(schema, type) and dataclasses.is_dataclass(schema):
        resolved = typing.get_type_hints(schema)
        hints = {field.name: resolved[field.name] for field in dataclasses.fields(schema)}
    elif isinstance(schema, Arrow | Fields):
        return schema
    elif hasattr(schema, "__arrow_c_schema__"):
        pa = require("pyarrow", "an Arrow schema")
        return Arrow(schema, list(_extensions(pa.struct(list(pa.schema(schema))))))
    else:
        raise ConfigError("`schema` must be a PyArrow schema, a dataclass or a pydantic model")
    return Fields(_field(hint, native)._replace(name=name) for name, hint in hints.items())


def _extensions(arrow_type: Any) -> Iterator[str]:
    if hasattr(arrow_type, "extension_name"):
        yield arrow_type.extension_name
    for index in range(arrow_type.num_fields):
        yield from _extensions(arrow_type.field(index).type)


def scalar_kind(hint: Any) -> str:
    """The kind for a Python class. It is `UNKNOWN` if the values are nested or of any class."""
    if not isinstance(hint, type) or typing.get_origin(hint):
        return UNKNOWN
    if issubclass(hint, enum.Enum):
        return _kind_of_values(member.value for member in hint)
    for scalar, kind in _SCALAR_KINDS.items():
        if issubclass(hint, scalar):
            return kind
    return UNKNOWN


def _kind_of_values(values: Iterable[Any]) -> str:
    kinds = {scalar_kind(type(value)) for value in values if value is not None}
    return kinds.pop() if len(kinds) == 1 else UNKNOWN


def _field(hint: Any, native: bool) -> Field:
    origin = typing.get_origin(hint)
    arguments = typing.get_args(hint)
    if origin is typing.Annotated:
        return _field(arguments[0], native)
    if origin is typing.Literal:
        return Field(_kind_of_values(arguments), nullable=None in arguments)
    if origin in (typing.Union, types.UnionType):
        return _union(arguments, native)
    if (kind := scalar_kind(hint)) != UNKNOWN:
        return Field(kind)
    if not native:
        return Field("text" if _is_nested(hint) else UNKNOWN)
    members = tuple(_field(argument, native) for argument in arguments)
    if any(member.kind == UNKNOWN for member in members):
        return Field(UNKNOWN)
    if origin in (list, set) and len(members) == 1:
        return Field("list", members)
    if origin is dict and len(members) == 2:
        return Field("map", members)
    return Field(UNKNOWN)


def _union(alternatives: tuple[Any, ...], native: bool) -> Field:
    """The field that all alternatives but `None` agree on."""
    hints = [hint for hint in alternatives if hint is not types.NoneType]
    fields = {_field(hint, native)._replace(nullable=False) for hint in hints}
    common = fields.pop() if len(fields) == 1 else Field(UNKNOWN)
    return common._replace(nullable=types.NoneType in alternatives)


def _is_nested(hint: Any) -> bool:
    return (
        typing.get_origin(hint) is not None
        or hint in (list, dict, tuple, set)
        or dataclasses.is_dataclass(hint)
        or hasattr(hint, "model_fields")
    )

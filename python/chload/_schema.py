"""The `schema=` keyword: declared fields as ClickHouse types.

The types go to the library as `type=`, so it is the library that converts and checks each value.
"""

from __future__ import annotations

import dataclasses
import datetime as dt
import enum
import re
import types
import typing
import uuid
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from ._extras import is_instance, require
from ._keywords import names
from .errors import ConfigError

# In order: a bool is also an int, and a datetime also a date.
_SCALARS: dict[type, str] = {
    bool: "Bool",
    int: "Int64",
    float: "Float64",
    Decimal: "Decimal(38, 9)",
    str: "String",
    bytes: "String",
    dt.datetime: "DateTime64(6, 'UTC')",
    dt.date: "Date32",
    dt.time: "Int64",
    dt.timedelta: "Int64",
    uuid.UUID: "UUID",
}
_UNIT_DIGITS = {"s": 0, "ms": 3, "us": 6, "ns": 9}
_NEVER_NULL = ("Array(", "Tuple(", "Map(", "Nullable(", "LowCardinality(Nullable(")


def apply(keywords: dict[str, Any]) -> list[str]:
    """Turn `schema` into `type`, in place, and return the input columns that it declares."""
    if "schema" not in keywords:
        return []
    declared = _fields(keywords.pop("schema"), native=keywords.get("nested") == "native")
    types = {
        name: nullable(kind) if optional and not _is_key(name, keywords) else kind
        for name, (kind, optional) in declared.items()
        if kind is not None
    }
    keywords["type"] = {**types, **keywords.pop("type", {}), **keywords.pop("types", {})}
    keywords.setdefault("cast", True)
    renames = {**keywords.get("rename", {}), **keywords.get("renames", {})}
    old_names = {new: old for old, new in renames.items()}
    return [old_names.get(name, name) for name in declared]


def scalar_type(kind: Any) -> str | None:
    """The column type for a Python class, or `None` if its values are nested or of any kind."""
    if not isinstance(kind, type) or typing.get_origin(kind):
        return None
    if issubclass(kind, enum.Enum):
        return _common([member.value for member in kind])
    return next((name for own, name in _SCALARS.items() if issubclass(kind, own)), None)


def nullable(kind: str) -> str:
    """The type that also holds null, if there is one."""
    if kind == "LowCardinality(String)":
        return "LowCardinality(Nullable(String))"
    return kind if kind.startswith(_NEVER_NULL) else f"Nullable({kind})"


def _is_key(name: str, keywords: Mapping[str, Any]) -> bool:
    """Whether the layout depends on the column, so that it cannot be nullable."""
    layout = ("partition_by", "order_by", "key", "engine", "ttl", "shard_by")
    word = re.compile(rf"(?<![\w]){re.escape(name)}(?![\w(])")
    return any(word.search(text) for key in layout for text in names(keywords.get(key, ())))


def _fields(schema: Any, native: bool) -> dict[str, tuple[str | None, bool]]:
    """For each field its type, or `None` to follow the data, and whether it may be null."""
    if isinstance(schema, type) and isinstance(getattr(schema, "model_fields", None), Mapping):
        hints = {name: own.annotation for name, own in schema.model_fields.items()}  # type: ignore[attr-defined]
    elif isinstance(schema, type) and dataclasses.is_dataclass(schema):
        resolved = typing.get_type_hints(schema)
        hints = {own.name: resolved[own.name] for own in dataclasses.fields(schema)}
    elif hasattr(schema, "__arrow_c_schema__"):
        pa = require("pyarrow", "an Arrow schema")
        return {own.name: (_arrow(pa, own, native), own.nullable) for own in pa.schema(schema)}
    else:
        raise ConfigError("`schema` must be a PyArrow schema, a dataclass or a pydantic model")
    return {name: _annotated(hint, native) for name, hint in hints.items()}


def _common(values: list[Any]) -> str | None:
    kinds = {scalar_type(type(value)) for value in values if value is not None}
    return kinds.pop() if len(kinds) == 1 else None


def _annotated(hint: Any, native: bool) -> tuple[str | None, bool]:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin is typing.Annotated:
        return _annotated(arguments[0], native)
    if origin is typing.Literal:
        return _common(list(arguments)), None in arguments
    if origin in (typing.Union, types.UnionType):
        kinds = {_annotated(own, native)[0] for own in arguments if own is not type(None)}
        return kinds.pop() if len(kinds) == 1 else None, type(None) in arguments
    if scalar := scalar_type(hint):
        return scalar, False
    is_nested = origin or hint in (list, dict, tuple, set) or dataclasses.is_dataclass(hint)
    if not native:
        return "String" if is_nested or hasattr(hint, "model_fields") else None, False
    members = [_annotated(own, native) for own in arguments]
    inner = [nullable(kind) if optional else kind for kind, optional in members if kind]
    container = {(list, 1): "Array", (set, 1): "Array", (dict, 2): "Map"}.get((origin, len(inner)))
    return container and f"{container}({', '.join(inner)})", False


def _arrow(pa: Any, field: Any, native: bool) -> str | None:
    def member(own: Any) -> str:
        kind = _arrow(pa, own, native) or "String"
        return nullable(kind) if own.nullable else kind

    kind, test = field.type, pa.types
    if test.is_dictionary(kind):
        text = test.is_string(kind.value_type) or test.is_large_string(kind.value_type)
        return (
            "LowCardinality(String)"
            if text
            else _arrow(pa, field.with_type(kind.value_type), native)
        )
    if is_instance(kind, "pyarrow", "UuidType"):
        return "UUID"
    if test.is_integer(kind):
        return f"{'Int' if test.is_signed_integer(kind) else 'UInt'}{kind.bit_width}"
    if test.is_floating(kind):
        return f"Float{max(kind.bit_width, 32)}"
    if test.is_decimal(kind):
        return f"Decimal({kind.precision}, {kind.scale})"
    if test.is_timestamp(kind):
        zone = kind.tz if kind.tz and kind.tz[0] not in "+-" else "UTC"
        return f"DateTime64({_UNIT_DIGITS[kind.unit]}, '{zone}')"
    if test.is_time(kind) or test.is_duration(kind) or test.is_null(kind):
        # A time's integer counts the data's own unit, so another one cannot be declared.
        return None
    if test.is_fixed_size_binary(kind):
        return f"FixedString({kind.byte_width})"
    if native and test.is_map(kind):
        return f"Map({member(kind.key_field)}, {member(kind.item_field)})"
    if native and test.is_struct(kind):
        return f"Tuple({', '.join(f'{quoted(own.name)} {member(own)}' for own in kind)})"
    if native and hasattr(kind, "value_field"):
        return f"Array({member(kind.value_field)})"
    return "Bool" if test.is_boolean(kind) else "Date32" if test.is_date(kind) else "String"


def quoted(name: str) -> str:
    """`name` as an identifier."""
    escaped = name.replace("\\", "\\\\").replace("`", "\\`")
    return f"`{escaped}`"

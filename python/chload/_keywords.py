"""Writing keywords as the JSON that the native module reads. The library checks them."""

from __future__ import annotations

import datetime as dt
import enum
import json
import operator
import os
from collections.abc import Iterable, Mapping
from typing import Any

from . import _native, _schema
from .errors import ConfigError
from .options import ScopeOptions
from .query import Query

_SCOPES = {*ScopeOptions.__annotations__, "present"} - {"on", "where", "params"}


def for_write(mode: str, keywords: Mapping[str, Any]) -> _native.WriteKeywords:
    """The checked keywords of a write."""
    if not isinstance(mode, str):
        raise ConfigError(f"`mode` must be text, and {mode!r} is not")
    given = without_none(keywords)
    given.pop("progress", None)
    if isinstance(given.get("key"), Iterable):
        given["key"] = names(given["key"])
    if isinstance(given.get("set"), Mapping):
        given["set"] = {name: _constant(value) for name, value in given["set"].items()}
    schema = None
    if "schema" in given:
        schema = _schema.declare(given.pop("schema"), native=given.get("nested") == "native")
        given.setdefault("cast", True)
        # Beside a schema, both spellings may be given at once.
        given["type"] = {**given.pop("type", {}), **given.pop("types", {})}
    return _native.WriteKeywords(mode, encode(_with_text_bounds(given)), schema)


def for_results(mode: str, keywords: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords for a function's result, which replaces all rows unless they name a scope."""
    given = without_none(keywords)
    if mode == "replace":
        given.setdefault("allow_empty", True)
        if not given.keys() & _SCOPES:
            given["all"] = True
    return given


def for_retries(mode: str, keywords: Mapping[str, Any], run: str) -> dict[str, Any]:
    """`keywords`, with which an append lands once however often a framework retries its `run`."""
    given = without_none(keywords)
    if mode != "append" or "load_id" in given:
        return given
    # A retry computes its rows anew, and they may come in another order.
    return {"load_id": run, "trust_load_id": True, **given}


def scope_of(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Those of `keywords` that choose rows."""
    names = {*ScopeOptions.__annotations__, "params"}
    return {name: value for name, value in keywords.items() if name in names}


def for_rows(call: str, keywords: Mapping[str, Any]) -> _native.RowKeywords:
    """The checked keywords of a read, a count or a delete."""
    return _native.RowKeywords(call, encode(_with_text_bounds(without_none(keywords))))


def for_query(query: Query) -> str:
    """A query and its parameters."""
    return encode(_with_text_bounds({"query": query.sql, "params": query.params}))


def without_none(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords that count as given."""
    return {name: value for name, value in keywords.items() if value is not None}


def names(given: str | Iterable[str]) -> list[str]:
    """A list of columns from one name or several."""
    listed = [given] if isinstance(given, str) else list(given)
    for name in listed:
        if not isinstance(name, str):
            raise ConfigError(f"a name must be text, and {name!r} is not")
    return listed


def seconds(given: float | dt.timedelta) -> float:
    """A length of time in seconds."""
    return given.total_seconds() if isinstance(given, dt.timedelta) else given


def encode(keywords: Mapping[str, Any]) -> str:
    """`keywords` as JSON. An error names the keyword and never its value, which may be secret."""
    given = without_none(keywords)
    return json.dumps({name: _plain(name, value) for name, value in given.items()})


def _plain(name: str, value: Any) -> Any:
    if value is None or isinstance(value, str | bool | int | float):
        return value
    if isinstance(value, dt.timedelta):
        return value.total_seconds()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return {str(key): _plain(name, item) for key, item in value.items()}
    if _is_collection(value):
        return [_plain(name, item) for item in value]
    if hasattr(value, "__index__"):
        return operator.index(value)
    raise ConfigError(f"`{name}` cannot be a {type(value).__name__}")


def _is_collection(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes)


def _with_text_bounds(given: dict[str, Any]) -> dict[str, Any]:
    """`given`, with the bounds, values and parameters of its scope written as text."""
    # A set has no order, and a dict would give its keys as the bounds.
    if not isinstance(given.get("window", ()), tuple | list):
        raise ConfigError("`window` must be a pair: the first period and the last")
    for name in given.keys() & {"from_", "to", "until"}:
        given[name] = _bound(given[name])
    for name in given.keys() & {"window", "value", "values"}:
        bounds = given[name] if _is_collection(given[name]) else [given[name]]
        given[name] = [_bound(bound) for bound in bounds]
    for name in given.keys() & {"param", "params"}:
        if isinstance(given[name], Mapping):
            given[name] = {key: _param(value) for key, value in given[name].items()}
    return given


def _constant(value: Any) -> Any:
    return value.isoformat() if isinstance(value, dt.date) else value


def _param(value: Any) -> Any:
    if isinstance(value, dt.datetime):
        # An instant goes as seconds, so that the zone of its placeholder cannot move it.
        return f"{value.timestamp():.6f}".removesuffix(".000000") if value.tzinfo else str(value)
    if _is_collection(value):
        return [_param(item) for item in value]
    return value if isinstance(value, int | float) else _bound(value)


def _bound(value: object) -> str:
    if isinstance(value, enum.Enum):
        return _bound(value.value)
    if value is None or isinstance(value, bytes):
        raise ConfigError(f"a scope cannot hold {value!r}; give text, numbers, dates or datetimes")
    if isinstance(value, dt.date):
        return value.isoformat()
    return str(value).lower() if isinstance(value, bool) else str(value)

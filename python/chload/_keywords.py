"""Checking keywords, and writing them as the JSON that the native module reads."""

from __future__ import annotations

import datetime as dt
import enum
import json
import operator
import os
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from . import _native
from .errors import ConfigError
from .options import AnyWriteOptions, AppendOptions, ReplaceOptions, RowOptions, UpsertOptions

SCOPES = ("all", "present", "window", "from_", "values", "value")

_OF_MODE = {
    "append": frozenset(AppendOptions.__annotations__),
    "replace": frozenset(ReplaceOptions.__annotations__),
    "upsert": frozenset([*UpsertOptions.__annotations__, "key"]),
}
_OF_ANY_MODE = frozenset(AnyWriteOptions.__annotations__)

# The library's own list decides which options it takes, so that it can gain some on its own.
_OF_THE_LIBRARY = frozenset(_native.option_keys())
_OF_THE_PACKAGE = frozenset(
    [*RowOptions.__annotations__, "present", "load_id", "key", "duplicates", "schema", "progress"]
)


def for_write(mode: str, keywords: Mapping[str, Any]) -> dict[str, Any]:
    """The checked keywords of a write, without those that are `None`."""
    if mode not in _OF_MODE:
        raise ConfigError(f"`mode` is {mode!r}, which is not one of {', '.join(_OF_MODE)}")
    given = _known(mode, keywords, _OF_THE_LIBRARY | _OF_THE_PACKAGE)
    for name in sorted(given.keys() & (_OF_ANY_MODE - _OF_MODE[mode])):
        modes = " and ".join(other for other, own in _OF_MODE.items() if name in own)
        raise ConfigError(f"`{name}` is a keyword of {modes}, not of {mode}")
    if mode == "upsert":
        given["key"] = names(given.get("key", ()))
        if not given["key"]:
            raise ConfigError("an upsert needs `key`, the columns that identify a row")
    if mode == "replace":
        given = _with_scope(given, needed_by=mode)
    return {**given, "mode": mode}


def for_rows(call: str, keywords: Mapping[str, Any]) -> dict[str, Any]:
    """The checked keywords of a read, a count or a delete."""
    given = _known(call, keywords, RowOptions.__annotations__)
    return _with_scope(given, needed_by=call if call == "delete" else None)


def names(given: str | Iterable[str]) -> list[str]:
    """A list of columns from one name or several."""
    return [given] if isinstance(given, str) else list(given)


def seconds(given: float | dt.timedelta) -> float:
    """A length of time in seconds."""
    return given.total_seconds() if isinstance(given, dt.timedelta) else given


def encode(keywords: Mapping[str, Any]) -> str:
    """`keywords` as JSON. An error names the keyword and never its value, which may be secret."""

    def plain(name: str, value: Any) -> Any:
        if value is None or isinstance(value, str | bool | int | float):
            return value
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if isinstance(value, Mapping):
            return {str(key): plain(name, item) for key, item in value.items()}
        if isinstance(value, Iterable) and not isinstance(value, bytes):
            return [plain(name, item) for item in value]
        if hasattr(value, "__index__"):
            return operator.index(value)
        raise ConfigError(f"`{name}` cannot be a {type(value).__name__}")

    return json.dumps({name: plain(name, v) for name, v in keywords.items() if v is not None})


def refuse_unknown(call: str, given: Iterable[str], known: Collection[str]) -> None:
    """Raise for the first keyword that is not known, with the nearest one that is."""
    for name in given:
        if name not in known:
            from difflib import get_close_matches

            near = get_close_matches(name, known, n=1)
            hint = f"did you mean `{near[0]}`?" if near else None
            if name == "dry_run":
                hint = "`plan` shows what a write or a delete would do"
            raise ConfigError(f"{call} has no keyword `{name}`", hint=hint)


def _known(call: str, keywords: Mapping[str, Any], known: Collection[str]) -> dict[str, Any]:
    given = {name: value for name, value in keywords.items() if value is not None}
    refuse_unknown(call, given, known)
    return given


def _with_scope(given: dict[str, Any], needed_by: str | None) -> dict[str, Any]:
    """Check that the keywords name one scope, and spell its bounds as text."""
    for switch in ("all", "present"):
        if not isinstance(given.get(switch, True), bool):
            raise ConfigError(f"`{switch}` must be True or False")
        if given.get(switch) is False:
            del given[switch]
    chosen = [name for name in SCOPES if name in given]
    if len(chosen) > 1:
        raise ConfigError(f"`{chosen[0]}` and `{chosen[1]}` are two scopes; give one")
    if len(given.keys() & {"to", "until"}) != ("from_" in given):
        raise ConfigError("a window is `from_` with one of `to` and `until`, or `window=(a, b)`")
    if not chosen and (needed_by or "on" in given):
        present = ", present=True" if needed_by == "replace" else ""
        raise ConfigError(
            f"{needed_by or '`on`'} needs a scope",
            hint=f"give window=(first, last), values=[...]{present} or all=True",
        )
    if "window" in given:
        window = given.pop("window")
        if not isinstance(window, tuple | list) or len(window) != 2:
            raise ConfigError("`window` must be a pair: the first period and the last")
        given["from_"], given["to"] = window
    for name in given.keys() & {"from_", "to", "until"}:
        given[name] = _bound(given[name])
    for name in given.keys() & {"value", "values"}:
        values = given.pop(name)
        many = isinstance(values, Iterable) and not isinstance(values, str | bytes)
        given["values"] = [_bound(value) for value in (values if many else [values])]
    return given


def _bound(value: object) -> str:
    if isinstance(value, enum.Enum):
        return _bound(value.value)
    if value is None or isinstance(value, bytes):
        raise ConfigError(f"a scope cannot hold {value!r}; give text, numbers, dates or datetimes")
    if isinstance(value, dt.date):
        return value.isoformat()
    return str(value).lower() if isinstance(value, bool) else str(value)

"""Exceptions by kind. After any but `PartialWriteError`, the target is as it was."""

from __future__ import annotations

import builtins
import json
import re
from collections.abc import Sequence


class Error(Exception):
    """The base of every exception of this package. A field that does not apply is `None`."""

    message: str
    """What failed, without the place and the hint."""
    hint: str | None
    """What to do about it."""
    table: str | None = None
    """The table that was being written, as `database.table`."""
    code: int | None = None
    """ClickHouse's error code, if the server reported the failure."""
    file: str | None = None
    """The input file that holds the problem."""
    row: int | None
    """The row of a typed input, counted from 1."""
    line: int | None = None
    """The line of a text file, counted from 1."""
    column: str | None
    """The column's name."""
    value: str | None = None
    """The offending value as text, shortened if it is long."""
    partitions: Sequence[str] = ()
    """For a `PartialWriteError`, the ids of the partitions not known to be published."""
    retryable: bool = False
    """Whether the same write is safe to run again, and may then succeed without anyone's help."""

    def __init__(
        self,
        message: str,
        *,
        hint: str | None = None,
        row: int | None = None,
        column: str | None = None,
    ) -> None:
        self.message = message
        self.hint = hint
        self.row = row
        self.column = column
        parts = [f"row {row}" if row else "", f"column `{column}`" if column else ""]
        place = ", ".join(filter(None, parts))
        text = f"{place}: {message}" if place else message
        super().__init__(f"{text}\n  hint: {hint}" if hint else text)


class ConfigError(Error, ValueError):
    """Options contradict each other, the input or the table."""


class InputError(Error):
    """An input is missing, damaged, or of a kind that is not read."""


class SchemaError(Error):
    """The input's columns do not suit the table under the chosen policy."""


class DataError(Error):
    """A value cannot be stored or returned exactly."""


class TableNotFoundError(Error):
    """The table does not exist."""


class ConnectionError(Error, builtins.ConnectionError):
    """The server could not be reached, or the exchange with it broke off."""


class AccessError(Error):
    """The server refused the credentials, or the user lacks a grant."""


class ServerError(Error):
    """The server refused a statement; see `code`."""


class ConflictError(Error):
    """Another writer changed the table under this one. Running again is safe."""


class StorageError(Error):
    """A local disk or an object store failed."""


class CancelledError(Error):
    """The work was cancelled."""


class PartialWriteError(Error):
    """The target was altered or partly published, or the outcome is unknown; see `partitions`."""


class InternalError(Error):
    """A bug in chload itself."""


class LoadWarning(UserWarning):
    """Something to know about a write that succeeded. It is also in `Report.warnings`."""


def _as_keywords(hint: str) -> str:
    """Respell the command's flags in a hint, where the keyword's value is plain."""
    from . import _native

    declared = json.loads(_native.declared_options())
    for option in declared["defaults"] + declared["connection"]:
        flag = f"--{option['flag']}"
        if option["is_switch"]:
            hint = hint.replace(f"{flag}=false", f"{option['key']}=False")
            hint = re.sub(rf"{flag}=(\w+)", rf'{option["key"]}="\1"', hint)
            hint = re.sub(rf"{flag}\b", f"{option['key']}=True", hint)
        for word in option["words"]:
            hint = re.sub(rf"{flag} {word}\b", f'{option["key"]}="{word}"', hint)
    return re.sub(r"--(url|local)\b ?(DIR)?", lambda flag: f"{flag[1]}={flag[2] or '... '}", hint)


def _build(kind: str, text: str, fields: str) -> Error:
    """The exception for an error of the library. The native module calls this."""
    values = json.loads(fields)
    if hint := values["hint"]:
        values["hint"] = _as_keywords(hint)
        text = text.removesuffix(hint) + values["hint"]
    error: Error = globals().get(f"{kind}Error", Error)(text)
    vars(error).update(values)
    return error

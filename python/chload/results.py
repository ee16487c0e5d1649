"""What calls return. The fields are those of the command's `--json` output."""

from __future__ import annotations

import json
import logging
import sys
import warnings
from dataclasses import dataclass, field, fields
from typing import Any, TypeVar

from .errors import LoadWarning


@dataclass(frozen=True, repr=False)
class SchemaChange:
    """One change to a table's columns. Types and defaults are ClickHouse SQL."""

    change: str
    """`add`, `drop`, `rename`, `widen`, `make_nullable`, `set_default` or `remove_default`."""
    column: str
    """The column's name before the change."""
    type: str | None = None
    """The type of an added column."""
    from_: str | None = None
    """The type before widening, or before becoming nullable."""
    to: str | None = None
    """The new type or name."""
    default: str | None = None
    """The new default."""

    def __repr__(self) -> str:
        return _brief(self)


@dataclass(frozen=True, repr=False)
class Refresh:
    """What a change does to the table of materialized views. A plan has no counts."""

    table: str
    """The table. A view with an inner table stands for that."""
    views: list[str]
    """The views that write into it."""
    slice: str
    """The rows that are computed again, in words."""
    rows_written: int
    """The rows that it gets."""
    rows_replaced: int
    """Its old rows that give way."""
    partitions_replaced: list[str]
    """Ids of the partitions that get new contents."""
    partitions_cleared: list[str]
    """Ids of the partitions that are left with no rows."""

    def __repr__(self) -> str:
        return _brief(self)


@dataclass(frozen=True)
class LoadedFile:
    """One file of a write's input."""

    name: str
    """Its path or URL."""
    bytes: int | None
    """Its size as it is stored. That of a pipe is not known."""


@dataclass(frozen=True, repr=False)
class _Outcome:
    table: str
    """The table, as `database.table`."""
    mode: str
    """`append`, `replace`, `upsert`, `delete` or `undo`."""
    rows_written: int = 0
    """Input rows written."""
    rows_outside: int = 0
    """Input rows outside the scope, which are not written."""
    rows_rejected: int = 0
    """Bad input rows that go to the rejects file."""
    rows_deleted: int = 0
    """Rows that a delete removes, or keys that an upsert deletes."""
    partitions_appended: list[str] = field(default_factory=list)
    """Ids of the partitions that an append adds rows to."""
    partitions_replaced: list[str] = field(default_factory=list)
    """Ids of the partitions that get new contents."""
    partitions_cleared: list[str] = field(default_factory=list)
    """Ids of the partitions that are left with no rows."""
    created: bool = False
    """Whether the write creates the table."""
    schema_changes: list[SchemaChange] = field(default_factory=list)
    """How the table's columns change."""
    warnings: list[str] = field(default_factory=list)
    """What the caller should know."""
    skipped: bool = False
    """Whether there is nothing to do: the input is absent, or has already landed."""


@dataclass(frozen=True, repr=False)
class _Run(_Outcome):
    atomic: bool = False
    """Whether readers saw the whole write at once."""
    seconds: float = 0.0
    """Wall time."""


@dataclass(frozen=True, repr=False)
class _DryRun(_Outcome):
    scope: str | None = None
    """The rows that would be replaced or deleted, in words."""
    input: list[str] = field(default_factory=list)
    """What was detected about the input."""
    sql: list[str] = field(default_factory=list)
    """The statements that would change something."""


# As the first base, its fields come last. So new ones go here, and no other changes its position.
@dataclass(frozen=True, repr=False)
class _Details:
    rows_inserted: int = field(default=0, kw_only=True)
    """Rows that an upsert writes for a new key."""
    rows_updated: int = field(default=0, kw_only=True)
    """Rows that an upsert writes for a key that the table has."""
    rows_stale: int = field(default=0, kw_only=True)
    """Input rows of an upsert that change nothing: late, repeated or superseded ones."""
    values_rounded: int = field(default=0, kw_only=True)
    """Values that are rounded to fit a column that `round` names."""
    values_defaulted: int = field(default=0, kw_only=True)
    """Nulls and omitted keys that take their column's default."""
    in_place: bool = field(default=False, kw_only=True)
    """Whether the old rows are deleted in the table itself, so that readers may see a gap."""
    rows_replaced: int = field(default=0, kw_only=True)
    """The table's old rows that give way to the written ones."""
    views: list[Refresh] = field(default_factory=list, kw_only=True)
    """The tables of materialized views that change with it."""
    kept_until: str | None = field(default=None, kw_only=True)
    """Until when the removed rows are kept for an undo, in RFC 3339."""
    undoes: str | None = field(default=None, kw_only=True)
    """For an undo, the id of the write that it takes back."""

    def __str__(self) -> str:
        return str(vars(self).get("_text") or repr(self))


@dataclass(frozen=True, repr=False)
class Report(_Details, _Run):
    """What a write or a delete did. `str()` gives the command's one-line summary."""

    id: str = field(default="", kw_only=True)
    """Its id in the history. The ids of its queries begin with `chload-` and this."""
    inputs: list[LoadedFile] = field(default_factory=list, kw_only=True)
    """The files that were read. Rows in memory and queries have none."""

    def __repr__(self) -> str:
        return _brief(self)


@dataclass(frozen=True, repr=False)
class Plan(_Details, _DryRun):
    """What a write or a delete would do. It prints as the command's `--dry-run` does."""

    def __repr__(self) -> str:
        return str(vars(self).get("_text") or _brief(self))


@dataclass(frozen=True, repr=False)
class HistoryEntry:
    """One write, delete or undo. `str()` gives the line that the command prints."""

    id: str
    """The id that its report has."""
    time: str
    """When it ended, in RFC 3339."""
    user: str
    """The ClickHouse user that made it."""
    table: str
    """The table, as `database.table`."""
    mode: str
    """`append`, `replace`, `upsert`, `delete` or `undo`."""
    scope: str | None
    """The rows that it replaced or deleted, in words."""
    inputs: list[str]
    """Its first files or its query, without secrets."""
    rows_written: int
    """The rows that it wrote."""
    rows_replaced: int
    """The old rows that gave way to them."""
    rows_deleted: int
    """The rows that it deleted."""
    views: list[str]
    """The tables of views that changed with it."""
    kept_until: str | None
    """Until when its old rows are kept, in RFC 3339."""
    undoes: str | None
    """For an undo, the id of the write that it took back."""
    undone: bool
    """Whether an undo has taken it back."""
    failed: bool
    """Whether it failed after it had begun to publish."""

    def __str__(self) -> str:
        return str(vars(self).get("_text") or repr(self))

    def __repr__(self) -> str:
        return _brief(self)


@dataclass(frozen=True)
class Check:
    """What `Destination.check` found."""

    url: str
    """The server's address."""
    user: str
    """The user that is logged in."""
    version: str
    """The server's version."""
    timezone: str
    """The server's time zone."""
    databases: list[str]
    """The databases that the user can see."""
    table: str | None
    """The table that was asked about."""
    exists: bool | None
    """Whether that table exists."""
    missing_grants: str | None
    """The `GRANT` statement for all that the user lacks to write to it."""
    grants_known: bool | None = None
    """Whether the server could say which grants the user has, as one before 25 cannot."""


@dataclass(frozen=True)
class Cleaned:
    """What `Destination.clean` did."""

    removed: list[str]
    """The temporary tables that were dropped."""
    finished: list[str]
    """The tables whose interrupted appends were finished."""
    spared: int
    """How many loads were left alone, because they are alive or too recent."""


_T = TypeVar("_T", Report, Plan, Check, Cleaned, SchemaChange, Refresh, HistoryEntry)


def _brief(result: Any) -> str:
    """A repr without the fields that are empty, and with long lists cut short."""

    def show(value: object) -> str:
        if isinstance(value, list) and len(value) > 6:
            return f"[{value[0]!r}, ... {len(value) - 2} more, {value[-1]!r}]"
        return repr(round(value, 3) if isinstance(value, float) else value)

    values = ((member.name, getattr(result, member.name)) for member in fields(result))
    shown = ", ".join(f"{name}={show(value)}" for name, value in values if value)
    return f"{type(result).__name__}({shown})"


def _from_values(kind: type[_T], values: dict[str, Any]) -> _T:
    names = {member.name.rstrip("_"): member.name for member in fields(kind)}
    return kind(**{name: values[key] for key, name in names.items() if key in values})


def _parse(kind: type[_T], data: str, text: str | None = None) -> _T:
    """A result from the library's JSON. `text` is what the command would print for it."""
    values = json.loads(data)
    values["schema_changes"] = [
        _from_values(SchemaChange, change) for change in values.get("schema_changes", ())
    ]
    if issubclass(kind, _Outcome):
        values["views"] = [_from_values(Refresh, refresh) for refresh in values["views"]]
    if issubclass(kind, Report):
        values["inputs"] = [LoadedFile(file["name"], file["bytes"]) for file in values["inputs"]]
    result = _from_values(kind, values)
    if text is not None:
        vars(result)["_text"] = text
    return result


def _warn_of(reports: list[Report]) -> list[Report]:
    """Log the reports, and issue their warnings at the first line of code outside this package."""
    level = 1
    frame = sys._getframe()
    while frame.f_back and frame.f_globals.get("__package__") == __package__:
        level += 1
        frame = frame.f_back
    for report in reports:
        logging.getLogger("chload").info("%s", report)
        for warning in report.warnings:
            warnings.warn(f"{report.table}: {warning}", LoadWarning, stacklevel=level)
    return reports

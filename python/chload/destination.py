"""One server, and all that can be done with it."""

from __future__ import annotations

import datetime as dt
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal, overload

from . import _input, _keywords, _native
from .errors import ConfigError
from .progress import _shown
from .query import Query
from .reader import Reader
from .results import Check, Cleaned, HistoryEntry, Plan, Report, _parse, _warn_of

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

    from ._input import Adapted, Data
    from ._local import Lease
    from .options import (
        AnyWriteOptions,
        AppendOptions,
        DeleteOptions,
        Mode,
        Names,
        ReplaceOptions,
        RowOptions,
        UpsertOptions,
    )

    _WriteArguments = tuple[str, Adapted, _native.WriteKeywords]


class Write:
    """One table of `Destination.write_all`, with a mode and keywords of its own."""

    def __init__(
        self,
        table: str,
        data: Data | None,
        *,
        mode: Mode | None = None,
        **options: Unpack[AnyWriteOptions],
    ) -> None:
        self.table = table
        self.data = data
        self.mode = mode
        self.options = options

    def __repr__(self) -> str:
        return f"Write({self.table!r}, <{type(self.data).__name__}>, mode={self.mode!r})"


class Destination:
    """A ClickHouse server, as `chload.connect` returns it.

    One serves any number of threads, and children after `fork`. A table is named `table` or
    `database.table`; a write creates both if they are missing. The data of a write is a pandas or
    Polars frame, Arrow data, a DuckDB relation, a list of dicts, an iterator of batches, paths,
    or a `Query`. The keywords are described in `chload.options`.
    """

    def __init__(self, native: _native.Destination, lease: Lease | None) -> None:
        self._open: _native.Destination | None = native
        self._lease = lease
        self._url = native.url

    @property
    def url(self) -> str:
        """The server's address, without credentials."""
        return self._url

    @property
    def local_password(self) -> str | None:
        """For a local server, the password with which other clients log in as `chload`."""
        return self._lease.server.password if self._lease else None

    @property
    def _server(self) -> _native.Destination:
        if self._open is None:
            raise ConfigError("the destination is closed", hint="connect again")
        return self._open

    def append(self, table: str, data: Data, **options: Unpack[AppendOptions]) -> Report:
        """Add rows. With a `load_id` they land once, however often this runs."""
        return self._write([_arguments(table, data, "append", options)], options)[0]

    def replace(self, table: str, data: Data, **options: Unpack[ReplaceOptions]) -> Report:
        """Put the input in place of the rows in a scope, which must be given.

        The scope is `window=(first, last)`, `from_` with `to` or `until`, `values`, `present`,
        `where` or `all=True`. Periods in it for which the input has no rows are cleared.
        """
        return self._write([_arguments(table, data, "replace", options)], options)[0]

    def upsert(
        self, table: str, data: Data, *, key: Names, **options: Unpack[UpsertOptions]
    ) -> Report:
        """Insert rows, or replace those that have the same values in the `key` columns."""
        arguments = _arguments(table, data, "upsert", {**options, "key": key})
        return self._write([arguments], options)[0]

    def write_all(
        self,
        writes: Mapping[str, Data | None] | Iterable[Write],
        *,
        mode: Mode = "append",
        **options: Unpack[AnyWriteOptions],
    ) -> list[Report]:
        """Write several tables, and return a report for each, in order.

        All are planned and staged before any is published, so bad input for one changes none.
        Data that is `None` skips its table without creating it. `mode` and the keywords apply to
        every table, unless its `Write` has its own.
        """
        if isinstance(writes, Mapping):
            writes = [Write(table, data) for table, data in writes.items()]
        every = list(writes)
        if not all(isinstance(write, Write) for write in every):
            raise ConfigError("write_all takes a dict of data by table, or a list of chload.Write")
        arguments = [
            _arguments(write.table, write.data, write.mode or mode, {**options, **write.options})
            for write in every
            if write.data is not None
        ]
        reports = iter(self._write(arguments, options))
        return [
            Report(write.table, write.mode or mode, skipped=True)
            if write.data is None
            else next(reports)
            for write in every
        ]

    def _write(self, writes: list[_WriteArguments], options: Mapping[str, Any]) -> list[Report]:
        with _shown(options.get("progress")) as progress:
            reports = self._server.write_all(writes, progress)
        return _warn_of([_parse(Report, *report) for report in reports])

    def plan(
        self,
        table: str,
        data: Data | None = None,
        *,
        mode: Mode | Literal["delete"] = "append",
        **options: Unpack[AnyWriteOptions],
    ) -> Plan:
        """Return what a write or a delete would do. Every row is checked, and nothing changes."""
        if mode == "delete":
            if data is not None:
                raise ConfigError("a delete takes no data")
            keywords = _keywords.for_rows(mode, options)
            return _parse(Plan, *self._server.delete(table, keywords, True))
        with _shown(options.get("progress")) as progress:
            plan = self._server.plan(_arguments(table, data, mode, options), progress)
        return _parse(Plan, *plan)

    def read(
        self, table: str, *, columns: Names = (), binary: Names = (), **options: Unpack[RowOptions]
    ) -> Reader:
        """Start reading the rows in a scope; by default all, in no set order.

        `columns` chooses the columns. `binary` names `String` columns to read as bytes.
        """
        keywords = _keywords.for_rows("read", options)
        chosen = _keywords.names(columns)
        as_bytes = _keywords.names(binary)
        return Reader(table, lambda: self._server.read(table, keywords, chosen, as_bytes))

    @overload
    def count(self, table: str, *, by: None = None, **options: Unpack[RowOptions]) -> int: ...

    @overload
    def count(
        self, table: str, *, by: str, **options: Unpack[RowOptions]
    ) -> dict[str | None, int]: ...

    def count(
        self, table: str, *, by: str | None = None, **options: Unpack[RowOptions]
    ) -> int | dict[str | None, int]:
        """Count the rows in a scope; with `by`, for each value of that column, given as text."""
        keywords = _keywords.for_rows("count", options)
        if by is None:
            return self._server.count(table, keywords)
        return dict(self._server.count_by(table, keywords, by))

    def delete(self, table: str, **options: Unpack[DeleteOptions]) -> Report:
        """Delete the rows in a scope, which must be given."""
        keywords = _keywords.for_rows("delete", options)
        return _warn_of([_parse(Report, *self._server.delete(table, keywords, False))])[0]

    def undo(self, table: str, *, load: str | None = None) -> Report:
        """Take back the latest write that has not been undone, or the one whose id is `load`.

        It must have had `keep_old`. With `load`, the call is safe to repeat.
        """
        return _warn_of([_parse(Report, *self._server.undo(table, load, False))])[0]

    def plan_undo(self, table: str, *, load: str | None = None) -> Plan:
        """Return what `undo` would do."""
        return _parse(Plan, *self._server.undo(table, load, True))

    def history(self, table: str | None = None) -> list[HistoryEntry]:
        """Return the writes, deletes and undos of the last 90 days, newest first."""
        return [_parse(HistoryEntry, *entry) for entry in self._server.history(table)]

    def check(self, table: str | None = None) -> Check:
        """Log in and describe the server; with a table, also find the grants missing for it."""
        return _parse(Check, self._server.check(table))

    def databases(self) -> list[str]:
        """Return the databases that the user can see, without the server's own."""
        return self._server.databases()

    def sql(self, query: str, *, format: str = "TabSeparated") -> str:
        """Run one statement, once, and return its result in any text format of ClickHouse."""
        return self._server.sql(query, format)

    def clean(self, *, older_than: float | dt.timedelta = 0, dry_run: bool = False) -> Cleaned:
        """Remove what dead loads left behind, sparing those younger than `older_than` seconds."""
        return _parse(Cleaned, self._server.clean(_keywords.seconds(older_than), dry_run))

    def close(self) -> None:
        """Close the connections, and stop a local server that no other destination uses."""
        self._open = None
        self._lease = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Destination({self._url!r})"


def _arguments(table: str, data: Data, mode: str, options: Mapping[str, Any]) -> _WriteArguments:
    """A write as the native module takes it."""
    keywords = _keywords.for_write(mode, options)
    if isinstance(data, Query):
        data = Query(data.sql, {**(options.get("params") or {}), **data.params})
    return table, _input.adapt(data, keywords.columns, needs_columns=mode != "upsert"), keywords

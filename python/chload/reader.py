"""The result of a read."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from . import _native, _pandas
from ._extras import require

if TYPE_CHECKING:
    import pandas
    import polars
    import pyarrow

    from .options import Format, Path


class Reader:
    """Rows of a table, fetched as they are used. Each use after the first runs the query again.

    It offers the Arrow stream protocol, so DuckDB, Polars and PyArrow read it as it is, and so
    does a write to another table. Iterating gives PyArrow batches.
    """

    def __init__(self, table: str, start: Callable[[], _native.Reader]) -> None:
        # Starting at once raises for a missing table or column at the call that names it.
        first = start()
        self._table = table
        self._start = start
        self._empty = first.empty()
        # Kept by process id, because a child after `fork` must not read its parent's socket.
        self._unused = {os.getpid(): first}

    def _open(self) -> _native.Reader:
        return self._unused.pop(os.getpid(), None) or self._start()

    @property
    def schema(self) -> pyarrow.Schema:
        """The columns, as a PyArrow schema."""
        return require("pyarrow", "Reader.schema").table(self._empty).schema

    def to_arrow(self) -> pyarrow.Table:
        """Return all rows as a PyArrow table."""
        return require("pyarrow", "to_arrow").table(self._open().collect())

    def to_pandas(self) -> pandas.DataFrame:
        """Return all rows as a pandas frame. Nullable integers and booleans get nullable dtypes."""
        require("pandas", "to_pandas")
        return _pandas.from_arrow(self.to_arrow())

    def to_polars(self) -> polars.DataFrame:
        """Return all rows as a Polars frame."""
        frame: polars.DataFrame = require("polars", "to_polars").DataFrame(self._open().collect())
        return frame

    def to_file(self, path: Path, *, format: Format | None = None) -> int:
        """Write the rows to a file that appears only once it is whole, and return their count.

        `path` may be a bucket URL. The format is by default the one that its extension names.
        """
        return self._open().save(os.fspath(path), format)

    def __iter__(self) -> Iterator[pyarrow.RecordBatch]:
        pa = require("pyarrow", "iterating over batches")
        rows = self._open()
        while (table := rows.next()) is not None:
            yield from pa.table(table).to_batches()

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object:
        # The protocol lets a producer decline a requested schema, and a cast could change values.
        return self._open().stream()

    def __arrow_c_schema__(self) -> object:
        return self._empty.__arrow_c_schema__()  # type: ignore[attr-defined]

    def __repr__(self) -> str:
        return f"Reader({self._table!r})"

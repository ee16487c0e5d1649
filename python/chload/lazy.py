"""An input of a subscriber that stays in its files."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from ._extras import require

if TYPE_CHECKING:
    from ._input import ArrowStream


class LazyTable:
    """What a subscriber gets under `input_as="lazy"`.

    Iterating gives PyArrow record batches, and any library that takes an Arrow stream can read it.
    Each use reads the files from their start, a batch at a time.
    """

    def __init__(self, streams: Callable[[], ArrowStream]) -> None:
        self._streams = streams
        self._arrow = require("pyarrow", "input_as='lazy'")

    @property
    def schema(self) -> Any:
        """The PyArrow schema of every batch."""
        return self._arrow.RecordBatchReader.from_stream(self).schema

    def __iter__(self) -> Iterator[Any]:
        """The batches. An input without rows has one that is empty, so its columns are known."""
        reader = self._arrow.RecordBatchReader.from_stream(self)
        yield next(reader, self._arrow.RecordBatch.from_pylist([], schema=reader.schema))
        yield from reader

    def __arrow_c_stream__(self, requested_schema: object | None = None) -> object:
        """A new stream of all rows."""
        return self._streams().__arrow_c_stream__(requested_schema)

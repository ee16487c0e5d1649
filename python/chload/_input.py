"""Telling the kinds of input apart, and putting each in a form that the native module takes."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, Protocol, TypeAlias

from . import _keywords, _pandas, _values
from ._extras import is_instance, require
from .errors import ConfigError, InputError
from .query import Query


class ArrowStream(Protocol):
    """Anything that offers the Arrow stream protocol."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


Data: TypeAlias = "ArrowStream | str | os.PathLike[str] | Iterable[Any] | Any"

# `table` is in memory and can be read twice; `stream` is pulled by the library's threads;
# `tables` is an iterator, pulled by the caller's thread, whose first item gives the schema.
Adapted: TypeAlias = tuple[Literal["paths", "query", "table", "stream", "tables"], Any]

_END = object()
# Arrow has one kind of null. A column of this prefix and a key says which rows omit that key.
_OMITTED = "_chload_omitted:"
_KINDS = (
    "give a pandas or Polars frame, Arrow data, a DuckDB relation, a list of dicts, "
    "an iterator of any of these, or paths"
)


def adapt(data: Any, columns: Sequence[str] = (), *, needs_columns: bool = True) -> Adapted:
    """Classify `data`. Rows of Python objects get all of `columns`, even if none has them."""
    if isinstance(data, Query):
        return "query", _keywords.for_query(data)
    if _is_path(data):
        return "paths", [os.fspath(data)]
    if (table := _in_memory(data)) is not None:
        return "table", table
    if is_instance(data, "polars", "LazyFrame"):
        return "tables", _collected(data)
    if is_instance(data, "pyarrow", "RecordBatchReader"):
        # Iterated in Python, the reader raises the exception of a generator behind it as itself.
        return "tables", itertools.chain([data.schema.empty_table()], data)
    if is_instance(data, "pyarrow.dataset", "Dataset"):
        return "stream", data.scanner().to_reader()
    if hasattr(data, "__arrow_c_stream__"):
        return "stream", data
    if not isinstance(data, Iterable) or isinstance(data, bytes | Mapping):
        raise InputError(f"a {type(data).__name__} cannot be loaded", hint=_KINDS)

    # An empty list among the batches has no columns to compare.
    items = (item for item in data if not (isinstance(item, list) and not item))
    first = next(items, _END)
    if first is _END:
        if needs_columns and not columns:
            raise InputError("the input is empty, so its columns are unknown", hint="give schema=")
        return "table", rows_to_arrow([], columns)
    every: Iterator[Any] = itertools.chain([first], items)
    if _is_path(first):
        return "paths", [os.fspath(path) for path in every]
    if _values.is_record(first):
        return "table", rows_to_arrow(every, columns)
    return "tables", (_batch(item, columns) for item in every)


def rows_to_columns(rows: Iterable[Any], columns: Sequence[str] = ()) -> dict[str, list[Any]]:
    """The values for each key that any row has, with `None` where a row lacks it."""
    return _columns_of(_records(rows), columns)


def _records(rows: Iterable[Any]) -> list[Mapping[Any, Any]]:
    records: list[Mapping[Any, Any]] = []
    for row in rows:
        if type(row) is not dict and not _values.is_record(row):
            kind = type(row).__name__
            raise InputError(f"a row must be a dict, not a {kind}", row=len(records) + 1)
        records.append(row if type(row) is dict else _values.as_mapping(row))
    return records


def _columns_of(records: list[Mapping[Any, Any]], columns: Sequence[str]) -> dict[str, list[Any]]:
    keys = dict.fromkeys(itertools.chain(columns, *records))
    for key in keys:
        if not isinstance(key, str):
            raise InputError(f"the key {key!r} of a row is not text, so it cannot name a column")
    return {key: [record.get(key) for record in records] for key in keys}


def rows_to_arrow(rows: Iterable[Any], columns: Sequence[str], *, more_follow: bool = False) -> Any:
    """A PyArrow table of dicts, dataclasses, models or named tuples.

    The first batch of a stream fixes its columns. So if `more_follow`, any key may be omitted.
    """
    pa = require("pyarrow", "loading a list of dicts")
    records = _records(rows)
    values = _columns_of(records, columns)
    arrays = {name: _values.column(name, items) for name, items in values.items()}
    is_sparse = any(len(record) < len(values) for record in records)
    for name in values if is_sparse or more_follow else ():
        omitted = [name not in record for record in records]
        if more_follow or any(omitted):
            arrays[_OMITTED + name] = pa.array(omitted, pa.bool_())
    return pa.table(arrays)


def _is_path(data: object) -> bool:
    return isinstance(data, str | os.PathLike)


def _in_memory(data: Any) -> Any:
    if is_instance(data, "pandas", "DataFrame", "Series"):
        return _pandas.to_arrow(data)
    if is_instance(data, "polars", "DataFrame", "Series"):
        return _checked_polars(data if hasattr(data, "columns") else data.to_frame())
    return data if is_instance(data, "pyarrow", "Table", "RecordBatch") else None


def _checked_polars(frame: Any) -> Any:
    pl = require("polars", "loading a Polars frame")
    # Polars exports these as their addresses in memory.
    for name, dtype in frame.schema.items():
        if dtype == pl.Object:
            raise InputError("no column type holds Object", hint="convert it first", column=name)
    # It also exports columns of untyped nulls with a buffer that Arrow's Rust library refuses.
    typed = {name: _nulls_as_text(pl, dtype) for name, dtype in frame.schema.items()}
    if typed == dict(frame.schema):
        return frame
    try:
        return require("pyarrow", "loading untyped nulls").table(frame)
    except ConfigError:
        return frame.cast(typed)


def _nulls_as_text(pl: Any, dtype: Any) -> Any:
    if isinstance(dtype, pl.Struct):
        return pl.Struct({field.name: _nulls_as_text(pl, field.dtype) for field in dtype.fields})
    if isinstance(dtype, pl.Array):
        return pl.Array(_nulls_as_text(pl, dtype.inner), dtype.size)
    if isinstance(dtype, pl.List):
        return pl.List(_nulls_as_text(pl, dtype.inner))
    return pl.String if dtype == pl.Null else dtype


def _collected(lazy: Any) -> Iterator[Any]:
    pl = require("polars", "loading a Polars frame")
    yield _checked_polars(pl.DataFrame(schema=lazy.collect_schema()))
    streams = hasattr(lazy, "collect_batches")
    yield from map(_checked_polars, lazy.collect_batches() if streams else [lazy.collect()])


def _batch(item: Any, columns: Sequence[str]) -> Any:
    if (table := _in_memory(item)) is not None:
        return table
    if is_instance(item, "polars", "LazyFrame"):
        return _checked_polars(item.collect())
    if hasattr(item, "__arrow_c_stream__"):
        return item
    if isinstance(item, list):
        return rows_to_arrow(item, columns, more_follow=True)
    raise InputError(f"a {type(item).__name__} is neither a row nor a batch", hint=_KINDS)

"""The keywords of each call, for editors and type checkers. Each is named as the command's flag."""

from __future__ import annotations

import datetime as dt
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, TypeAlias, TypedDict

from .progress import Progress

Path: TypeAlias = "str | os.PathLike[str]"
Bound: TypeAlias = "str | int | dt.date"
Names: TypeAlias = "str | Sequence[str]"
Mode: TypeAlias = Literal["append", "replace", "upsert"]
Format: TypeAlias = Literal["parquet", "arrow", "csv", "tsv", "jsonl", "json", "xlsx"]


class _ParamOptions(TypedDict, total=False):
    params: Mapping[str, Any]
    """The values of `{name:Type}` in `where` and in a `Query`."""


class ScopeOptions(_ParamOptions, total=False):
    """Which rows a call is about: `all`, `window`, `from_`, `last` or `values`, and any `where`."""

    all: bool
    """Every row."""
    window: tuple[Bound, Bound]
    """The first and the last period, both included: `("2026-03", "2026-04")` is two months."""
    from_: Bound
    """The start of a window, included. It needs `to` or `until`."""
    to: Bound
    """Its end, with the whole period that it names."""
    until: Bound
    """Its end, excluded."""
    last: str
    """So many periods, the current one included: `"6h"`, `"3d"`, `"2mo"` or `"1y"`."""
    values: Iterable[Bound]
    """The rows that hold one of these values or periods."""
    value: Bound | Iterable[Bound]
    """The same, also for a single one."""
    on: str
    """The column that the scope applies to; by default the one in the partition key."""
    where: str
    """Only the rows that meet this SQL condition. It narrows any scope, or is one by itself."""


class _RemovalOptions(TypedDict, total=False):
    views: Literal["warn", "refresh", "rebuild", "error"]
    """What becomes of the table's materialized views; by default they keep their rows."""
    keep_old: str | float | dt.timedelta
    """Keeps the removed rows for this long, such as `"3d"`, so that `undo` can restore them."""


class RowOptions(ScopeOptions, total=False):
    """The keywords of `read` and `count`."""

    timezone: str
    """The IANA zone of bounds that have no offset."""


class DeleteOptions(RowOptions, _RemovalOptions, total=False):
    """The keywords of `delete`."""

    no_history: bool
    """Leaves no record in the history."""


class InputOptions(TypedDict, total=False):
    """How files are read."""

    format: Format
    """The format of input files; by default detected."""
    delimiter: str
    """The character between the fields of a text file; by default detected."""
    quote: str
    """The character around CSV cells that hold a delimiter, or `none`."""
    escape: Literal["none", "backslash"]
    """`backslash` reads the text of ClickHouse, Postgres and MySQL, and the CSV of Spark."""
    comment: str
    """Lines of CSV that start with this character are skipped."""
    encoding: str
    """The encoding of a text file, such as `windows-1252`."""
    null: Names
    """The text that stands for null in a text file."""
    date_format: str
    """How a text file writes dates, such as `%d/%m/%Y`."""
    decimal_comma: bool
    """Whether a text file writes 1.5 as `1,5`."""
    skip_rows: int
    """Lines to skip at the start of a text file."""
    no_header: bool
    """Whether the first line of a text file is data."""
    records: str
    """The key of a JSON object under which the array of records stands."""
    sheet: str | int
    """The sheet of a spreadsheet, by its name or its position from 1."""
    max_errors: int
    """How many bad rows may go to `rejects` before the load fails."""
    rejects: Path
    """The file for those rows."""


class WriteOptions(InputOptions, _ParamOptions, total=False):
    """The keywords of every write."""

    partition_by: str
    """`hour(COL)`, `day(COL)`, `month(COL)`, `year(COL)`, or `COL` for a partition per value."""
    order_by: Names
    """The sorting key of a new table; by default the partition column, else the upsert key."""
    engine: str
    """The engine of a new table, such as `ReplacingMergeTree(version)`."""
    ttl: str
    """When rows of a new table expire, such as `at + INTERVAL 90 DAY`."""
    codec: Mapping[str, str]
    """Codecs of new columns, such as `{"at": "Delta, ZSTD(3)"}`."""
    table_setting: Mapping[str, str | int | float]
    """Settings of a new table."""
    cluster: str
    """Creates a new table on every shard of this cluster, behind a `Distributed` one."""
    shard_by: str
    """The sharding key of a table created with `cluster`."""

    schema: Any
    """A PyArrow schema, a dataclass or a pydantic model, whose fields type the columns."""
    schema_evolution: Literal["none", "tolerate", "add", "iceberg"]
    """How far the table may change to suit the input; by default not at all."""
    type: Mapping[str, str]
    """ClickHouse types for columns, in place of those of the input or of `schema`."""
    default: Mapping[str, str | int | float]
    """SQL expressions that columns default to."""
    no_default: Names
    """Columns that are to have no default."""
    rename: Mapping[str, str]
    """New names for columns of the input, and under `add` or `iceberg` of the table."""
    match_names: Literal["exact", "loose"]
    """With `loose`, names match whatever their case, spaces and underscores."""
    ignore: Names
    """Columns of the input that are left out."""
    set: Mapping[str, str | int | float | bool | dt.date]
    """Columns that the input lacks, and their values in every row."""
    file_column: str
    """A column that gets the name of each row's file."""
    nullable: Literal["schema", "data"]
    """Which columns of a new table are nullable: those declared so, or those holding a null."""
    nested: Literal["json", "native"]
    """Whether new columns for lists, structs and maps are JSON text or `Array`, `Tuple`, `Map`."""
    cast: bool
    """Lets values cross type families, as long as each stays exact. `schema` turns it on."""
    null_as_default: bool
    """Gives a null the column's default, where the column is not nullable."""
    epoch: Mapping[str, Literal["s", "ms", "us", "ns"]]
    """Columns whose numbers count time since 1970, and their units."""
    round: Names
    """Columns whose values may be rounded to fit them."""
    timezone: str
    """The IANA zone of timestamps and bounds that have none, and of a new table's periods."""

    asserts: Names
    """SQL conditions for every row, such as `price >= 0`, or for their aggregate."""
    no_history: bool
    """Leaves no record in the history."""

    staging: str | Mapping[str, Any]
    """A bucket URL through which the rows travel, or the keys of a job file's `[staging]`."""
    pull: bool
    """Has the server read the input, which is Parquet in a bucket."""
    staging_endpoint: str
    """The address of that object store, if it is not the provider's own."""
    memory: str | int
    """The most memory for rows on their way, such as `"256MiB"`; 1 GiB by default."""
    threads: int
    """Threads that decode and convert; by default one per core."""
    progress: bool | Callable[[Progress], object]
    """Whether to show progress (by default in terminals and notebooks), or a function for it."""


class AppendOptions(WriteOptions, total=False):
    """The keywords of `append`."""

    load_id: str
    """Makes the input land once, however often an append with this id runs."""
    trust_load_id: bool
    """Lets that id alone decide, for a rerun whose rows may come in another order."""


class _SwapOptions(WriteOptions, _RemovalOptions, total=False):
    max_shrink: str
    """Refuses to leave the scope with more than this share fewer rows, such as `"20%"`."""
    atomic: bool
    """Shows readers the whole change at once, not partition by partition."""
    in_place: bool
    """Deletes the old rows in the table itself. It works beside any writer, but is not atomic."""


class ReplaceOptions(_SwapOptions, ScopeOptions, total=False):
    """The keywords of `replace`."""

    present: bool | Literal["hour", "day", "month", "year"]
    """The scope is the partitions that the input has rows for, or its own periods."""
    outside: Literal["skip", "error"]
    """Whether input rows outside the scope are left out with a warning, or fail the load."""
    allow_empty: bool
    """Goes ahead even if no input row is in scope, which clears the scope."""


class UpsertOptions(_SwapOptions, total=False):
    """The keywords of `upsert`, besides `key`."""

    duplicates: Literal["error", "last"]
    """Whether a key that the input holds twice fails the load, or its last row wins."""
    version_column: str
    """The column whose highest value wins; by default the version of a `ReplacingMergeTree`."""
    delete_when: str | Mapping[str, str | int | bool]
    """The rows that delete their key, such as `{"op": "d"}` or `"op=d"`."""
    partial: bool
    """Lets the columns that the input lacks keep their values."""


class AnyWriteOptions(AppendOptions, ReplaceOptions, UpsertOptions, total=False):
    """The keywords of calls that take a `mode`."""

    key: Names
    """For an upsert, the columns that identify a row."""

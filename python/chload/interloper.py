"""A ClickHouse connection and destination for the interloper asset framework.

The framework imports this module to build its catalog, so pandas and PyArrow are imported late.
"""

from __future__ import annotations

import functools
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import interloper as il
from interloper.destination.database import DatabaseDestination
from interloper.errors import ConnectionCheckError, DataNotFoundError
from interloper.partitioning import PartitionFilter
from interloper.representation import TableData
from interloper.schema import FieldSpec
from interloper.utils.data import is_empty
from pydantic_settings import SettingsConfigDict

from . import _input, _pandas, _schema, _values
from ._extras import is_instance, require
from .connection import connect
from .destination import Destination
from .errors import Error, LoadWarning, TableNotFoundError
from .options import AnyWriteOptions, RowOptions

__all__ = ["ClickHouseConnection", "ClickHouseDestination"]


# Kept apart from the components, which the framework copies and pickles.
@functools.lru_cache(maxsize=32)
def _connect(host: str, port: int | None, user: str, password: str, secure: bool) -> Destination:
    return connect(host=host, port=port, user=user, password=password, secure=secure)


@il.connection(key="clickhouse_connection", name="ClickHouse", tags=["Database"])
class ClickHouseConnection(il.Connection):
    """A ClickHouse server. Fields that are not given come from the `CLICKHOUSE_*` variables."""

    model_config = SettingsConfigDict(env_prefix="clickhouse_", hide_input_in_errors=True)

    host: str = il.InputField(description="The server's name or address")
    port: int | None = il.InputField(None, description="The HTTP port: 8443, or 8123 without TLS")
    username: str = il.InputField("default", description="The user to log in as")
    password: str = il.SecretField("", description="That user's password", repr=False)
    secure: bool = True

    @property
    def client(self) -> Destination:
        """The chload destination for this server."""
        return _connect(self.host, self.port, self.username, self.password, self.secure)

    def check(self) -> bool:
        """Log in, or raise `ConnectionCheckError` with the reason."""
        try:
            self.client.check()
        except Error as error:
            raise ConnectionCheckError(str(error)) from error
        return True

    @il.fetch_field_provider
    def databases(self) -> list[dict[str, str]]:
        """Return the databases that the user can see, as options of a field."""
        return [{"name": name} for name in self.client.databases()]


@il.destination(key="clickhouse_destination", name="ClickHouse", tags=["Database"])
class ClickHouseDestination(DatabaseDestination):
    """Stores each asset as a table, in the database that its dataset names."""

    connection: ClickHouseConnection

    default_dataset: str | None = il.FetchField(
        None,
        provider="connection.databases",
        value_key="name",
        description="The database of assets that have no dataset",
    )

    def write(self, context: il.IOContext, data: Any) -> None:
        """Replace the partitions of the context's window, or the whole table."""
        if is_empty(data):
            return
        where = None
        if context.window is not None:
            where = context.window.filter(self._partition_column(context))
        table, dataset = self._target(context)
        self._load(table, dataset, data, context, where)

    def insert(self, table: str, dataset: str | None, data: Any, context: il.IOContext) -> None:
        """Add rows, creating the table if it is missing."""
        if not is_empty(data):
            self._load(table, dataset, data, context, None, append=True)

    def delete(self, table: str, dataset: str | None, where: PartitionFilter | None) -> None:
        """Delete the rows that `where` selects, or all. A missing table has none."""
        with suppress(TableNotFoundError):
            self.connection.client.delete(self._name(table, dataset), **_scope(where))

    def select(self, table: str, dataset: str | None, where: PartitionFilter | None) -> Any:
        """Return the rows that `where` selects, or all, as a pandas frame."""
        with _missing_as_no_data():
            reader = self.connection.client.read(self._name(table, dataset), **_scope(where))
            return reader.to_pandas()

    def count(self, table: str, dataset: str | None, column: str) -> dict[str, int]:
        """Count the rows for each value of `column`."""
        with _missing_as_no_data():
            counts = self.connection.client.count(self._name(table, dataset), by=column)
        return {str(value): rows for value, rows in counts.items()}

    def _name(self, table: str, dataset: str | None) -> str:
        database = dataset or self.default_dataset or "default"
        return f"{_quoted(database)}.{_quoted(table)}"

    def _load(
        self,
        table: str,
        dataset: str | None,
        data: Any,
        context: il.IOContext,
        where: PartitionFilter | None,
        append: bool = False,
    ) -> None:
        client = self.connection.client
        name = self._name(table, dataset)
        schema = context.schema or context.asset.schema or TableData.from_data(data).infer()
        specs = schema.field_specs()
        rows = _arrow(data, specs, context.asset.key)
        options: AnyWriteOptions = {"schema_evolution": "tolerate", "cast": True, "progress": False}
        # A table that exists keeps its own types and layout, whoever made it.
        if client.sql(f"EXISTS TABLE {name}").strip() != "1":
            options.update(_layout(specs, context.asset.partitioning))
        if not append:
            options.update(_scope(where))  # type: ignore[typeddict-item]
        client.write_all({name: rows}, mode="append" if append else "replace", **options)


@contextmanager
def _missing_as_no_data() -> Iterator[None]:
    try:
        yield
    except TableNotFoundError as error:
        raise DataNotFoundError(f"{error.message}; materialize its asset first") from error


def _scope(where: PartitionFilter | None) -> RowOptions:
    if where is None:
        return {"all": True}
    if where.bounds is not None:
        return {"on": where.column, "from_": where.bounds[0], "until": where.bounds[1]}
    return {"on": where.column, "values": where.values or ()}


def _quoted(name: str) -> str:
    """`name` as an identifier."""
    escaped = name.replace("\\", "\\\\").replace("`", "\\`")
    return f"`{escaped}`"


def _is_json(spec: FieldSpec) -> bool:
    """Whether the field is nested or untyped, and so stored as JSON text."""
    is_nested = spec.repeated or spec.fields is not None
    return is_nested or _schema.scalar_kind(spec.type) == _schema.UNKNOWN


def _layout(specs: list[FieldSpec], partitioning: il.PartitionConfig | None) -> AnyWriteOptions:
    fields = _schema.Fields()
    for spec in specs:
        kind = "text" if _is_json(spec) else _schema.scalar_kind(spec.type)
        nullable = bool(spec.nullable) or spec.type is Any
        fields.append(_schema.Field(kind, nullable=nullable, name=spec.name))
    if partitioning is None:
        return {"schema": fields}
    key = _quoted(partitioning.column)
    if isinstance(partitioning, il.TimePartitionConfig):
        key = f"{partitioning.granularity.value}({key})"
    return {"schema": fields, "partition_by": key}


def _arrow(data: Any, specs: list[FieldSpec], asset: str) -> Any:
    """The schema's columns of `data`, with nested and untyped ones as JSON text."""
    pa = require("pyarrow", "the interloper destination")
    is_frame = is_instance(data, "pandas", "DataFrame")
    if is_frame:
        columns = {str(name): series for name, series in data.items()}
    else:
        columns = _input.rows_to_columns(TableData.from_data(data).rows)
    arrays = {}
    for spec in specs:
        values = columns.pop(spec.name, None)
        if values is None:
            arrays[spec.name] = pa.nulls(len(data))
        elif _is_json(spec):
            objects = _pandas.objects(values) if is_frame else values
            arrays[spec.name] = _values.json_column(spec.name, objects, text_is_json=True)
        else:
            arrays[spec.name] = (_pandas.column if is_frame else _values.column)(spec.name, values)
    if columns:
        left_out = ", ".join(f"`{name}`" for name in columns)
        message = f"{asset}: the asset's schema lacks {left_out}, which is left out"
        warnings.warn(message, LoadWarning, stacklevel=2)
    return pa.table(arrays)

"""A ClickHouse connection and destination for the interloper asset framework.

The framework imports this module to build its catalog, so pandas and PyArrow are imported late.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import interloper as il
from interloper.destination.database import DatabaseDestination
from interloper.errors import ConfigError as FrameworkConfigError
from interloper.errors import ConnectionCheckError, DataNotFoundError
from interloper.partitioning import PartitionFilter
from interloper.representation import TableData
from interloper.schema import FieldSpec
from interloper.utils.data import is_empty
from pydantic_settings import SettingsConfigDict

from . import _interloper_data, _keywords, _names
from .connection import connect
from .destination import Destination
from .errors import ConfigError, Error, TableNotFoundError
from .options import Mode, RowOptions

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

    write_options: dict[str, Any] = il.InputField(
        default_factory=dict,
        description="More keywords of chload for every write, such as round or null_as_default",
    )

    def write(self, context: il.IOContext, data: Any) -> None:
        """Replace the partitions of the context's window, or the whole table."""
        if is_empty(data):
            return
        table, dataset = self._target(context)
        options = {**_scope(self._window(context)), "allow_empty": True}
        self._load(self._name(table, dataset), data, context, "replace", options)

    def write_partition(
        self, context: il.IOContext, partition: il.Partition | None, data: Any
    ) -> None:
        """Replace one partition, or the whole table. Data without rows clears it."""
        context = dataclasses.replace(context, window=partition.window if partition else None)
        if is_empty(data):
            self.delete(*self._target(context), self._window(context))
        else:
            self.write(context, data)

    def insert(self, table: str, dataset: str | None, data: Any, context: il.IOContext) -> None:
        """Add rows, creating the table if it is missing."""
        if not is_empty(data):
            self._load(self._name(table, dataset), data, context, "append", {})

    def delete(self, table: str, dataset: str | None, where: PartitionFilter | None) -> None:
        """Delete the rows that `where` selects, or all. A missing table has none."""
        with _framework_errors(), suppress(TableNotFoundError):
            self.connection.client.delete(self._name(table, dataset), **_scope(where))

    def read(self, context: il.IOContext) -> Any:
        """Return the rows of the context's window, with the asset's `bytes` fields as bytes."""
        schema = context.schema or context.asset.schema
        specs = schema.field_specs() if schema else []
        return self._frame(self._name(*self._target(context)), self._window(context), specs)

    def select(self, table: str, dataset: str | None, where: PartitionFilter | None) -> Any:
        """Return the rows that `where` selects, or all, as a pandas frame."""
        return self._frame(self._name(table, dataset), where, [])

    def count(self, table: str, dataset: str | None, column: str) -> dict[Any, int]:
        """Count the rows for each value of `column`, which is text or `None`."""
        with _framework_errors():
            return self.connection.client.count(self._name(table, dataset), by=column)

    def _name(self, table: str, dataset: str | None) -> str:
        return _names.quoted(dataset or self.default_dataset or "default", table)

    def _window(self, context: il.IOContext) -> PartitionFilter | None:
        if context.window is None:
            return None
        return context.window.filter(self._partition_column(context))

    def _frame(self, name: str, where: PartitionFilter | None, specs: list[FieldSpec]) -> Any:
        client = self.connection.client
        with _framework_errors():
            reader = client.read(name, **_scope(where))
            if binary := _interloper_data.may_hold_bytes(reader.schema, specs):
                reader = client.read(name, binary=binary, **_scope(where))
            return _interloper_data.to_frame(reader.to_arrow(), specs)

    def _load(
        self, name: str, data: Any, context: il.IOContext, mode: Mode, options: dict[str, Any]
    ) -> None:
        client = self.connection.client
        schema = context.schema or context.asset.schema or TableData.from_data(data).infer()
        specs = schema.field_specs()
        options = {"schema_evolution": "tolerate", "cast": True, "progress": False, **options}
        with _framework_errors():
            rows = _interloper_data.to_arrow(data, specs, context.asset.key)
            # A table that exists keeps its own types and layout, whoever made it.
            if not _names.exists(client, name):
                options |= _interloper_data.layout(specs, context.asset.partitioning)
            options |= _for_columns(self.write_options, rows.column_names)
            client.write_all({name: rows}, mode=mode, **options)


class _ConfigError(ConfigError, FrameworkConfigError):
    """It is caught as the class of either package."""


@contextmanager
def _framework_errors() -> Iterator[None]:
    try:
        yield
    except TableNotFoundError as error:
        raise DataNotFoundError(f"{error.message}; materialize its asset first") from error
    except ConfigError as error:
        both = _ConfigError(str(error))
        vars(both).update(vars(error))
        raise both from None


def _scope(where: PartitionFilter | None) -> RowOptions:
    if where is None:
        return {"all": True}
    if where.bounds is not None:
        return {"on": where.column, "from_": where.bounds[0], "until": where.bounds[1]}
    return {"on": where.column, "values": where.values or ()}


def _for_columns(options: dict[str, Any], columns: list[str]) -> dict[str, Any]:
    """`options` without what they say about the columns of other assets."""
    own = dict(options)
    if "mode" in own:
        raise ConfigError("`write_options` cannot set the mode, which the framework chooses")
    if isinstance(own.get("round"), str | list):
        own["round"] = [name for name in _keywords.names(own["round"]) if name in columns]
    for option in own.keys() & {"type", "types", "default", "codec", "epoch", "rename"}:
        own[option] = {name: value for name, value in own[option].items() if name in columns}
    return own

"""A Dagster IO manager that stores each asset as a ClickHouse table."""

# Dagster reads the annotations of its fields at run time, so they are not postponed here.
import dataclasses
import itertools
import math
import os
from collections.abc import Mapping
from typing import Any, get_args

import dagster as dg
from pydantic import Field

from . import _keywords, _names
from ._extras import is_instance, require
from .connection import connect
from .destination import Destination
from .errors import ConfigError
from .reader import Reader
from .results import Report

__all__ = ["ClickHouseIOManager"]

_NATIVE_PORTS = {9000: 8123, 9440: 8443}

_Context = dg.OutputContext | dg.InputContext


class ClickHouseIOManager(dg.ConfigurableIOManager):
    """Replaces the partitions that a run materialises, or else the whole table.

    Fields that are not given come from the `CLICKHOUSE_*` variables. An asset's metadata may have
    `partition_expr`, `schema` and `table`, and under `chload` the keywords of a write.
    """

    host: str | None = Field(default=None, description="The server's name or address.")
    port: int | None = Field(default=None, description="The HTTP port: 8123, or 8443 with TLS.")
    user: str | None = Field(default=None, description="The user to log in as.")
    password: str | None = Field(default=None, description="That user's password.", repr=False)
    database: str | None = Field(default=None, description="The database of assets that name none.")
    secure: bool | None = Field(default=None, description="Whether the server is reached with TLS.")
    settings: dict[str, Any] = Field(default_factory=dict, description="ClickHouse settings.")
    schema_: str | None = Field(
        default=None,
        alias="schema",
        description="The database of all assets, unless their metadata names one.",
    )
    options: dict[str, Any] = Field(
        default_factory=dict, description="The keywords of every write."
    )

    def handle_output(self, context: dg.OutputContext, obj: Any) -> None:
        """Write `obj`, and add the report to the asset's metadata. `None` writes nothing."""
        if obj is None:
            return
        table = self._table(context)
        keywords = {"progress": False, **self._options(context)}
        mode = keywords.pop("mode", "replace")
        dimensions = _dimensions(context, context.definition_metadata)
        if mode == "replace":
            keywords = {"outside": "error", **_scoped(keywords, dimensions)}
        keywords = _keywords.for_results(mode, keywords)
        keywords = _keywords.for_retries(mode, keywords, _step_id(context))
        with self._connect() as destination:
            exists = _names.exists(destination, table)
            if _is_empty_without_types(obj):
                if not exists:
                    return
                obj = destination.read(table, where="0").to_arrow()
            # A table that exists keeps its own layout, whoever made it.
            if dimensions and not exists:
                keywords.setdefault("partition_by", dimensions[0].partition_by())
            (report,) = destination.write_all({table: obj}, mode=mode, **keywords)
        is_whole = keywords.get("all", False) and "where" not in keywords
        context.add_output_metadata(_metadata(report, is_whole=is_whole))

    def load_input(self, context: dg.InputContext) -> Any:
        """Read the input's partitions, as its annotation says; by default as a pandas frame."""
        upstream = context.upstream_output
        if upstream is None:
            raise ConfigError(f"the input `{context.name}` has no upstream output, and so no table")
        table, options = self._table(upstream), self._options(upstream)
        dimensions = _dimensions(context, upstream.definition_metadata)
        own_rows = {**_keywords.scope_of(options), "timezone": options.get("timezone")}
        columns = (context.definition_metadata or {}).get("columns", ())
        kind = context.dagster_type.typing_type
        with self._connect() as destination:
            # An asset that depends on its own earlier partitions starts with none, and no table.
            if any(not each.keys for each in dimensions) and not _names.exists(destination, table):
                return _empty(kind)
            reader = destination.read(table, columns=columns, **_scoped(own_rows, dimensions))
            return _as(kind, reader)

    def _connect(self) -> Destination:
        if self.port in _NATIVE_PORTS:
            raise ConfigError(
                f"{self.port} is the port of ClickHouse's native protocol, and chload speaks HTTP",
                hint=f"give the HTTP port, which is mostly {_NATIVE_PORTS[self.port]}",
            )
        secure = self.secure
        if secure is None and self.host is not None and "CLICKHOUSE_SECURE" not in os.environ:
            # As in dagster-clickhouse.
            secure = False
        return connect(
            host=self.host,
            port=self.port,
            secure=secure,
            user=self.user,
            password=self.password,
            database=self.database,
            settings=self.settings,
        )

    def _table(self, output: dg.OutputContext) -> str:
        metadata = output.definition_metadata or {}
        if not output.has_asset_key:
            _require_own_table(output)
        *prefix, name = output.asset_key.path if output.has_asset_key else [output.name]
        database = metadata.get("schema") or self.schema_ or (prefix[-1] if prefix else None)
        table = metadata.get("table", name)
        return _names.quoted(database, table) if database else _names.quoted(table)

    def _options(self, output: dg.OutputContext) -> dict[str, Any]:
        own = (output.definition_metadata or {}).get("chload", {})
        return _keywords.without_none({**self.options, **own})


def _require_own_table(output: dg.OutputContext) -> None:
    """Outputs of ops mostly have the same name, so each would replace the rows of the last."""
    hint = "give the op another IO manager, with `io_manager_key`"
    if "table" not in (output.definition_metadata or {}):
        raise ConfigError(
            f"the output `{output.name}` is no asset, and its metadata names no `table`", hint=hint
        )
    if output.mapping_key is not None or output.has_partition_key:
        raise ConfigError(
            f"the output `{output.name}` is no asset, so it cannot be dynamic or partitioned",
            hint=hint,
        )


def _step_id(context: dg.OutputContext) -> str:
    return f"dagster {context.run_id} {context.step_key} {context.name}"


def _is_empty_without_types(obj: Any) -> bool:
    if isinstance(obj, list) or is_instance(obj, "pandas", "DataFrame"):
        return len(obj) == 0
    return is_instance(obj, "polars", "DataFrame") and obj.width == 0


@dataclasses.dataclass(frozen=True)
class _Dimension:
    """The partitions of a run along one column."""

    column: str
    definition: dg.PartitionsDefinition[Any]
    keys: list[str]

    @property
    def is_time(self) -> bool:
        return isinstance(self.definition, dg.TimeWindowPartitionsDefinition)

    def scope(self) -> dict[str, Any]:
        if not isinstance(self.definition, dg.TimeWindowPartitionsDefinition):
            return {"on": self.column, "values": self.keys}
        windows = [self.definition.time_window_for_partition_key(key) for key in self.keys]
        # Seconds, since clocks may show an hour twice.
        windows.sort(key=lambda window: window.start.timestamp())
        for earlier, later in itertools.pairwise(windows):
            if earlier.end.timestamp() != later.start.timestamp():
                raise ConfigError(
                    f"the partitions of `{self.column}` have a gap, and must be one window"
                )
        bounds = {"from_": windows[0].start, "until": windows[-1].end}
        # Text and timestamps without a zone are times on the partitions' own clock.
        return {"on": self.column, **bounds, "timezone": self.definition.timezone}

    def partition_by(self) -> str:
        """A table's partitions are coarser than its asset's, so that they stay few."""
        column = _names.quoted(self.column)
        if not isinstance(self.definition, dg.TimeWindowPartitionsDefinition):
            return column
        return f"day({column})" if self.definition.is_basic_hourly else f"month({column})"


def _dimensions(context: _Context, metadata: Mapping[str, Any] | None) -> list[_Dimension]:
    """The partitions of `context`, with any time dimension first. `metadata` has their columns."""
    if not context.has_asset_key or not context.has_asset_partitions:
        return []
    columns = (metadata or {}).get("partition_expr")
    definition = context.asset_partitions_def
    keys = list(context.asset_partition_keys)
    if not isinstance(definition, dg.MultiPartitionsDefinition):
        if not isinstance(columns, str):
            raise _no_columns(context, "the column of its partitions")
        return [_Dimension(columns, definition, keys)]

    pairs = [definition.get_partition_key_from_str(key).keys_by_dimension for key in keys]
    dimensions = []
    for each in definition.partitions_defs:
        if not isinstance(columns, Mapping) or each.name not in columns:
            raise _no_columns(context, "a column for each dimension")
        own = list(dict.fromkeys(pair[each.name] for pair in pairs))
        dimensions.append(_Dimension(columns[each.name], each.partitions_def, own))
    if math.prod(len(dimension.keys) for dimension in dimensions) != len(set(keys)):
        raise ConfigError("the partitions must be every combination of their dimensions' keys")
    return sorted(dimensions, key=lambda dimension: not dimension.is_time)


def _no_columns(context: _Context, what: str) -> ConfigError:
    asset = context.asset_key.to_user_string()
    return ConfigError(
        f"the asset {asset} is partitioned, so its metadata needs `partition_expr`, with {what}"
    )


def _scoped(keywords: Mapping[str, Any], dimensions: list[_Dimension]) -> dict[str, Any]:
    """`keywords` with the scope of `dimensions`."""
    if not dimensions:
        return dict(keywords)
    if given := _keywords.scope_of(keywords).keys() - {"where", "params"}:
        raise ConfigError(
            f"`{min(given)}` cannot go with partitions, which are the asset's scope",
            hint="`where` narrows them",
        )
    first, *others = dimensions
    if not first.keys:
        return {**keywords, "where": "0"}
    scoped = {**first.scope(), **_keywords.without_none(keywords)}
    for other in others:
        if other.is_time:
            raise ConfigError("only one of the two dimensions may be a time window")
        condition = f"{_names.quoted(other.column)} IN {{chload_keys:Array(String)}}"
        scoped["where"] = (
            f"({keywords['where']}) AND {condition}" if "where" in keywords else condition
        )
        scoped["params"] = {**keywords.get("params", {}), "chload_keys": other.keys}
    return scoped


def _frame_type(kind: Any) -> tuple[str, str]:
    """The library and the class that the annotation `kind` names, also if it is optional."""
    for each in (kind, *get_args(kind)):
        library = getattr(each, "__module__", "").partition(".")[0]
        if library in ("pyarrow", "polars"):
            return library, each.__name__
    return "pandas", "DataFrame"


def _as(kind: Any, reader: Reader) -> Any:
    library, name = _frame_type(kind)
    if library == "pyarrow":
        return reader.to_arrow()
    if library == "polars":
        return reader.to_polars().lazy() if name == "LazyFrame" else reader.to_polars()
    return reader.to_pandas()


def _empty(kind: Any) -> Any:
    library, name = _frame_type(kind)
    module = require(library, "the Dagster IO manager")
    return module.table({}) if library == "pyarrow" else getattr(module, name)()


def _metadata(report: Report, *, is_whole: bool) -> dict[str, Any]:
    metadata: dict[str, Any] = {
        "dagster/table_name": report.table,
        "chload/report": dataclasses.asdict(report),
    }
    for name in ["rows_written", "rows_replaced", "seconds"]:
        metadata[f"chload/{name}"] = getattr(report, name)
    if is_whole:
        metadata["dagster/row_count"] = report.rows_written
    return metadata

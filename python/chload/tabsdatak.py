"""A ClickHouse connector for Tabsdata 2.x. `chload.tabsdata` is the destination for 1.9."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Literal

from pydantic import Field
from pydantic.dataclasses import dataclass
from tabsdatak.api import Dest, StrOrSecretSpec
from tabsdatak.spi import Conn, DestContext, DestDef, DestPlugin

from ._tabsdata import Targets
from .connection import connect
from .errors import ConfigError

__all__ = ["ClickHouseDest", "ClickHouseDestConn"]


@dataclass(frozen=True, kw_only=True)
class ClickHouseDestConn(Conn):  # type: ignore[misc]
    """A ClickHouse server, to register on the subscriber's collection."""

    host: StrOrSecretSpec
    port: StrOrSecretSpec = "8123"
    secure: StrOrSecretSpec = "false"
    database: StrOrSecretSpec = "default"
    user: StrOrSecretSpec = "default"
    password: StrOrSecretSpec | None = Field(default=None, repr=False)
    staging: dict[str, StrOrSecretSpec] | None = Field(default=None, repr=False)
    """The keys of a job file's `[staging]`, if the rows are to go through a bucket."""
    conn_cfg: dict[str, Any] | None = None
    """More keywords of `chload.connect`, such as `settings` or `pin_database`."""


@dataclass(frozen=True, kw_only=True)
class ClickHouseDest(Dest):  # type: ignore[misc]
    """The tables that a subscriber writes, in the order of its results."""

    tables: list[str]
    if_table_exists: Literal["append", "replace", "upsert"] = "append"
    schema_evolution: Literal["strict", "tolerate", "add", "iceberg"] = "strict"
    options: dict[str, Any] | None = None
    """The keywords of a write, such as `key`, `last` or `views`, for every table."""
    table_options: dict[str, dict[str, Any]] | None = None
    """More keywords for single tables, by their names."""

    def validate(self) -> None:
        """Check the options. Tabsdata calls this when the destination is made."""
        _targets(self).check()


class ClickHouseDestPlugin(DestPlugin[ClickHouseDestConn, ClickHouseDest]):  # type: ignore[misc]
    """Writes the results of one run."""

    def write_out(
        self, ctx: DestContext, conn: ClickHouseDestConn, dest: ClickHouseDest, tables: list[Path]
    ) -> None:
        """Stage all tables, and then publish them."""
        port, secure = _text(conn.port), _text(conn.secure).lower()
        if not port.isdigit() or secure not in ("true", "false"):
            raise ConfigError("`port` must be a number, and `secure` true or false")
        keywords: dict[str, Any] = {
            "host": _text(conn.host),
            "port": int(port),
            "secure": secure == "true",
            "database": _text(conn.database),
            "user": _text(conn.user),
            "password": "" if conn.password is None else _text(conn.password),
            **(conn.conn_cfg or {}),
        }
        staging = {name: _text(value) for name, value in (conn.staging or {}).items()}
        results = [[] if path is None else [path] for path in tables]
        # Despite its name, the first is the id of the function's run.
        run_id = f"{ctx.function_id} {ctx.trx_id}"
        with connect(**keywords) as destination:
            _targets(dest).write(destination, results, run_id, staging or None)


def _targets(dest: ClickHouseDest) -> Targets:
    options = dest.options or {}
    return Targets(
        dest.tables, dest.if_table_exists, dest.schema_evolution, options, dest.table_options or {}
    )


def _text(value: Any) -> str:
    return value if isinstance(value, str) else str(value.value())


CONNECTOR = DestDef(
    type_="chload-out",
    system="ClickHouse",
    dest_version="1",
    conn=ClickHouseDestConn,
    dest=ClickHouseDest,
    cardinality=lambda dest: len(dest.tables),
    plugin=ClickHouseDestPlugin,
    explorer=None,
    icon=None,
)

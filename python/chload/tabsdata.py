"""A ClickHouse destination for Tabsdata 1.9. `chload.tabsdatak` is the one for 2.x."""

from __future__ import annotations

import inspect
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import tabsdata as td

from . import _keywords
from ._tabsdata import Targets, staging_url
from .connection import connect
from .destination import Destination
from .errors import ConfigError

if TYPE_CHECKING:
    from .options import Mode, Names

__all__ = ["ClickHouseDest"]

# What clickhouse-connect calls some of the keywords of `connect`.
_ALIASES = {"ca_cert": "ca_file", "send_receive_timeout": "timeout"}
# Its other keywords. Like chload, it takes any name that it does not know for a setting.
_IGNORED = {"client_name", "compress", "connect_timeout", "query_limit", "query_retries", "verify"}


class ClickHouseDest(td.DestinationPlugin):  # type: ignore[misc]
    """Writes a subscriber's results into tables, in place of `td.ClickHouseDest`.

    Tabsdata pickles it at registration, so it holds only settings. Secrets are read at each run.

    Args:
        conn: The server, and the bucket through which the rows are staged.
        destination_tables: The table for each result, in order.
        if_table_exists: `"append"`, `"replace"` or `"upsert"`.
        schema_evolution: `"none"`, `"iceberg"`, or another of chload's policies.
        direct: Sends the rows straight to the server, which is faster than through the bucket.
        table_options: More keywords for single tables, by their names.
        options: The keywords of a write, such as `key`, `last` or `views`, for every table.
    """

    def __init__(
        self,
        conn: td.ClickHouseConn,
        destination_tables: Names,
        if_table_exists: Mode = "append",
        schema_evolution: str = "none",
        *,
        direct: bool = False,
        table_options: Mapping[str, Mapping[str, Any]] | None = None,
        **options: Any,
    ) -> None:
        if not isinstance(conn, td.ClickHouseConn):
            raise ConfigError("`conn` must be a td.ClickHouseConn")
        self.conn = conn
        self.destination_tables = _keywords.names(destination_tables)
        self.if_table_exists = if_table_exists
        self.schema_evolution = schema_evolution
        self._direct = direct
        self._targets = Targets(
            self.destination_tables, if_table_exists, schema_evolution, options, table_options or {}
        )
        self._targets.check()

    def chunk(self, working_dir: str, *results: Any) -> list[list[str]]:
        """Save each result as Parquet. It is a frame, a list of frames, or `None`."""
        saved = []
        for position, result in enumerate(results):
            paths = []
            for part, frame in enumerate(result if isinstance(result, list) else [result]):
                if frame is not None:
                    paths.append(os.path.join(working_dir, f"chload-{position}-{part}.parquet"))
                    frame.sink_parquet(paths[-1])
            saved.append(paths)
        return saved

    def write(self, files: list[list[str]]) -> None:
        """Stage all tables, and then publish them."""
        # Tabsdata has no public name for this id, which stays the same when it retries a run.
        run_id = self._ec.request.function_run_id
        staging = None if self._direct else _staging(self.conn.staging)
        with _connect(self.conn) as destination:
            self._targets.write(destination, files, run_id, staging)

    def __repr__(self) -> str:
        return f"ClickHouseDest({self.conn.host!r}, {self.destination_tables!r})"


def _connect(conn: td.ClickHouseConn) -> Destination:
    keywords: dict[str, Any] = {
        "host": conn.host,
        "port": conn.port,
        "secure": conn.secure,
        "database": conn.database,
        "pin_database": conn.enforce_connection_params,
        "user": conn.credentials.user.secret_value if conn.credentials else "default",
        "password": conn.credentials.password.secret_value if conn.credentials else "",
    }
    extra = {
        _ALIASES.get(name, name): value for name, value in conn.cx_dst_configs_clickhouse.items()
    }
    settings = dict(extra.pop("settings", {}))
    for name, value in extra.items():
        if name in inspect.signature(connect).parameters:
            keywords[name] = value
        elif name not in _IGNORED:
            settings[name] = value
    return connect(**keywords, settings=settings)


def _staging(config: Any) -> dict[str, Any]:
    if isinstance(config, td.S3Config):
        return {
            "url": staging_url("s3", config.bucket, config.base_path),
            "region": config.region,
            "access_key_id": config.credentials.aws_access_key_id.secret_value,
            "secret_access_key": config.credentials.aws_secret_access_key.secret_value,
        }
    if isinstance(config, td.AzureConfig):
        return {
            "url": staging_url("az", config.container, config.base_path),
            "account": config.credentials.account_name.secret_value,
            "account_key": config.credentials.account_key.secret_value,
        }
    staging: dict[str, Any] = {"url": staging_url("gs", config.bucket, config.base_path)}
    if config.upload_credentials:
        staging["service_account_key"] = config.upload_credentials.service_account_key.secret_value
    if config.hmac_credentials:
        staging["access_key_id"] = config.hmac_credentials.access_key.secret_value
        staging["secret_access_key"] = config.hmac_credentials.secret_key.secret_value
    else:
        staging["server_credentials"] = True
    return staging

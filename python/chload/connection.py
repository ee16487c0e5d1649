"""Opening a destination."""

from __future__ import annotations

import datetime as dt
from collections.abc import Mapping
from typing import Literal, NoReturn

from . import _keywords, _local, _native
from .destination import Destination
from .errors import ConfigError
from .options import Path


def connect(
    url: str | None = None,
    *,
    host: str | None = None,
    port: int | None = None,
    secure: bool | None = None,
    user: str | None = None,
    password: str | None = None,
    password_file: Path | None = None,
    database: str | None = None,
    pin_database: bool = False,
    ca_file: Path | None = None,
    local: Path | None = None,
    shard_url: Mapping[int, str] | None = None,
    settings: Mapping[str, str | int | float] | None = None,
    compression: Literal["auto", "none", "lz4", "zstd"] | None = None,
    timeout: float | dt.timedelta | None = None,
    retries: int | None = None,
    **unknown: NoReturn,
) -> Destination:
    """Return a destination. The server is first contacted when it is needed.

    Keywords win over the URL, and the URL over the `CLICKHOUSE_*` variables.

    Args:
        url: The server, such as `https://host:8443`. It may hold a user and a password.
        host: The server's name, in place of `url`.
        port: The port on `host`; by default 8443, or 8123 without TLS.
        secure: Whether `host` is reached with TLS, as it is by default.
        user: The user to log in as.
        password: That user's password.
        password_file: A file that holds it.
        database: The database of tables that are named without one.
        pin_database: Refuses tables in any other database.
        ca_file: Also trusts the certificate authorities in this PEM file.
        local: Runs a ClickHouse engine on this folder, in place of using a server.
        shard_url: URLs by shard number, for shards not reached at the cluster's own addresses.
        settings: ClickHouse settings for every statement.
        compression: How rows are compressed on the wire.
        timeout: Seconds that one request may go without an answer; 600 by default.
        retries: How often a request is tried again after a passing failure; 7 by default.
    """
    if not isinstance(password, str | None):
        raise ConfigError("`password` must be text", hint="for a file, give `password_file`")
    keywords = {
        "url": url,
        "host": host,
        "port": port,
        "secure": secure,
        "user": user,
        "password": password,
        "password_file": password_file,
        "database": database,
        "pin_database": pin_database,
        "ca_file": ca_file,
        # The library only checks that no second server is given. JSON cannot hold every path.
        "local": None if local is None else ascii(local),
        "shard_url": shard_url,
        "settings": {name: str(value) for name, value in settings.items()} if settings else None,
        "compression": compression,
        "timeout": None if timeout is None else _keywords.seconds(timeout),
        "retries": retries,
        **unknown,
    }
    checked = _native.ConnectionKeywords(_keywords.encode(keywords))
    lease = None if local is None else _local.lease(local)
    return Destination(_native.Destination(checked, lease.server if lease else None), lease)

import itertools
import json
import os

import pytest

import chload

_numbers = itertools.count()


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    for name in [name for name in os.environ if name.startswith("CLICKHOUSE_")]:
        del os.environ[name]
    folder = tmp_path_factory.mktemp("server")
    with chload.connect(local=folder):
        yield folder


@pytest.fixture
def database():
    return f"test_{next(_numbers)}"


@pytest.fixture
def dest(folder, database):
    with chload.connect(local=folder, database=database) as dest:
        dest.sql(f"CREATE DATABASE {database}")
        yield dest


@pytest.fixture
def rows(dest):
    """Runs a query, and gives the rows as the server itself writes them in JSON."""

    def rows(query):
        settings = "SETTINGS output_format_json_quote_64bit_integers = 0"
        text = dest.sql(f"{query} {settings}", format="JSONCompactEachRow")
        return [tuple(json.loads(line)) for line in text.splitlines()]

    return rows


@pytest.fixture
def types(rows, database):
    where = f"database = '{database}' AND table ="
    return lambda table: dict(
        rows(f"SELECT name, type FROM system.columns WHERE {where} '{table}' ORDER BY position")
    )


@pytest.fixture
def tables(rows, database):
    where = f"database = '{database}' AND name != '_chload_ledger'"
    return lambda: [n for (n,) in rows(f"SELECT name FROM system.tables WHERE {where} ORDER BY 1")]


@pytest.fixture(scope="session")
def login(folder):
    """How other processes and clients reach the server."""
    with chload.connect(local=folder) as admin:
        port = int(admin.url.rstrip("/").rpartition(":")[2])
        password = admin.local_password
    return {"host": "127.0.0.1", "port": port, "username": "chload", "password": password}


@pytest.fixture
def environment(login, dest, database):
    given = {**login, "secure": "false", "database": database}
    return {**os.environ, **{f"CLICKHOUSE_{k.upper()}": str(v) for k, v in given.items()}}

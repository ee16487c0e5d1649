import itertools
import json
import os
import socket
import subprocess
import time
from pathlib import Path

import pyarrow.fs
import pytest

import chload

TOOLS = Path(__file__).parents[2] / "target" / "tools"
KEY, SECRET, REGION = "lake-key", "lake-secret", "us-east-1"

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


@pytest.fixture(scope="module")
def endpoint(tmp_path_factory):
    """An S3 store on loopback, with the bucket `lake`."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [TOOLS / "minio/bin/minio", "server", "data", "--address", f"127.0.0.1:{port}"]
    command += ["--certs-dir", "certs", "--quiet"]
    if not command[0].exists():
        command = [TOOLS / "moto/bin/moto_server", "-H", "127.0.0.1", "-p", str(port)]
    settings = {"MINIO_ROOT_USER": KEY, "MINIO_ROOT_PASSWORD": SECRET}
    settings |= {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off"}
    url = f"http://127.0.0.1:{port}"
    folder = tmp_path_factory.mktemp("store")
    with subprocess.Popen(command, cwd=folder, env=os.environ | settings) as store:
        try:
            create_bucket(url)
            yield url
        finally:
            store.kill()


def create_bucket(url):
    store = pyarrow.fs.S3FileSystem(
        access_key=KEY,
        secret_key=SECRET,
        region=REGION,
        endpoint_override=url,
        allow_bucket_creation=True,
    )
    for _ in range(100):
        try:
            return store.create_dir("lake")
        except OSError:
            time.sleep(0.2)
    raise TimeoutError("the store has not started")


@pytest.fixture
def store_settings(endpoint, monkeypatch):
    settings = {
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_REGION": REGION,
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ALLOW_HTTP": "true",
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    return settings

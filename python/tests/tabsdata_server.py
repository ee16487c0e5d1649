"""A subscriber in a real Tabsdata 1.9 server on loopback. Only `scripts/test-tabsdata` runs it."""

import os
import subprocess
import time

import pytest
import yaml
from conftest import KEY, REGION, SECRET

FUNCTIONS = """
import tabsdata as td

from chload.tabsdata import ClickHouseDest

conn = td.ClickHouseConn(
    "127.0.0.1",
    port={port},
    database="{database}",
    credentials=td.UserPasswordCredentials("chload", td.EnvironmentSecret("THE_PASSWORD")),
    staging=td.S3Config("lake", "{region}", "td", td.S3AccessKeyCredentials("{key}", "{secret}")),
)


@td.publisher(source=td.LocalFileSource("{orders}"), tables=["orders"])
def publish(orders):
    return orders


@td.subscriber(tables=["orders"], destination=ClickHouseDest(conn, ["history", "skipped"]))
def append(orders):
    return orders, None


@td.subscriber(tables=["orders"], destination=ClickHouseDest(conn, "latest", "upsert", key="id"))
def upsert(orders):
    return orders
"""

# They need environments of their own, and the server ends when it cannot start them.
UNNEEDED_WORKERS = {"aiagent", "aiagent-configuration-resolver", "janitor"}


def remove_unneeded_workers(path):
    config = yaml.safe_load(path.read_text())
    for controller in config["controllers"].values():
        workers = controller.get("workers", [])
        workers[:] = [worker for worker in workers if worker["name"] not in UNNEEDED_WORKERS]
    path.write_text(yaml.safe_dump(config, sort_keys=False))


@pytest.fixture
def td(tmp_path, login, endpoint):
    """Runs a command of Tabsdata's client, which is logged in to a new server."""
    settings = {
        "HOME": str(tmp_path),
        "TD_USE_CURRENT_VENV": "true",
        "THE_PASSWORD": login["password"],
        "AWS_ENDPOINT_URL": endpoint,
    }

    def run(command):
        env = os.environ | settings
        # Tabsdata acts differently under pytest.
        del env["PYTEST_CURRENT_TEST"]
        subprocess.run(command.split(), env=env, cwd=tmp_path, check=True, timeout=600)

    run("tdserver create")
    (config,) = tmp_path.glob(".tabsdata/instances/*/workspace/config/config.yaml")
    remove_unneeded_workers(config)
    try:
        run("tdserver start")
        run("td login --server 127.0.0.1:2457 --user admin --password tabsdata --role sys_admin")
        yield lambda arguments: run(f"td {arguments}")
    finally:
        run("tdserver stop")


def test_each_commit_reaches_the_tables(td, tmp_path, login, database, rows, tables):
    orders = tmp_path / "orders.csv"
    store = {"region": REGION, "key": KEY, "secret": SECRET}
    functions = FUNCTIONS.format(port=login["port"], database=database, orders=orders, **store)
    # Registering a function copies its whole folder.
    (tmp_path / "code").mkdir()
    (tmp_path / "code/functions.py").write_text(functions)
    td("collection create --name shop")
    for name in ["publish", "append", "upsert"]:
        td(f"fn register --coll shop --path code/functions.py::{name}")

    def found():
        return {table: rows(f"SELECT id, state FROM {table} ORDER BY ALL") for table in tables()}

    def commit(text, expected):
        orders.write_text(text)
        td("fn trigger --coll shop --name publish")
        deadline = time.monotonic() + 300
        while found() != expected and time.monotonic() < deadline:
            time.sleep(1)
        assert found() == expected

    first = [(1, "new"), (2, "new")]
    commit("id,state\n1,new\n2,new\n", {"history": first, "latest": first})
    both = {"history": [*first, (2, "paid")], "latest": [(1, "new"), (2, "paid")]}
    commit("id,state\n2,paid\n", both)

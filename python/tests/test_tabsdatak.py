"""The connector for Tabsdata 2.x, in this process. `scripts/test` gives it a Python 3.12."""

import importlib.metadata
from types import SimpleNamespace

import polars as pl
import pytest

import chload

api = pytest.importorskip("tabsdatak.api")

from conftest import KEY, REGION, SECRET  # noqa: E402

from chload.tabsdatak import ClickHouseDest, ClickHouseDestConn  # noqa: E402


@pytest.fixture
def write(login, dest, database, tmp_path):
    (entry,) = importlib.metadata.entry_points(group="tabsdatak.connectors", name="chload")
    connector = entry.load()

    def write(destination, *frames, run="1", **fields):
        conn = ClickHouseDestConn(
            host=login["host"],
            port=str(login["port"]),
            user=login["username"],
            password=api.Secret(login["password"]),
            database=database,
            **fields,
        )
        assert login["password"] not in repr(conn)
        assert connector.cardinality(destination) == len(frames)
        paths = [tmp_path / f"{position}.parquet" for position in range(len(frames))]
        for frame, path in zip(frames, paths, strict=True):
            pl.DataFrame(frame).write_parquet(path)
        # The server gets the destination as JSON.
        destination = ClickHouseDest.from_json(destination.to_json())
        context = SimpleNamespace(function_id=run, trx_id="t")
        connector.plugin().write_out(context, conn, destination, paths)

    return write


def test_a_subscriber_takes_it_and_checks_its_options():
    @api.subscriber(ClickHouseDest(tables=["a"]), input_tables=["shop/orders"])
    def publish(orders: api.TableFrameSpec) -> api.TableFrameSpec:
        return orders

    with pytest.raises(ValueError, match="key"):
        ClickHouseDest(tables=["a"], if_table_exists="upsert")
    with pytest.raises(ValueError, match="table_options"):
        ClickHouseDest(tables=["a"], table_options={"b": {}})
    with pytest.raises(ValueError, match="twice"):
        ClickHouseDest(tables=["a", "a"], if_table_exists="replace")
    with pytest.raises(ValueError, match="load_id"):
        ClickHouseDest(tables=["a"], options={"load_id": "fixed"})


def test_a_retried_run_lands_once_whatever_the_order_of_its_rows(write, rows):
    twice = ClickHouseDest(tables=["t", "t"])
    write(twice, {"n": [1, 2]}, {"n": [0]})
    with pytest.warns(chload.LoadWarning, match="its rows stay"):
        write(twice, {"n": [2, 1]}, {"n": [0]})
    strict = ClickHouseDest(tables=["t"], options={"trust_load_id": False})
    write(strict, {"n": [3]}, run="2")
    with pytest.raises(chload.ConfigError, match="other input"):
        write(strict, {"n": [4]}, run="2")
    assert rows("SELECT groupArraySorted(9)(n) FROM t") == [([0, 1, 2, 3],)]


def test_a_bad_result_changes_no_table(write, rows, types):
    both = ClickHouseDest(tables=["a", "b"], if_table_exists="replace")
    write(both, {"tags": [["x"]], "point": [{"x": 1}]}, {"n": [1]})
    assert types("a") == {"tags": "Array(Nullable(String))", "point": "Tuple(x Nullable(Int64))"}
    with pytest.raises(chload.SchemaError):
        write(both, {"tags": [["y"]], "point": [{"x": 2}]}, {"other": [1]})
    assert rows("SELECT tags FROM a") == [(["x"],)]


def test_each_table_has_its_own_options_and_rows_may_go_through_a_bucket(write, rows, endpoint):
    upsert = ClickHouseDest(
        tables=["a", "b"],
        if_table_exists="upsert",
        schema_evolution="iceberg",
        options={"key": "id"},
        table_options={"b": {"key": "n"}},
    )
    staging = {"url": "s3://lake/td", "endpoint": endpoint, "region": REGION}
    staging |= {"access_key_id": KEY, "secret_access_key": api.Secret(SECRET)}
    for frame in ({"id": [1], "n": [1]}, {"id": [1], "n": [2], "new": ["x"]}):
        write(upsert, frame, frame, staging=staging)
    assert rows("SELECT * FROM a") == [(1, 2, "x")]
    assert rows("SELECT * FROM b ORDER BY n") == [(1, 1, None), (1, 2, "x")]

"""The destination for Tabsdata 1.9, in this process. `scripts/test-tabsdata` runs these."""

import pickle
from types import SimpleNamespace

import polars as pl
import pytest

import chload

td = pytest.importorskip("tabsdata")

from conftest import KEY, REGION, SECRET  # noqa: E402

from chload.tabsdata import ClickHouseDest  # noqa: E402


@pytest.fixture
def conn(login, dest, database, endpoint, monkeypatch):
    monkeypatch.setenv("THE_PASSWORD", login["password"])
    monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)

    def conn(**fields):
        bucket = td.S3Config("lake", REGION, "/td/", td.S3AccessKeyCredentials(KEY, SECRET))
        user = td.UserPasswordCredentials(login["username"], td.EnvironmentSecret("THE_PASSWORD"))
        given = {"staging": bucket, "port": login["port"], "database": database, **fields}
        return td.ClickHouseConn(login["host"], credentials=user, **given)

    return conn


@pytest.fixture
def stream(tmp_path):
    def stream(destination, *results, run="1"):
        destination = pickle.loads(pickle.dumps(destination))
        destination._ec = SimpleNamespace(request=SimpleNamespace(function_run_id=run))
        destination.stream(str(tmp_path), *results)

    return stream


def frame(*numbers):
    return pl.LazyFrame({"n": numbers}, schema={"n": pl.Int64})


def test_a_retried_run_lands_once_and_none_skips_a_table(conn, stream, rows, tables, login):
    destination = ClickHouseDest(conn(), ["t", "skipped"])
    assert login["password"].encode() not in pickle.dumps(destination)
    stream(destination, frame(1, 2), None)
    with pytest.warns(chload.LoadWarning, match="its rows stay"):
        stream(destination, frame(2, 1), None)
    stream(destination, [frame(3), None, frame(4)], None, run="2")
    assert (rows("SELECT groupArraySorted(9)(n) FROM t"), tables()) == ([([1, 2, 3, 4],)], ["t"])
    with pytest.raises(chload.ConfigError, match="1 results for 2 tables"):
        stream(destination, frame(1))


def test_a_replace_takes_all_rows_unless_it_has_a_scope(conn, stream, rows):
    stream(ClickHouseDest(conn(), "t", "replace"), frame(1, 2))
    stream(ClickHouseDest(conn(), "t", "replace", on="n", value=1, direct=True), frame())
    assert rows("SELECT * FROM t") == [(2,)]
    stream(ClickHouseDest(conn(), "t", "replace"), frame())
    assert rows("SELECT * FROM t") == []


def test_the_connection_pins_its_database_and_passes_its_settings(conn, stream, rows, database):
    other = f"{database}_other.t"
    with pytest.raises(chload.ConfigError, match="pinned"):
        stream(ClickHouseDest(conn(), other), frame(1))
    extra = {"send_receive_timeout": 30, "verify": True, "max_block_size": 1234}
    free = conn(enforce_connection_params=False, cx_dst_configs_clickhouse=extra)
    stream(ClickHouseDest(free, other, asserts="getSetting('max_block_size') = 1234"), frame(1))
    assert rows(f"SELECT * FROM {other}") == [(1,)]


def test_the_rows_go_through_the_bucket_of_the_connection(conn, stream):
    absent = td.S3Config("absent", REGION, "", td.S3AccessKeyCredentials(KEY, SECRET))
    with pytest.raises(chload.StorageError, match="s3://absent"):
        stream(ClickHouseDest(conn(staging=absent), "t"), frame(1))

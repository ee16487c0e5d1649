import datetime as dt
import http.server
import math
import threading
import uuid
from decimal import Decimal

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import chload

BIG = 9007199254740993
TABLE = pa.table(
    {
        "n": [BIG, None],
        "ok": [True, None],
        "f": [math.inf, None],
        "s": ["é", None],
        "d": pa.array([Decimal("1.25"), None], pa.decimal128(10, 2)),
        "day": [dt.date(1955, 5, 5), None],
        "at": pa.array([1704067200123456789, None], pa.timestamp("ns", "Asia/Tokyo")),
        "b": [b"\xff", None],
    }
)


@pytest.fixture
def numbers(dest):
    dest.sql("CREATE TABLE t ORDER BY n AS SELECT number n FROM numbers(300000)")


def test_each_library_gets_the_values_that_went_in(dest):
    dest.append("t", TABLE)
    reader = dest.read("t")
    assert reader.schema == TABLE.schema
    assert reader.to_arrow() == TABLE
    assert reader.to_polars().equals(pl.from_arrow(TABLE))
    frame = reader.to_pandas()
    assert frame.iloc[0].tolist() == list(TABLE.to_pylist()[0].values())
    assert (str(frame["n"].dtype), frame.iloc[1].isna().all()) == ("Int64", True)


def test_pandas_keeps_nan_apart_from_null_and_nested_integers_exact(dest, rows):
    dest.sql(
        "CREATE TABLE t (n UInt8, f Nullable(Float64), a Array(Nullable(Int64)),"
        " m Map(String, UInt8), u UUID, c LowCardinality(String)) ORDER BY n"
    )
    one = uuid.UUID(int=1)
    dest.sql(
        f"INSERT INTO t VALUES (1, nan, [{BIG}, NULL], {{'k': 1}}, '{one}', 'x'),"
        f" (2, NULL, [], {{}}, '{one}', 'y')"
    )
    frame = dest.read("t").to_pandas()
    assert math.isnan(frame["f"][0]) and frame["f"][1] is pd.NA
    assert frame[["a", "m", "u", "c"]].iloc[0].tolist() == [[BIG, None], {"k": 1}, one, "x"]
    dest.sql("CREATE TABLE copy AS t")
    dest.append("copy", frame)
    query = "SELECT * REPLACE toString(f) AS f FROM {} ORDER BY n"
    assert rows(query.format("copy")) == rows(query.format("t"))


def test_scope_columns_and_no_rows(dest, numbers):
    assert dest.read("t", on="n", window=(5, 6), columns="n").to_polars()["n"].to_list() == [5, 6]
    none = dest.read("t", on="n", value=999_999)
    assert none.to_pandas().shape == none.to_polars().shape == none.to_arrow().shape == (0, 1)


def test_the_stream_protocol_serves_other_libraries_and_writes(dest, rows, numbers):
    reader = dest.read("t")
    assert pa.table(reader).num_rows == pl.DataFrame(reader).height == 300_000
    assert duckdb.sql("SELECT count(*), max(n) FROM reader").fetchall() == [(300_000, 299_999)]
    dest.append("copy", reader)
    assert rows("SELECT uniqExact(n), count() FROM copy") == [(300_000, 300_000)]


def test_batches_arrive_one_by_one(dest, numbers):
    sizes = [batch.num_rows for batch in dest.read("t")]
    assert len(sizes) > 1 and sum(sizes) == 300_000


def test_to_file(dest, tmp_path):
    dest.append("t", TABLE)
    assert dest.read("t").to_file(tmp_path / "t.parquet") == 2
    assert pq.read_table(tmp_path / "t.parquet") == TABLE
    dest.read("t", columns=["n", "s"]).to_file(tmp_path / "t.txt", format="csv")
    assert (tmp_path / "t.txt").read_text("utf-8") == f"n,s\n{BIG},é\n,\n"


def test_to_file_uploads_to_a_bucket(dest, monkeypatch):
    objects = {}

    class Store(http.server.BaseHTTPRequestHandler):
        def do_PUT(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if self.command == "PUT":
                objects[self.path.partition("?")[0]] = body
            self.send_response(200)
            self.send_header("ETag", "1")
            self.end_headers()
            self.wfile.write(b"<Result><UploadId>1</UploadId><ETag>1</ETag></Result>")

        do_POST = do_PUT

    dest.append("t", [{"n": 1}])
    with http.server.HTTPServer(("127.0.0.1", 0), Store) as store:
        threading.Thread(target=store.serve_forever, daemon=True).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{store.server_port}")
        for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
            monkeypatch.setenv(name, "test")
        dest.read("t").to_file("s3://bucket/t.csv")
        store.shutdown()
    assert objects == {"/bucket/t.csv": b"n\n1\n"}


def test_a_read_that_fails_midway_is_never_a_short_table(dest, tmp_path):
    dest.sql(
        "CREATE TABLE t ORDER BY n AS"
        " SELECT number n, if(n = 299999, unhex('ff'), 'a') s FROM numbers(300000)"
    )
    reader = dest.read("t")
    for use in (reader.to_polars, lambda: list(reader), lambda: reader.to_file(tmp_path / "t.csv")):
        with pytest.raises(chload.DataError, match="UTF-8"):
            use()
    with pytest.raises(pa.ArrowException, match="UTF-8"):
        pa.table(reader)
    assert list(tmp_path.iterdir()) == []
    assert dest.read("t", binary="s").to_arrow().num_rows == 300_000

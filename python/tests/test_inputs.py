import dataclasses
import datetime as dt
import enum
import io
import math
import sqlite3
import uuid
from decimal import Decimal
from zoneinfo import ZoneInfo

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq
import pydantic
import pytest

import chload

BIG = 9007199254740993
TABLE = pa.table({"n": [1, None, BIG], "s": ["a", "", None]})


class OnlyAStream:
    def __arrow_c_stream__(self, requested_schema=None):
        return TABLE.__arrow_c_stream__(requested_schema)


class Colour(enum.Enum):
    RED = "red"


INPUTS = {
    "arrow table": lambda: TABLE,
    "arrow batch": lambda: TABLE.to_batches()[0],
    "arrow reader": lambda: TABLE.to_reader(1),
    "arrow dataset": lambda: pyarrow.dataset.dataset(TABLE),
    "stream protocol": OnlyAStream,
    "pandas arrow": lambda: TABLE.to_pandas(types_mapper=pd.ArrowDtype),
    "pandas nullable": lambda: pd.DataFrame({k: pd.array(v) for k, v in TABLE.to_pydict().items()}),
    "pandas objects": lambda: pd.DataFrame(TABLE.to_pydict(), dtype=object),
    "polars": lambda: pl.from_arrow(TABLE),
    "polars lazy": lambda: pl.from_arrow(TABLE).lazy().filter(pl.col("n").ne_missing(7)),
    "duckdb": lambda: duckdb.connect().from_arrow(TABLE),
    "dicts": TABLE.to_pylist,
    "generator of dicts": lambda: iter(TABLE.to_pylist()),
    "list of batches": lambda: TABLE.to_batches(1),
    "pages of dicts": lambda: iter([[], *([row] for row in TABLE.to_pylist())]),
    "mixed batches": lambda: iter([pl.from_arrow(TABLE[:1]), TABLE[1:]]),
}


@pytest.mark.parametrize("kind", INPUTS)
@pytest.mark.parametrize("options", [{}, {"nullable": "data"}], ids=["once", "twice"])
def test_every_kind_of_input_loads_exactly(dest, rows, types, kind, options):
    assert dest.append("t", INPUTS[kind](), **options).rows_written == 3
    assert rows("SELECT * FROM t ORDER BY n") == [(1, "a"), (BIG, None), (None, "")]
    assert types("t") == {"n": "Nullable(Int64)", "s": "Nullable(String)"}


def test_paths(dest, rows, tmp_path):
    for name in "ab":
        pq.write_table(TABLE, tmp_path / f"{name}.parquet")
    for data in (tmp_path, f"{tmp_path}/a*", [tmp_path / "a.parquet", f"{tmp_path}/b.parquet"]):
        dest.append("t", data)
    assert rows("SELECT count() FROM t") == [(15,)]


@pytest.mark.parametrize("data", [None, 7, {"n": [1]}, [(1, 2)], [], [{"n": 1}, 2], [{1: 2}]])
def test_what_is_no_table_is_refused(dest, tables, data):
    with pytest.raises(chload.InputError):
        dest.append("t", data)
    assert tables() == []


def test_an_unnamed_index_is_no_column_and_the_frame_is_untouched(dest, rows, types):
    frame = pd.DataFrame({"n": [0, 1, 2], "o": [None, math.nan, {"a": 1}]}).query("n > 0")
    before = frame.copy(deep=True)
    dest.append("t", frame)
    pd.testing.assert_frame_equal(frame, before)
    assert rows("SELECT * FROM t ORDER BY n") == [(1, None), (2, '{"a":1}')]
    dest.append("named", frame.set_index("n"))
    dest.append("kept", frame.set_index("n", drop=False))
    assert list(types("named")) == list(types("kept")) == ["n", "o"]


def test_missing_is_null_and_an_arrow_nan_stays(dest, rows):
    nan = pd.arrays.ArrowExtensionArray(pa.array([math.nan, None]))
    frame = pd.DataFrame(
        {
            "i": pd.array([1, pd.NA], "Int64"),
            "f": pd.array([1.5, pd.NA], "Float64"),
            "np": [1.5, math.nan],
            "at": pd.to_datetime(["2026-03-01", None]).as_unit("s"),
            "c": pd.Categorical(["x", None]),
            "nan": nan,
        }
    )
    dest.append("t", frame)
    assert rows("SELECT i, f, np, at, c, isNaN(`nan`) FROM t ORDER BY i") == [
        (1, 1.5, 1.5, "2026-03-01 00:00:00", "x", 1),
        (None,) * 6,
    ]


UTC = dt.timezone.utc
NANOS = pd.Timestamp(1704067200123456789)


@pytest.mark.parametrize(
    ("values", "kind", "texts"),
    [
        ([2**64 - 1, None], "UInt64", ["18446744073709551615", None]),
        ([2**100, -1], "Decimal(38, 0)", [str(2**100), "-1"]),
        ([1, 2.5, math.nan], "Float64", ["1", "2.5", "nan"]),
        ([np.int32(1), np.int64(2)], "Int64", ["1", "2"]),
        ([Decimal("1.123456789012"), 2], "Decimal(38, 12)", ["1.123456789012", "2"]),
        ([dt.date(1955, 5, 5), pd.NaT], "Date32", ["1955-05-05", None]),
        ([NANOS, NANOS.to_datetime64()], "DateTime64(9, 'UTC')", [str(NANOS)] * 2),
        (
            [dt.datetime(2026, 1, 1, tzinfo=z) for z in (UTC, ZoneInfo("Asia/Tokyo"))],
            "DateTime64(6, 'UTC')",
            ["2026-01-01 00:00:00.000000", "2025-12-31 15:00:00.000000"],
        ),
        ([uuid.UUID(int=1), None], "UUID", [str(uuid.UUID(int=1)), None]),
        ([Colour.RED], "String", ["red"]),
        ([["a", None], [], None], "String", ['["a",null]', "[]", None]),
        (
            [{"a": BIG}, {"b": None}, {}, None],
            "String",
            [f'{{"a":{BIG}}}', '{"b":null}', "{}", None],
        ),
        ([{"a": [1]}, {"a": "x"}, [True, 1.5]], "String", ['{"a":[1]}', '{"a":"x"}', "[true,1.5]"]),
        ([{}, None], "String", ["{}", None]),
    ],
)
def test_python_objects_keep_their_values(dest, rows, types, values, kind, texts):
    dest.append("t", [{"at": at, "v": value} for at, value in enumerate(values)])
    assert types("t")["v"] == f"Nullable({kind})"
    assert [text for (text,) in rows("SELECT toString(v) FROM t ORDER BY at")] == texts


@pytest.mark.parametrize(
    "values",
    [
        [1.5, True],
        [1.5, BIG],
        ["a", b"b"],
        [1, "2"],
        [Decimal(1), 0.1],
        [Decimal(1), Decimal("Infinity")],
        [dt.date(2026, 1, 1), dt.datetime(2026, 1, 1, 5)],
        [dt.datetime(2026, 1, 1), dt.datetime(2026, 1, 1, tzinfo=UTC)],
        [None, dt.time(1, tzinfo=UTC)],
        [None, object()],
        [[1], [object()]],
    ],
)
def test_values_that_no_column_holds_exactly_are_refused(dest, tables, values):
    for data in ([{"v": v} for v in values], pd.DataFrame({"v": pd.Series(values, dtype=object)})):
        with pytest.raises(chload.DataError) as caught:
            dest.append("t", data)
        assert (caught.value.column, caught.value.row) == ("v", 2)
    assert tables() == []


def test_columns_that_would_load_as_internals_are_refused(dest):
    periods = pd.DataFrame({"v": pd.period_range("2026-01", periods=2, freq="M")})
    for data in (periods, pl.DataFrame({"v": pl.Series([object()], dtype=pl.Object)})):
        with pytest.raises(chload.InputError, match="column `v`"):
            dest.append("t", data)


def test_a_key_of_a_late_dict_is_a_column(dest, rows):
    dest.append("t", [*({"n": n} for n in range(25_000)), {"late": "x"}])
    assert rows("SELECT count(), count(n), max(late) FROM t") == [(25_001, 25_000, "x")]


def test_a_late_batch_cannot_lose_a_column_or_a_fraction(dest, tables):
    with pytest.raises(chload.InputError, match="late"):
        dest.append("t", iter([[{"n": 1}], [{"n": 2, "late": 3}]]))
    with pytest.raises(chload.Error, match="`n`"):
        dest.append("t", iter([[{"n": 1}], [{"n": 2.5}]]))
    assert tables() == []


def test_chunks_that_pandas_types_differently_load_as_one(dest, rows):
    chunks = pd.read_csv(io.StringIO("n,s\n1,a\n2,b\n3,\n,\n"), chunksize=2)
    dest.append("t", chunks, load_id="x")
    assert rows("SELECT * FROM t ORDER BY n") == [(1, "a"), (2, "b"), (3, None), (None, None)]


def test_pages_of_durations_share_one_unit_and_sets_one_order(dest, rows):
    dest.sql("CREATE TABLE t (d Int64) ENGINE = MergeTree ORDER BY d")
    pages = [pa.table({"d": pa.array([n], pa.duration(u))}) for n, u in [(1, "us"), (2000, "ns")]]
    dest.append("t", iter(pages))
    dest.append("u", [{"tags": set("cab")}])
    assert rows("SELECT d, tags FROM t, u ORDER BY d") == [(n, '["a","b","c"]') for n in (1, 2)]


def test_lists_and_dicts_go_into_native_columns(dest, rows):
    dest.sql("CREATE TABLE t (a Array(Int8), m Map(String, Int8), s Tuple(x Int8)) ORDER BY a")
    dest.append("t", [{"a": [n], "m": {f"k{n}": n}, "s": {"x": n}} for n in (1, 2)])
    assert rows("SELECT * FROM t ORDER BY a") == [([n], {f"k{n}": n}, {"x": n}) for n in (1, 2)]


def test_polars_types(dest, rows):
    frame = pl.DataFrame(
        {
            "none": [None],
            "list": [[1, None]],
            "empty": [[]],
            "struct": [{"a": "x", "b": None}],
            "span": [dt.timedelta(seconds=1)],
            "cat": pl.Series(["c"], dtype=pl.Categorical),
            "enum": pl.Series(["e"], dtype=pl.Enum(["d", "e"])),
            "dec": [Decimal("1.25")],
        }
    )
    dest.append("t", frame)
    assert rows("SELECT * FROM t") == [
        (None, "[1,null]", "[]", '{"a":"x","b":null}', 1_000_000, "c", "e", 1.25)
    ]


def test_an_empty_lazy_frame_keeps_its_columns(dest, types):
    dest.append("t", pl.from_arrow(TABLE).lazy().filter(pl.col("n") == 7))
    assert list(types("t")) == ["n", "s"]


@pytest.mark.parametrize(
    "wrap", [iter, lambda b: pa.RecordBatchReader.from_batches(TABLE.schema, b)]
)
def test_an_exception_of_the_iterator_comes_out_as_itself(dest, rows, tables, wrap):
    def batches():
        yield from TABLE.to_batches()
        raise ZeroDivisionError("mine")

    dest.append("t", TABLE[:1])
    with pytest.raises(ZeroDivisionError, match="mine"):
        dest.replace("t", wrap(batches()), all=True)
    assert (rows("SELECT n FROM t"), tables()) == ([(1,)], ["t"])


def test_an_iterator_runs_on_the_thread_of_its_caller(dest, rows):
    source = sqlite3.connect(":memory:")
    dest.append("t", pd.read_sql("SELECT 1 n UNION SELECT 2 UNION SELECT 3", source, chunksize=1))
    assert rows("SELECT sum(n) FROM t") == [(6,)]


@dataclasses.dataclass
class Order:
    id: int
    day: dt.date
    total: Decimal
    tags: list[str]
    at: dt.datetime | None = None


class OrderModel(pydantic.BaseModel):
    id: int
    day: dt.date
    total: Decimal
    tags: list[str]
    at: dt.datetime | None = None


@pytest.mark.parametrize("schema", [Order, OrderModel])
def test_a_class_types_the_table(dest, rows, types, schema):
    dest.append("t", [{"day": "2026-03-01", "id": 1, "total": 75.57, "tags": []}], schema=schema)
    order = schema(id=2, day=dt.date(2026, 3, 2), total=Decimal("0.5"), tags=["a"])
    dest.append("t", [order], schema=schema)
    dest.append("empty", [], schema=schema)
    assert types("t") == types("empty")
    assert list(types("t").items()) == [
        ("id", "Int64"),
        ("day", "Date32"),
        ("total", "Decimal(38, 9)"),
        ("tags", "String"),
        ("at", "Nullable(DateTime64(6, 'UTC'))"),
    ]
    assert rows("SELECT * FROM t ORDER BY id") == [
        (1, "2026-03-01", 75.57, "[]", None),
        (2, "2026-03-02", 0.5, '["a"]', None),
    ]


def test_an_arrow_schema_types_the_table_and_changes_no_value(dest, types):
    schema = pa.schema([("id", pa.int16()), ("x", pa.float32()), ("l", pa.list_(pa.int8()))])
    options = {"key": "id", "schema": schema, "nested": "native"}
    dest.upsert("t", pl.DataFrame({"id": [1], "x": [0.5], "l": [[1]]}), **options)
    assert types("t") == {"id": "Int16", "x": "Nullable(Float32)", "l": "Array(Nullable(Int8))"}
    with pytest.raises(chload.DataError, match="70000"):
        dest.upsert("t", [{"id": 70_000, "l": []}], **options)

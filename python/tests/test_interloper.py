import datetime as dt
import importlib.metadata
import pickle
from decimal import Decimal
from typing import Any

import interloper as il
import interloper_clickhouse
import pandas as pd
import pydantic
import pytest
from interloper.errors import ConfigError, ConnectionCheckError, DataNotFoundError
from interloper.partitioning import PartitionFilter

import chload
from chload.interloper import ClickHouseConnection, ClickHouseDestination

BIG = 9007199254740993
DAILY = il.TimePartitionConfig(column="day", allow_window=True)


class Address(pydantic.BaseModel):
    city: str


class Order(il.Schema):
    day: dt.date
    n: int | None
    price: float | None = None
    total: Decimal | None = None
    at: dt.datetime | None = None
    paid: bool | None = None
    note: str | None = None
    tags: list[str] | None = None
    address: Address | None = None
    extra: Any | None = None


FULL = {
    "day": dt.date(2026, 3, 1),
    "n": BIG,
    "price": 0.1,
    "total": Decimal("75.57"),
    "at": dt.datetime(2026, 3, 1, 23, 30, 0, 5),
    "paid": True,
    "note": "é",
    "tags": ["a"],
    "address": {"city": "Oslo"},
    "extra": {"k": [1, "x"]},
}


def march(first, last=None):
    return il.TimePartitionWindow(dt.date(2026, 3, first), dt.date(2026, 3, last or first))


def days(*pairs):
    return [{"day": dt.date(2026, 3, day), "n": n} for day, n in pairs]


def asset(destination, data, dataset=None, **declared):
    @il.asset(**declared)
    def orders():
        return data

    return orders(destinations=[destination], dataset=dataset)


@pytest.fixture
def ours(login, dest, database):
    connection = ClickHouseConnection(**login, secure=False)
    return ClickHouseDestination(connection=connection, default_dataset=database)


@pytest.fixture
def numbers(rows):
    return lambda: [n for (n,) in rows("SELECT n FROM orders ORDER BY n")]


@pytest.mark.parametrize("shape", [list, lambda rows: pd.DataFrame(rows, dtype=object)])
def test_the_table_is_typed_from_the_schema(ours, rows, types, shape):
    data = shape([FULL, {**dict.fromkeys(FULL), "day": FULL["day"], "n": 1}])
    asset(ours, data, schema=Order, partitioning=DAILY).materialize(march(1))
    assert list(types("orders").values()) == [
        "Date32",
        "Nullable(Int64)",
        "Nullable(Float64)",
        "Nullable(Decimal(38, 9))",
        "Nullable(DateTime64(6, 'UTC'))",
        "Nullable(Bool)",
        *["Nullable(String)"] * 4,
    ]
    scalars = ("2026-03-01", BIG, 0.1, 75.57, "2026-03-01 23:30:00.000005", True, "é")
    assert rows("SELECT * FROM orders ORDER BY n") == [
        ("2026-03-01", 1, *[None] * 8),
        (*scalars, '["a"]', '{"city":"Oslo"}', '{"k":[1,"x"]}'),
    ]


def test_text_in_an_untyped_field_is_stored_as_it_is(ours, rows):
    data = [{**FULL, "extra": extra} for extra in ("a", '{"k": 1}')]
    asset(ours, data, schema=Order, partitioning=DAILY).materialize(march(1))
    assert rows("SELECT extra FROM orders ORDER BY extra") == [("a",), ('{"k": 1}',)]


def test_a_write_replaces_its_window_and_empty_data_nothing(ours, numbers):
    asset(ours, days((1, 1), (2, 2), (3, 3)), partitioning=DAILY).materialize(march(1, 3))
    asset(ours, days((2, 20)), partitioning=DAILY).materialize(march(2, 3))
    assert numbers() == [1, 20]
    empty = asset(ours, [], partitioning=DAILY)
    empty.materialize(march(1, 3))
    ours.write(il.IOContext(asset=empty, window=march(1)), pd.DataFrame())
    assert empty.partition_row_counts() == {"2026-03-01": 1, "2026-03-02": 1}


def test_an_unpartitioned_write_replaces_the_table_and_tolerates_drift(ours, rows):
    asset(ours, [{"n": 1, "gone": "x"}]).materialize()
    with pytest.warns(chload.LoadWarning, match="`new`"):
        asset(ours, [{"n": 2, "new": "y"}]).materialize()
    assert rows("SELECT * FROM orders") == [(2, None)]


@pytest.mark.parametrize(
    ("granularity", "first", "second"),
    [
        ("hour", dt.datetime(2026, 3, 1, 5, 59), dt.datetime(2026, 3, 1, 6)),
        ("day", "2026-03-01", "2026-03-02"),
        ("month", dt.date(2026, 3, 31), dt.date(2026, 4, 1)),
        ("year", dt.datetime(2025, 12, 31, 23), dt.datetime(2026, 1, 1)),
    ],
)
def test_each_period_is_one_partition(ours, rows, granularity, first, second):
    config = il.TimePartitionConfig(column="at", granularity=granularity)
    for n, at in enumerate([first, second, first]):
        partition = il.TimePartition(at, config.granularity)
        asset(ours, [{"at": at, "n": n}], partitioning=config).materialize(partition)
    assert rows("SELECT groupArraySorted(9)(n), uniq(_partition_id) FROM orders") == [([1, 2], 2)]


def test_list_partitions(ours, numbers):
    config = il.ListPartitionConfig(column="region", values=("eu", "us"))
    for n, region in enumerate(["eu", "us", "eu"]):
        orders = asset(ours, [{"region": region, "n": n}], partitioning=config)
        orders.materialize(il.ListPartition(region))
    assert numbers() == [1, 2]


def test_the_database_is_the_dataset_then_the_default_dataset_then_default(ours, rows, database):
    asset(ours, [{"n": 1}], dataset=f"{database}.own").materialize()
    asset(ours, [{"n": 2}]).materialize()
    asset(ClickHouseDestination(connection=ours.connection), [{"n": 3}]).materialize()
    names = [f"`{database}.own`", database, "default"]
    assert [rows(f"SELECT n FROM {name}.orders") for name in names] == [[(1,)], [(2,)], [(3,)]]


def test_a_downstream_asset_reads_its_window_as_pandas(ours, theirs, rows, database):
    @il.source
    class Shop(il.Source):
        @il.asset(partitioning=DAILY)
        def orders(self, context: il.ExecutionContext):
            return [{"day": context.partition.value, "n": n} for n in (BIG, None)]

        @il.asset(partitioning=DAILY)
        def copied(self, orders: il.Upstream):
            assert isinstance(orders.data, pd.DataFrame)
            return orders.data.dropna()

    def copied(destination):
        shop = Shop(destinations=[destination], dataset=database)
        for day in (1, 2):
            il.DAG(shop).materialize(march(day))
        found = rows("SELECT * FROM copied ORDER BY day")
        rows("DROP TABLE copied")
        return found

    # Without a schema, a date that was read from a table is a timestamp in both packages.
    midnights = [day for day, _ in copied(theirs)]
    assert copied(ours) == [(midnight, BIG) for midnight in midnights]
    rows("CREATE TABLE copied (day Date32, n Int64) ORDER BY day PARTITION BY toYYYYMMDD(day)")
    assert copied(ours) == [("2026-03-01", BIG), ("2026-03-02", BIG)]


def test_the_hooks(ours, numbers):
    second = PartitionFilter("day", bounds=(dt.date(2026, 3, 2), dt.date(2026, 3, 3)))
    ours.delete("orders", None, None)
    with pytest.raises(DataNotFoundError):
        ours.select("orders", None, None)
    context = il.IOContext(asset=asset(ours, [], partitioning=DAILY))
    for _ in range(2):
        ours.insert("orders", None, days((1, 1), (2, 2)), context)
    assert ours.select("orders", None, second)["n"].tolist() == [2, 2]
    assert ours.count("orders", None, "n") == {"1": 2, "2": 2}
    ours.delete("orders", None, second)
    assert numbers() == [1, 1]
    ours.delete("orders", None, None)
    assert numbers() == []


def test_the_connection(environment, database, monkeypatch):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    connection = ClickHouseConnection()
    assert connection.check() is True
    assert {"name": database} in pickle.loads(pickle.dumps(connection)).databases()
    assert (
        connection.password not in f"{connection!r} {ClickHouseDestination(connection=connection)}"
    )
    with pytest.raises(ConnectionCheckError):
        ClickHouseConnection(password="wrong").check()


def test_the_catalog_offers_both():
    (entry,) = importlib.metadata.entry_points(group="interloper.components", name="chload")
    assert entry.load().ClickHouseDestination is ClickHouseDestination
    assert ClickHouseConnection.definition().checkable
    offered = il.Catalog.discover().components
    assert {ClickHouseConnection.key, ClickHouseDestination.key} <= offered.keys()


@pytest.fixture
def theirs(login, database):
    connection = interloper_clickhouse.ClickHouseConnection(**login, secure=False)
    return interloper_clickhouse.ClickHouseDestination(
        connection=connection, default_dataset=database
    )


class Mixed(Order):
    ratio: float = 0.0
    label: str = ""
    maybe: bool | None = None
    count: int | None = None


MARCH = dt.datetime(2026, 3, 1, 5, 30)
ODD = {"price": float("nan"), "extra": {"d": Decimal("1.50"), "x": [float("inf")]}}


@pytest.mark.parametrize("shape", [list, pd.DataFrame])
@pytest.mark.parametrize(
    ("column", "granularity"),
    [
        ("day", "day"),
        ("day", "month"),
        ("at", "hour"),
        ("at", "day"),
        ("at", "year"),
        ("note", "day"),
    ],
)
def test_both_packages_make_the_same_table_and_read_the_same_frame(
    ours, theirs, rows, database, shape, column, granularity
):
    config = il.TimePartitionConfig(column=column, granularity=granularity)
    partition = il.TimePartition(MARCH, config.granularity)
    row = {**FULL, "n": 1, "at": MARCH, "note": "2026-03-01", "ratio": 0.5}
    row |= {"label": "a", "maybe": True, "count": 1}
    odd = {**row, **ODD, "n": 2, "tags": None, "maybe": None, "count": None}
    if shape is list:
        # In a frame, the framework takes this for a missing value and refuses it.
        odd["ratio"] = float("nan")
    data = shape([row, odd])
    found = []
    for name, first, second in [("a", ours, theirs), ("b", theirs, ours)]:
        dataset = f"{database}_{name}"
        # Each takes over the other's table.
        for destination in (second, first):
            orders = asset(destination, data, dataset, schema=Mixed, partitioning=config)
            orders.materialize(partition)
        where = f"database = '{dataset}' AND table = 'orders'"
        layout = rows(f"SELECT partition_key, sorting_key FROM system.tables WHERE {where}")
        layout += rows(f"SELECT name, type FROM system.columns WHERE {where} ORDER BY position")
        stored = rows(f"SELECT * APPLY toString FROM {dataset}.orders ORDER BY n")
        frame = first.read(il.IOContext(asset=orders, window=partition.window))
        assert (frame.day == "2026-03-01").all()
        kinds = {name: str(dtype) for name, dtype in frame.drop(columns="ratio").dtypes.items()}
        cells = frame.sort_values("n").astype(object).to_numpy().flatten()
        values = [None if pd.isna(cell) else cell for cell in cells]
        # The spaces in JSON differ.
        found.append((layout, kinds, str(stored).replace(" ", ""), str(values).replace(" ", "")))
    assert found[0] == found[1]


def test_bytes_are_stored_and_read_as_they_are(ours, theirs):
    class Blob(il.Schema):
        body: bytes
        extra: Any

    def stored(destination, *data):
        blobs = asset(destination, list(data), schema=Blob)
        blobs.materialize()
        return ours.read(il.IOContext(asset=blobs)).to_numpy().tolist()

    binary = {"body": b"\xff", "extra": b"\xfe"}
    assert stored(theirs, binary) == [[b"\xff", b"\xfe"]]
    assert stored(ours, binary, {"body": b"a", "extra": [1]}) == [[b"\xff", b"\xfe"], [b"a", "[1]"]]


def test_rows_outside_the_window_and_an_empty_partition_clear_it(ours, numbers):
    orders = asset(ours, days((1, 1), (2, 2), (3, 3)), partitioning=DAILY)
    orders.materialize(march(1, 3))
    with pytest.warns(chload.LoadWarning, match="outside"):
        asset(ours, days((9, 9)), partitioning=DAILY).materialize(march(1))
    ours.write_partition(il.IOContext(asset=orders), il.TimePartition(dt.date(2026, 3, 2)), [])
    assert numbers() == [3]


def test_dates_outside_the_range_of_the_key_stay_apart(ours, numbers):
    config = il.TimePartitionConfig(column="day", granularity="month")
    for n, year in enumerate([1950, 1951, 1970, 2200, 1950]):
        day = dt.date(year, 1, 1)
        orders = asset(ours, [{"day": day, "n": n}], partitioning=config)
        orders.materialize(il.TimePartition(day, config.granularity))
    assert numbers() == [1, 2, 3, 4]


def test_a_wrong_set_up_is_an_error_of_both_packages(ours):
    hourly = il.TimePartitionConfig(column="day", granularity="hour")
    orders = asset(ours, [], partitioning=hourly)
    with pytest.raises(ConfigError, match="no hours") as raised:
        ours.insert("orders", None, days((1, 1)), il.IOContext(asset=orders))
    assert isinstance(raised.value, chload.ConfigError)
    assert raised.value.hint


def test_write_options_reach_the_assets_that_have_their_columns(ours, rows, database):
    options = {"round": ["total", "of_another_asset"]}
    rounding = ClickHouseDestination(
        connection=ours.connection, default_dataset=database, write_options=options
    )
    asset(rounding, [{**FULL, "total": Decimal(2) / 3}], schema=Order).materialize()
    assert rows("SELECT toString(total) FROM orders") == [("0.666666667",)]


def test_an_untyped_field_keeps_the_digits_of_a_column_of_integers(ours, rows):
    class Loose(il.Schema):
        n: Any

    rows("CREATE TABLE orders (n Nullable(Int64)) ORDER BY ()")
    rows(f"INSERT INTO orders SELECT arrayJoin([{BIG}, NULL])")
    frame = ours.read(il.IOContext(asset=asset(ours, [], schema=Loose)))
    assert frame.n.dropna().tolist() == [BIG]

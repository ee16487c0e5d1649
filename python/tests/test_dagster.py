import datetime as dt
import os

import dagster as dg
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import chload
from chload.dagster import ClickHouseIOManager

os.environ["DAGSTER_DISABLE_TELEMETRY"] = "1"

DAYS = dg.DailyPartitionsDefinition("2026-03-01", end_date="2026-04-10", timezone="Europe/Berlin")
SITES = dg.StaticPartitionsDefinition(["eu", "it's"])


@pytest.fixture
def materialize(login, dest, database):
    fields = {**login, "schema": database}
    fields["user"] = fields.pop("username")

    def materialize(assets, key=None, last=None, manager=None, **more):
        tags = {}
        if last:
            tags = {
                "dagster/asset_partition_range_start": key,
                "dagster/asset_partition_range_end": last,
            }
        resources = {"io_manager": manager or ClickHouseIOManager(**fields)}
        return dg.materialize(
            assets, partition_key=None if last else key, tags=tags, resources=resources, **more
        )

    return materialize


def test_each_library_goes_in_and_out_and_the_report_is_metadata(materialize, rows, database):
    seen = []

    @dg.asset
    def first():
        return pd.DataFrame({"n": [1, 2], "s": ["a", None]})

    @dg.asset
    def second(first: pl.DataFrame):
        return first.lazy()

    @dg.asset(ins={"second": dg.AssetIn(metadata={"columns": ["n"]})}, metadata={"table": "3rd"})
    def third(second: pa.Table):
        return second

    @dg.asset
    def nothing(first, third: pl.LazyFrame) -> None:
        seen.extend([type(first), third.collect().columns])

    for _ in range(2):
        result = materialize([first, second, third, nothing])
    assert seen[:2] == [pd.DataFrame, ["n"]]
    assert rows("SELECT * FROM second ORDER BY n") == [(1, "a"), (2, None)]
    metadata = result.asset_materializations_for_node("third")[0].metadata
    assert metadata["dagster/table_name"].value == f"{database}.3rd"
    assert (metadata["dagster/row_count"].value, metadata["chload/rows_replaced"].value) == (2, 2)
    assert metadata["chload/report"].value["mode"] == "replace"


@pytest.mark.parametrize("column", ["day", "at"])
def test_a_day_and_a_backfill_replace_only_their_window(materialize, rows, column):
    version, seen = 0, []
    options = {"partitions_def": DAYS, "backfill_policy": dg.BackfillPolicy.single_run()}

    @dg.asset(metadata={"partition_expr": column}, **options)
    def events(context):
        windows = map(DAYS.time_window_for_partition_key, context.partition_keys)
        # 29 March has 23 hours.
        times = [at for start, end in windows for at in (start, end - dt.timedelta(seconds=1))]
        return [{"day": at.date(), "at": at, "version": version} for at in times]

    @dg.asset(**options)
    def count(events: pa.Table) -> None:
        seen.append(len(events))

    materialize([events, count], "2026-03-28", "2026-04-01")
    version = 1
    materialize([events, count], "2026-03-29")
    assert seen == [10, 2]
    versions = [version for (version,) in rows("SELECT version FROM events ORDER BY at")]
    assert versions == [0, 0, 1, 1, 0, 0, 0, 0, 0, 0]
    assert rows("SELECT uniq(_partition_id) FROM events") == [(2,)]


def test_a_row_outside_its_partition_fails_and_no_rows_clear_it(materialize, rows):
    data = pa.table({"site": ["it's"]})

    @dg.asset(partitions_def=SITES, metadata={"partition_expr": "site"})
    def shops():
        return data

    materialize([shops], "it's")
    with pytest.raises(chload.DataError, match="outside the scope"):
        materialize([shops], "eu")
    assert rows("SELECT * FROM shops") == [("it's",)]
    data = data.slice(1)
    materialize([shops], "it's")
    assert rows("SELECT * FROM shops") == []


def test_two_dimensions_are_one_scope(materialize, rows):
    both = dg.MultiPartitionsDefinition({"a_site": SITES, "date": DAYS})
    version, seen = 0, []

    @dg.asset(partitions_def=both, metadata={"partition_expr": {"a_site": "site", "date": "day"}})
    def sales(context):
        keys = context.partition_key.keys_by_dimension
        return [{"site": keys["a_site"], "day": dt.date.fromisoformat(keys["date"]), "v": version}]

    @dg.asset(partitions_def=DAYS)
    def all_sites(sales: pa.Table) -> None:
        seen.append(sorted(sales["v"].to_pylist()))

    for site, day in [("eu", 1), ("it's", 1), ("eu", 2), ("it's", 1)]:
        version += 1
        materialize([sales], dg.MultiPartitionKey({"a_site": site, "date": f"2026-03-0{day}"}))
    materialize([sales, all_sites], "2026-03-01", selection=[all_sites])
    assert (rows("SELECT v FROM sales ORDER BY v"), seen) == ([(1,), (3,), (4,)], [[1, 4]])


def test_an_asset_has_its_own_options_and_a_retried_append_lands_once(materialize, rows):
    @dg.asset(metadata={"chload": {"mode": "upsert", "key": "id", "schema_evolution": "add"}})
    def users():
        return batch

    for batch in ([{"id": 1}, {"id": 2}], [{"id": 2, "name": "Bo"}]):  # noqa: B007
        materialize([users])
    assert rows("SELECT * FROM users ORDER BY id") == [(1, None), (2, "Bo")]

    @dg.asset(metadata={"chload": {"mode": "append"}}, retry_policy=dg.RetryPolicy(1))
    def log(context):
        numbers = [2, 1] if context.retry_number else [1, 2]
        yield dg.Output([{"n": n} for n in numbers])
        if not context.retry_number:
            raise OSError("the worker is lost after the write")

    for _ in range(2):
        with pytest.warns(chload.LoadWarning, match="its rows stay"):
            materialize([log])
    assert rows("SELECT n FROM log ORDER BY n") == [(1,), (1,), (2,), (2,)]


def test_the_connection_falls_back_to_the_variables(
    materialize, rows, environment, database, monkeypatch
):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)

    @dg.asset
    def plain():
        return [{"n": 1}]

    @dg.asset(key_prefix=["x", f"{database}_own"])
    def prefixed():
        return [{"n": 2}]

    materialize([plain, prefixed], manager=ClickHouseIOManager())
    assert rows(f"SELECT * FROM plain, {database}_own.prefixed") == [(1, 2)]
    with pytest.raises(chload.ConfigError, match="8123"):
        materialize([plain], manager=ClickHouseIOManager(port=9000))


@pytest.mark.parametrize("as_day", [str, pd.Timestamp])
def test_text_and_naive_times_are_in_the_zone_of_the_partitions(materialize, rows, as_day):
    days = dg.DailyPartitionsDefinition("2026-03-01", timezone="America/New_York")
    seen = []

    @dg.asset(partitions_def=days, metadata={"partition_expr": "day"})
    def events(context):
        return pd.DataFrame({"day": [as_day(context.partition_key)], "key": context.partition_key})

    @dg.asset(partitions_def=days)
    def reader(events: pl.DataFrame | None) -> None:
        seen.extend(events["key"])

    keys = ["2026-03-02", "2026-03-01", "2026-03-02"]
    for key in keys:
        materialize([events, reader], key)
    assert (seen, rows("SELECT count() FROM events")) == (keys, [(2,)])


def test_an_asset_may_depend_on_itself_and_give_a_frame_without_types(materialize, rows, tables):
    yesterday = dg.AssetIn(
        partition_mapping=dg.TimeWindowPartitionMapping(start_offset=-1, end_offset=-1)
    )

    @dg.asset(partitions_def=DAYS, metadata={"partition_expr": "day"}, ins={"sums": yesterday})
    def sums(context, sums: pa.Table):
        day = dt.date.fromisoformat(context.partition_key)
        return [{"day": day, "n": len(sums)}] if empty is None else empty

    empty = pd.DataFrame(columns=["day", "n"])
    materialize([sums], "2026-03-01")
    assert tables() == []
    for key, empty in [(1, None), (2, None), (3, None), (3, []), (1, pl.DataFrame())]:  # noqa: B007
        materialize([sums], f"2026-03-0{key}")
    assert rows("SELECT * FROM sums") == [("2026-03-02", 1)]


def test_an_asset_with_a_scope_of_its_own_reads_and_writes_only_that(materialize, dest, rows):
    dest.append("shared", [{"site": "eu", "source": "b"}])
    metadata = {"table": "shared", "chload": {"on": "source", "values": ["a"]}}
    seen = []

    @dg.asset(metadata=metadata)
    def own():
        return [{"site": "eu", "source": "a"}]

    @dg.asset
    def reader(own) -> None:
        seen.extend(own["source"])

    @dg.asset(partitions_def=SITES, metadata={**metadata, "partition_expr": "site"})
    def partitioned():
        return []

    materialize([own, reader])
    with pytest.raises(chload.ConfigError, match="`on` cannot go with partitions"):
        materialize([partitioned], "eu")
    assert (seen, rows("SELECT count() FROM shared")) == (["a"], [(2,)])


def test_the_output_of_an_op_needs_a_table_of_its_own(materialize, rows):
    def graph(out):
        @dg.op(out=out)
        def inner():
            return [{"n": 1}]

        @dg.op
        def outer(frame):
            return frame

        @dg.graph_asset
        def whole():
            return outer(inner())

        return whole

    with pytest.raises(chload.ConfigError, match="names no `table`"):
        materialize([graph(dg.Out())])
    materialize([graph(dg.Out(metadata={"table": "step"}))])
    assert rows("SELECT * FROM step, whole") == [(1, 1)]

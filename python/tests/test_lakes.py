"""Iceberg tables as their own package writes them, and partitioned folders."""

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.fs
import pyarrow.parquet as pq
import pytest
from conftest import KEY, REGION, SECRET
from pyiceberg.catalog.sql import SqlCatalog

import chload

OLD = pa.table({"n": [1, 2, 3]})
NEW = pa.table({"n": [4]})


def on_server(function, url):
    query = f"SELECT * FROM {function}({{url:String}}, {{key:String}}, {{secret:String}})"
    return chload.Query(query, {"url": url, "key": KEY, "secret": SECRET})


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.usefixtures("store_settings")
def test_an_iceberg_table_loads_through_a_reader_and_never_by_its_files(
    dest, rows, endpoint, tmp_path
):
    store = {"s3.access-key-id": KEY, "s3.secret-access-key": SECRET}
    store |= {"s3.endpoint": endpoint, "s3.region": REGION}
    catalog = SqlCatalog("c", uri=f"sqlite:///{tmp_path}/c.db", **store)
    catalog.create_namespace("lake")
    for name, location in [("local", f"{tmp_path}/ice"), ("remote", "s3://lake/ice")]:
        table = catalog.create_table(f"lake.{name}", schema=OLD.schema, location=location)
        table.append(OLD)
        table.overwrite(NEW)
        with pytest.raises(chload.InputError, match="the Iceberg table"):
            dest.append("t", f"{location}/data/*.parquet")
        dest.append("t", table.scan().to_arrow_batch_reader())
    catalog.close()

    dest.append("t", on_server("iceberg", f"{endpoint}/lake/ice"))
    assert rows("SELECT * FROM t") == [(4,)] * 3


def test_a_subscriber_gets_the_columns_of_folders(dest, rows, tmp_path):
    data = pa.table({"n": [1, 2], "site": ["a/b", None]})
    pq.write_to_dataset(data, tmp_path, partition_cols=["site"])
    dest.sql("CREATE TABLE old (n Int64) ENGINE = MergeTree ORDER BY n")

    @chload.subscriber(tmp_path, chload.Tables(dest, ["new", "old"]))
    def copy(table):
        return table, table

    copy.run()
    assert rows("SELECT * FROM new ORDER BY n") == [(1, "a/b"), (2, None)]
    assert rows("SELECT * FROM old ORDER BY n") == [(1,), (2,)]


def test_a_lazy_input_feeds_several_tables_a_batch_at_a_time(dest, rows, tmp_path):
    pq.write_table(pa.table({"n": range(1000)}), tmp_path / "a.parquet", row_group_size=100)
    sizes = []

    def large(table):
        for batch in table:
            sizes.append(batch.num_rows)
            yield batch.filter(pc.field("n") >= 998)

    tables = chload.Tables(dest, ["one", "two", "few"], if_table_exists="replace")

    @chload.subscriber([tmp_path, tmp_path / "absent"], tables, input_as="lazy")
    def split(table, absent):
        assert absent is None
        assert table.schema.names == ["n"]
        return table, table, large(table)

    split.run()
    assert sizes == [100] * 10
    assert rows("SELECT (SELECT count() FROM one), (SELECT count() FROM two)") == [(1000, 1000)]
    assert rows("SELECT * FROM few ORDER BY n") == [(998,), (999,)]

    pq.write_table(OLD.schema.empty_table(), tmp_path / "a.parquet")
    split.run()
    assert rows("SELECT count() FROM few") == [(0,)]


def test_a_lazy_input_that_changes_during_the_run_writes_nothing(dest, tables, tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.csv").write_text("n\n1\n")

    @chload.subscriber(tmp_path, chload.Tables(dest, "t"), input_as="lazy")
    def copy(table):
        (tmp_path / "b.csv").write_text("n\n2\n3\n")
        return table

    with pytest.raises(chload.InputError, match=r"b\.csv.*changed"):
        copy.run()
    assert tables() == []


@pytest.mark.usefixtures("store_settings")
def test_a_lazy_input_may_be_in_a_bucket(dest, rows):
    dest.append("t", OLD)
    dest.read("t").to_file("s3://lake/lazy/a.parquet")
    chload.subscriber("s3://lake/lazy/", chload.Tables(dest, "copy"), input_as="lazy")(iter).run()
    assert rows("SELECT * FROM copy ORDER BY n") == [(1,), (2,), (3,)]


def overwriting_its_input(dest, folder, count):
    """A subscriber whose file of `count` rows is overwritten once it has got the first batch."""

    def save(version):
        table = pa.table({"version": [version] * count, "n": range(count)})
        pq.write_table(table, folder / "a.parquet", row_group_size=count // 20)

    @chload.subscriber(folder, chload.Tables(dest, "t"), input_as="lazy")
    def copy(table):
        batches = iter(table)
        yield next(batches)
        save(2)
        yield from batches

    save(1)
    return copy


def test_a_small_parquet_file_is_read_at_once_so_it_loads_as_it_was(dest, rows, tmp_path):
    overwriting_its_input(dest, tmp_path, 1000).run()
    assert rows("SELECT version, count(), uniqExact(n) FROM t GROUP BY 1") == [(1, 1000, 1000)]


def test_a_parquet_file_that_is_overwritten_while_it_is_read_writes_nothing(dest, tables, tmp_path):
    copy = overwriting_its_input(dest, tmp_path, 100_000)
    with pytest.raises(pa.ArrowException, match="changed"):
        copy.run()
    assert tables() == []


def save_with(writer, query, path):
    relation = duckdb.sql(query)
    if writer == "duckdb":
        relation.write_parquet(str(path))
    elif writer == "polars":
        relation.pl().write_parquet(path)
    else:
        pq.write_table(pa.table(relation), path, use_deprecated_int96_timestamps=writer == "int96")


@pytest.mark.usefixtures("store_settings")
@pytest.mark.parametrize("writer", ["duckdb", "polars", "pyarrow", "int96"])
def test_what_real_writers_save_is_pulled_exactly_or_refused(
    dest, rows, endpoint, writer, tmp_path
):
    store = pyarrow.fs.S3FileSystem(
        access_key=KEY, secret_key=SECRET, region=REGION, endpoint_override=endpoint
    )

    def pull(values):
        query = f"SELECT c FROM (VALUES ({values})) AS given(c)"
        save_with(writer, query, tmp_path / "a.parquet")
        with store.open_output_stream("lake/pulled.parquet") as stream:
            stream.write((tmp_path / "a.parquet").read_bytes())
        for table in ["pulled", "direct"]:
            dest.sql(f"DROP TABLE IF EXISTS {table}")
        staging = {"server_endpoint": endpoint}
        dest.append(
            "pulled", "s3://lake/pulled.parquet", pull=True, nested="native", staging=staging
        )
        dest.append("direct", tmp_path / "a.parquet", nested="native")
        assert rows("SELECT c, toTypeName(c) FROM pulled") == rows(
            "SELECT c, toTypeName(c) FROM direct"
        )

    pull("'00112233-4455-6677-8899-aabbccddeeff'::UUID), (NULL")
    pull("""'{"b": 1.0, "a": null}'::JSON""")
    pull("-123456789012345678901234.5678::DECIMAL(38, 4)), (NULL")
    pull("{'a': 1, 'b': 'x'}")
    for values in ["[1]), (NULL", "{'a': 1}), (NULL", "[[1], NULL]", "MAP {'k': 1}), (NULL"]:
        with pytest.raises(chload.SchemaError, match="null list"):
            pull(values)
    if writer == "int96":
        with pytest.raises(chload.SchemaError, match="INT96"):
            pull("TIMESTAMP '2500-01-01'")
    else:
        pull("TIMESTAMP '1955-05-05 01:02:03.000004'")

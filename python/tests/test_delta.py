"""Delta tables as `deltalake` writes them. It writes no deletion vectors, so `mask` adds those."""

import datetime as dt
import json
import random
import shutil
import struct
import subprocess
import sys
import time
import zlib
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake
from pyroaring import BitMap64
from test_subscribers import until, watching

import chload

FEED = {"delta.enableChangeDataFeed": "true"}
VECTORS = {"delta.enableDeletionVectors": "true"}


@pytest.fixture
def lake(tmp_path):
    return tmp_path / "my lake"


def commit(lake, *numbers, mode="append", **options):
    data = pa.table({"n": pa.array(numbers, pa.int64())})
    write_deltalake(lake, data, mode=mode, **options)


def logged(lake, kind):
    """The actions of a kind in all commits, oldest first."""
    lines = [line for path in sorted(lake.glob("_delta_log/*.json")) for line in path.open()]
    return [action[kind] for action in map(json.loads, lines) if kind in action]


def commit_by_hand(lake, *actions):
    number = len(list(lake.glob("_delta_log/*.json")))
    text = "".join(json.dumps(action) + "\n" for action in actions)
    (lake / f"_delta_log/{number:020}.json").write_text(text)


def mask(lake, positions):
    """Gives the last file a deletion vector of these rows, in place of any that it has."""
    old = logged(lake, "add")[-1]
    bitmap = struct.pack("<I", 1681511377) + BitMap64(positions).serialize()
    number = len(logged(lake, "add"))
    stored = struct.pack(">BI", 1, len(bitmap)) + bitmap + struct.pack(">I", zlib.crc32(bitmap))
    (lake / f"deletion_vector_00000000-0000-0000-0000-{number:012x}.bin").write_bytes(stored)
    # In Z85, a UUID below ten is its digit after zeros.
    vector = {"storageType": "u", "pathOrInlineDv": f"{number:020}", "offset": 1}
    vector |= {"sizeInBytes": len(bitmap), "cardinality": len(positions)}
    commit_by_hand(lake, {"remove": old}, {"add": old | {"deletionVector": vector}})


@pytest.fixture
def numbers(rows):
    return lambda table="t": [n for (n,) in rows(f"SELECT n FROM {table} ORDER BY n")]


@pytest.fixture
def job(lake, environment):
    """Starts the command on a job that loads the changes of `lake` into `t`."""

    def job(keys="changes = true", command="run", name=lake.name):
        path = lake.parent / "job.toml"
        path.write_text(f'[[table]]\nname = "t"\ninput = "{name}"\n{keys}\n')
        arguments = [sys.executable, "-m", "chload", *command.split(), str(path)]
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen(arguments, env=environment, **output)

    return job


@pytest.fixture
def run(job):
    def run(*arguments, status=0):
        process = job(*arguments)
        output, _ = process.communicate()
        assert process.returncode == status, output
        return output

    return run


UPSERT = 'changes = true\nmode = "upsert"\nkey = "n"'


def test_a_table_loads_as_of_any_commit_and_never_by_its_files(
    dest, numbers, store_settings, tmp_path
):
    for location, options in [(tmp_path, None), ("s3://lake/delta", store_settings)]:
        for values in [[1, 2, 3], [4], [5]]:
            data = pa.table({"n": values})
            write_deltalake(location, data, mode="overwrite", storage_options=options)
        DeltaTable(location, storage_options=options).create_checkpoint()
        expected = {"": [5], "/": [5], "@HEAD": [5], "@HEAD^": [4], "@1": [4], "@HEAD~2": [1, 2, 3]}
        for revision, values in expected.items():
            dest.replace("t", f"{location}{revision}", all=True)
            assert numbers() == values
        for revision in ["@3", "@HEAD^^^"]:
            with pytest.raises(chload.InputError, match="no such commit"):
                dest.append("t", f"{location}{revision}")
        with pytest.raises(chload.InputError, match="the Delta table"):
            dest.append("t", f"{location}/*.parquet")


@pytest.mark.parametrize("mode", ["none", "name", "id"])
def test_every_type_arrives_under_each_column_mapping(dest, rows, tmp_path, mode):
    row = {
        "a b": 1,
        "price": Decimal("12.34"),
        "day": dt.date(2026, 3, 1),
        "at": dt.datetime(2026, 3, 1, 12, 0, 0, 5, tzinfo=dt.timezone.utc),
        "site": "a/b %20é",
        "tags": ["x", None],
        "points": [{"x": 1.5, "label": {"text": "p"}}],
        "counts": [("k", {"n": 2})],
    }
    counts = pa.map_(pa.string(), pa.struct([("n", pa.int32())]))
    others = pa.Table.from_pylist([{key: row[key] for key in row if key != "counts"}]).schema
    data = pa.Table.from_pylist([row, {"a b": 2}], others.append(pa.field("counts", counts)))
    configuration = {"delta.columnMapping.mode": mode}
    write_deltalake(tmp_path, data, partition_by=["site", "at"], configuration=configuration)

    dest.append("from_delta", tmp_path)
    dest.append("from_arrow", data)
    query = "SELECT * FROM {} ORDER BY 1"
    assert rows(query.format("from_delta")) == rows(query.format("from_arrow"))


def test_older_files_follow_a_renamed_added_and_widened_column(dest, rows, tmp_path):
    data = pa.table({"n": pa.array([1], pa.int32()), "gone": ["x"]})
    write_deltalake(tmp_path, data, configuration={"delta.columnMapping.mode": "name"})
    (metadata,) = logged(tmp_path, "metaData")
    n, gone = json.loads(metadata["schemaString"])["fields"]
    again = {"delta.columnMapping.id": 3, "delta.columnMapping.physicalName": "col-3"}
    fields = [n | {"name": "m", "type": "long"}, gone | {"metadata": again}]
    metadata["schemaString"] = json.dumps({"type": "struct", "fields": fields})
    metadata["configuration"]["delta.columnMapping.maxColumnId"] = "3"
    commit_by_hand(tmp_path, {"metaData": metadata})

    dest.append("t", tmp_path)
    assert rows("SELECT m, toTypeName(m), gone FROM t") == [(1, "Nullable(Int64)", None)]


def test_a_value_that_the_declared_type_cannot_hold_is_refused(dest, tmp_path):
    write_deltalake(tmp_path, pa.table({"at": pa.array([0], pa.timestamp("us", "UTC"))}))
    (file,) = tmp_path.glob("*.parquet")
    pq.write_table(pa.table({"at": pa.array([1], pa.timestamp("ns", "UTC"))}), file)
    with pytest.raises(chload.DataError, match=r"`at`.*not as the Delta table declares"):
        dest.append("t", tmp_path)


def test_rows_in_a_deletion_vector_are_left_out_and_still_numbered(dest, rows, lake):
    commit(lake, *range(200_000), configuration=VECTORS)
    mask(lake, [*range(1, 70_000), 199_999])
    lake = lake.rename(lake.with_name("100%20 #1?"))
    dest.append("t", lake)
    alive = [0, *range(70_000, 199_999)]
    assert rows("SELECT count(), sum(n) FROM t") == [(len(alive), sum(alive))]

    dest.sql("CREATE TABLE narrow (n Int8) ENGINE = MergeTree ORDER BY n")
    with pytest.raises(chload.DataError, match=r"parquet, row 70001.*70000 does not fit"):
        dest.append("narrow", lake)


def test_a_scope_opens_only_its_partitions(dest, numbers, tmp_path):
    days = [dt.date(2026, 3, day) for day in (1, 2, 3)]
    write_deltalake(tmp_path, pa.table({"n": [1, 2, 3], "day": days}), partition_by="day")
    shutil.rmtree(tmp_path / "day=2026-03-01")
    for _ in ["creates", "replaces"]:
        dest.replace("t", tmp_path, on="day", from_=days[1], to=days[2])
        assert numbers() == [2, 3]
    with pytest.raises(chload.InputError, match=r"day=2026-03-01.* is gone"):
        dest.append("t", tmp_path)


def test_a_table_without_files_has_its_columns(dest, numbers, lake):
    commit(lake, 1)
    dest.append("t", lake)
    DeltaTable(lake).delete()
    dest.replace("t", lake, all=True, allow_empty=True)
    assert numbers() == []


def test_a_feature_that_cannot_be_read_is_refused_by_name(dest, tables, lake):
    commit(lake, 1)
    features = {"readerFeatures": ["timeTwist"], "writerFeatures": ["timeTwist"]}
    commit_by_hand(lake, {"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, **features}})
    with pytest.raises(chload.InputError, match="timeTwist"):
        dest.append("t", lake)
    assert tables() == []


def test_a_load_id_stands_for_one_commit(dest, numbers, lake):
    commit(lake, 1)
    dest.append("t", [lake, f"{lake}/../{lake.name}"], load_id="a")
    commit(lake, 2)
    assert dest.append("t", f"{lake}@0", load_id="a").skipped
    with pytest.raises(chload.ConfigError, match="other input"):
        dest.append("t", lake, load_id="a")
    assert numbers() == [1]


def test_a_subscriber_runs_once_for_each_commit(dest, rows, tables, lake):
    @chload.subscriber([f"{lake}@HEAD", f"{lake}@HEAD^"], chload.Tables(dest, "t"))
    def sizes(now, before):
        return [{"now": len(now), "before": -1 if before is None else len(before)}]

    def landed(count):
        return "t" in tables() and len(rows("SELECT * FROM t")) >= count

    with watching(sizes):
        commit(lake, 1)
        until(lambda: landed(1))
    for number in [2, 3, 4]:
        commit(lake, number)
    with watching(sizes), watching(sizes):
        until(lambda: landed(4))
        time.sleep(0.5)
    assert rows("SELECT * FROM t ORDER BY 1") == [(1, -1), (2, 1), (3, 2), (4, 3)]


def change_at_random(lake, chance, step):
    table = DeltaTable(lake)
    bound = chance.randrange(12)
    fresh = pa.table({"n": [100 * step, 100 * step + 1], "v": [step, 0], "part": ["a", None]})
    match chance.randrange(6):
        case 0:
            write_deltalake(table, fresh, mode="append")
        case 1:
            table.delete(f"n % 12 = {bound}")
        case 2:
            table.update({"v": "v - 1", "part": "'b'"}, predicate=f"n % 12 >= {bound}")
        case 3:
            table.update({"n": f"n + {10_000 * 2**step}"}, predicate=f"n % 12 <= {bound}")
        case 4:
            table.optimize.compact()
        case 5:
            kept = pa.table(table.scan()).cast(fresh.schema).sort_by("n").slice(2)
            write_deltalake(table, pa.concat_tables([kept, fresh]), mode="overwrite")


@pytest.mark.parametrize("configuration", [FEED, None])
def test_an_upsert_of_changes_follows_any_history(dest, rows, run, lake, configuration):
    # The engine's version must not overrule the commits: updates lower it.
    columns = "n Int64, v Int64, part Nullable(String)"
    dest.sql(f"CREATE TABLE t ({columns}) ENGINE = ReplacingMergeTree(v) ORDER BY n")
    data = pa.table({"n": range(24), "v": [0] * 24, "part": ["a", "b", None] * 8})
    write_deltalake(lake, data, partition_by="part", configuration=configuration)
    chance = random.Random(7)
    for step in range(1, 25):
        change_at_random(lake, chance, step)
        if step % 3 == 0:
            run(UPSERT)
            expected = pa.table(DeltaTable(lake).scan()).cast(data.schema).sort_by("n").to_pylist()
            assert rows("SELECT * FROM t ORDER BY n") == [tuple(row.values()) for row in expected]
    assert "skipped" in run(UPSERT)


def test_changes_follow_deletion_vectors_both_ways(numbers, run, lake):
    commit(lake, 0, 1, 2, 3, configuration=VECTORS)
    run(UPSERT)
    for positions, expected in [([1], [0, 2, 3]), ([1, 2], [0, 3]), ([3], [0, 1, 2])]:
        mask(lake, positions)
        run(UPSERT)
        assert numbers() == expected


def test_an_append_of_changes_adds_only_new_rows(numbers, run, lake):
    commit(lake, 1, 2, configuration=FEED)
    run()
    commit(lake, 3)
    DeltaTable(lake).optimize.compact()
    DeltaTable(lake).update({"n": "9"}, predicate="n = 1")
    commit(lake, 4)
    assert "commits 1 to 4" in run("changes = true", "run --dry-run")
    assert f"updates in these commits of {lake}: 3" in run()
    DeltaTable(lake).optimize.compact()
    assert "wrote 0 rows" in run()
    assert "skipped" in run()
    assert numbers() == [1, 2, 3, 4]


def test_an_append_refuses_a_rewrite_without_a_feed_and_an_upsert_applies_it(numbers, run, lake):
    commit(lake, 1, 2, configuration=VECTORS)
    run()
    mask(lake, [0])
    mask(lake, [0, 1])
    commit(lake, 3, 4)
    run()
    assert numbers() == [1, 2, 3, 4]
    DeltaTable(lake).delete("n = 3")
    assert "commit 4 rewrites" in run(status=1)
    run(UPSERT)
    commit(lake, 5)
    run()
    assert numbers() == [1, 2, 4, 5]


def test_racing_runs_land_each_commit_once(numbers, job, run, lake):
    commit(lake, 0)
    run()
    with job("changes = true", "watch --interval 50ms") as watcher:
        try:
            racers = []
            for number in range(1, 7):
                commit(lake, number)
                racers.append(job())
            for racer in racers:
                output, _ = racer.communicate()
                assert racer.returncode == 0 or "another process" in output
            commit(lake, 7)
            until(lambda: 7 in numbers())
        finally:
            watcher.terminate()
    assert numbers() == list(range(8))


def test_a_first_upsert_that_was_cut_short_still_loses_the_keys_deleted_since(
    dest, numbers, run, lake
):
    commit(lake, 1, 2)
    run(UPSERT)
    dest.sql("ALTER TABLE _chload_ledger DELETE WHERE kind = 'done' SETTINGS mutations_sync = 1")
    DeltaTable(lake).delete("n = 1")
    assert "left for the next run" in run(UPSERT)
    run(UPSERT)
    assert numbers() == [2]


def test_changes_are_refused_where_they_would_be_wrong(dest, numbers, run, lake):
    lake.mkdir()
    (lake / "a.csv").write_text("n\n1\n")
    assert "needs a Delta table" in run(status=1)
    shutil.rmtree(lake)
    commit(lake, 1)
    assert "changes = true" in run("new_files_only = true", status=1)
    assert "an append or an upsert" in run('changes = true\nmode = "replace"', status=1)
    assert "partial cannot" in run(f"{UPSERT}\npartial = true", status=1)
    assert "version_column cannot" in run(f'{UPSERT}\nversion_column = "n"', status=1)
    run()

    shutil.rmtree(lake)
    commit(lake, 2)
    commit(lake, 3)
    assert "drop its table" in run(status=1)
    dest.sql("DROP TABLE t")
    run()
    commit(lake, 4)
    run()
    assert numbers() == [2, 3, 4]


def test_a_table_is_known_by_its_id_and_its_commits(numbers, run, lake):
    commit(lake, 1)
    backup = shutil.copytree(lake, lake.with_name("backup"))
    run()
    commit(lake, 2)
    (lake.parent / "link").symlink_to(lake)
    run("changes = true", "run", "link")
    assert numbers() == [1, 2]

    commit(backup, 7)
    commit(backup, 8)
    assert "commit 1 is not the one" in run("changes = true", "run", "backup", status=1)


def test_an_append_refuses_a_restore(run, lake):
    for number in [1, 2]:
        commit(lake, number, configuration=FEED)
    run()
    DeltaTable(lake).optimize.compact()
    DeltaTable(lake).restore(1)
    assert "commit 3 rewrites or restores" in run(status=1)


def test_a_key_that_enters_twice_is_refused_unless_the_last_is_to_win(numbers, run, lake):
    commit(lake, 1)
    run(UPSERT)
    commit(lake, 1, 2)
    assert "insert 1 row whose key is already there" in run(UPSERT, status=1)
    run(f'{UPSERT}\nduplicates = "last"')
    assert numbers() == [1, 2]


def test_removed_rows_need_not_suit_a_new_schema(dest, rows, run, lake):
    commit(lake, 1)
    run(UPSERT)
    schema = pa.schema([("n", pa.int64()), pa.field("m", pa.int64(), nullable=False)])
    data = pa.table({"n": [2], "m": [3]}, schema)
    write_deltalake(lake, data, mode="overwrite", schema_mode="overwrite")
    run(f'{UPSERT}\nschema_evolution = "add"')
    assert rows("SELECT * FROM t") == [(2, 3)]

import datetime as dt
import enum
import logging
import pickle
import socket
from dataclasses import asdict

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import chload
from chload import _schema


def days(*pairs):
    return [{"day": dt.date(2026, 3, day), "n": n} for day, n in pairs]


@pytest.fixture
def daily(dest):
    dest.append("t", days((1, 1), (2, 2), (3, 3), (4, 4)), partition_by="day(day)")


def test_append_reports_what_it_did(dest, rows, database):
    report = dest.append("t", days((1, 1), (2, 2)), partition_by="month(day)")
    assert rows("SELECT * FROM t ORDER BY n") == [("2026-03-01", 1), ("2026-03-02", 2)]
    assert (report.table, report.rows_written, report.created) == (f"{database}.t", 2, True)
    assert repr(report).startswith(f"Report(table='{database}.t', mode='append', rows_written=2")
    assert str(report).startswith(f"{database}.t: created, wrote 2 rows")
    assert asdict(report)["skipped"] is False
    assert pickle.loads(pickle.dumps(report)) == report


@pytest.mark.parametrize(
    ("scope", "left"),
    [
        ({"window": ("2026-03-02", "2026-03-03")}, [1, 4, 20]),
        ({"window": (dt.date(2026, 3, 2), dt.date(2026, 3, 3))}, [1, 4, 20]),
        ({"from_": "2026-03-02", "to": "2026-03"}, [1, 20]),
        ({"from_": "2026-03-01", "until": "2026-03-03"}, [3, 4, 20]),
        ({"values": ["2026-03-02", dt.date(2026, 3, 4)]}, [1, 3, 20]),
        ({"value": "2026-03-02"}, [1, 3, 4, 20]),
        ({"window": (3, 20), "on": "n"}, [1, 2, 20]),
        ({"present": True}, [1, 3, 4, 20]),
        ({"all": True, "atomic": True}, [20]),
    ],
)
def test_replace_takes_each_scope(dest, rows, daily, scope, left):
    dest.replace("t", days((2, 20)), **scope)
    assert [n for (n,) in rows("SELECT n FROM t ORDER BY n")] == left


@pytest.mark.parametrize(
    "scope",
    [
        {},
        {"all": False},
        {"all": "no"},
        {"window": None},
        {"window": "26"},
        {"window": ("2026", None)},
        {"values": []},
        {"to": "2026"},
        {"from_": "2026"},
        {"all": True, "value": "2026"},
    ],
)
def test_a_missing_or_unclear_scope_erases_nothing(dest, rows, daily, scope):
    with pytest.raises(chload.ConfigError):
        dest.replace("t", days((2, 20)), **scope)
    with pytest.raises(chload.ConfigError):
        dest.delete("t", **scope)
    assert rows("SELECT sum(n) FROM t") == [(10,)]


def test_upsert_replaces_by_key(dest, rows):
    dest.upsert("t", [{"id": 1, "v": "a"}, {"id": 2, "v": "b"}], key="id")
    dest.upsert("t", [{"id": 2, "v": "x"}, {"id": 2, "v": "y"}], key=["id"], duplicates="last")
    assert rows("SELECT * FROM t ORDER BY id") == [(1, "a"), (2, "y")]


def test_upsert_applies_a_feed(dest, rows):
    dest.upsert("t", [{"id": n, "v": 5, "s": "old"} for n in (1, 2, 3)], key="id")
    changes = [{"id": 1, "v": 6, "gone": False}, {"id": 2, "v": 6, "gone": True}]
    changes.append({"id": 3, "v": 4, "gone": False})
    feed = {"key": "id", "version_column": "v", "delete_when": {"gone": True}, "partial": True}
    report = dest.upsert("t", changes, **feed)
    assert (report.rows_updated, report.rows_deleted, report.rows_stale) == (1, 1, 1)
    assert dest.upsert("t", [], **feed).skipped
    assert dest.upsert("t", [{"id": 4, "v": 1, "s": "new"}], key="id", in_place=True).in_place
    assert rows("SELECT * FROM t ORDER BY id") == [(1, 6, "old"), (3, 5, "old"), (4, 1, "new")]


def test_a_reload_with_a_rollup_is_guarded_recorded_and_undone(dest, rows):
    days = [dt.date(2024, 1, day) for day in (1, 2, 2)]
    dest.append("t", [{"d": day, "n": 1} for day in days], partition_by="month(d)")
    dest.sql(
        "CREATE MATERIALIZED VIEW v ENGINE = SummingMergeTree ORDER BY d POPULATE "
        "AS SELECT d, count() AS c FROM t GROUP BY d"
    )
    query = chload.Query("SELECT {day:Date32} AS d, toInt64(7) AS n")
    reload = {"where": "d IN {days:Array(Date32)}", "params": {"day": days[1], "days": days[1:]}}
    with pytest.raises(chload.DataError, match=r"50\.0% fewer"):
        dest.replace("t", query, max_shrink="20%", **reload)
    with pytest.raises(chload.DataError, match="1 of 1 row"):
        dest.replace("t", query, asserts="n < 5", **reload)

    report = dest.replace("t", query, views="refresh", keep_old=dt.timedelta(days=1), **reload)
    assert (report.rows_replaced, report.views[0].rows_written) == (2, 1)
    assert rows("SELECT c FROM v ORDER BY d") == [(1,), (1,)]
    assert dest.plan_undo("t").undoes == dest.history("t")[0].id == report.id
    dest.undo("t", load=report.id)
    assert rows("SELECT c FROM v ORDER BY d") == [(1,), (2,)]

    dest.delete("t", where="n = 1", views="refresh", no_history=True)
    assert rows("SELECT count() FROM v") == [(0,)]
    assert [entry.mode for entry in dest.history("t")] == ["undo", "replace", "append"]


def test_a_load_id_lands_once(dest, rows):
    reports = [dest.append("t", iter([pa.table({"n": [1]})]), load_id="a") for _ in range(2)]
    assert [report.skipped for report in reports] == [False, True]
    assert rows("SELECT n FROM t") == [(1,)]


def test_options_reach_the_library(dest, types):
    dest.append("t", [{"a": 1, "b": "x"}], type={"a": "Int16"}, rename={"b": "c"}, memory="256MiB")
    report = dest.append("t", [{"a": 1, "c": "x", "d": 1.5}], schema_evolution="add", threads=1)
    assert types("t") == {"a": "Int64", "c": "Nullable(String)", "d": "Nullable(Float64)"}
    assert report.schema_changes == [
        chload.SchemaChange("widen", "a", from_="Int16", to="Int64"),
        chload.SchemaChange("add", "d", type="Nullable(Float64)"),
    ]


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"partiton_by": "n"}, "did you mean `partition_by`"),
        ({"window": (1, 2)}, "`window` is a keyword of replace, not of append"),
        ({"schema_evolution": "all"}, "`schema_evolution`: .*iceberg"),
        ({"threads": object()}, "`threads` cannot be"),
        ({"staging": {"url": "s3://b", "regoin": "x"}}, "`staging`: .*regoin"),
        ({"shema": 1}, "did you mean `schema`"),
        ({"mode": "replace"}, "no keyword `mode`"),
        ({"dry_run": True}, "`plan` shows"),
    ],
)
def test_a_wrong_keyword_is_named(dest, tables, keywords, words):
    with pytest.raises(chload.ConfigError, match=words):
        dest.append("t", [{"n": 1}], **keywords)
    assert tables() == []


def test_a_bug_of_the_package_is_an_internal_error(dest):
    impossible = _schema.Fields([_schema.Field("no such kind", name="n")])
    with pytest.raises(chload.InternalError, match="this is a bug in chload"):
        dest.append("t", [{"n": 1}], schema=impossible)


def test_plan_changes_nothing(dest, rows, daily):
    plan = dest.plan("t", days((2, 20)), mode="replace", window=("2026-03-02", "2026-03-03"))
    assert (plan.partitions_replaced, plan.partitions_cleared) == (["20260302"], ["20260303"])
    assert "REPLACE PARTITION" in repr(plan)
    assert dest.plan("t", mode="delete", value="2026-03").rows_deleted == 4
    assert rows("SELECT sum(n) FROM t") == [(10,)]


def test_count_and_delete(dest, rows, daily):
    assert dest.count("t", window=("2026-03-02", "2026-03-04")) == 3
    assert dest.delete("t", window=("2026-03-01", "2026-03-03")).rows_deleted == 3
    assert dest.count("t", by="day") == {"2026-03-04": 1}
    assert rows("SELECT n FROM t") == [(4,)]


def test_false_and_an_enum_are_values_of_a_scope(dest, rows):
    Color = enum.Enum("Color", {"RED": "red", "BLUE": "blue"})
    dest.append("t", [{"on": on, "color": color} for on in (True, False) for color in Color])
    dest.delete("t", on="on", value=False)
    dest.delete("t", on="color", value=Color.RED)
    assert rows("SELECT * FROM t") == [(True, "blue")]


def test_check_databases_and_clean(dest, database, daily):
    check = dest.check("t")
    assert (check.exists, check.missing_grants, check.url) == (True, None, dest.url)
    assert database in dest.databases()
    assert dest.clean(older_than=dt.timedelta(hours=1)).removed == []


def test_write_all_skips_none_without_creating_it(dest, rows, tables):
    reports = dest.write_all({"a": [{"n": 1}], "b": None, "c": [{"n": 3}]})
    assert [(r.rows_written, r.skipped) for r in reports] == [(1, False), (0, True), (1, False)]
    dest.write_all([chload.Write("a", [{"n": 5}], mode="replace", all=True)])
    assert (tables(), rows("SELECT n FROM a")) == (["a", "c"], [(5,)])


def test_write_all_changes_no_table_if_one_is_bad(dest, rows, tables):
    dest.write_all({"a": [{"n": 1}], "b": [{"n": 1}]}, type={"n": "Int8"})
    with pytest.raises(chload.DataError):
        dest.write_all({"a": [{"n": 2}], "b": [{"n": 300}]}, mode="replace", all=True)
    assert (tables(), rows("SELECT n FROM a")) == (["a", "b"], [(1,)])


def test_an_error_has_its_fields(dest, database, tmp_path):
    dest.sql("CREATE TABLE t (n Int32) ORDER BY n")
    pq.write_table(pa.table({"n": [1, 5_000_000_000]}), path := tmp_path / "in.parquet")
    with pytest.raises(chload.DataError) as caught:
        dest.append("t", path)
    for error in (caught.value, pickle.loads(pickle.dumps(caught.value))):
        assert (error.file, error.row, error.column) == (str(path), 2, "n")
        assert (error.value, error.table) == ("5000000000", f"{database}.t")
        assert 'schema_evolution="add"' in str(error)


def test_errors_come_by_kind(dest, daily, tmp_path):
    with pytest.raises(chload.SchemaError, match="extra"):
        dest.append("t", [{"extra": 1, **days((1, 1))[0]}])
    with pytest.raises(chload.TableNotFoundError):
        dest.read("absent")
    with pytest.raises(chload.InputError):
        dest.append("t", tmp_path / "absent.parquet")
    with pytest.raises(chload.ServerError) as caught:
        dest.sql("SELEC 1")
    assert caught.value.code == 62


def test_an_unreachable_server_is_a_connection_error():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        dest = chload.connect(f"http://u:hunter2@127.0.0.1:{deaf.getsockname()[1]}", retries=0)
        with pytest.raises(chload.ConnectionError) as caught:
            dest.check()
    assert isinstance(caught.value, ConnectionError)
    assert "hunter2" not in f"{caught.value!r} {dest!r} {vars(dest)}"


def test_connect_takes_variables_a_url_or_keywords(login, environment, monkeypatch, tmp_path):
    with pytest.raises(chload.ConfigError, match="local=DIR"):
        chload.connect()
    with pytest.raises(chload.ConfigError, match="did you mean `password`"):
        chload.connect(pasword="x")
    with pytest.raises(chload.ConfigError, match="`shard_url`"):
        chload.connect("http://127.0.0.1", shard_url={"first": "http://127.0.0.1"})
    assert chload.connect("http://127.0.0.1", shard_url={1: "http://127.0.0.1"}).url
    url = f"http://chload:{login['password']}@127.0.0.1:{login['port']}"
    assert chload.connect(url, settings={"max_threads": 3}).sql(
        "SELECT getSetting('max_threads')"
    ) == ("3\n")
    with pytest.raises(chload.AccessError):
        chload.connect(url, password="wrong").check()
    (secret := tmp_path / "secret").write_text(login["password"] + "\n")
    parts = {"host": "127.0.0.1", "port": login["port"], "secure": False}
    assert chload.connect(**parts, user="chload", password_file=secret).check().user == "chload"
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    assert chload.connect().check().user == "chload"


def test_warnings_point_at_the_caller(dest, daily):
    with pytest.warns(chload.LoadWarning, match="outside") as caught:
        report = dest.replace("t", days((1, 10), (9, 90)), value="2026-03-01")
    assert (report.rows_outside, caught[0].filename) == (1, __file__)


def test_statements_are_logged(dest, caplog):
    with caplog.at_level(logging.DEBUG, logger="chload"):
        dest.append("t", [{"n": 1}])
    assert any("CREATE TABLE" in record.message for record in caplog.records)


def test_each_write_is_logged_and_lists_its_files(dest, caplog, tmp_path):
    (tmp_path / "a.csv").write_text("n\n1\n")
    with caplog.at_level("INFO", "chload"):
        report = dest.append("t", tmp_path / "a.csv")
    assert caplog.record_tuples == [("chload", 20, str(report))]
    assert report.inputs == [chload.LoadedFile(str(tmp_path / "a.csv"), 4)]

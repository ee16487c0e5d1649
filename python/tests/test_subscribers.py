import contextlib
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import chload

QUICK = {"interval": 0.05, "settle": 0.1}


def put(path, *numbers):
    partial = path.with_name(".partial")
    pq.write_table(pa.table({"n": pa.array(numbers, pa.int64())}), partial)
    partial.replace(path)


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@contextlib.contextmanager
def watching(*subscribers):
    stop = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        watch = pool.submit(chload.watch, *subscribers, stop=stop, **QUICK)
        try:
            yield
        finally:
            stop.set()
        assert watch.result() is None


@pytest.fixture
def source(tmp_path):
    put(tmp_path / "in.parquet", 1)
    return tmp_path / "in.parquet"


@pytest.fixture
def numbers(rows, tables):
    def numbers(table="t"):
        exists = table in tables()
        return [n for (n,) in rows(f"SELECT n FROM {table} ORDER BY n")] if exists else None

    return numbers


@pytest.mark.parametrize(
    ("library", "kind"), [("arrow", pa.Table), ("pandas", pd.DataFrame), ("polars", pl.DataFrame)]
)
def test_an_absent_input_is_none_and_none_skips_a_table(dest, source, numbers, library, kind):
    @chload.subscriber(
        tables=[source.with_name("absent.parquet"), source],
        destination=chload.Tables(dest, ["a", "b"]),
        input_as=library,
    )
    def publish(absent, present):
        assert absent is None and isinstance(present, kind)
        return absent, present

    assert [report.skipped for report in publish.run()] == [True, False]
    publish.run()
    assert (numbers("a"), numbers("b")) == (None, [1, 1])


@pytest.mark.parametrize(
    "empty", [[], pd.DataFrame(), pa.table({"n": pa.array([], pa.int64())})], ids=type
)
def test_under_replace_none_keeps_a_table_and_an_empty_result_empties_it(
    dest, source, numbers, empty
):
    results = iter([[{"n": 1}], [{"n": 2}], None, empty])
    tables = chload.Tables(dest, "t", if_table_exists="replace", schema_evolution="iceberg")
    publish = chload.subscriber(source, tables)(lambda _: next(results))
    assert [publish.run() and numbers() for _ in range(4)] == [[1], [2], [2], []]


@pytest.mark.parametrize(("names", "count"), [(["a", "b"], 1), (["a", "b"], 3), ("a", 2)])
def test_a_wrong_count_writes_nothing(dest, source, tables, names, count):
    publish = chload.subscriber(source, chload.Tables(dest, names))(lambda rows: [rows] * count)
    with pytest.raises(chload.ConfigError, match=f"{count} result"):
        publish.run()
    assert tables() == []


def test_a_function_that_raises_leaves_its_version_unconsumed(dest, source, numbers, caplog):
    calls = []

    @chload.subscriber(source, chload.Tables(dest, "t"))
    def publish(rows):
        calls.append(rows)
        if len(calls) < 3:
            raise ZeroDivisionError("mine")
        return rows

    with pytest.raises(ZeroDivisionError, match="mine"):
        publish.run()
    assert numbers() is None
    with watching(publish):
        until(lambda: numbers() == [1])
    assert "ZeroDivisionError: mine" in caplog.text and "in publish" in caplog.text


def test_a_bad_result_is_logged_once_and_waits_for_the_next_version(dest, source, numbers, caplog):
    @chload.subscriber(source, chload.Tables(dest, "t"))
    def publish(rows):
        return rows if rows["n"].to_pylist() == [2] else [{"n": 1}, {"n": "x"}]

    with watching(publish):
        until(lambda: "mixes" in caplog.text)
        time.sleep(2.5)
        put(source, 2)
        until(lambda: numbers() == [2])
    assert caplog.text.count("mixes") == 1


def test_only_a_trigger_starts_a_run(dest, source, numbers):
    done = source.with_name("done")
    publish = chload.subscriber(source, chload.Tables(dest, "t"), trigger_by=done)(lambda r: r)
    with watching(publish):
        time.sleep(1)
        put(source, 2)
        done.write_text("")
        until(numbers)
    assert numbers() == [2]


def test_an_unreachable_trigger_is_an_error_at_the_start(dest, source):
    trigger = source.parent / "absent" / "done"
    publish = chload.subscriber(source, chload.Tables(dest, "t"), trigger_by=trigger)(lambda r: r)
    with pytest.raises(chload.ConfigError, match="cannot be reached"):
        chload.watch(publish)


def test_a_slow_subscriber_holds_up_no_other(dest, source, numbers):
    release = threading.Event()
    slow = chload.subscriber(source, chload.Tables(dest, "a"))(lambda r: release.wait(60) and r)
    quick = chload.subscriber(source, chload.Tables(dest, "b"))(lambda r: iter([r, r]))
    with watching(slow, quick):
        until(lambda: numbers("b") == [1, 1])
        assert numbers("a") is None
        release.set()
        until(lambda: numbers("a") == [1])


def test_two_watchers_and_a_restart_land_each_version_once(dest, source, numbers, environment):
    code = (
        "import chload, logging, sys; logging.basicConfig(level='DEBUG');"
        "tables = chload.Tables(chload.connect(), 't');"
        f"chload.watch(chload.subscriber(sys.argv[1], tables)(lambda rows: rows), **{QUICK})"
    )
    with contextlib.ExitStack() as stack:

        def start(name):
            log = source.with_name(name)
            errors = stack.enter_context(log.open("w"))
            child = subprocess.Popen(
                [sys.executable, "-c", code, source], env=environment, stderr=errors
            )
            stack.enter_context(child)
            stack.callback(child.kill)
            until(lambda: "SELECT" in log.read_text())
            return child

        first, second = start("first.log"), start("second.log")
        until(lambda: numbers() == [1])
        put(source, 2)
        until(lambda: numbers() == [1, 2])
        first.send_signal(signal.SIGTERM)
        assert first.wait(60) == 0
        second.kill()

        third = start("third.log")
        time.sleep(1)
        put(source, 3)
        until(lambda: 3 in numbers())
        third.send_signal(signal.SIGTERM)
        assert (third.wait(60), numbers()) == (0, [1, 2, 3])


def test_bad_rows_are_never_dropped_on_the_way_to_a_function(dest, tables, tmp_path):
    (path := tmp_path / "in.csv").write_text("a,b\n1,2\n3\n")
    publish = chload.subscriber(path, chload.Tables(dest, "t"), max_errors=5)(lambda rows: rows)
    with pytest.raises(chload.ConfigError, match="max_errors"):
        publish.run()
    assert tables() == []


def test_two_results_for_one_table_both_land_under_a_watch(dest, source, numbers):
    twice = chload.subscriber(source, chload.Tables(dest, ["t", "t"]))(lambda rows: [rows, rows])
    with watching(twice):
        until(lambda: numbers() == [1, 1])

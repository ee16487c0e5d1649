"""Threads, signals, forks, the command, and an interpreter without the optional packages."""

import json
import os
import shutil
import signal
import subprocess
import sys
import textwrap
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import chload

ONE = pa.table({"n": [1]})


def python(code, *arguments, **options):
    command = [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)]
    return subprocess.check_output(command, text=True, timeout=120, **options)


def slow_batches(count):
    for _ in range(count):
        yield ONE
        time.sleep(0.1)


def test_one_destination_serves_many_threads(dest, rows):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: dest.append("t", iter([[{"n": n}]] * 2)), range(16)))
    assert rows("SELECT count(), sum(n) FROM t") == [(32, 240)]


def test_python_runs_while_a_call_waits(dest):
    with ThreadPoolExecutor(1) as pool:
        call, turns = pool.submit(dest.sql, "SELECT sleep(1)"), 0
        while not call.done():
            turns += 1
            time.sleep(0.005)
    assert (call.result(), turns > 40) == ("0\n", True)


def test_progress_goes_to_a_function_or_to_standard_error(dest, capsys):
    seen = []
    dest.append("t", slow_batches(3), progress=seen.append)
    assert any(p.phase == "staging" and p.rows_read > 0 for p in seen)
    dest.append("t", slow_batches(8))
    assert capsys.readouterr().err == ""
    dest.append("t", slow_batches(8), progress=True)
    assert "rows so far" in capsys.readouterr().err


def test_ctrl_c_cancels_and_cleans_up(dest, rows, tables, environment):
    dest.append("t", ONE)
    code = """
        import os, signal, sys, chload, duckdb
        signal.signal(signal.SIGINT, signal.default_int_handler)
        sent = []
        def interrupt(progress):
            if progress.rows_read and not sent:
                sent.append(print("staging", flush=True))
        endless = duckdb.sql("SELECT range n FROM range(1000000000000)")
        try:
            chload.connect().replace("t", endless, all=True, progress=interrupt)
        except KeyboardInterrupt:
            print("interrupted")
    """
    command = [sys.executable, "-c", textwrap.dedent(code)]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as child:
        try:
            assert child.stdout.readline() == "staging\n"
            assert len(tables()) > 1
            child.send_signal(signal.SIGINT)
            assert (child.communicate(timeout=60)[0], child.returncode) == ("interrupted\n", 0)
        finally:
            child.kill()
    assert (tables(), rows("SELECT n FROM t")) == (["t"], [(1,)])


def test_a_call_that_is_stopped_too_late_says_that_it_landed(dest, rows):
    dest.append("t", ONE)
    dest.sql("CREATE MATERIALIZED VIEW v ENGINE = Null AS SELECT n + sleep(2) AS n FROM t")

    def interrupt(_):
        if rows("SELECT 1 FROM system.processes WHERE query LIKE 'INSERT%`t` (`n`) SELECT%'"):
            raise KeyboardInterrupt

    stopped = pytest.raises(chload.PartialWriteError, match="all its changes are published")
    with stopped as caught:
        dest.append("t", ONE, progress=interrupt)
    assert isinstance(caught.value.__cause__, KeyboardInterrupt)
    assert rows("SELECT count() FROM t") == [(2,)]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_children_use_the_local_server_and_neither_stop_it_nor_keep_it(tmp_path):
    code = """
        import multiprocessing, os, sys, time, chload
        dest = chload.connect(local=sys.argv[1])
        dest.append("t", [{"n": 0}])
        reader = dest.read("t")
        def work(n):
            dest.append("t", [{"n": n}])
            return reader.to_arrow().num_rows > 1
        if os.fork() == 0:
            work(10)
            dest.close()
            sys.exit()
        assert os.wait()[1] == 0
        with multiprocessing.get_context("fork").Pool(2) as pool:
            assert all(pool.map(work, [1, 2, 3]))
            print(dest.sql("SELECT sum(n) FROM t"), end="")
            started = time.monotonic()
            dest.close()
            print(chload.connect(local=sys.argv[1]).count("t"), time.monotonic() - started < 18)
    """
    assert python(code, tmp_path) == "16\n5 True\n"


def test_a_closed_destination_says_so(folder):
    with chload.connect(local=folder) as dest:
        pass
    with pytest.raises(chload.ConfigError, match="closed"):
        dest.databases()


def test_importing_loads_no_optional_package():
    loaded = python("import sys; from chload import *; print(*sys.modules)").split()
    assert not {"pandas", "polars", "pyarrow", "numpy", "interloper", "pydantic"} & set(loaded)


def test_polars_and_files_need_no_pyarrow_and_dicts_name_the_extra(environment, tmp_path):
    pq.write_table(ONE, tmp_path / "one.parquet")
    code = """
        import sys
        sys.modules.update(pyarrow=None, pandas=None, typing_extensions=None)
        import chload
        dest = chload.connect()
        dest.append("t", sys.argv[1])
        del sys.modules["typing_extensions"], sys.modules["pandas"]
        dest.append("t", dest.read("t").to_polars())
        import polars
        dest.append("nulls", polars.DataFrame({"n": [None], "l": [[]], "s": [{"a": None}]}))
        print(dest.count("t"))
        try:
            dest.append("t", [{"n": 1}])
        except chload.ConfigError as error:
            print(error.hint)
    """
    output = python(code, tmp_path / "one.parquet", env=environment)
    assert output.startswith("2\npip install 'chload[pandas]'")


@pytest.mark.parametrize(
    "command", [[sys.executable, "-m", "chload"], [Path(sys.executable).with_name("chload")]]
)
def test_the_command(command, environment, rows, tmp_path):
    def run(*arguments):
        return subprocess.run([*command, *arguments], env=environment, capture_output=True)

    pq.write_table(ONE, tmp_path / "one.parquet")
    assert json.loads(run("append", "t", tmp_path, "--json").stdout)["rows_written"] == 1
    assert rows("SELECT n FROM t") == [(1,)]
    assert chload.__version__ in run("--version").stdout.decode()
    assert (run("count", "absent").returncode, run("nonsense").returncode) == (1, 2)


@pytest.mark.parametrize(
    "example", sorted(Path(__file__).parents[2].glob("examples/*.py")), ids=lambda path: path.name
)
def test_an_example_runs(example, environment, tmp_path):
    shutil.copytree(example.parent, tmp_path, dirs_exist_ok=True)
    output = subprocess.check_output(
        [sys.executable, example], cwd=tmp_path, env=environment, text=True, timeout=120
    )
    assert output.strip()

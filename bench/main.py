"""Loads files with chload and with a bare `INSERT`, checks the results, and prints medians."""

import argparse
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import data
import method
import rig
from data import DAYS, EVENTS, FLAT, LINEITEM, MONTHS, WIDE
from method import Contender
from rig import HOME

TABLE = "bench.t"
FORMATS = {".parquet": "Parquet", ".csv": "CSVWithNames", ".jsonl": "JSONEachRow"}


@dataclass
class Work:
    """One load into an empty table. The first contender is the baseline."""

    table: data.Table
    layout: str
    # A Parquet file of the rows that the table must end up with.
    rows: Path
    contenders: dict[str, Contender]
    most_rounds: int = 100


def pair(path: Path, port: int) -> dict[str, Contender]:
    """`curl` and chload, each loading `path`."""
    is_gzip = path.suffix == ".gz"
    insert = f"INSERT INTO {TABLE} FORMAT {FORMATS[path.suffixes[0]]}"
    upload = ["-X", "POST", "-T", str(path), *(["-H", "Content-Encoding: gzip"] if is_gzip else [])]
    return {"curl": Contender(rig.curl(port, insert, *upload)), "chload": replace(path, port)}


def replace(path: Path, port: int, *flags: str) -> Contender:
    """The safe load of a whole table."""
    url = f"http://127.0.0.1:{port}"
    return Contender([rig.CHLOAD, "replace", TABLE, str(path), "--all", "--url", url, *flags])


class Works:
    """All that is measured. Each work makes its files only when it is asked for."""

    def __init__(self, on: rig.Server, arguments: argparse.Namespace) -> None:
        self.on = on
        self.arguments = arguments
        self.parquet = data.lineitem("parquet")

    def by_name(self) -> dict[str, Callable[[], Work]]:
        """The works, in the order of the table of results."""
        works: dict[str, Callable[[], Work]] = {
            "Parquet": lambda: self.lineitem(self.parquet),
            "Parquet, 84 months": self.months,
            "Parquet, 2,526 days": lambda: self.lineitem(self.parquet, DAYS, most_rounds=3),
            "Parquet at 200 Mbit/s": self.slow_link,
            "CSV": lambda: self.lineitem(data.lineitem("csv")),
            "CSV into a new table": self.new_table,
            "Gzipped CSV": lambda: self.lineitem(data.gzipped(data.lineitem("csv"))),
            "JSON Lines": self.json_lines,
            "Events as JSON Lines": lambda: self.events("jsonl"),
            "Events as Parquet": lambda: self.events("parquet"),
            "100 columns": self.wide,
            "10,000 small files": self.small_files,
            "PyArrow table in memory": self.in_memory,
        }
        if not self.arguments.no_peers:
            works["Other loaders"] = self.peers
        if self.arguments.scale > 1:
            works[f"Scale {self.arguments.scale}"] = lambda: self.large(FLAT)
            works[f"Scale {self.arguments.scale}, 84 months"] = lambda: self.large(MONTHS)
        return works

    def lineitem(self, path: Path, layout: str = FLAT, most_rounds: int = 100) -> Work:
        """`lineitem` from a file of any format."""
        return Work(LINEITEM, layout, self.parquet, pair(path, self.on.http), most_rounds)

    def months(self) -> Work:
        """Also with little memory."""
        work = self.lineitem(self.parquet, MONTHS)
        work.contenders["chload, 256 MiB"] = replace(self.parquet, self.on.http, "--memory=256MiB")
        return work

    def slow_link(self) -> Work:
        """Through a proxy that limits the upload."""
        contenders = pair(self.parquet, rig.link(self.on.http, bits_per_second=200e6).port)
        return Work(LINEITEM, FLAT, self.parquet, contenders, most_rounds=3)

    def new_table(self) -> Work:
        """The baseline still gets its table."""
        work = self.lineitem(data.lineitem("csv"))
        work.contenders["chload"].creates = True
        return work

    def json_lines(self) -> Work:
        """`lineitem` with one object to a line."""
        rows = f"SELECT * FROM file('{self.parquet}')"
        return self.lineitem(data.exported(self.on, "lineitem.jsonl", rows), most_rounds=3)

    def events(self, kind: str) -> Work:
        """Two million rows with a map, an array, a UUID and nulls."""
        rows = data.made_up(data.EVENT_VALUES, 2_000_000)
        parquet = data.by_pyarrow(data.exported(self.on, "e.parquet", rows), "events.parquet")
        path = parquet if kind == "parquet" else data.exported(self.on, "events.jsonl", rows)
        return Work(EVENTS, FLAT, parquet, pair(path, self.on.http))

    def wide(self) -> Work:
        """Half a million rows, with ten columns of each of ten types."""
        rows = data.made_up(data.WIDE_VALUES, 500_000)
        parquet = data.by_pyarrow(data.exported(self.on, "w.parquet", rows), "wide.parquet")
        return Work(WIDE, FLAT, parquet, pair(parquet, self.on.http))

    def small_files(self) -> Work:
        """The baseline gets all their rows as one file."""
        rows, files = data.ROWS_PER_SMALL_FILE, data.SMALL_FILES
        joined = data.by_pyarrow(self.parquet, "joined.parquet", rows * files)
        contenders = pair(joined, self.on.http)
        contenders["chload"] = replace(data.by_pyarrow(joined, "small", rows, files), self.on.http)
        return Work(LINEITEM, FLAT, joined, contenders)

    def peer(self, environment: str, loader: str) -> list[str]:
        """The command of a loader in Python."""
        plain = data.by_pyarrow(self.parquet, "plain.parquet")
        script = [HOME / environment / "bin/python", rig.ROOT / "bench/peers.py"]
        return [str(word) for word in (*script, loader, plain, self.on.http, self.on.tcp)]

    def in_memory(self) -> Work:
        """Each is timed inside its process, after the table is read."""
        contenders = {
            "clickhouse-connect": Contender(self.peer("main", "connect-memory")),
            "chload": Contender(self.peer("main", "chload-memory")),
        }
        return Work(LINEITEM, FLAT, self.parquet, contenders, most_rounds=3)

    def peers(self) -> Work:
        """The first work again, by the loaders that people come from."""
        contenders = {
            "chload": replace(self.parquet, self.on.http),
            "clickhouse-connect": Contender(self.peer("main", "connect")),
            "dlt": Contender(self.peer("dlt", "dlt"), creates=True, is_slow=True),
            "interloper-clickhouse": Contender(
                self.peer("interloper", "interloper"), creates=True, is_slow=True
            ),
        }
        return Work(LINEITEM, FLAT, self.parquet, contenders, most_rounds=3)

    def large(self, layout: str) -> Work:
        """One run of chload alone, which shows how time and memory grow."""
        path = data.lineitem("parquet", self.arguments.scale)
        contenders = {"chload": replace(path, self.on.http)}
        if layout == MONTHS:
            contenders["chload, 256 MiB"] = replace(path, self.on.http, "--memory=256MiB")
        for contender in contenders.values():
            contender.is_slow = True
        return Work(LINEITEM, layout, path, contenders)


def measure(work: Work, on: rig.Server, rounds: int, checksums: dict[Path, str]) -> method.Runs:
    """Each run gets a new table, whose rows are counted. The first also has its values checked."""
    checksum = work.table.checksum()
    if work.rows not in checksums:
        typed = work.table.definition().replace("'", "''")
        source = f"file('{work.rows}', Parquet, '{typed}')"
        checksums[work.rows] = on.sql(f"SELECT {checksum} FROM {source}")
    expected = checksums[work.rows]
    # dlt puts the name of its dataset before that of the table.
    loaded = "merge('bench', '(^|__)t$')"

    def run(contender: Contender) -> rig.Measure:
        on.reset()
        if not contender.creates:
            on.sql(
                f"CREATE TABLE {TABLE} ({work.table.definition()}) ENGINE = MergeTree {work.layout}"
            )
        measured = rig.measure(contender.command, on)
        method.require_equal(on.sql(f"SELECT count() FROM {loaded}"), expected.split()[0])
        return measured

    def check() -> None:
        method.require_equal(on.sql(f"SELECT {checksum} FROM {loaded}"), expected)

    return method.compare(work.contenders, min(rounds, work.most_rounds), run, check)


def main() -> None:
    """Runs the benchmark, and prints a Markdown table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5, help="timed runs of each contender")
    parser.add_argument("--only", action="append", metavar="WORK", help="only this work")
    parser.add_argument("--no-peers", action="store_true", help="skip the other loaders")
    parser.add_argument("--scale", type=int, default=1, help="also load this larger scale, once")
    arguments = parser.parse_args()
    print(method.HEADER)
    with rig.server() as on:
        works = Works(on, arguments).by_name()
        checksums: dict[Path, str] = {}
        for name in arguments.only or works:
            method.show(name, measure(works[name](), on, arguments.rounds, checksums))


if __name__ == "__main__":
    main()

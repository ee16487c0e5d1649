"""Measures the rest of a nightly load: a distant server, a rollup, replicas, and reading back."""

import argparse
import contextlib
from collections.abc import Callable

import data
import method
import replicas
import rig
from data import FLAT, LINEITEM, MONTHS
from main import TABLE, pair, replace
from method import Contender
from rig import HOME

ROUND_TRIP = 0.030
ROLLUP = (
    "SELECT l_shipdate, l_shipmode, sum(l_quantity) AS quantity, count() AS items FROM bench.t \
    GROUP BY l_shipdate, l_shipmode"
)


def create(on: rig.Server, layout: str, engine: str = "MergeTree") -> None:
    """Makes the empty table."""
    on.sql(f"CREATE TABLE {TABLE} ({LINEITEM.definition()}) ENGINE = {engine} {layout}")


def checksum(on: rig.Server, rows: str) -> str:
    """That of `rows`, which is the SQL after `FROM`."""
    return on.sql(f"SELECT {LINEITEM.checksum()} FROM {rows}")


def filled(on: rig.Server) -> None:
    """Makes the table in months, with all its rows."""
    on.reset()
    create(on, MONTHS)
    rig.measure(replace(data.lineitem("parquet"), on.http).command, on)


def three_rows(on: rig.Server, rounds: int) -> None:
    """Replaces a table of three rows, near and far, and counts the requests."""
    path = data.by_pyarrow(data.lineitem("parquet"), "three.parquet", 3)
    far = rig.link(on.http, round_trip=ROUND_TRIP)
    contenders = {"chload": replace(path, on.http), "chload, 30 ms away": replace(path, far.port)}
    on.reset()
    create(on, FLAT)
    expected = checksum(on, f"file('{path}')")
    runs = method.compare(
        contenders,
        rounds,
        lambda contender: rig.measure(contender.command, on),
        lambda: method.require_equal(checksum(on, TABLE), expected),
    )
    requests = far.requests / (rounds + 1)
    method.show(f"Three rows, in {requests:g} requests", runs)


def rollup(on: rig.Server, rounds: int) -> None:
    """Reloads three days of a table that feeds a rollup by day."""
    filled(on)
    on.sql(
        "CREATE MATERIALIZED VIEW bench.daily ENGINE = SummingMergeTree "
        f"PARTITION BY toYear(l_shipdate) ORDER BY (l_shipdate, l_shipmode) POPULATE AS {ROLLUP}"
    )
    first, last = "1995-03-05", "1995-03-07"
    days = f"SELECT * FROM {TABLE} WHERE l_shipdate BETWEEN '{first}' AND '{last}'"
    path = data.exported(on, "days.parquet", days)
    reload = [rig.CHLOAD, "replace", TABLE, str(path), "--from", first, "--to", last, "--views"]
    contenders = {
        f"`--views {how}`": Contender([*reload, how]) for how in ("warn", "refresh", "rebuild")
    }
    totals = "SELECT sum(cityHash64(l_shipdate, l_shipmode, quantity, items)) FROM"
    expected = on.sql(f"{totals} ({ROLLUP})")
    runs = method.compare(
        contenders,
        rounds,
        lambda contender: rig.measure(contender.command, on),
        lambda: method.require_equal(on.sql(f"{totals} bench.daily FINAL"), expected),
    )
    method.show("Three days of 84 months, with a rollup", runs)


def reading(on: rig.Server, rounds: int) -> None:
    """Writes one year to a Parquet file."""
    filled(on)
    year = f"{TABLE} WHERE toYear(l_shipdate) = 1995"
    path = str(HOME / "year.parquet")
    contenders = {
        "curl": Contender(rig.curl(on.http, f"SELECT * FROM {year} FORMAT Parquet", "-o", path)),
        "chload": Contender([rig.CHLOAD, "read", TABLE, "--value", "1995", "-o", path]),
    }
    expected = checksum(on, year)
    runs = method.compare(
        contenders,
        rounds,
        lambda contender: rig.measure(contender.command, on),
        lambda: method.require_equal(checksum(on, f"file('{path}')"), expected),
    )
    method.show("One year back to Parquet", runs)


def replicated(on: rig.Server, rounds: int) -> None:
    """Loads the months into the first of two replicas. A run ends when that one has the rows."""
    path = data.lineitem("parquet")
    expected = checksum(on, f"file('{path}')")
    with contextlib.ExitStack() as stack:
        first, second = replicas.start(stack)

        def run(contender: Contender) -> rig.Measure:
            for server in (first, second):
                server.reset()
            keeper_path = f"/bench/{rig.free_port()}"
            for server in (first, second):
                create(server, MONTHS, f"ReplicatedMergeTree('{keeper_path}', 'r{server.http}')")
            return rig.measure(contender.command, first)

        def check() -> None:
            second.sql(f"SYSTEM SYNC REPLICA {TABLE} LIGHTWEIGHT")
            method.require_equal(checksum(second, TABLE), expected)

        runs = method.compare(pair(path, first.http), min(rounds, 3), run, check)
    method.show("Parquet, 84 months, two replicas", runs)


WORKS: dict[str, Callable[[rig.Server, int], None]] = {
    work.__name__: work for work in (three_rows, rollup, reading, replicated)
}


def main() -> None:
    """Runs the benchmark, and prints a Markdown table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5, help="timed runs of each contender")
    parser.add_argument("--only", action="append", choices=WORKS, help="only this work")
    arguments = parser.parse_args()
    print(method.HEADER)
    with rig.server() as on:
        for name in arguments.only or WORKS:
            WORKS[name](on, arguments.rounds)


if __name__ == "__main__":
    main()

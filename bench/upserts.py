"""Upserts 1,000 random rows of TPC-H `lineitem` again and again, and times a copy of it."""

import argparse
import statistics
import time
from dataclasses import dataclass

import data
import rig
from rig import HOME

COLUMNS, CHECKSUM = data.LINEITEM.definition(), data.LINEITEM.checksum()
KEY = "l_orderkey, l_linenumber"
LAYOUTS = {"Sorted by the key": f"({KEY})", "Sorted by another column": "l_shipdate"}
CHANGED_ROWS = 1000
# The rounds at the start and at the end whose median time is shown.
SAMPLE = 10


@dataclass
class Round:
    """What one upsert cost, and what it left."""

    wall: float
    parts: int
    masked_rows: int


def load(on: rig.Server, sorting_key: str) -> None:
    """Fills `bench.lineitem`, and `bench.original` with the same rows."""
    on.reset()
    for table in ("lineitem", "original"):
        on.sql(f"CREATE TABLE bench.{table} ({COLUMNS}) ENGINE = MergeTree ORDER BY {sorting_key}")
    on.sql(f"INSERT INTO bench.original SELECT * FROM file('{data.lineitem('parquet')}')")
    on.sql("OPTIMIZE TABLE bench.original FINAL")
    on.sql("ALTER TABLE bench.lineitem ATTACH PARTITION ID 'all' FROM bench.original")


def copy_seconds(on: rig.Server) -> float:
    """The median time that the server takes to copy the table, with its default settings."""
    times = []
    for _ in range(5):
        on.sql("CREATE TABLE bench.copy AS bench.original")
        start = time.perf_counter()
        on.sql("INSERT INTO bench.copy SELECT * FROM bench.original")
        times.append(time.perf_counter() - start)
        on.sql("DROP TABLE bench.copy SYNC")
    return statistics.median(times)


def chosen(number: str) -> str:
    """The SQL that holds for about `CHANGED_ROWS` rows, which differ from one round to the next."""
    return f"cityHash64({KEY}) % {6_000_000 // CHANGED_ROWS} {number}"


def upsert(on: rig.Server, number: int) -> Round:
    """Raises the tax of this round's rows."""
    changes = HOME / "changes.parquet"
    changes.unlink(missing_ok=True)
    changed = "* REPLACE (CAST(l_tax + 1, 'Decimal(15, 2)') AS l_tax)"
    on.sql(
        f"INSERT INTO FUNCTION file('{changes}') "
        f"SELECT {changed} FROM bench.original WHERE {chosen(f'= {number}')}"
    )
    command = [rig.CHLOAD, "upsert", "bench.lineitem", str(changes), "--key", KEY.replace(" ", "")]
    wall = rig.measure(command, on).wall
    parts, stored = on.sql(f"SELECT count(), sum(rows) FROM {active_parts()}").split()
    visible = on.sql("SELECT count() FROM bench.lineitem")
    return Round(wall, int(parts), int(stored) - int(visible))


def active_parts() -> str:
    """The SQL for the table's parts."""
    return "system.parts WHERE database = 'bench' AND table = 'lineitem' AND active"


def check(on: rig.Server, rounds: int) -> None:
    """Fails unless the table holds what the rounds should leave."""
    tax = f"CAST(l_tax + ({chosen(f'< {rounds}')}), 'Decimal(15, 2)')"
    changed = f"(SELECT * REPLACE ({tax} AS l_tax) FROM bench.original)"
    expected = on.sql(f"SELECT {CHECKSUM} FROM {changed}")
    found = on.sql(f"SELECT {CHECKSUM} FROM bench.lineitem")
    if found != expected:
        raise RuntimeError(f"the rows and checksum are {found}, not {expected}")


def measure(on: rig.Server, sorting_key: str, count: int) -> list[str]:
    """The cells of one line of the results."""
    load(on, sorting_key)
    size = int(on.sql(f"SELECT sum(bytes_on_disk) FROM {active_parts()}"))
    copying = copy_seconds(on)
    written_before = on.bytes_written()
    rounds = [upsert(on, number) for number in range(count)]
    written = (on.bytes_written() - written_before) / count
    check(on, count)
    first = statistics.median(each.wall for each in rounds[:SAMPLE])
    last = statistics.median(each.wall for each in rounds[-SAMPLE:])
    return [
        f"{copying:.2f}",
        f"{first:.2f} ({first / copying:.2f})",
        f"{last:.2f} ({last / copying:.2f})",
        f"{written / size:.2%}",
        str(max(each.parts for each in rounds)),
        f"{max(each.masked_rows for each in rounds):,}",
    ]


def main() -> None:
    """Runs the benchmark, and prints a Markdown table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=100, help="upserts into each table")
    arguments = parser.parse_args()
    print(
        "| Table | Copy, s | First upserts, s | Last upserts, s "
        "| Bytes written | Most parts | Most masked rows |"
    )
    print("|---|--:|--:|--:|--:|--:|--:|")
    with rig.server() as on:
        for name, sorting_key in LAYOUTS.items():
            cells = measure(on, sorting_key, arguments.rounds)
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()

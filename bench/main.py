"""Loads TPC-H `lineitem` with each contender in turn, checks the result, and prints medians."""

import argparse
import statistics
import subprocess
import sys
from dataclasses import astuple, dataclass, field
from pathlib import Path

import rig

HOME = rig.ROOT / "target/bench"
COLUMNS = """l_orderkey Int64, l_partkey Int64, l_suppkey Int64, l_linenumber Int32,
    l_quantity Decimal(15, 2), l_extendedprice Decimal(15, 2), l_discount Decimal(15, 2),
    l_tax Decimal(15, 2), l_returnflag String, l_linestatus String, l_shipdate Date32,
    l_commitdate Date32, l_receiptdate Date32, l_shipinstruct String, l_shipmode String,
    l_comment String"""
# By value, since the loaders that make their own table choose their own types.
CHECKSUM = "count(), sum(cityHash64({}))".format(
    ", ".join(f"toString({word})" for word in COLUMNS.split() if word.startswith("l_"))
)
FLAT = "ORDER BY tuple()"
MONTHS = "PARTITION BY toYYYYMM(l_shipdate) ORDER BY l_shipdate"
DAYS = "PARTITION BY toYYYYMMDD(l_shipdate) ORDER BY l_shipdate"
# The loaders that create their table, and so get none.
CREATING = {"dlt", "interloper-clickhouse"}
QUIET = {"RUNTIME__DLTHUB_TELEMETRY": "false"}


@dataclass
class Work:
    """One task, and the command of each contender. The first is the baseline."""

    name: str
    layout: str
    source: Path
    contenders: dict[str, list[str]]
    reads: bool = False
    rounds: int | None = None
    runs: dict[str, list[rig.Measure]] = field(default_factory=dict)


def make(kind: str, scale: int) -> Path:
    """The file of `lineitem` in a format, which is made once."""
    folder = HOME / f"scale-{scale}"
    if not (folder / f"lineitem.{kind}").exists():
        generator = [HOME / "main/bin/tpchgen-cli", kind, "-s", str(scale), "--tables", "lineitem"]
        subprocess.run([*generator, "--output-dir", folder], check=True)
    return folder / f"lineitem.{kind}"


def copy(source: Path, name: str, rows: int | None = None) -> Path:
    """A copy of `source` without string views, which some loaders do not take."""
    # In another process: a child's peak memory starts at that of its parent.
    if not (target := source.with_name(name)).exists():
        script = [sys.executable, rig.ROOT / "bench/copy_plain.py", source, target]
        subprocess.run([*script, *([str(rows)] if rows else [])], check=True)
    return target


def works(on: rig.Server, arguments: argparse.Namespace) -> list[Work]:
    """All that is measured."""
    parquet, csv = make("parquet", 1), make("csv", 1)
    plain, three = copy(parquet, "plain.parquet"), copy(parquet, "three.parquet", 3)
    slow = rig.link(on.http, 200e6).port

    def pair(path: Path, port: int = on.http) -> dict[str, list[str]]:
        form = "CSVWithNames" if path.suffix == ".csv" else "Parquet"
        insert = f"INSERT INTO bench.lineitem FORMAT {form}"
        replace = [rig.CHLOAD, "replace", "bench.lineitem", str(path), "--all"]
        return {
            "curl": rig.curl(port, insert, "-X", "POST", "-T", str(path)),
            "chload": [*replace, "--url", f"http://127.0.0.1:{port}"],
        }

    def peer(environment: str, loader: str, path: Path = plain) -> list[str]:
        script = [HOME / environment / "bin/python", rig.ROOT / "bench/peers.py"]
        return [str(word) for word in (*script, loader, path, on.http, on.tcp)]

    flat, months = pair(parquet), pair(parquet)
    flat["clickhouse-connect"] = peer("main", "connect")
    months["chload, 256 MiB"] = [*months["chload"], "--memory", "256MiB"]
    if arguments.staging:
        flat["chload, staged"] = [*flat["chload"], "--staging", arguments.staging]
    if not arguments.no_peers:
        flat["dlt"] = peer("dlt", "dlt")
        flat["interloper-clickhouse"] = peer("interloper", "interloper")
    year, out = "toYear(l_shipdate) = 1995", str(HOME / "year.parquet")
    read = {
        "curl": rig.curl(
            on.http, f"SELECT * FROM bench.lineitem WHERE {year} FORMAT Parquet", "-o", out
        ),
        "chload": [rig.CHLOAD, "read", "bench.lineitem", "--value", "1995", "-o", out],
    }
    tiny = {"clickhouse-connect": peer("main", "connect", three), "chload": pair(three)["chload"]}
    memory = {
        "clickhouse-connect": peer("main", "connect-memory"),
        "chload": peer("main", "chload-memory"),
    }
    chosen = [
        Work("Parquet, unpartitioned", FLAT, parquet, flat),
        Work("Parquet, 84 months", MONTHS, parquet, months),
        Work("Parquet, 2,526 days", DAYS, parquet, pair(parquet)),
        Work("CSV, unpartitioned", FLAT, parquet, pair(csv)),
        Work("Parquet at 200 Mbit/s", FLAT, parquet, pair(parquet, slow)),
        Work("One year back to Parquet", MONTHS, parquet, read, reads=True),
        Work("Three rows", FLAT, three, tiny),
        Work("PyArrow table in memory", FLAT, parquet, memory),
    ]
    if arguments.scale > 1:
        large = make("parquet", arguments.scale)
        ours = pair(large)["chload"]
        capped = {"chload": ours, "chload, 256 MiB": [*ours, "--memory", "256MiB"]}
        chosen += [
            Work(
                f"Scale {arguments.scale}, unpartitioned", FLAT, large, {"chload": ours}, rounds=1
            ),
            Work(f"Scale {arguments.scale}, 84 months", MONTHS, large, capped, rounds=1),
        ]
    return [work for work in chosen if any(word in work.name for word in arguments.only or [""])]


def run(work: Work, on: rig.Server, rounds: int, checksums: dict[Path, str]) -> None:
    """Measures each contender `rounds` times, in turn, on a new table each time."""
    env = QUIET | on.variables()

    def reset(create: bool) -> None:
        on.sql("DROP DATABASE IF EXISTS bench SYNC")
        on.sql("CREATE DATABASE bench")
        if create:
            on.sql(f"CREATE TABLE bench.lineitem ({COLUMNS}) ENGINE = MergeTree {work.layout}")

    if work.source not in checksums:
        checksums[work.source] = on.sql(f"SELECT {CHECKSUM} FROM file('{work.source}')")
    loaded, expected = "merge('bench', 'lineitem$')", checksums[work.source]
    if work.reads:
        reset(create=True)
        rig.measure([rig.CHLOAD, "append", "bench.lineitem", str(work.source)], on, env)
        expected = on.sql(f"SELECT {CHECKSUM} FROM bench.lineitem WHERE toYear(l_shipdate) = 1995")
        loaded = f"file('{HOME}/year.parquet')"
    for turn in range(rounds):
        for name, command in work.contenders.items():
            # These take many times as long as the rest, so once says enough.
            if turn and name in CREATING:
                continue
            if not work.reads:
                reset(create=name not in CREATING)
            try:
                measured = rig.measure(command, on, env)
                on.sql("SYSTEM STOP MERGES")
                if (found := on.sql(f"SELECT {CHECKSUM} FROM {loaded}")) != expected:
                    raise RuntimeError(f"its rows and checksum are {found}, not {expected}")
            except (RuntimeError, OSError) as error:
                if name.startswith(("chload", "curl")):
                    raise
                print(f"{name} failed: {error}", file=sys.stderr)
            else:
                work.runs.setdefault(name, []).append(measured)
            on.sql("SYSTEM START MERGES")


def medians(work: Work) -> dict[str, rig.Measure]:
    """The median of each figure, for each contender."""
    columns = {name: zip(*map(astuple, runs), strict=True) for name, runs in work.runs.items()}
    return {name: rig.Measure(*map(statistics.median, own)) for name, own in columns.items()}


def chart(measured: list[Work], path: Path) -> None:
    """Draws chload's wall time as a share of the baseline's."""
    from matplotlib import pyplot

    pyplot.rcParams["svg.fonttype"] = "none"
    ratios = {}
    for work in measured:
        name, baseline = next(iter((results := medians(work)).items()))
        if name != "chload":
            ratios[f"{work.name} (against {name})"] = results["chload"].wall / baseline.wall
    figure, axes = pyplot.subplots(figsize=(8, 3), layout="tight")
    axes.bar_label(axes.barh(list(ratios), list(ratios.values())), fmt="%.2f", padding=3)
    axes.axvline(1, color="grey", linewidth=1)
    axes.invert_yaxis()
    axes.margins(x=0.12)
    axes.set_xlabel("chload's wall time over the baseline's; less is better")
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def main() -> None:
    """Runs the benchmark, and prints a Markdown table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="runs of each contender")
    parser.add_argument("--only", action="append", help="only work whose name holds this")
    parser.add_argument("--no-peers", action="store_true", help="skip dlt and interloper")
    parser.add_argument("--scale", type=int, default=1, help="also load this larger scale, once")
    parser.add_argument("--staging", metavar="URL", help="also stage through this bucket")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="draw the ratios")
    arguments = parser.parse_args()
    print("| Work | Loader | Wall, s | Ratio | Client CPU, s | Server CPU, s | Peak, MiB | Parts |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    with rig.server(HOME) as on:
        measured, checksums = works(on, arguments), dict[Path, str]()
        for work in measured:
            run(work, on, work.rounds or arguments.rounds, checksums)
            results = medians(work)
            first, baseline = next(iter(results.items()))
            for name, own in results.items():
                print(
                    f"| {work.name if name == first else ''} | {name} | {own.wall:.2f} "
                    f"| {own.wall / baseline.wall:.2f} | {own.client_cpu:.2f} "
                    f"| {own.server_cpu:.2f} | {own.peak_mib:.0f} | {own.parts:.0f} |",
                    flush=True,
                )
    if arguments.chart:
        chart(measured, arguments.chart)


if __name__ == "__main__":
    main()

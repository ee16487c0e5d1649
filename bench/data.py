"""The benchmark's tables, and their files, each of which is made once."""

import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import rig
from rig import HOME

SMALL_FILES, ROWS_PER_SMALL_FILE = 10_000, 100


@dataclass
class Table:
    """The type of each column."""

    columns: dict[str, str]

    def definition(self) -> str:
        """The columns as `CREATE TABLE` takes them."""
        return ", ".join(f"{name} {type_}" for name, type_ in self.columns.items())

    def checksum(self) -> str:
        """The SQL for the count and a sum over all values.

        It goes by their text, since a loader that makes its own table chooses its own types.
        """
        texts = []
        for name, type_ in self.columns.items():
            number = f"toFloat64({name})" if type_.startswith("Decimal") else name
            texts.append(f"ifNull(toString({number}), 'null')")
        return f"count(), sum(cityHash64({', '.join(texts)}))"


LINEITEM = Table(
    dict.fromkeys(["l_orderkey", "l_partkey", "l_suppkey"], "Int64")
    | {"l_linenumber": "Int32"}
    | dict.fromkeys(["l_quantity", "l_extendedprice", "l_discount", "l_tax"], "Decimal(15, 2)")
    | dict.fromkeys(["l_returnflag", "l_linestatus"], "String")
    | dict.fromkeys(["l_shipdate", "l_commitdate", "l_receiptdate"], "Date32")
    | dict.fromkeys(["l_shipinstruct", "l_shipmode", "l_comment"], "String")
)
FLAT = "ORDER BY tuple()"
MONTHS = "PARTITION BY toYYYYMM(l_shipdate) ORDER BY l_shipdate"
DAYS = "PARTITION BY toYYYYMMDD(l_shipdate) ORDER BY l_shipdate"

# The type and the SQL of each made-up column. `h` is a hash of the row's number and the column.
EVENT_VALUES = {
    "id": ("UInt64", "number"),
    "at": (
        "DateTime64(3, 'UTC')",
        "fromUnixTimestamp64Milli(toInt64(1772323200000 + number * 97))",
    ),
    "user": ("UUID", "reinterpretAsUUID(MD5(toString({h} % 200000)))"),
    "kind": ("LowCardinality(String)", "['view', 'click', 'search', 'purchase'][{h} % 4 + 1]"),
    "country": ("LowCardinality(String)", "char(65 + {h} % 7, 65 + {h} % 11)"),
    "url": ("String", "concat('https://shop.example.com/item/', toString({h} % 100000))"),
    "amount": ("Nullable(Float64)", "if({h} % 3 = 0, {h} % 100000 / 100, NULL)"),
    "referrer": ("Nullable(String)", "if({h} % 2 = 0, concat('site-', toString({h} % 999)), NULL)"),
    "tags": (
        "Array(String)",
        "arrayMap(n -> concat('tag', toString(n + {h} % 50)), range({h} % 5))",
    ),
    "props": (
        "Map(String, String)",
        "map('device', ['phone', 'tablet', 'desktop'][{h} % 3 + 1], 'build', toString({h} % 500))",
    ),
}
MIXED_VALUES = [
    ("Int64", "{h} % 1000000000"),
    ("Int32", "{h} % 1000"),
    ("Float64", "{h} % 1000000 / 100"),
    ("Decimal(18, 2)", "toDecimal64({h} % 1000000, 2) / 100"),
    ("Bool", "{h} % 2"),
    ("Date32", "toDate('2026-01-01') + {h} % 365"),
    (
        "DateTime64(6, 'UTC')",
        "fromUnixTimestamp64Micro(toInt64(1772323200000000 + {h} % 99999999999))",
    ),
    ("String", "hex({h})"),
    ("LowCardinality(String)", "concat('label-', toString({h} % 20))"),
    ("Nullable(Int64)", "if({h} % 4 = 0, NULL, {h} % 100000)"),
]
WIDE_VALUES = {f"c{number}": MIXED_VALUES[number % 10] for number in range(100)}
EVENTS = Table({name: type_ for name, (type_, _) in EVENT_VALUES.items()})
WIDE = Table({name: type_ for name, (type_, _) in WIDE_VALUES.items()})


def once(name: str, make: Callable[[Path], object]) -> Path:
    """The file or folder of this name. `make` writes a draft, so that none is half made."""
    path = HOME / "data" / name
    if not path.exists():
        draft = HOME / "data" / "draft" / name
        subprocess.run(["rm", "-rf", draft.parent], check=True)
        draft.parent.mkdir(parents=True)
        make(draft)
        draft.rename(path)
    return path


def lineitem(kind: str, scale: int = 1) -> Path:
    """TPC-H `lineitem` as its generator writes it."""

    def generate(path: Path) -> None:
        generator = [HOME / "main/bin/tpchgen-cli", kind, "-s", str(scale), "--tables", "lineitem"]
        subprocess.run([*generator, "--output-dir", path.parent], check=True)
        path.with_name(f"lineitem.{kind}").rename(path)

    return once(f"lineitem-{scale}.{kind}", generate)


def gzipped(source: Path) -> Path:
    """`source` as `gzip` compresses it by default."""

    def compress(path: Path) -> None:
        with path.open("wb") as output:
            subprocess.run(["gzip", "--stdout", source], stdout=output, check=True)

    return once(f"{source.name}.gz", compress)


def exported(on: rig.Server, name: str, query: str) -> Path:
    """The result of `query`, in the format that the extension of `name` says."""
    settings = "output_format_json_quote_64bit_integers = 0, \
        output_format_json_escape_forward_slashes = 0"
    return once(
        name, lambda to: on.sql(f"INSERT INTO FUNCTION file('{to}') {query} SETTINGS {settings}")
    )


def made_up(values: dict[str, tuple[str, str]], rows: int) -> str:
    """The query for so many rows of these columns."""
    columns = []
    for name, (type_, value) in values.items():
        hashed = value.format(h=f"cityHash64(number, '{name}')")
        columns.append(f"CAST({hashed} AS {type_}) AS {name}")
    return f"SELECT {', '.join(columns)} FROM numbers({rows})"


def by_pyarrow(source: Path, name: str, *how: int) -> Path:
    """A copy of a Parquet file as PyArrow writes it. `rewrite.py` says what `how` may be."""
    # In another process: a child's peak memory starts at that of its parent.
    script = [sys.executable, rig.ROOT / "bench/rewrite.py", source]
    return once(name, lambda to: subprocess.run([*script, to, *map(str, how)], check=True))

"""Copies Parquet without string views, as Parquet or Arrow: `copy_plain.py FROM TO [ROWS]`."""

import sys

import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet

source, target, *rows = sys.argv[1:]
table = pyarrow.parquet.read_table(source).slice(0, int(rows[0]) if rows else None)
fields = [
    own.with_type(pa.string()) if own.type == pa.string_view() else own for own in table.schema
]
table = table.cast(pa.schema(fields))
if target.endswith(".arrow"):
    pyarrow.feather.write_feather(table, target, compression="uncompressed")
else:
    pyarrow.parquet.write_table(table, target)

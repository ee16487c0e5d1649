"""Copies Parquet without string views: `copy_plain.py FROM TO [ROWS]`."""

import sys

import pyarrow as pa
import pyarrow.parquet

source, target, *rows = sys.argv[1:]
table = pyarrow.parquet.read_table(source).slice(0, int(rows[0]) if rows else None)
fields = [
    own.with_type(pa.string()) if own.type == pa.string_view() else own for own in table.schema
]
table = table.cast(pa.schema(fields))
pyarrow.parquet.write_table(table, target)

"""Writes Parquet again with PyArrow: `rewrite.py FROM TO [ROWS [FILES]]`.

The copy has no string views, which some loaders do not take. With ROWS it has only so many.
With FILES it is a folder of that many files of ROWS rows each.
"""

import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet

source, target = sys.argv[1:3]
numbers = [int(word) for word in sys.argv[3:]]
table = pyarrow.parquet.read_table(source)
fields = [
    own.with_type(pa.string()) if own.type == pa.string_view() else own for own in table.schema
]
table = table.cast(pa.schema(fields))
rows = numbers[0] if numbers else table.num_rows
if len(numbers) < 2:
    pyarrow.parquet.write_table(table.slice(0, rows), target)
else:
    Path(target).mkdir()
    for number in range(numbers[1]):
        part = table.slice(number * rows, rows)
        pyarrow.parquet.write_table(part, f"{target}/{number:05}.parquet")

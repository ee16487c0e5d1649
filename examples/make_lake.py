"""Writes a small lake into `lake/`. With the argument `change`, it commits to its Delta table.

It needs `pip install deltalake pyarrow`.
"""

import sys

import pyarrow.csv
import pyarrow.parquet
from deltalake import DeltaTable, write_deltalake

if sys.argv[1:] == ["change"]:
    stock = DeltaTable("lake/stock")
    stock.update(predicate="sku = 'kettle'", new_values={"quantity": 3})
    stock.delete("sku = 'tray'")
else:
    orders = pyarrow.csv.read_csv("orders.csv")
    pyarrow.parquet.write_to_dataset(orders, "lake/orders", partition_cols=["day"])
    start = pyarrow.csv.read_csv("stock/start.csv").drop_columns("version")
    write_deltalake("lake/stock", start, configuration={"delta.enableChangeDataFeed": "true"})
print("lake/stock is at commit", DeltaTable("lake/stock").version())

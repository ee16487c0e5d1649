"""Materialises a daily asset, and then one of its days again.

It needs `pip install 'chload[interloper]'`, and a server named by `CLICKHOUSE_HOST` and the like.
"""

import datetime as dt
from decimal import Decimal

import interloper as il

from chload.interloper import ClickHouseConnection, ClickHouseDestination


class Sale(il.Schema):
    """One row of the asset."""

    day: dt.date
    total: Decimal


@il.asset(schema=Sale, partitioning=il.TimePartitionConfig(column="day", allow_window=True))
def sales(context: il.ExecutionContext):
    """One sale for each day of the run."""
    return [{"day": day.value, "total": Decimal("19.90")} for day in context.window]


destination = ClickHouseDestination(connection=ClickHouseConnection(), default_dataset="shop")
asset = sales(destinations=[destination])
asset.materialize(il.TimePartitionWindow(dt.date(2026, 3, 1), dt.date(2026, 3, 3)))
asset.materialize(il.TimePartition(dt.date(2026, 3, 2)))
print(asset.partition_row_counts())

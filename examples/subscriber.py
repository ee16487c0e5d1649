"""Keeps two tables in step with a folder: first once, then under a watch while a file arrives.

It needs `pip install 'chload[polars]'`, and runs its own server on a temporary folder.
"""

import logging
import tempfile
import threading
import time
from pathlib import Path

import polars as pl

import chload

logging.basicConfig(level=logging.INFO, format="%(message)s")

with tempfile.TemporaryDirectory() as folder, chload.connect(local=f"{folder}/db") as dest:
    landing = Path(folder, "sales")
    landing.mkdir()
    pl.DataFrame({"shop": ["a", "b"], "cents": [100, 250]}).write_parquet(landing / "1.parquet")

    @chload.subscriber(
        tables=[landing],
        destination=chload.Tables(dest, ["shop.sales", "shop.totals"], if_table_exists="replace"),
        input_as="polars",
    )
    def publish(sales):
        """Return the sales as they are, and a total for each shop."""
        return sales, sales.group_by("shop").sum()

    for report in publish.run():
        print(report)

    # A service would call chload.watch(publish) and leave the stopping to SIGTERM.
    stop = threading.Event()
    watcher = threading.Thread(target=lambda: chload.watch(publish, stop=stop), daemon=True)
    watcher.start()
    pl.DataFrame({"shop": ["c"], "cents": [75]}).write_parquet(landing / "2.parquet")
    while watcher.is_alive() and dest.count("shop.totals") < 3:
        time.sleep(0.2)
    stop.set()
    watcher.join()
    print(dest.sql("SELECT * FROM shop.totals ORDER BY shop"))

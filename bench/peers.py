"""One load by a Python loader, in its own environment: `peers.py LOADER FILE HTTP TCP`."""

import os
import sys
import tempfile
import time

loader, path, http, tcp = sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4])
login = {"host": "127.0.0.1", "port": http, "username": "bench", "password": "bench"}

import pyarrow.parquet  # noqa: E402

if loader == "dlt":
    os.environ["RUNTIME__DLTHUB_TELEMETRY"] = "false"
    import dlt

    credentials = {**login, "port": tcp, "http_port": http, "database": "bench", "secure": 0}
    destination = dlt.destinations.clickhouse(credentials=credentials)
    with tempfile.TemporaryDirectory() as folder:
        pipeline = dlt.pipeline("bench", destination=destination, pipelines_dir=folder)
        batches = pyarrow.parquet.ParquetFile(path).iter_batches(1 << 18)
        pipeline.run(batches, table_name="t", loader_file_format="parquet")
    sys.exit()

table = pyarrow.parquet.read_table(path)
if loader == "interloper":
    import interloper
    import interloper_clickhouse as plugin

    connection = plugin.ClickHouseConnection(**login, secure=False)
    destination = plugin.ClickHouseDestination(connection=connection, default_dataset="bench")

    @interloper.asset
    def t():
        """The file, as the framework's loaders take it."""
        return table.to_pandas()

    t(destinations=[destination]).materialize()
elif loader == "chload-memory":
    import chload

    start = time.perf_counter()
    chload.connect().append("bench.t", table)
    print("seconds", time.perf_counter() - start)
else:
    import clickhouse_connect

    start = time.perf_counter()
    clickhouse_connect.get_client(**login).insert_arrow("bench.t", table)
    if loader == "connect-memory":
        print("seconds", time.perf_counter() - start)

"""Runs the ClickHouse engine as an HTTP server until standard input closes."""

import os
import shutil
import sys

engine, folder, protocols = sys.argv[1:]
sys.path.insert(0, engine)
folder = os.path.abspath(folder)

# The engine reads config.xml from its working folder, and takes any file there for a table.
os.makedirs(os.path.join(folder, "work"), exist_ok=True)
os.chdir(os.path.join(folder, "work"))
shutil.copy("../config.xml", ".")

from chdb import _chdb  # noqa: E402

listen = "".join(f"SYSTEM START LISTEN {protocol};" for protocol in protocols.split())
result = _chdb.query(
    listen + "SELECT getServerPort('http_port') INTO OUTFILE '../port' TRUNCATE FORMAT TSV;"
    "SELECT count() FROM file('/dev/stdin', LineAsString)",
    "TSV",
    path=os.path.join(folder, "data"),
)
sys.exit(result.error_message() or 0)

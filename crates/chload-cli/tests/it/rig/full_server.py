"""Runs the whole ClickHouse server that an older chdb wheel holds, until standard input closes.

python full_server.py WHEEL_FOLDER, in a folder that has a config.xml
"""

import ctypes
import os
import sys
import threading
from pathlib import Path

# mainEntryClickHouseServer(int, char **)
ENTRY_POINT = "_Z25mainEntryClickHouseServeriPPc"


def end_with_parent():
    while os.read(0, 1):
        pass
    os._exit(0)


threading.Thread(target=end_with_parent, daemon=True).start()
[library] = Path(sys.argv[1], "chdb").glob("_chdb*.so")
run_server = getattr(ctypes.CDLL(str(library), mode=os.RTLD_LAZY), ENTRY_POINT)
arguments = (ctypes.c_char_p * 4)(b"clickhouse-server", b"--config-file", b"config.xml", None)
os._exit(run_server(3, arguments))

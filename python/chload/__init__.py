"""Writes tables into ClickHouse exactly, atomically and fast.

>>> dest = chload.connect()  # the CLICKHOUSE_* variables; or connect(url), connect(local="db")
>>> dest.replace("raw.events", frame, partition_by="day(at)", window=("2026-03-01", "2026-03-07"))
>>> dest.upsert("raw.users", "users.jsonl", key="id", schema_evolution="add")
>>> dest.read("raw.events", window=("2026-03", "2026-03")).to_pandas()
"""

from . import _native
from .connection import connect
from .destination import Destination, Write
from .errors import (
    AccessError,
    CancelledError,
    ConfigError,
    ConflictError,
    ConnectionError,
    DataError,
    Error,
    InputError,
    LoadWarning,
    PartialWriteError,
    SchemaError,
    ServerError,
    StorageError,
    TableNotFoundError,
)
from .progress import Progress
from .reader import Reader
from .results import Check, Cleaned, Plan, Report, SchemaChange

__version__: str = _native.VERSION

__all__ = [
    "AccessError",
    "CancelledError",
    "Check",
    "Cleaned",
    "ConfigError",
    "ConflictError",
    "ConnectionError",
    "DataError",
    "Destination",
    "Error",
    "InputError",
    "LoadWarning",
    "PartialWriteError",
    "Plan",
    "Progress",
    "Reader",
    "Report",
    "SchemaChange",
    "SchemaError",
    "ServerError",
    "StorageError",
    "TableNotFoundError",
    "Write",
    "connect",
]

"""Writes tables into ClickHouse exactly, atomically and fast.

>>> dest = chload.connect()  # the CLICKHOUSE_* variables; or connect(url), connect(local="db")
>>> dest.replace("raw.events", frame, partition_by="day(at)", window=("2026-03-01", "2026-03-07"))
>>> dest.upsert("raw.users", "users.jsonl", key="id", schema_evolution="add")
>>> dest.read("raw.events", window=("2026-03", "2026-03")).to_pandas()
"""

# Names are imported on first use: even `typing` and `dataclasses` would slow every program's start.
TYPE_CHECKING = False

if TYPE_CHECKING:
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
        InternalError,
        LoadWarning,
        PartialWriteError,
        SchemaError,
        ServerError,
        StorageError,
        TableNotFoundError,
    )
    from .lazy import LazyTable
    from .progress import Progress
    from .query import Query
    from .reader import Reader
    from .results import (
        Check,
        Cleaned,
        HistoryEntry,
        LoadedFile,
        Plan,
        Refresh,
        Report,
        SchemaChange,
    )
    from .subscribers import Subscriber, Tables, subscriber, watch

    __version__: str
else:
    _MODULES = (
        "errors",
        "lazy",
        "results",
        "progress",
        "query",
        "reader",
        "destination",
        "connection",
        "options",
        "subscribers",
    )

    def __getattr__(name: str) -> object:
        from importlib import import_module

        if name == "__version__":
            return import_module("._native", __name__).VERSION
        if name in _MODULES:
            return import_module(f".{name}", __name__)
        if name not in __all__:
            raise AttributeError(f"module 'chload' has no attribute {name!r}")
        modules = (import_module(f".{module}", __name__) for module in _MODULES)
        globals()[name] = next(vars(module)[name] for module in modules if name in vars(module))
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*__all__, *globals()})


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
    "HistoryEntry",
    "InputError",
    "InternalError",
    "LazyTable",
    "LoadWarning",
    "LoadedFile",
    "PartialWriteError",
    "Plan",
    "Progress",
    "Query",
    "Reader",
    "Refresh",
    "Report",
    "SchemaChange",
    "SchemaError",
    "ServerError",
    "StorageError",
    "Subscriber",
    "TableNotFoundError",
    "Tables",
    "Write",
    "connect",
    "subscriber",
    "watch",
]

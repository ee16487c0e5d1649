"""Functions that turn input tables into ClickHouse tables, once or for each new version."""

from __future__ import annotations

import datetime as dt
import functools
import os
import signal
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from . import _input, _keywords, _native, _pandas, _values
from ._extras import require
from .destination import Destination
from .errors import ConfigError, TableNotFoundError
from .lazy import LazyTable
from .progress import _shown
from .results import Report, _parse, _warn_of

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ._input import Adapted
    from .options import AnyWriteOptions, InputOptions, Mode, Names, Path

_LIBRARIES = {"arrow": "pyarrow", "pandas": "pandas", "polars": "polars", "lazy": "pyarrow"}


class Tables:
    """The tables that a subscriber writes, in the order of its results.

    `if_table_exists="replace"` replaces all rows, unless the keywords give a scope, and an empty
    result empties it. `"upsert"` needs `key`. The keywords are those of a write, for every table.
    """

    def __init__(
        self,
        destination: Destination,
        names: Names,
        *,
        if_table_exists: Mode = "append",
        **options: Unpack[AnyWriteOptions],
    ) -> None:
        self.destination = destination
        self.names = _keywords.names(names)
        self.if_table_exists = if_table_exists
        if if_table_exists not in ("append", "replace", "upsert"):
            raise ConfigError("`if_table_exists` must be append, replace or upsert")
        if not self.names:
            raise ConfigError("a subscriber needs a table to write")
        given = _keywords.for_results(if_table_exists, options)
        self._progress = given.get("progress")
        self._keywords = _keywords.for_write(if_table_exists, given)

    def _adapt(self, returned: Any) -> list[Adapted | None]:
        """What the function returned, as one input or `None` for each result."""
        is_several = isinstance(returned, tuple | list) and not self._is_one_table(returned)
        results = list(returned) if is_several else [returned]
        if len(results) != len(self.names):
            # The library refuses the count.
            return [None] * len(results)
        return [self._adapt_one(*pair) for pair in zip(self.names, results, strict=True)]

    def _is_one_table(self, returned: Any) -> bool:
        """Tells a list of rows from a list of results."""
        if not isinstance(returned, list):
            return False
        return _values.is_record(returned[0]) if returned else len(self.names) == 1

    def _adapt_one(self, name: str, result: Any) -> Adapted | None:
        if result is None:
            return None
        if not self._keywords.columns and _has_no_columns(result):
            # Emptying a table takes an input with its columns.
            with suppress(TableNotFoundError):
                if self.if_table_exists == "replace":
                    return "table", self.destination.read(name)._empty
            return None
        return _input.adapt(result, self._keywords.columns)

    def __repr__(self) -> str:
        return f"Tables({self.names!r}, if_table_exists={self.if_table_exists!r})"


@dataclass(frozen=True, repr=False)
class _Description:
    """A subscriber as the native module takes it."""

    destination: _native.Destination
    inputs: list[str]
    triggers: list[str]
    input_keywords: _native.InputKeywords
    tables: list[str]
    write_keywords: _native.WriteKeywords
    is_lazy: bool
    transform: Callable[[list[Any]], list[Adapted | None]]


class Subscriber:
    """A function under `@chload.subscriber`. Calling it calls the function, and writes nothing."""

    def __init__(
        self,
        function: Callable[..., Any],
        tables: Path | Iterable[Path],
        destination: Tables,
        trigger_by: Path | Iterable[Path],
        input_as: str,
        options: Mapping[str, Any],
    ) -> None:
        if input_as not in _LIBRARIES:
            raise ConfigError(f"`input_as` must be one of {', '.join(_LIBRARIES)}")
        if not isinstance(destination, Tables):
            raise ConfigError("`destination` must be a chload.Tables")
        functools.update_wrapper(self, function)
        self._function = function
        self._destination = destination
        self._input_as = input_as
        self._library = require(_LIBRARIES[input_as], f"input_as={input_as!r}")
        self._inputs = _paths(tables)
        self._triggers = _paths(trigger_by)
        self._keywords = _native.InputKeywords(_keywords.encode(options))

    def run(self) -> list[Report]:
        """Run once, whether or not the inputs are new, and return a report for each table.

        The version then counts as consumed. If the function raises, nothing is written.
        """
        with _shown(self._destination._progress) as progress:
            reports = _native.run_subscriber(self._describe(), progress)
        return _warn_of([_parse(Report, *report) for report in reports])

    def _describe(self) -> _Description:
        tables = self._destination
        return _Description(
            destination=tables.destination._server,
            inputs=self._inputs,
            triggers=self._triggers,
            input_keywords=self._keywords,
            tables=tables.names,
            write_keywords=tables._keywords,
            is_lazy=self._input_as == "lazy",
            transform=lambda inputs: tables._adapt(self._function(*map(self._frame, inputs))),
        )

    def _frame(self, table: Any) -> Any:
        if table is None:
            return None
        if self._input_as == "lazy":
            return LazyTable(table)
        if self._input_as == "polars":
            return self._library.DataFrame(table)
        arrow = require("pyarrow", f"input_as={self._input_as!r}").table(table)
        return _pandas.from_arrow(arrow) if self._input_as == "pandas" else arrow

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        """Call the function itself."""
        return self._function(*arguments, **keywords)

    def __repr__(self) -> str:
        return f"Subscriber({self._function!r}, {self._destination!r})"


def subscriber(
    tables: Path | Iterable[Path],
    destination: Tables,
    *,
    trigger_by: Path | Iterable[Path] = (),
    input_as: Literal["arrow", "pandas", "polars", "lazy"] = "arrow",
    **options: Unpack[InputOptions],
) -> Callable[[Callable[..., Any]], Subscriber]:
    """Make a function a subscriber.

    It gets one argument for each input, `None` for one that does not exist yet. It returns one
    result for each table of `destination`, in order; `None` skips that table.

    Args:
        tables: The inputs: files, globs, folders, bucket prefixes or Delta tables.
        destination: The tables to write, and how.
        trigger_by: Under `watch`, only a new version of one of these paths starts a run.
        input_as: The library whose tables the function gets, or `"lazy"` for a `LazyTable`.
        options: How the inputs' files are read.
    """
    return lambda function: Subscriber(function, tables, destination, trigger_by, input_as, options)


class _StoppedError(Exception):
    pass


def watch(
    *subscribers: Subscriber,
    interval: float | dt.timedelta = 1,
    settle: float | dt.timedelta = 2,
    stop: threading.Event | None = None,
) -> None:
    """Run subscribers whenever their inputs have a new version, until stopped.

    Runs and failures go to the logger `chload`. It returns on SIGTERM or when `stop` is set, and
    raises `KeyboardInterrupt` on Ctrl-C, each time after cleaning up.

    Args:
        subscribers: Each runs on a thread of its own, so a slow or failing one holds up no other.
        interval: Seconds between looks at the inputs.
        settle: Seconds for which the inputs must stay as they are before a run.
        stop: An event with which another thread ends the watch.
    """
    if not subscribers or not all(isinstance(one, Subscriber) for one in subscribers):
        raise ConfigError("watch takes one or more functions made by @chload.subscriber")
    terminated = threading.Event()

    def tick(*_: object) -> None:
        if terminated.is_set() or (stop is not None and stop.is_set()):
            raise _StoppedError

    described = [one._describe() for one in subscribers]
    with _setting_on_sigterm(terminated), suppress(_StoppedError):
        _native.watch(described, _keywords.seconds(interval), _keywords.seconds(settle), tick)


@contextmanager
def _setting_on_sigterm(event: threading.Event) -> Iterator[None]:
    """Set `event` on SIGTERM, unless this is not the main thread or the program has a handler."""
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, lambda *_: event.set())
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _paths(given: Path | Iterable[Path]) -> list[str]:
    return [os.fspath(p) for p in ([given] if isinstance(given, str | os.PathLike) else given)]


def _has_no_columns(result: Any) -> bool:
    return not result if isinstance(result, list) else getattr(result, "shape", None) == (0, 0)

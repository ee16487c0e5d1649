"""How far a write is, shown in terminals and notebooks or passed to a function."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

_QUIET_SECONDS = 0.5
_BAR_WIDTH = 24


@dataclass(frozen=True)
class Progress:
    """The state of a write, or the sum for several. `str()` gives the line that is shown."""

    phase: str
    """`planning`, `staging`, `waiting` (for another writer) or `publishing`."""
    rows_total: int | None
    """Rows in the input, if that is known before reading it."""
    rows_read: int
    """Rows read and checked."""
    rows_sent: int
    """Rows that the server has taken."""

    def __str__(self) -> str:
        if self.phase != "staging":
            return "waiting for another writer" if self.phase == "waiting" else self.phase
        if not self.rows_total:
            return f"loading, {self.rows_read:,} rows so far"
        # Reading and sending are half of the work each.
        done = min((self.rows_read + self.rows_sent) / (2 * self.rows_total), 1)
        bar = "=" * int(done * _BAR_WIDTH)
        return f"loading [{bar:<{_BAR_WIDTH}}] {done:.0%} of {self.rows_total:,} rows"


class _Line:
    """One line on standard error that is drawn over; notebooks honour the carriage return too."""

    def __init__(self) -> None:
        self._started = time.monotonic()
        self._width = 0

    def __call__(self, progress: Progress) -> None:
        elapsed = time.monotonic() - self._started
        if elapsed >= _QUIET_SECONDS:
            text = f"{progress}, {elapsed:.0f} s"
            self._width = max(self._width, len(text))
            print(f"\r{text:<{self._width}}", end="", file=sys.stderr, flush=True)

    def clear(self) -> None:
        if self._width:
            print(f"\r{'':<{self._width}}\r", end="", file=sys.stderr, flush=True)


def _has_audience() -> bool:
    isatty = getattr(sys.stderr, "isatty", None)
    return type(sys.stderr).__module__.startswith("ipykernel") or bool(isatty and isatty())


@contextmanager
def _shown(
    choice: bool | Callable[[Progress], object] | None,
) -> Iterator[Callable[[str, int | None, int, int], None] | None]:
    """The function that the native module calls with progress, for a `progress=` keyword."""
    if choice is False or (choice is None and not _has_audience()):
        yield None
        return
    line = _Line()
    show = choice if callable(choice) else line

    def update(phase: str, total: int | None, read: int, sent: int) -> None:
        show(Progress(phase, total, read, sent))

    try:
        yield update
    finally:
        line.clear()

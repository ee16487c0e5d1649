"""Local servers. A folder has one, which all destinations of this process on it share."""

from __future__ import annotations

import os
import sys
import threading
import weakref
from typing import TYPE_CHECKING

from . import _native

if TYPE_CHECKING:
    from .options import Path


class Lease:
    """Keeps a server running until the last reference to this is gone, or the process ends."""

    def __init__(self, server: _native.Server) -> None:
        self.server = server
        weakref.finalize(self, server.release)


_leases: weakref.WeakValueDictionary[str, Lease] = weakref.WeakValueDictionary()
_starting = threading.Lock()


def lease(folder: Path) -> Lease:
    """The server on `folder`, which is started if need be."""
    folder = os.path.realpath(os.path.expanduser(folder))
    with _starting:
        if (found := _leases.get(folder)) is None:
            python = os.environ.get("CHLOAD_PYTHON") or sys.executable
            found = _leases[folder] = Lease(_native.Server(folder, python, installed_engine()))
        return found


def installed_engine() -> str | None:
    """The folder into which the `local` extra put the engine."""
    from importlib.util import find_spec

    spec = find_spec("chdb")
    return os.path.dirname(os.path.dirname(spec.origin)) if spec and spec.origin else None


def _after_fork() -> None:
    """A child may use its parent's servers, but must not keep them alive."""
    global _starting
    _starting = threading.Lock()
    for inherited in list(_leases.values()):
        inherited.server.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)

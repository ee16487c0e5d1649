"""Optional dependencies, which are imported only when they are needed."""

from __future__ import annotations

import importlib
import sys
from typing import Any

from .errors import ConfigError

_EXTRAS = {"pandas": "pandas", "polars": "polars", "pyarrow": "pandas"}


def require(module: str, purpose: str) -> Any:
    """Import `module`, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as cause:
        package = module.partition(".")[0]
        raise ConfigError(
            f"{purpose} needs {module}, which cannot be imported",
            hint=f"pip install 'chload[{_EXTRAS[package]}]', or pip install {package}",
        ) from cause


def is_instance(value: object, module: str, *classes: str) -> bool:
    """Whether `value` is of a class of `module`. If that is not imported yet, it cannot be."""
    loaded = sys.modules.get(module)
    return any(isinstance(value, getattr(loaded, name, ())) for name in classes)

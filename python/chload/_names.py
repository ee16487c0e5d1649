"""The names of tables and columns, for the integrations."""

from __future__ import annotations

from .destination import Destination


def quoted(*parts: str) -> str:
    """The name that has these parts, such as a database and a table."""
    escaped = (part.replace("\\", "\\\\").replace("`", "\\`") for part in parts)
    return ".".join(f"`{part}`" for part in escaped)


def exists(destination: Destination, table: str) -> bool:
    """Whether there is a table of this name, which must be `quoted`."""
    return destination.sql(f"EXISTS TABLE {table}").strip() == "1"
